"""The values of each kind of expression."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import libcst as cst

from torchlint.analysis.semantic.scopes import FunctionScope
from torchlint.analysis.values import attributes, calls, conditions, containers, names, operators
from torchlint.analysis.values.frames import Frame, Ref
from torchlint.analysis.values.kinds import (
    ANY_KEY,
    NUMBER,
    UNKNOWN,
    Const,
    Function,
    Mapping,
    Sequence,
    Values,
    union,
)
from torchlint.source.nodes import NOT_LITERAL, literal


def _literal(node: cst.CSTNode, frame: Frame) -> Values:
    value = literal(node)
    return NUMBER if value is NOT_LITERAL else (Const(value),)


def _name(node: cst.Name, frame: Frame) -> Values:
    value = literal(node)
    return names.lookup(node, frame) if value is NOT_LITERAL else (Const(value),)


def _choice(node: cst.IfExp, frame: Frame) -> Values:
    taken = conditions.truth(node.test, frame)
    sides = [side for side, skipped in ((node.body, False), (node.orelse, True)) if taken is not skipped]
    return union(frame.values(side) for side in sides)


def _display(node: cst.List | cst.Tuple | cst.Set, frame: Frame) -> Values:
    items = []
    for element in node.elements:
        ref = Ref(element.value, frame)
        is_starred = isinstance(element, cst.StarredElement)
        items.append(ref.holding(containers.elements(ref.values)) if is_starred else ref)
    return (Sequence(tuple(items), is_exact=not any(isinstance(e, cst.StarredElement) for e in node.elements)),)


def _dictionary(node: cst.Dict, frame: Frame) -> Values:
    entries: list[tuple[object, Ref]] = []
    is_exact = True
    for element in node.elements:
        if isinstance(element, cst.DictElement):
            key = literal(element.key)
            is_exact &= key is not NOT_LITERAL
            entries.append((ANY_KEY if key is NOT_LITERAL else key, Ref(element.value, frame)))
        else:
            merged = containers.as_mapping(Ref(element.value, frame))
            entries += merged.entries
            is_exact &= merged.is_exact
    return (Mapping(tuple(entries), is_exact),)


def _lambda(node: cst.Lambda, frame: Frame) -> Values:
    scope = frame.scope.nested.get(node)
    return (Function(scope, frame),) if isinstance(scope, FunctionScope) else UNKNOWN


def _comprehension(node: cst.ListComp | cst.SetComp | cst.GeneratorExp, frame: Frame) -> Values:
    item = Ref(node.elt, frame)
    return (Sequence((item,), False, item if type(node) is cst.GeneratorExp and type(node.elt) is cst.Call else None),)


HANDLERS: dict[type, Callable[[Any, Frame], Values]] = {
    cst.Name: _name,
    cst.Integer: _literal,
    cst.Float: _literal,
    cst.SimpleString: _literal,
    cst.ConcatenatedString: _literal,
    cst.FormattedString: operators.formatted,
    cst.Attribute: attributes.read,
    cst.Subscript: containers.read,
    cst.Call: calls.result,
    cst.IfExp: _choice,
    cst.BinaryOperation: operators.binary,
    cst.AugAssign: operators.augmented,
    cst.UnaryOperation: operators.unary,
    cst.BooleanOperation: operators.boolean,
    cst.Comparison: operators.comparison,
    cst.List: _display,
    cst.Tuple: _display,
    cst.Set: _display,
    cst.Dict: _dictionary,
    cst.ListComp: _comprehension,
    cst.SetComp: _comprehension,
    cst.GeneratorExp: _comprehension,
    cst.DictComp: lambda node, frame: (Mapping(((ANY_KEY, Ref(node.value, frame)),), is_exact=False),),
    cst.Lambda: _lambda,
    cst.NamedExpr: lambda node, frame: frame.values(node.value),
    cst.Await: lambda node, frame: frame.values(node.expression),
}
