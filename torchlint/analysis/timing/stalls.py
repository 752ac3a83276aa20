"""Whether waiting at a timer would slow real work down, as it doesn't in a benchmark."""

from __future__ import annotations

from enum import Enum

import libcst as cst

from torchlint.analysis import limits
from torchlint.analysis.execution import queue
from torchlint.analysis.execution.events import Launch, Work
from torchlint.analysis.execution.repetition import loops_around, repetition_of
from torchlint.analysis.execution.timeline import Step, timeline_of
from torchlint.analysis.semantic.scopes import FunctionScope, Scope
from torchlint.analysis.timing.intervals import Form, Interval
from torchlint.analysis.values import callers
from torchlint.analysis.values.frames import Evaluator, Ref
from torchlint.libraries.registry import known
from torchlint.source.nodes import last_name


class Stall(Enum):
    TRAINING = "every training step"
    REQUEST = "every request"
    UNKNOWN = "what a limit kept from being read"


def stall_of(interval: Interval) -> Stall | None:
    evaluator = interval.timeline.frame.evaluator
    launches = [each for each in queue.all_events(interval.steps, into_models=False) if isinstance(each, Launch)]
    if any(each.work is Work.STEP for each in launches):
        return Stall.TRAINING
    if interval.form is Form.DECORATOR:
        decorated = interval.stop.scope.nested[interval.stop.scope.index.parents[interval.stop.statement.node]]
        assert isinstance(decorated, FunctionScope)
        places = [Ref(decorated.body, evaluator.frame(decorated))]
    else:
        places = [interval.opening.site, interval.closing.site]
        # A condition around the reads, such as the rank, doesn't show that it is only some steps.
        places += [step.site for step in interval.steps if _is_backward(step, interval)][:1]
    if any(_serves_requests(each.frame.scope, evaluator, 0) for each in places):
        return Stall.REQUEST
    return Stall.TRAINING if any(_is_in_training_step(each, interval.form) for each in places) else None


def _is_backward(step: Step, interval: Interval) -> bool:
    """And not one in a loop that the timer holds whole."""
    is_training = any(isinstance(each, Launch) and each.work is Work.TRAINING for each in step.events)
    return is_training and step.loops == interval.closing.loops


def _is_in_training_step(place: Ref, form: Form) -> bool:
    found = repetition_of(place, always=False)
    if found is not None and found.loop is None:
        return found.is_training or not found.is_over_batches  # `forward` runs in training too
    if found is not None and found.loop is not None:
        return found.is_training and not _is_a_benchmark(found.loop)
    timeline = timeline_of(place.frame) if isinstance(place.frame.scope, FunctionScope) else None
    is_one_step = timeline is not None and not any(loops_around(place)) and form is not Form.CALL
    return bool(timeline and is_one_step and _updates([each for each in timeline.steps if not each.loops], deep=False))


def _is_a_benchmark(loop: Ref) -> bool:
    """Of a backward pass: neither this loop nor one around it draws batches or updates the weights."""
    timeline, nodes = timeline_of(loop.frame), {loop.node, *loops_around(loop)}
    loops = [each for each in timeline.loops if each.ref.node in nodes] if timeline else []
    return timeline is not None and not any(
        queue.is_over_batches(each) or _updates(queue.steps_of(each, timeline)) for each in loops
    )


def _updates(steps: list[Step], *, deep: bool = True) -> bool:
    """Whether an optimizer steps, without which a backward pass is only being measured."""
    events = queue.all_events(steps, into_models=False) if deep else (e for step in steps for e in step.events)
    return any(last_name(each.ref.node) == "step" for each in events)


def _serves_requests(scope: Scope, evaluator: Evaluator, depth: int) -> bool:
    if not isinstance(scope, FunctionScope) or not isinstance(scope.node, cst.FunctionDef):
        return False
    if (
        scope.node.asynchronous
        or scope.decorator_names & known.handler_decorators
        or scope.name in known.handler_methods
    ):
        return True
    calls = (each.call for each in callers.frames_of(scope, evaluator)) if depth < limits.CALLERS_UP else ()
    return any(call and _serves_requests(call.frame.scope, evaluator, depth + 1) for call in calls)
