"""Operands that aren't tensors but overload the operators, such as lazy or sparse matrices."""

from __future__ import annotations

from collections.abc import Iterator

import libcst as cst

from torchlint.analysis.queries import query
from torchlint.analysis.values import classes, names
from torchlint.analysis.values.frames import Ref
from torchlint.analysis.values.kinds import Instance, Object, Value
from torchlint.source.nodes import method_call


@query(on_cycle=False)
def is_overloaded(source: Ref, is_an_operand: bool = True) -> bool:
    """Whether the value overloads its operators, or is built by operators and methods from one."""
    if is_an_operand and (values := source.local.values) and all(map(_is_no_tensor, values)):
        return True
    return any(is_overloaded(*each) for each in _sources_of(source))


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
