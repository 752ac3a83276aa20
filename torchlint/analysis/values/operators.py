"""Arithmetic, comparisons and strings: constants are folded, and tensors keep their place."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable
from dataclasses import replace
from itertools import product
from typing import Any

import libcst as cst

from torchlint.analysis.values import calls, classes, conditions, devices, summaries
from torchlint.analysis.values.frames import Arguments, Frame, Ref
from torchlint.analysis.values.kinds import (
    NUMBER,
    SOME_INDEX,
    UNKNOWN,
    Const,
    Device,
    DType,
    Host,
    Instance,
    Object,
    Sequence,
    Tensor,
    Value,
    Values,
    of_kind,
    union,
)

_ARITHMETIC: dict[type, Callable[[Any, Any], Any]] = {
    cst.Add: operator.add,
    cst.Subtract: operator.sub,
    cst.Multiply: operator.mul,
    cst.FloorDivide: operator.floordiv,
}
_COMPARISONS: dict[type, Callable[[Any, Any], Any]] = {
    cst.Equal: operator.eq,
    cst.NotEqual: operator.ne,
    cst.Is: operator.eq,
    cst.IsNot: operator.ne,
    cst.LessThan: operator.lt,
    cst.LessThanEqual: operator.le,
    cst.GreaterThan: operator.gt,
    cst.GreaterThanEqual: operator.ge,
    cst.In: lambda part, whole: part in whole,
    cst.NotIn: lambda part, whole: part not in whole,
}
_LOGICAL = (cst.BitAnd, cst.BitOr, cst.BitXor)
_LARGEST_FOLDED = 10**12


def device_text(text: object, origin: Ref) -> Values | None:
    """The device that a string such as `"cuda:%d"` is being made to name."""
    match = re.fullmatch(r"(\w+)(:[^ ]*)?", text) if isinstance(text, str) else None
    if match and match[1] != "gpu" and (device := devices.parsed(match[1])).is_gpu:
        return (replace(device, index=SOME_INDEX, origin=origin),)
    return None


def formatted(node: cst.FormattedString, frame: Frame) -> Values:
    opening = node.parts[0] if node.parts else None
    return (isinstance(opening, cst.FormattedStringText) and device_text(opening.value, Ref(node, frame))) or NUMBER


def binary(node: cst.BinaryOperation, frame: Frame) -> Values:
    return _combine(Ref(node.left, frame), node.operator, Ref(node.right, frame), Ref(node, frame))


def augmented(node: cst.AugAssign, frame: Frame) -> Values:
    kind = getattr(cst, type(node.operator).__name__.removesuffix("Assign"))
    combined = _combine(Ref(node.target, frame), kind(), Ref(node.value, frame), Ref(node.value, frame))
    # A counter's first step says nothing of its later values.
    return union(NUMBER if isinstance(value, Const) else (value,) for value in combined)


def _combine(left: Ref, operation: cst.CSTNode, right: Ref, whole: Ref) -> Values:
    if isinstance(left.constant, str):
        return device_text(left.constant, whole) or NUMBER
    operands = left.values + right.values
    if tensors := of_kind(operands, Tensor):
        is_mask = isinstance(operation, _LOGICAL) and any(tensor.dtype == "bool" for tensor in tensors)
        rank = 0 if all(tensor.rank == 0 for tensor in tensors) else None
        is_certain = any(tensor.is_certain for tensor in tensors)
        return (Tensor(devices.of_operands([left, right]), "bool" if is_mask else None, rank, is_certain),)
    if isinstance(operation, cst.Add) and any(isinstance(value, (Instance, Object)) for value in operands):
        return (Sequence((left, right), is_exact=False),)  # datasets are concatenated with `+`
    if isinstance(operation, cst.Multiply) and (
        overloaded := _overloaded(left, "__mul__", right, whole) or _overloaded(right, "__rmul__", left, whole)
    ):
        return overloaded
    if sequences := of_kind(operands, Sequence):
        return (Sequence(tuple(item for each in sequences for item in each.items), is_exact=False),)
    if isinstance(operation, cst.Multiply):
        for side in (left, right):
            if side.constant == 0:
                return side.values
    if left.values and right.values and all(isinstance(value, (Const, Host)) for value in operands):
        return union(_fold(a, operation, b) for a, b in product(left.values, right.values))
    return tuple(Host(is_array=True) for value in of_kind(operands, Host) if value.is_array)[:1] or UNKNOWN


def _overloaded(operand: Ref, name: str, other: Ref, whole: Ref) -> Values:
    methods = (classes.method(each, name) for each in of_kind(operand.values, Instance))
    frames = (summaries.frame_for(each, Arguments((other,)), whole) for each in methods if each)
    return union(calls.returned(each) for each in frames if each)


def _fold(left: Value, operation: cst.CSTNode, right: Value) -> Values:
    function = _ARITHMETIC.get(type(operation))
    if function and isinstance(left, Const) and isinstance(right, Const):
        numbers = [side.value for side in (left, right) if isinstance(side.value, int)]
        is_small = len(numbers) == 2 and all(abs(number) < _LARGEST_FOLDED for number in numbers)
        if is_small and (function is not operator.floordiv or right.value):
            return (Const(function(*numbers), left.setting or right.setting),)
    return (Host(is_array=any(isinstance(side, Host) and side.is_array for side in (left, right))),)


def unary(node: cst.UnaryOperation, frame: Frame) -> Values:
    def apply(value: Value) -> Values:
        if isinstance(node.operator, cst.Not):
            return (Const(not value.value, value.setting),) if isinstance(value, Const) else NUMBER
        if isinstance(value, Const) and isinstance(value.value, (int, float)):
            return (replace(value, value=-value.value),) if isinstance(node.operator, cst.Minus) else NUMBER
        return (value,) if isinstance(value, (Tensor, Host)) else UNKNOWN

    if isinstance(node.operator, cst.Not) and (known := conditions.truth(node.expression, frame)) is not None:
        return (Const(not known),)
    return union(map(apply, frame.values(node.expression)))


def boolean(node: cst.BooleanOperation, frame: Frame) -> Values:
    stops_on = isinstance(node.operator, cst.Or)
    left = conditions.truth(node.left, frame)
    if left is stops_on:
        return frame.values(node.left)
    if left is not None:
        return frame.values(node.right)
    if conditions.truth(node.right, frame) is stops_on and isinstance(Ref(node.right, frame).constant, bool):
        return frame.values(node.right)
    # A default that doesn't stop the evaluation leaves room for whatever the user passes in its place.
    kept = [
        value if not isinstance(value, Const) or bool(value.value) is stops_on else Const(stops_on, value.setting)
        for value in frame.values(node.left)
        if not (isinstance(value, Const) and bool(value.value) is not stops_on and value.setting is None)
    ]
    return union([kept, frame.values(node.right)])


def comparison(node: cst.Comparison, frame: Frame) -> Values:
    target = node.comparisons[0]
    left, right = Ref(node.left, frame), Ref(target.comparator, frame)
    is_identity = isinstance(target.operator, (cst.Is, cst.IsNot, cst.In, cst.NotIn))
    is_label = any(isinstance(getattr(v, "value", v), (str, DType, Device)) for v in left.values + right.values)
    if not is_identity and not is_label and (tensors := of_kind(left.values + right.values, Tensor)):
        rank = 0 if all(tensor.rank == 0 for tensor in tensors) else None
        return (Tensor(devices.of_operands([left, right]), "bool", rank, any(t.is_certain for t in tensors)),)
    if len(node.comparisons) > 1 or not left.values or not right.values:
        return UNKNOWN
    return union(_compare(a, target.operator, b) for a, b in product(left.values, right.values))


def _compare(left: Value, operation: cst.CSTNode, right: Value) -> Values:
    if isinstance(right, Sequence) and right.is_exact and not right.views and right.items:
        members = [item.constant for item in right.items]
        right = Const(tuple(members)) if None not in members else right
    if isinstance(left, Const) and isinstance(right, Const):
        try:
            return (Const(_COMPARISONS[type(operation)](left.value, right.value), left.setting or right.setting),)
        except (TypeError, KeyError):
            return NUMBER
    is_something = isinstance(left, (Instance, Sequence)) or (isinstance(left, Tensor) and left.is_certain)
    if is_something and right == Const(None) and isinstance(operation, (cst.Is, cst.IsNot)):
        return (Const(isinstance(operation, cst.IsNot)),)
    return NUMBER if all(isinstance(side, (Const, Host, Device)) for side in (left, right)) else UNKNOWN
