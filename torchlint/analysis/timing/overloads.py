"""Operands that aren't tensors but overload the operators, such as lazy or sparse matrices."""

from __future__ import annotations

from collections.abc import Iterator

import libcst as cst

from torchlint.analysis.values import classes, names
from torchlint.analysis.values.frames import Ref
from torchlint.analysis.values.kinds import Instance, Object, Value
from torchlint.source.nodes import method_call

_MOST_SOURCES = 24


def is_overloaded(operand: Ref) -> bool:
    """Whether it is such an object, or is built by operators and methods from one."""
    sources = [(operand, True)]
    for source, is_an_operand in sources:
        if is_an_operand and source.at_a_glance.values and all(map(_is_no_tensor, source.at_a_glance.values)):
            return True
        sources += list(_sources_of(source))[: max(0, _MOST_SOURCES - len(sources))]
    return False


def _sources_of(ref: Ref) -> Iterator[tuple[Ref, bool]]:
    node = ref.node
    if type(node) is cst.BinaryOperation:
        yield from ((ref.at(node.left), True), (ref.at(node.right), True))
    elif type(node) is cst.UnaryOperation:
        yield ref.at(node.expression), True
    elif call := method_call(node):
        yield ref.at(call[0]), False
    else:
        yield from ((each, False) for each in names.definitions(ref))


def _is_no_tensor(value: Value) -> bool:
    if isinstance(value, Instance):
        return not any(base.startswith("torch.") for base in classes.library_bases(value.cls))
    return isinstance(value, Object) and value.short_name[:1].isupper() and not value.name.startswith("torch.")
