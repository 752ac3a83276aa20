"""Non-blocking downloads, and the first read of what they bring."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import libcst as cst

from torchlint.analysis.execution import queue
from torchlint.analysis.execution.events import Opaque, Wait
from torchlint.analysis.execution.timeline import timeline_of
from torchlint.analysis.queries import query
from torchlint.analysis.screening import may_not_block
from torchlint.analysis.semantic.scopes import ModuleScope
from torchlint.analysis.values import calls, devices, names
from torchlint.analysis.values.frames import Evaluator, Ref
from torchlint.analysis.values.kinds import Device, Place, Tensor, of_kind
from torchlint.libraries import tensors, waits
from torchlint.libraries.registry import known
from torchlint.source.nodes import children, last_name, method_call, path_of, sole_index

_KEEPS_STORAGE = tensors.VIEWS - {"contiguous"}
_READING_METHODS = (tensors.OPERATIONS | waits.DOWNLOAD_METHODS | waits.WAITING_OPERATIONS) - tensors.VIEWS - {"cpu"}
_NEVER_READ = ("empty_like", "zeros_like", "ones_like", *tensors.HOST_FUNCTIONS, *tensors.VIEWS)


class EarlyRead(NamedTuple):
    download: Ref
    source: Device
    read: Ref
    operand: Ref
    """What the read is given: the host tensor, or a container that holds it."""


def find_early_reads(module: ModuleScope, evaluator: Evaluator) -> Iterator[EarlyRead]:
    for scope in module.search(may_not_block):
        for node in scope.index.calls:
            if last_name(node.func) in ("to", "copy_") and len(node.args) > 1:
                call = Ref(node, evaluator.frame(scope))
                with evaluator.question(call):
                    if (source := _downloaded_from(call)) and (found := _first_read(call)):
                        yield EarlyRead(call, source, *found)


def _downloaded_from(call: Ref) -> Device | None:
    arguments, (receiver, method) = calls.arguments_of(call), method_call(call.node) or (call.node, "")
    non_blocking = (
        arguments.get("non_blocking", 1) if method == "copy_" else devices.conversion("to", arguments).non_blocking
    )
    if non_blocking is None or non_blocking.constant is not True or arguments.first is None:
        return None
    target = devices.conversion("to", arguments).device if method == "to" else devices.of(call.at(receiver).values)
    if target is None or not target.is_host:
        return None
    source = devices.of((call.at(receiver) if method == "to" else arguments.first).values)
    return None if source.place is Place.CPU else source


def _first_read(download: Ref) -> tuple[Ref, Ref] | None:
    """A wait on any branch in between is taken to cover it."""
    timeline = timeline_of(download.frame)
    steps = timeline.steps if timeline else []
    begun = next((step for step in steps if step.ref.node is download.node), None)
    for step in steps[begun.order + 1 :] if begun else ():
        if begun and any(guard._replace(outcome=not guard.outcome) in begun.guards for guard in step.guards):
            continue
        operand = next((each for each in _operands_read(step.ref) if _holds(each, download)), None)
        if operand is not None:
            return step.ref, operand
        events = queue.all_events([step], into_models=True)
        if any(isinstance(each, (Wait, Opaque)) for each in events) or _may_read_its_index(step.ref):
            return None
    return None


def _may_read_its_index(ref: Ref) -> bool:
    """Only a tensor can be indexed by a GPU tensor without waiting for it."""
    index = sole_index(ref.node) if type(ref.node) is cst.Subscript else None
    if index is None or all(each.device.is_host for each in of_kind(ref.at(index).values, Tensor)):
        return False
    return not of_kind(ref.at(cst.ensure_type(ref.node, cst.Subscript).value).values, Tensor)


def _operands_read(ref: Ref) -> Iterator[Ref]:
    node = ref.node
    if type(node) is cst.Comparison and not isinstance(node.comparisons[0].operator, (cst.Is, cst.IsNot)):
        yield from (ref.at(node.left), ref.at(node.comparisons[0].comparator))
    elif type(node) in (cst.BinaryOperation, cst.AugAssign, cst.FormattedStringExpression):
        yield from map(ref.at, children(node))
    elif type(node) is cst.Call and last_name(node.func) not in _NEVER_READ:
        called = calls.library_names(ref)
        if any(
            name.startswith("torch.")
            or name in known.array_functions
            or name.removeprefix("builtins.") in waits.READS_ITS_ARGUMENTS
            for name in called
        ):
            yield from (ref.at(arg.value) for arg in node.args)
        elif (call := method_call(node)) and call[1].rstrip("_") in {*_READING_METHODS, "copy"}:
            is_upload = call[1] == "copy_" and not devices.of(ref.at(call[0]).values).is_host
            yield from [ref.at(call[0])] * (call[1] != "copy_")
            yield from (ref.at(arg.value) for arg in node.args if not is_upload and call[1] != "add")


@query(on_cycle=False)
def _holds(ref: Ref, download: Ref) -> bool:
    """Whether `ref` is the downloaded tensor, a view of it, or a container with it inside."""
    node = ref.node
    if node is download.node:
        return True
    call, path = method_call(node), path_of(node)
    filled, method = method_call(download.node) or (node, "")
    if method == "copy_" and path and path == path_of(filled.value if type(filled) is cst.Subscript else filled):
        return True
    parts: list[Ref] = []
    if call and call[1] in _KEEPS_STORAGE:
        parts = [ref.at(call[0])]
    elif type(node) is cst.Subscript or type(node) is cst.DictComp:
        parts = [ref.at(node.value)]
    elif type(node) is cst.ListComp:
        parts = [ref.at(node.elt)]
    elif type(node) is cst.List or type(node) is cst.Tuple:
        parts = [ref.at(each.value) for each in node.elements]
    elif path:
        grown = ref.frame.scope.index.growth.get(path, ())
        added = [each.value if type(each) is cst.Assign else children(each)[-1] for each in grown]
        parts = [*names.definitions(ref), *(ref.at(each.value if type(each) is cst.Arg else each) for each in added)]
    return any(part.frame is download.frame and _holds(part, download) for part in parts)
