"""Whether torch makes the very same tensor from an array as it does from the array's lists."""

from __future__ import annotations

from typing import NamedTuple

import libcst as cst

from torchlint.analysis.queries import query
from torchlint.analysis.transfers.lists import ListDetour
from torchlint.analysis.values import calls, containers
from torchlint.analysis.values.frames import Ref
from torchlint.analysis.values.kinds import Sequence, of_kind
from torchlint.libraries.numpy import SHAPE_ARGUMENTS
from torchlint.libraries.tensors import DTYPE_ALIASES, DTYPE_BYTES, TYPED_CONSTRUCTORS
from torchlint.repair import names, origins
from torchlint.source.nodes import NOT_LITERAL, last_name, literal, method_call, path_of

_EXACT_DTYPES = frozenset({"bool", "uint8", "int8", "int16", "int32", "float16", "float32", "float64"})
"""Torch takes these, and a Python float holds all their values, so both routes round alike."""


class _Array(NamedTuple):
    """What holds in every run. The default is that nothing is known."""

    dtype: str | None = None
    is_filled: bool = False
    """It has dimensions, and none is zero. Lists lose those that follow a zero."""
    is_small: bool = False
    """It counts from zero, so a float holds its values too."""

    @property
    def is_kept_by_lists(self) -> bool:
        is_exact = self.dtype in _EXACT_DTYPES or (self.dtype == "int64" and self.is_small)
        return is_exact and self.is_filled


def gives_the_same_tensor(detour: ListDetour) -> bool:
    arguments, builder = calls.arguments_of(detour.call), detour.builder.removeprefix("torch.")
    if arguments.is_open or not {name for name, _ in arguments.keywords} <= {"dtype", "device", "requires_grad"}:
        return False  # `pin_memory` refuses an array
    given = arguments.get("dtype")
    dtype = TYPED_CONSTRUCTORS.get(builder) or (given and _written_dtype(given))
    if not dtype:
        return False  # it may be None, and then an array gives its own
    if detour.array is not None:
        arrays = [_array(detour.array)]
    else:
        lists = of_kind(detour.data.values, Sequence)
        items = (item for each in lists for item in (*each.items, *containers.added_to(each)))
        arrays = [_array(each) for each in items]
    # The others keep the array's memory unless they cast it, and such a tensor can't be resized.
    kept = () if builder == "tensor" else ("float32", "float64") if builder == "Tensor" else (dtype,)
    return all(each.is_kept_by_lists and each.dtype not in kept for each in arrays)


def _written_dtype(ref: Ref) -> str | None:
    """A variable may hold another than its default. NumPy means other dtypes by `float` and `int` than torch does."""
    if not isinstance(ref.node, cst.Attribute):
        return text if isinstance(text := literal(ref.node), str) and text in DTYPE_BYTES else None
    name, package = ref.node.attr.value, [getattr(each, "name", None) for each in ref.at(ref.node.value).values]
    name = DTYPE_ALIASES.get(name, name) if package == ["torch"] else name
    return name if name in DTYPE_BYTES and package in (["torch"], ["numpy"]) else None


@query(on_cycle=_Array())
def _array(ref: Ref) -> _Array:
    node = ref.node
    if ref.known is not None:
        return _Array()
    if isinstance(node, cst.Attribute) and node.attr.value == "T":
        return _array(ref.at(node.value))
    if isinstance(node, cst.Subscript):
        whole, parts = _array(ref.at(node.value)), [each.slice for each in node.slice]
        slices = [each for each in parts if isinstance(each, cst.Slice)]
        keeps_all = not any(each.lower or each.upper for each in slices)
        return whole._replace(is_filled=whole.is_filled and keeps_all) if slices == parts else _Array()
    if isinstance(node, cst.BinaryOperation):
        sides = [_array(ref.at(each)) for each in (node.left, node.right) if literal(each) is NOT_LITERAL]
        is_float = all(each.dtype in ("float32", "float64") for each in sides)  # integers may be widened
        return _shared(sides) if is_float and not isinstance(node.operator, cst.MatrixMultiply) else _Array()
    if isinstance(node, cst.Call) and (called := calls.library_names(ref)):
        return _shared([_made(ref, each) for each in called])
    if (call := method_call(node)) and not calls.entered(ref):
        return _after_method(_array(ref.at(call[0])), ref)
    sources, is_closed = origins.of(ref)
    return _shared([_array(each) for each in sources]) if is_closed and not _is_reshaped_in_place(ref) else _Array()


def _shared(arrays: list[_Array]) -> _Array:
    if len({each.dtype for each in arrays}) != 1:
        return _Array()
    return _Array(arrays[0].dtype, all(each.is_filled for each in arrays), all(each.is_small for each in arrays))


def _made(call: Ref, maker: str) -> _Array:
    arguments = calls.arguments_of(call)
    if arguments.is_open:
        return _Array()
    if maker == "numpy.arange" and len(list(arguments)) == 1 and all(map(_is_positive, arguments)):
        return _Array("int64", is_filled=True, is_small=True)
    if maker not in SHAPE_ARGUMENTS:
        return _Array()
    position = SHAPE_ARGUMENTS[maker]
    given = arguments.get("dtype", None if position is None else position + 1)
    if position is None:
        sizes = list(arguments.positional)
    else:
        shape = arguments.get("shape") or arguments.get("size", position)
        if shape is None:
            return _Array()
        parts = shape.node.elements if isinstance(shape.node, (cst.Tuple, cst.List)) else None
        sizes = [shape] if parts is None else [shape.at(e.value if type(e) is cst.Element else e) for e in parts]
    return _Array(_written_dtype(given) if given else "float64", bool(sizes) and all(map(_is_positive, sizes)))


def _after_method(array: _Array, call: Ref) -> _Array:
    method, first = last_name(call.node), calls.arguments_of(call).first
    if method == "astype" and first:
        return array._replace(dtype=array.dtype and _written_dtype(first))
    if method == "reshape" and first:
        has_dimensions = _is_positive(first) or isinstance(first.node, cst.UnaryOperation)
        has_dimensions |= any(type(each) is cst.Element for each in getattr(first.node, "elements", ()))
        return array._replace(is_filled=array.is_filled and has_dimensions)
    return array if method in ("transpose", "copy", "flatten", "ravel") else _Array()


@query(on_cycle=False)
def _is_positive(size: Ref) -> bool:
    if type(number := literal(size.node)) is int:
        return number > 0
    sources, is_closed = origins.of(size)
    return size.known is None and is_closed and all(map(_is_positive, sources))


def _is_reshaped_in_place(ref: Ref) -> bool:
    name = last_name(ref.node)
    owner = names.resolve(name, ref.site).owner
    return any(
        any(scope.index.bindings.get(f"{name}.{each}") for each in ("shape", "dtype"))
        or any(path_of(each.func) == f"{name}.resize" for each in scope.index.calls)
        for scope in (owner.naming([name]) if owner else ())
    )
