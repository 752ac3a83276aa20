"""Loops that read a GPU tensor one element at a time."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import libcst as cst

from torchlint.analysis.execution import queue
from torchlint.analysis.execution.dead_code import may_run
from torchlint.analysis.execution.events import Enter, Launch, Opaque
from torchlint.analysis.execution.regularity import is_occasional
from torchlint.analysis.execution.repetition import (
    is_over_epochs,
    is_rebound_in,
    is_within,
    loops_around,
    repetition_of,
)
from torchlint.analysis.execution.timeline import timeline_of
from torchlint.analysis.screening import reads_elements
from torchlint.analysis.semantic.scopes import ModuleScope
from torchlint.analysis.semantic.testing import is_test_file
from torchlint.analysis.transfers import sizes
from torchlint.analysis.values import conditions, devices, names, screens
from torchlint.analysis.values.frames import Evaluator, Ref
from torchlint.analysis.values.kinds import Device, Tensor, of_kind
from torchlint.libraries.registry import known
from torchlint.source.nodes import last_name, method_call, path_of, sole_index, walk, words_in

_FEWEST_ROUNDS = 16


class ElementRead(NamedTuple):
    read: Ref
    tensor: Ref
    loop: Ref
    """A `for` statement, or a comprehension."""
    device: Device

    @property
    def is_repeated(self) -> bool:
        """One pass over a batch is over in a millisecond, and so is one an epoch."""
        outer = next(loops_around(self.loop), None)
        is_in_a_loop = outer is not None and not is_over_epochs(self.loop.at(outer))
        return is_in_a_loop or repetition_of(self.loop, always=False) is not None


def find_element_reads(module: ModuleScope, evaluator: Evaluator) -> Iterator[ElementRead]:
    """The first of each loop."""
    for scope in module.search(reads_elements) if not is_test_file(module.file) else ():
        reported = set()
        for call in (Ref(node, evaluator.frame(scope)) for node in scope.index.calls):
            with evaluator.question(call):
                found = _element_read(call)
                if found and found.loop.node not in reported:
                    reported.add(found.loop.node)
                    yield found


def _element_read(call: Ref) -> ElementRead | None:
    element, loop = _operand(call), next(_loops_around(call), None)
    if element is None or loop is None:
        return None
    clause: cst.For | cst.CompFor = getattr(loop, "for_in", loop)  # type: ignore[arg-type]
    tensor = _tensor_of(call.at(element), clause)
    if tensor is None or path_of(tensor.node) is None or _may_change_in(tensor, loop):
        return None
    is_regular = all(
        not is_within(each.test, loop) or each.test.node in walk(call.site.statement.node)
        for each in conditions.guards(call)
    )
    if not is_regular or any(type(each) is cst.Slice for each in walk(loop)) or screens.is_no_gpu_tensor(tensor):
        return None
    values, device = tensor.values, devices.of(tensor.values)
    if not device.is_gpu or not all(isinstance(each, Tensor) for each in values) or _may_be_a_list(tensor):
        return None
    is_by_row = type(element) is not cst.Subscript or (element.value is tensor.node and len(element.slice) == 1)
    if any(_is_short(each) for each in (call.at(clause.iter), *[tensor] * is_by_row)):
        return None
    is_live = may_run(call) and not any(map(is_occasional, conditions.guards(call)))
    return (
        ElementRead(call, tensor, call.at(loop), device) if is_live and _does_little_else(call, loop, clause) else None
    )


def _operand(call: Ref) -> cst.BaseExpression | None:
    node, method = cst.ensure_type(call.node, cst.Call), method_call(call.node)
    if method is not None:
        return method[0] if method[1] == "item" else None
    return node.args[0].value if last_name(node.func) in ("int", "float") and len(node.args) == 1 else None


def _loops_around(ref: Ref) -> Iterator[cst.CSTNode]:
    for above in ref.frame.scope.ancestors(ref.node):
        if isinstance(above, (cst.For, cst.ListComp, cst.GeneratorExp, cst.SetComp, cst.DictComp)):
            header = above.iter if isinstance(above, cst.For) else above.for_in.iter
            if not is_within(ref, header):
                yield above
        elif isinstance(above, cst.While):
            return


def _tensor_of(element: Ref, clause: cst.For | cst.CompFor) -> Ref | None:
    """`scores` in `scores[i]` under a count, and in `for score in scores`."""
    node, over, counters = element.node, clause.iter, words_in(clause.target)
    is_numbered = type(over) is cst.Call and last_name(over.func) == "enumerate" and bool(over.args)
    if type(node) is cst.Name:
        is_the_item = node.value == counters[-1] and len(counters) == 1 + is_numbered
        return (
            element.at(over.args[0].value if is_numbered and isinstance(over, cst.Call) else over)
            if is_the_item
            else None
        )
    is_indexed = False
    while type(node) is cst.Subscript:
        is_indexed |= any(counters[0] in words_in(each) for each in node.slice)
        node = node.value
    is_counted = is_numbered or (type(over) is cst.Call and last_name(over.func) in known.ranges.endings)
    return element.at(node) if is_indexed and is_counted else None


def _may_change_in(tensor: Ref, loop: cst.CSTNode) -> bool:
    path = path_of(tensor.node)
    stores = (node.target for node in walk(loop) if type(node) in (cst.AssignTarget, cst.AugAssign))  # type: ignore[attr-defined]
    in_place = (each[0] for each in map(method_call, walk(loop)) if each and each[1].endswith("_"))
    return is_rebound_in(tensor, loop) or any(path_of(_without_indices(each)) == path for each in (*stores, *in_place))


def _without_indices(node: cst.CSTNode) -> cst.CSTNode:
    return _without_indices(node.value) if type(node) is cst.Subscript else node


def _may_be_a_list(tensor: Ref) -> bool:
    """An entry of the dict that a model returns may as well be a list of losses, or a list of such lists."""
    if all(each.is_certain for each in of_kind(tensor.values, Tensor)):
        return False
    bindings, _ = names.bindings_at(path_of(tensor.node) or "", tensor.frame, tensor.node)
    clauses = (each.for_in for each in _loops_around(tensor) if not isinstance(each, cst.For))  # type: ignore[attr-defined]
    outer = (tensor.at(each.iter) for each in clauses if path_of(each.target) == path_of(tensor.node))
    sources = (tensor.node, *(binding.source for binding in bindings))
    return any(map(_is_an_entry, sources)) or any(map(_may_be_a_list, outer))


def _is_an_entry(node: cst.CSTNode) -> bool:
    if type(node) is cst.Subscript:
        return isinstance(sole_index(node), cst.BaseString)
    return type(node) is cst.Call and last_name(node) in ("items", "values", "get", "pop")


def _is_short(over: Ref) -> bool:
    rounds = sizes.rounds_of(over)
    return rounds.is_known and rounds.shown < _FEWEST_ROUNDS


def _does_little_else(read: Ref, loop: cst.CSTNode, clause: cst.CSTNode) -> bool:
    """Beside work on each sample's tensors, or code that isn't in sight, a read an iteration is lost."""
    timeline = timeline_of(read.frame)
    own = next((each for each in timeline.loops if each.ref.node in (loop, clause)), None) if timeline else None
    if timeline is None or own is None:
        return False
    events = queue.all_events(queue.steps_of(own, timeline), into_models=False)
    own_statement = read.site.statement.node
    return not any(
        isinstance(each, (Opaque, Enter))
        or (isinstance(each, Launch) and (each.is_substantial or not is_within(each.ref, own_statement)))
        for each in events
    )
