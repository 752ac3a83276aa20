"""Host tensors that come from shape factories alone, so that the device could have made them just as well."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import libcst as cst

from torchlint.analysis.execution.repetition import loops_around
from torchlint.analysis.queries import query
from torchlint.analysis.semantic.bindings import Binding, How
from torchlint.analysis.semantic.scopes import FunctionScope
from torchlint.analysis.transfers import sizes
from torchlint.analysis.transfers.links import factory_name
from torchlint.analysis.transfers.makers import helper_names
from torchlint.analysis.transfers.sizes import Length, Size
from torchlint.analysis.values import calls, conditions, devices, names
from torchlint.analysis.values.frames import Ref
from torchlint.analysis.values.kinds import Const, DType, Host
from torchlint.libraries.tensors import (
    CAST_METHODS,
    ELEMENTWISE,
    FILLS,
    METADATA,
    METADATA_METHODS,
    MODES,
    RESHAPES,
    SHAPE_FACTORIES,
)
from torchlint.source.nodes import code_of, last_name, method_call, path_of


class Fresh(NamedTuple):
    size: Size
    factories: tuple[Ref, ...]
    reads: tuple[Ref, ...] = ()
    """The variables that it passes through, where they are read."""
    has_other_operands: bool = False
    """Tensors from elsewhere take part, such as the indices of a `scatter_`."""


def fresh_at(move: Ref) -> Fresh | None:
    """What a method is called on, unless the host needs that tensor too, or fills it with data of its own."""
    found = fresh(move.at(cst.ensure_type(cst.ensure_type(move.node, cst.Call).func, cst.Attribute).value))
    if found is None:
        return None
    for read in found.reads:
        if next(loops_around(read), None) is not next(loops_around(read.at(_source_of(read).source)), None):
            return None
        for use in _other_uses(read, found, move):
            value = _filling(use)
            if value is not None and devices.of(value.values).is_gpu:
                found = found._replace(has_other_operands=True)
            elif value is None or not _is_a_number(value) or [*loops_around(use)] != [*loops_around(read)]:
                return None  # a loop of small writes is better off on the host
    return found


@query(on_cycle=None)
def fresh(ref: Ref) -> Fresh | None:
    node = ref.node
    if type(node) is cst.Name:
        return _held_by(ref)
    if type(node) is cst.UnaryOperation:
        return fresh(ref.at(node.expression))
    if type(node) is cst.BinaryOperation and not isinstance(node.operator, cst.MatrixMultiply):
        return _elementwise([ref.at(node.left), ref.at(node.right)])
    if type(node) is cst.Comparison:
        return _elementwise([ref.at(node.left), *(ref.at(each.comparator) for each in node.comparisons)])
    if type(node) is cst.Subscript:
        is_whole = all(code_of(each.slice).strip() in ("None", ":", "...") for each in node.slice)
        return fresh(ref.at(node.value)) if is_whole else None
    if type(node) is not cst.Call:
        return None
    name = ref.frame.scope.module.imported_name(node) if path_of(node.func) else ""
    if name in SHAPE_FACTORIES and (factory := factory_name(ref)):
        return None if [code_of(arg.value) for arg in node.args] == ["0"] else _made(factory, ref)
    method = method_call(node)
    if method and (receiver := fresh(ref.at(method[0]))):
        return _after_method(receiver, method[1], ref)
    if name in _FUNCTIONS and any(each.startswith("torch.") for each in calls.library_names(ref)):
        return _from_function(name, ref)
    return _returned_by(ref)


_FUNCTIONS = ELEMENTWISE | {"stack", "cat", "meshgrid", "Variable"}


def _made(factory: str, call: Ref) -> Fresh:
    return Fresh(Size.of(sizes.made_by(factory, call)), (call,))


def _source_of(name: Ref) -> Binding:
    return names.bindings_at(last_name(name.node), name.frame, name.node)[0][0]


def _held_by(name: Ref) -> Fresh | None:
    found, is_bound = names.bindings_at(last_name(name.node), name.frame, name.node)
    if len(found) != 1 or not is_bound or found[0].how is not How.ASSIGNED:
        return None
    source = name.at(found[0].source)
    is_a_grid = type(source.node) is cst.Call and last_name(source.node) == "meshgrid"
    held = fresh(source) if is_a_grid else next(map(fresh, names.definitions(name)), None)
    return held and held._replace(reads=(*held.reads, name))


def _together(parts: Sequence[Fresh], size: Size) -> Fresh:
    return Fresh(
        size,
        tuple(dict.fromkeys(each for part in parts for each in part.factories)),
        tuple(dict.fromkeys(each for part in parts for each in part.reads)),
        any(part.has_other_operands for part in parts),
    )


def _elementwise(operands: list[Ref]) -> Fresh | None:
    parts = [found for each in operands if (found := fresh(each))]
    if not parts or not all(fresh(each) or _is_a_number(each) for each in operands):
        return None
    return _together(parts, max((each.size for each in parts), key=lambda size: (size.is_large, size.shown)))


def _is_a_number(ref: Ref) -> bool:
    values = ref.values
    is_infinite = last_name(ref.node.expression if type(ref.node) is cst.UnaryOperation else ref.node) in ("inf", "pi")
    return is_infinite or (
        bool(values) and all(isinstance(e, (Const, DType)) or (isinstance(e, Host) and not e.is_array) for e in values)
    )


def _after_method(receiver: Fresh, method: str, call: Ref) -> Fresh | None:
    size, arguments = receiver.size, list(calls.arguments_of(call))
    if method in RESHAPES or method in CAST_METHODS:
        return receiver
    if method in ("repeat", "tile"):
        counts = sizes.shape_given_to(call)
        return receiver._replace(size=Size((*size.lengths, *counts), max(size.rank, len(counts))))
    if method == "expand":  # the upload writes the copies out
        shape = Size.of(sizes.shape_given_to(call))
        if all(sizes.signed_literal(each.node) != -1 for each in arguments):
            return receiver._replace(size=shape)
        added = (sizes.length_of(each) for each in arguments if sizes.signed_literal(each.node) != -1)
        return receiver._replace(size=Size((*size.lengths, *added), max(size.rank, shape.rank)))
    if method == "type":
        return receiver if arguments and all(isinstance(each, DType) for each in arguments[0].values) else None
    if method in ("scatter_", "scatter"):
        return receiver._replace(has_other_operands=True) if arguments and _is_a_number(arguments[-1]) else None
    if method in FILLS or method.removesuffix("_") in ELEMENTWISE:
        return _elementwise([call.at(call.node.func.value), *arguments])  # type: ignore[attr-defined]
    return None


def _from_function(name: str, call: Ref) -> Fresh | None:
    given = [call.at(arg.value) for arg in cst.ensure_type(call.node, cst.Call).args if arg.keyword is None]
    if not given or name == "Variable":
        return fresh(given[0]) if given else None
    if name in ELEMENTWISE:
        return _elementwise(given)
    first = given[0].node
    listed = [call.at(each.value) for each in first.elements] if isinstance(first, (cst.Tuple, cst.List)) else []
    if name == "meshgrid":
        listed = listed or given
    elif not listed:  # the tuple that `meshgrid` gives, perhaps reversed
        is_reversed = type(first) is cst.Subscript and code_of(first.slice[0]).strip() == "::-1"
        listed = [call.at(first.value)] if is_reversed and isinstance(first, cst.Subscript) else given[:1]
    parts = [found for each in listed if (found := fresh(each))]
    if len(parts) < len(listed):
        return None
    if name == "meshgrid":
        return _together(parts, Size(tuple(each for part in parts for each in part.size.lengths), len(parts)))
    size = min((each.size for each in parts), key=lambda size: size.shown)
    count = Length(len(parts), is_known=True)
    return _together(parts, Size((count, *size.lengths), size.rank + (name == "stack")))


def _returned_by(call: Ref) -> Fresh | None:
    """By a plain function of the project's. One with a decorator may keep its results."""
    if last_name(call.node) not in helper_names(call.frame.scope.module.file):
        return None
    frames = calls.entered(call)
    if len(frames) != 1 or not isinstance(scope := frames[0].scope, FunctionScope) or scope.index.yields:
        return None
    results = [Ref(each.value, frames[0]) for each in scope.index.returns if each.value]
    results = [each for each in results if conditions.is_live(each)]
    is_plain = scope.decorator_names <= MODES | {"staticmethod", "classmethod"}
    return fresh(results[0]) if is_plain and len(results) == 1 else None


def _other_uses(read: Ref, found: Fresh, move: Ref) -> list[Ref]:
    """Where else the tensor in this variable is used, other than for its size."""
    name, index, binding = last_name(read.node), read.frame.scope.index, _source_of(read)
    statement = move.site.statement.node
    is_replaced = any(each.statement is statement for each in index.bindings[name])
    uses = []
    for node in index.names[name]:
        above = index.parents[node]
        is_a_target = any(type(each) is cst.AssignTarget for each in _holders(read.at(node)))
        is_measured = type(above) is cst.Attribute and above.attr.value in METADATA | METADATA_METHODS | _SETTINGS
        is_later = is_replaced and index.order[node] > index.order[move.node]
        if is_a_target or is_measured or is_later or read.at(node) in found.reads:
            continue
        if binding in names.bindings_at(name, read.frame, node)[0]:
            uses.append(read.at(node))
    return uses


_SETTINGS = frozenset({"dtype", "device"})


def _holders(name: Ref) -> list[cst.CSTNode]:
    """What is above a name, up to the first node that isn't a tuple or a part of one."""
    found = []
    for above in name.frame.scope.ancestors(name.node):
        found.append(above)
        if not isinstance(above, (cst.Element, cst.Tuple, cst.List)):
            break
    return found


def _filling(use: Ref) -> Ref | None:
    """The value in `x[...] = value` or in the statement `x.fill_(value)`."""
    statement = use.site.statement.node
    targets = [each.target for each in statement.targets] if type(statement) is cst.Assign else []
    if type(statement) is cst.AugAssign:
        targets = [statement.target]
    if any(type(each) is cst.Subscript and each.value is use.node for each in targets):
        return use.at(statement.value)  # type: ignore[attr-defined]
    method = method_call(statement.value) if type(statement) is cst.Expr else None
    if method and method[0] is use.node and method[1] in FILLS:
        given = list(calls.arguments_of(use.at(statement.value)))  # type: ignore[attr-defined]
        return given[-1] if given else use.holding((Const(0),))
    return None
