"""Running totals that read a GPU value on every training step."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

import libcst as cst

from torchlint.analysis.execution import queue
from torchlint.analysis.execution.events import Wait
from torchlint.analysis.execution.repetition import Repetition, is_within, loops_around, repetition_of
from torchlint.analysis.execution.routes import WaitFilter
from torchlint.analysis.execution.timeline import Step, timeline_of
from torchlint.analysis.semantic.scopes import ModuleScope
from torchlint.analysis.values.frames import Evaluator, Ref
from torchlint.source.nodes import last_name, method_call, path_of, walk


class StepTotals(NamedTuple):
    reads: list[Ref]
    """The `.item()` calls. The loop waits as long as any one of them is left."""
    repetition: Repetition


def find_step_totals(module: ModuleScope, evaluator: Evaluator) -> Iterator[StepTotals]:
    for scope in module.search(re.compile(r"\bitem\b")):
        by_loop: dict[cst.For | cst.While, list[Ref]] = {}
        for node in scope.index.calls:
            read = Ref(node, evaluator.frame(scope))
            if last_name(node.func) == "item" and _total(read) and (loop := next(loops_around(read), None)):
                by_loop.setdefault(loop, []).append(read)
        for loop, reads in by_loop.items():
            with evaluator.question(reads[0]):
                found = repetition_of(reads[0], always=True)
                if (
                    found
                    and found.is_training
                    and found.loop == reads[0].at(loop)
                    and _are_avoidable(reads, found.loop)
                ):
                    yield StepTotals(reads, found)


def _total(read: Ref) -> str | None:
    """The variable in `total += read * weight`."""
    for above in read.frame.scope.ancestors(read.node):
        if type(above) is cst.AugAssign and isinstance(above.operator, cst.AddAssign):
            return path_of(above.target)
        if type(above) is not cst.BinaryOperation:
            break
    return None


def _are_avoidable(reads: list[Ref], loop: Ref) -> bool:
    """Nothing is gained where each step also shows a total, or reads another result."""
    timeline = timeline_of(loop.frame)
    steps = [step for step in timeline.steps if is_within(step.ref, loop.node)] if timeline else []
    own = [step for step in steps if step.ref in reads]
    if not own or not all(any(isinstance(each, Wait) and each.is_sure for each in step.events) for step in own):
        return False
    regular = [step for step in steps if step not in own and WaitFilter().counts(step.guards)]
    totals = {_total(read) for read in reads}
    events = queue.all_events(regular, into_models=False, counted=WaitFilter())
    is_read_anyway = any(isinstance(each, Wait) and not _is_upload(each.ref) for each in events)
    return not is_read_anyway and not any(_uses(step, totals) for step in regular)


def _is_upload(ref: Ref) -> bool:
    call = method_call(ref.node)
    return call is not None and call[1] in ("to", "cuda")


def _uses(step: Step, totals: set[str | None]) -> bool:
    node = step.ref.node
    return type(node) is not cst.AugAssign and any(
        path_of(each) in totals for each in walk(node) if type(node) in _USES
    )


_USES = (cst.Call, cst.BinaryOperation, cst.Comparison, cst.FormattedStringExpression)
