"""What can be wrong at a timer's start: queued work, a start that is never renewed, or a cold model."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import libcst as cst

from torchlint.analysis.execution import queue
from torchlint.analysis.execution.events import Enter, Event, Launch, Opaque, Wait, Work
from torchlint.analysis.execution.regularity import excludes_gpu
from torchlint.analysis.execution.repetition import is_within
from torchlint.analysis.execution.timeline import Loop, Step
from torchlint.analysis.execution.unresolved import is_unresolved
from torchlint.analysis.queries import query
from torchlint.analysis.semantic import hints
from torchlint.analysis.semantic.bindings import How
from torchlint.analysis.timing import runs
from torchlint.analysis.timing.intervals import Form, Interval
from torchlint.analysis.values import calls, names
from torchlint.analysis.values.frames import Ref
from torchlint.analysis.values.kinds import Instance, Object
from torchlint.source.nodes import last_name, method_call, path_of, words_in

_SUMS = frozenset({"sum", "mean", "average", "fmean", "median", "nanmean"})
_DROPS_OUTLIERS = frozenset({"median", "min", "percentile", "quantile", "sorted", "sort"})


class Inheritance(NamedTuple):
    launch: Launch
    """Queued before the start."""
    wait: Wait
    """Inside the interval."""
    is_prompt: bool
    """Whether nothing of unknown length comes between the two, during which the launch may finish."""


def inheritance(interval: Interval) -> Inheritance | None:
    """Earlier work that the interval waits for, and so is charged for."""
    if (
        interval.is_back_to_back
        or interval.is_cumulative
        or interval.launches_block
        or interval.is_lazy
        or interval.form in (Form.CALL, Form.WRAPPER, Form.MAGIC)
    ):
        return None
    if any(map(excludes_gpu, interval.closing.guards)):
        return None
    first = next(_decisive_events(interval), None)
    if not isinstance(first, Wait) or not first.is_sure or _only_waits(interval):
        return None
    queued = queue.backlog(interval.opening, lambda _: True, interval.counted).launches
    # A step's timer that holds its own last launch gains from the step before what it loses to the next.
    if not queued or any(interval.holds(step) for step, _ in queued):
        return None
    launch = interval.with_known_place(max((each for _, each in queued), key=lambda each: each.device.place))
    if not launch.device.is_gpu or interval.holds_whole_run or interval.unwaited_launch:
        return None
    return Inheritance(launch, first, _follows_promptly(first, launch, interval))


def _follows_promptly(wait: Wait, launch: Launch, interval: Interval) -> bool:
    queued, start = launch.ref.site, interval.start
    rows = range(queued.span.end.row, start.span.start.row) if queued.source is start.source else ()
    if start.source.path.suffix == ".ipynb" and any(map(start.source.ends_cell, rows)):
        return False
    if wait.ref.frame is interval.timeline.frame:
        return True
    row = wait.ref.site.statement.span.start.row
    earlier = (wait.ref.at(each) for each in wait.ref.frame.scope.index.calls)
    return not any(each.site.span.end.row < row and is_unresolved(each) for each in earlier)


def _decisive_events(interval: Interval) -> Iterator[Event]:
    for event in queue.all_events(interval.steps, into_models=False, counted=interval.counted):
        if isinstance(event, (Wait, Opaque)) or (isinstance(event, Launch) and event.is_substantial):
            yield event


def _only_waits(interval: Interval) -> bool:
    """A timer around a bare `synchronize()` is there to measure the queue."""
    own = [step for step in interval.steps if step.use is None and type(step.ref.node) is cst.Call]
    calling = (step for step in own if last_name(step.ref.node) != "is_available")
    return all(any(isinstance(each, Wait) and each.is_explicit for each in step.events) for step in calling)


class Drift(NamedTuple):
    loop: Loop
    total: Ref
    """Where the growing readings are added up."""


def drift(interval: Interval) -> Drift | None:
    """A start that is set once, though each iteration's reading is added up as if it were that iteration's time."""
    loop = next((each for each in interval.closing.loops if each not in interval.opening.loops), None)
    if loop is None or not isinstance(loop.ref.node, (cst.For, cst.While)) or not _comes_round(interval.closing, loop):
        return None
    timeline = interval.timeline
    starts = {earlier for step, _, earlier in timeline.differences if step.ref in interval.differences}
    if any(target in starts and loop in step.loops for step, (target, _) in timeline.writes.items()):
        return None
    totals = (total for figure in interval.differences if (total := _total_of(figure, loop.ref.node)))
    return next((Drift(loop, total) for total in totals), None)


def leaves_work_queued(interval: Interval) -> bool:
    return bool(queue.backlog(interval.closing, interval.holds, interval.counted).launches)


def _comes_round(step: Step, loop: Loop) -> bool:
    """Whether the loop can go on after `step`, which a last reading before a `break` rules out."""
    seen, pending = set(), [step]
    while pending:
        following = [each for each in pending.pop().after if loop in each.loops and each not in seen]
        seen.update(following)
        pending += following
    return step in seen


@query(on_cycle=None)
def _total_of(figure: Ref, loop: cst.CSTNode) -> Ref | None:
    index = figure.frame.scope.index
    parent = index.parents.get(figure.node)
    if isinstance(parent, cst.BinaryOperation) and isinstance(parent.operator, (cst.Multiply, cst.Divide)):
        is_unit = any(isinstance(side, cst.BaseNumber) for side in (parent.left, parent.right))
        return _total_of(figure.at(parent), loop) if is_unit else None
    if isinstance(parent, cst.AugAssign) and isinstance(parent.operator, cst.AddAssign):
        resets = (b for b in index.bindings.get(path_of(parent.target) or "", ()) if b.how is How.ASSIGNED)
        return None if any(is_within(figure.at(b.statement), loop) for b in resets) else figure.at(parent)
    if isinstance(parent, cst.Assign) and isinstance(name := parent.targets[0].target, cst.Name):
        is_only = len(index.bindings[name.value]) == 1
        loads = (figure.at(each) for each in index.names[name.value] if is_only and each is not name)
        return next(filter(None, (_total_of(each, loop) for each in loads if is_within(each, loop))), None)
    call = index.parents[parent] if isinstance(parent, cst.Arg) and parent.keyword is None else None
    receiver, method = (method_call(call) if call else None) or (figure.node, "")
    if call and method == "update" and _is_meter(figure.at(receiver)):
        return figure.at(call)
    summing = (each for each in index.calls if method == "append" and last_name(each.func) in _SUMS)
    return next((figure.at(each) for each in summing if last_name(receiver) in words_in(each)), None)


def _is_meter(ref: Ref) -> bool:
    kinds = [each.cls.scope.name if isinstance(each, Instance) else getattr(each, "name", "") for each in ref.values]
    return any(map(hints.METER.fits, [*kinds, last_name(ref.node)]))


def cold_call(interval: Interval) -> Launch | None:
    """The model call that a synchronized benchmark times, if it is that model's first."""
    if interval.form not in (Form.READS, Form.WITH) or interval.is_cumulative or interval.is_back_to_back:
        return None
    if interval.closing.loops and _discards_samples(interval):
        return None
    barriers = queue.backlog(interval.closing, interval.holds, interval.counted).barriers
    if not barriers or not all(isinstance(each, Wait) and each.is_explicit for _, each in barriers):
        return None
    timed = [(step, each) for step in interval.steps for each in _launches(step)]
    step, launch = next(((step, each) for step, each in timed if each.work is Work.MODEL), (None, None))
    if step is None or launch is None or not launch.device.is_gpu or not _is_made_here(launch.ref):
        return None
    if any(each.work is Work.TRAINING for _, each in timed) or not all(map(runs.is_repetition, step.loops)):
        return None
    if _is_labelled_as_cold(interval):
        return None
    before = interval.timeline.steps[: step.order]
    compiling = _compilations(launch.ref)  # what ran before those was another model
    compiled_at = max((each.order for each in before if each.ref in compiling), default=0)
    earlier = queue.all_events(before[compiled_at:], into_models=False)
    may_have_run = any(isinstance(e, Opaque) or (isinstance(e, Launch) and e.work is Work.MODEL) for e in earlier)
    return None if may_have_run or interval.unwaited_launch else launch


def _is_labelled_as_cold(interval: Interval) -> bool:
    """Only what the figure is called can show that the first call is timed on purpose."""
    statements = (each.site.statement.node for each in (*interval.uses, *interval.differences))
    return any(hints.WARM_UP.fits(word) for each in statements for word in words_in(each))


def _compilations(call: Ref) -> list[Ref]:
    sources = names.definitions(call.at(getattr(call.node, "func", call.node)))
    return [each for each in sources if type(each.node) is cst.Call and "torch.compile" in calls.library_names(each)]


def _launches(step: Step) -> Iterator[Launch]:
    found = (event.at_least if isinstance(event, Enter) else event for event in step.events)
    return (each for each in found if isinstance(each, Launch))


def _is_made_here(call: Ref) -> bool:
    """A model that arrives from elsewhere may have run there."""
    models = [each.callee for each in calls.invocations(call)] if isinstance(call.node, cst.Call) else []
    name = (path_of(getattr(call.node, "func", call.node)) or "").partition(".")[0]
    scope = call.frame.scope
    is_own_variable = bool(scope.index.bindings.get(name)) and name not in getattr(scope, "parameters", ())
    made = [each.call for each in models if isinstance(each, (Object, Instance)) and each.call]
    # A function that makes a model is summarized for all its callers, and so has no caller of its own.
    is_here = (each.frame is call.frame or (is_own_variable and _is_a_result(call, name, each)) for each in made)
    return bool(made) and len(made) == len(models) and all(is_here)


def _is_a_result(call: Ref, name: str, made: Ref) -> bool:
    assigned = (each.source for each in call.frame.scope.index.bindings[name])
    return made.frame.call is not None and all(type(each) is cst.Call for each in assigned)


def _discards_samples(interval: Interval) -> bool:
    """Readings that are listed one by one, or that a slice, a median or a test thins out, show the steady time."""
    index = interval.timeline.frame.scope.index
    if index.has_slice_with_a_start or index.calls_named(_DROPS_OUTLIERS):
        return True
    loop = interval.closing.loops[-1].ref.node
    own = queue.steps_of(interval.closing.loops[-1], interval.timeline)
    is_listed = any(last_name(step.ref.node) in ("print", "info") for step in own)
    counters = set(words_in(loop.target)) if isinstance(loop, cst.For) else set()
    is_tested = any(counters.intersection(words_in(guard.test.node)) for step in own for guard in step.guards)
    return is_listed or is_tested
