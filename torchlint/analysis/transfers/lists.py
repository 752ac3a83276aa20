"""Tensors that are built number by number from Python lists, though the data was in arrays."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import libcst as cst

from torchlint.analysis.execution.dead_code import may_run
from torchlint.analysis.queries import query
from torchlint.analysis.screening import may_build_from_lists
from torchlint.analysis.semantic.scopes import ModuleScope
from torchlint.analysis.values import calls, containers, names, screens
from torchlint.analysis.values.frames import Evaluator, Ref
from torchlint.analysis.values.kinds import Host, Sequence, Tensor
from torchlint.libraries.registry import known
from torchlint.libraries.tensors import (
    ARRAY_METHODS,
    DATA_FACTORIES,
    TO_ARRAY,
    TYPED_CONSTRUCTORS,
)
from torchlint.source.nodes import last_name, literal, method_call

_BUILDERS = frozenset({*DATA_FACTORIES, *TYPED_CONSTRUCTORS})


class ListDetour(NamedTuple):
    call: Ref
    builder: str
    """Such as `torch.FloatTensor`."""
    data: Ref
    array: Ref | None
    """What `.tolist()` is called on; None for a list of arrays."""


def find_list_detours(module: ModuleScope, evaluator: Evaluator) -> Iterator[ListDetour]:
    spellings = module.file.spellings(_BUILDERS)
    for scope in module.search(lambda text: may_build_from_lists(text, module.file)):
        for node in scope.index.calls:
            if last_name(node.func) not in spellings or not node.args or node.args[0].star:
                continue
            call = Ref(node, evaluator.frame(scope))
            with evaluator.question(call):
                data = call.at(node.args[0].value)
                array = _listed_array(data)
                if array is None and not _is_list_of_arrays(data):
                    continue
                builder = next((name for name in calls.library_names(call) if name.startswith("torch.")), None)
                if builder and may_run(call):
                    yield ListDetour(call, builder, data, array)


def _listed_array(data: Ref) -> Ref | None:
    call = method_call(data.node)
    values = data.at(call[0]).values if call and call[1] == "tolist" else ()
    is_array = any(isinstance(each, Tensor) or (isinstance(each, Host) and each.is_array) for each in values)
    return data.at(call[0]) if call and is_array else None


def _is_list_of_arrays(data: Ref) -> bool:
    """Only a list that is written in this scope or an enclosing one is looked into."""
    written = [data, *names.definitions(data)]
    if not any(type(each.node) in (cst.List, cst.ListComp) for each in written):
        return False
    lists = data.values
    items = [ref for each in lists if isinstance(each, Sequence) for ref in (*each.items, *containers.added_to(each))]
    return bool(items) and all(isinstance(each, Sequence) for each in lists) and all(_is_array(each) for each in items)


@query(on_cycle=False)
def _is_array(ref: Ref) -> bool:
    """An array with dimensions, as opposed to one of NumPy's scalars, and not one of a few written numbers."""
    node = ref.node
    if ref.known is not None:
        return False
    if type(node) is cst.Name:
        found, _ = names.bindings_at(node.value, ref.frame, node)
        changed = [ref.at(each.statement.target) for each in found if isinstance(each.statement, cst.AugAssign)]
        sources = [*names.definitions(ref), *changed]
        return bool(sources) and all(_is_array(each) for each in sources)
    if type(node) is cst.BinaryOperation:
        return _is_array(ref.at(node.left))
    if type(node) is cst.Subscript:
        return any(type(each.slice) is cst.Slice for each in node.slice) and _is_array(ref.at(node.value))
    if type(node) is not cst.Call or screens.is_a_scalar(ref):
        return False
    if (call := method_call(node)) and call[1] in ARRAY_METHODS and not calls.library_names(ref):
        return call[1] != TO_ARRAY or not any(getattr(each, "rank", None) == 0 for each in ref.at(call[0]).values)
    if known.array_makers.has_any(calls.library_names(ref)):
        given = node.args[0].value if node.args else node
        is_written_out = last_name(node) in ("array", "asarray") and (
            type(given) is cst.List or isinstance(literal(given), (int, float))
        )
        return not is_written_out
    returned = [
        Ref(each.value, frame) for frame in calls.entered(ref) for each in frame.scope.index.returns if each.value
    ]
    return bool(returned) and all(_is_array(each) for each in returned)
