"""The events of one operation, apart from those of its operands."""

from __future__ import annotations

from collections.abc import Iterable

import libcst as cst

from torchlint.analysis.execution import call_effects
from torchlint.analysis.execution.events import Event, Launch, Opaque, Wait, Work
from torchlint.analysis.execution.overloads import is_overloaded
from torchlint.analysis.semantic import hints
from torchlint.analysis.values import containers, devices, names
from torchlint.analysis.values.frames import Ref
from torchlint.analysis.values.kinds import Const, Host, Place, Sequence, Tensor, Unknown, of_kind
from torchlint.source.nodes import last_name, literal, sole_index

OPERATIONS = frozenset({
    cst.Call, cst.BinaryOperation, cst.AugAssign, cst.Comparison, cst.Subscript, cst.FormattedStringExpression,
    cst.From,
})  # fmt: skip


def of_operation(ref: Ref) -> list[Event]:
    node = ref.node
    if type(node) is cst.Call:
        return call_effects.of_call(ref)
    if type(node) is cst.FormattedStringExpression:
        return call_effects.of_host_read([ref.at(node.expression)], ref)
    if type(node) is cst.From:
        return call_effects.of_fetching(ref.at(node.item), ref)
    if type(node) is cst.Subscript:
        return _indexing(ref, node)
    if type(node) is cst.BinaryOperation:
        if isinstance(node.operator, cst.Modulo) and _is_text(ref.at(node.left)):
            return call_effects.of_host_read([ref.at(node.right)], ref)
        return _arithmetic(ref, [node.left, node.right], isinstance(node.operator, cst.MatrixMultiply))
    if type(node) is cst.AugAssign:
        return _arithmetic(ref, [node.target, node.value], isinstance(node.operator, cst.MatrixMultiplyAssign))
    if type(node) is cst.Comparison and not isinstance(node.comparisons[0].operator, (cst.Is, cst.IsNot)):
        return _arithmetic(ref, [node.left, node.comparisons[0].comparator], is_heavy=False)
    return []


def of_test(ref: Ref) -> list[Event]:
    """The events of a condition. Branching on a tensor reads it."""
    if _is_a_bool(ref.node):
        return []
    tensors = [tensor for tensor in of_kind(ref.values, Tensor) if not tensor.device.is_host]
    return [Wait(ref, is_sure=tensors[0].is_certain and tensors[0].device.is_gpu)] if tensors else []


def _is_a_bool(node: cst.CSTNode) -> bool:
    """Whether the expression gives a plain bool, whatever its operands are."""
    if type(node) is cst.BooleanOperation:
        return _is_a_bool(node.left) and _is_a_bool(node.right)
    if type(node) is cst.Comparison:
        target = node.comparisons[0]
        return (
            type(target.operator) in (cst.Is, cst.IsNot, cst.In, cst.NotIn)
            or type(target.comparator) is cst.SimpleString
        )
    return type(node) is cst.UnaryOperation and type(node.operator) is cst.Not


def of_store(target: Ref, value: Ref) -> list[Event]:
    """The events of `tensor[index] = value`."""
    node = cst.ensure_type(target.node, cst.Subscript)
    owner = target.at(node.value).values
    into = [tensor for tensor in of_kind(owner, Tensor) if tensor.is_certain]
    if into or any(each.is_array for each in of_kind(owner, Host)):
        source, destination = devices.of(value.values), devices.of(owner)
        is_masked = any(_is_mask(index) for index in _indices(target, node))
        is_number = all(isinstance(each, (Const, Host)) for each in value.values)
        if destination.is_gpu and is_number and is_masked:
            return [Launch(target, destination, Work.LIGHT)]
        if destination.is_gpu != source.is_gpu and Place.UNKNOWN not in (source.place, destination.place):
            return [Wait(target, is_sure=not is_number)]
    return _indexing(target, node)


def _is_text(ref: Ref) -> bool:
    is_literal = isinstance(ref.node, (cst.SimpleString, cst.ConcatenatedString, cst.FormattedString))
    return is_literal or isinstance(ref.constant, str)


def _arithmetic(ref: Ref, operands: list[cst.BaseExpression], is_heavy: bool) -> list[Event]:
    tensors = [tensor for operand in operands for tensor in of_kind(ref.at(operand).values, Tensor)]
    device = devices.of(tuple(tensors))
    if not tensors or not device.is_gpu:
        return []
    if is_heavy and any(is_overloaded(ref.at(operand)) for operand in operands):
        return [Opaque(ref)]
    return [Launch(ref, device, Work.KERNEL if is_heavy else Work.LIGHT)]


def _indices(ref: Ref, node: cst.Subscript) -> Iterable[Ref]:
    return (ref.at(each.slice.value) for each in node.slice if isinstance(each.slice, cst.Index))


def _is_mask(index: Ref) -> bool:
    tensors = of_kind(index.values, Tensor)
    if any(tensor.dtype == "bool" for tensor in tensors) or isinstance(index.node, cst.Comparison):
        return True
    is_unclear = any(tensor.dtype is None for tensor in tensors) or bool(of_kind(index.values, Unknown))
    named = index.node.expression if isinstance(index.node, cst.UnaryOperation) else index.node
    return is_unclear and hints.MASK.fits(last_name(named))


def _is_old_item(ref: Ref, node: cst.Subscript) -> bool:
    """`loss.data[0]` is how `.item()` was spelled before PyTorch 0.4. On a scalar it can mean nothing else."""
    index = sole_index(node)
    if type(node.value) is not cst.Attribute or node.value.attr.value != "data" or not index or literal(index) != 0:
        return False
    owner = ref.at(node.value.value)
    is_a_loss = any(hints.LOSS.fits(last_name(each.node)) for each in (owner, *names.definitions(owner)))
    return is_a_loss or any(tensor.rank == 0 for tensor in of_kind(owner.values, Tensor))


def _indexing(ref: Ref, node: cst.Subscript) -> list[Event]:
    if _is_old_item(ref, node):
        device = devices.of(ref.at(node.value).values)
        return [] if device.is_host else [Wait(ref, is_sure=device.is_gpu)]
    slices = [each.slice for each in node.slice if isinstance(each.slice, cst.Slice)]
    bounds = [ref.at(bound) for each in slices for bound in (each.lower, each.upper) if bound is not None]
    indices = [index for index in _indices(ref, node) if not isinstance(index.node, (cst.Integer, cst.SimpleString))]
    if not bounds and not indices:
        return []
    if any(tensor.device.is_gpu for bound in bounds for tensor in of_kind(bound.values, Tensor)):
        return [Wait(ref)]
    owner = ref.at(node.value).values
    is_on_gpu = any(not tensor.device.is_host for tensor in of_kind(owner, Tensor))
    for index in indices:
        tensors = of_kind(index.values, Tensor)
        is_gpu_index = any(tensor.device.is_gpu for tensor in tensors)
        is_scalar = is_gpu_index and (not containers.tensors_in(owner, 0) or any(t.rank == 0 for t in tensors))
        is_host_index = (
            any(tensor.device.is_host for tensor in tensors)
            or any(each.is_array for each in of_kind(index.values, Host))
            or (bool(of_kind(index.values, Sequence)) and not isinstance(index.node, cst.Tuple))
        )
        if is_scalar or (is_on_gpu and (is_host_index or _is_mask(index))):
            return [Wait(ref, is_sure=is_on_gpu and devices.of(owner).is_gpu)]
    return []
