"""Why each timer is flagged, fine or unknown."""

from __future__ import annotations

from collections.abc import Iterator

import libcst as cst

from torchlint.analysis.coverage import Status, Verdict, fine, unknown
from torchlint.analysis.execution import queue
from torchlint.analysis.execution.events import Launch, Opaque, Wait
from torchlint.analysis.execution.regularity import excludes_gpu
from torchlint.analysis.execution.routes import predecessors
from torchlint.analysis.execution.timeline import Step
from torchlint.analysis.execution.unresolved import unresolved_calls
from torchlint.analysis.timing import starts
from torchlint.analysis.timing.cuda_events import EventTimer
from torchlint.analysis.timing.event_streams import missed_work
from torchlint.analysis.timing.intervals import Interval
from torchlint.analysis.timing.readings import ClockTimeline
from torchlint.analysis.timing.runs import Run, Sign
from torchlint.analysis.values import calls
from torchlint.analysis.values.frames import Frame, Ref
from torchlint.analysis.values.kinds import CutOff, Place
from torchlint.source.nodes import brief


def of_interval(interval: Interval) -> Verdict:
    if launch := interval.unwaited_launch:
        return Verdict(Status.FLAGGED, f"nothing waits for {launch.description}")
    if inherited := starts.inheritance(interval):
        return Verdict(Status.FLAGGED, f"it is charged for {inherited.launch.description}")
    if starts.drift(interval):
        return Verdict(Status.FLAGGED, "it is started only once")
    if starts.cold_call(interval):
        return Verdict(Status.FLAGGED, "it times a model's first call")
    if interval.is_cumulative:
        return fine("it shows the time elapsed so far")
    if interval.launches_block:
        return fine("`CUDA_LAUNCH_BLOCKING` makes every launch wait")
    if interval.is_lazy:
        return fine("it is written for a backend with no queue to wait for")
    if any(map(excludes_gpu, interval.closing.guards)):
        return fine("it only runs without a GPU")
    verdict = _of_its_work(interval)
    if verdict.status is Status.FINE and interval.may_span_rounds and not _ends_in_a_wait(interval):
        return unknown("it is started on only some rounds of its loop, so it may also hold earlier ones")
    return verdict


def _ends_in_a_wait(interval: Interval) -> bool:
    """Wherever it was started."""
    proof = interval.counted.for_proof
    return not queue.backlog(interval.closing, lambda _: True, proof).launches


def _of_its_work(interval: Interval) -> Verdict:
    proof = interval.counted.for_proof
    proven = queue.backlog(interval.closing, interval.holds, proof)
    if proven.barriers and not proven.launches and all(isinstance(each, Wait) for _, each in proven.barriers):
        waits = {step for step, _ in proven.barriers}
        later = predecessors([interval.closing], lambda step: step not in waits and interval.holds(step))
        return _of_unresolved(list(later)) or fine(f"`{brief(proven.barriers[0][1].ref.node)}` waits for the GPU")
    if run := interval.held_loops.proven_run([step for step, _ in proven.launches]):
        return _of_proven_run(run)
    found = queue.backlog(interval.closing, interval.holds, interval.counted)
    if found.launches and interval.is_back_to_back:
        if interval.catches_up(proof):
            return fine("the loop waits between readings, so what one misses, the next is charged for")
        return unknown("the loop may wait between readings, and then what one misses, the next is charged for")
    if not found.launches and (wait := queue.least_sure([each for _, each in found.barriers])):
        return _of_possible_wait(wait)
    if run := interval.held_loops.run:
        return _of_possible_run(run)
    if interval.is_judged_elsewhere:
        return fine("it times what it is handed, and is judged where it is used")
    if any(interval.with_known_place(each).device.place is not Place.CPU for _, each in found.launches):
        return unknown("some readings hold a loop that may be long enough to hide the last launch")
    if doubt := _of_unresolved(interval.steps):
        return doubt
    is_light = any(
        isinstance(each, Launch) and each.device.is_gpu for each in queue.all_events(interval.steps, into_models=False)
    )
    return fine("it launches only trivial work" if is_light else "nothing in it runs on the GPU")


def _of_possible_wait(wait: Wait | Opaque) -> Verdict:
    if isinstance(wait, Opaque):
        return unknown(f"{_unresolved(wait.ref)}, and may wait", "if it waits, name it in `waiting-functions`")
    doubt = "not every run is shown to get there" if wait.is_proof else "what it reads isn't shown to be on the GPU"
    return unknown(f"`{brief(wait.ref.node)}` may wait, but {doubt}")


def _of_proven_run(run: Run) -> Verdict:
    if run.wait is None:
        return fine("it holds a whole pass over batches, beside which the last launch is nothing")
    shown = f"`{brief(run.wait.ref.node)}`"
    return fine(f"it holds a loop in which {shown} waits on every round, so at most the last round is missed")


def _of_possible_run(run: Run) -> Verdict:
    if run.wait is not None:
        return unknown(f"it holds a loop in which `{brief(run.wait.ref.node)}` may wait on every round")
    if run.sign is Sign.BATCHES:
        return unknown("it holds a loop over batches, which isn't shown to outweigh the last launches")
    what = "a training loop" if run.sign is Sign.TRAINS else "a loop over something unknown"
    return unknown(f"it holds {what}, and is right only if that is long")


def _unresolved(ref: Ref) -> str:
    callees = [each.callee for each in calls.invocations(ref)] if isinstance(ref.node, cst.Call) else []
    is_cut = any(isinstance(each, CutOff) for each in callees)
    why = "has more possible callees than are followed" if is_cut else "is code that is not in sight"
    return f"`{brief(ref.node)}` {why}"


def _of_unresolved(steps: list[Step]) -> Verdict | None:
    hidden = next(unresolved_calls(steps), None)
    return unknown(f"{_unresolved(hidden)}, and may use the GPU") if hidden else None


def of_events(timer: EventTimer) -> Verdict:
    if timer.has_another_fault:
        return Verdict(Status.FLAGGED, "its events aren't made, recorded or awaited as they must be")
    if missed := missed_work(timer):
        return Verdict(Status.FLAGGED, f"its end event's stream doesn't wait for `{brief(missed.launch.node)}`")
    if timer.end_record is None:
        return unknown("its end event is recorded in another function")
    return fine("CUDA events time it, and the end is awaited")


def other_readings(frame: Frame, paired: set[cst.CSTNode]) -> Iterator[tuple[Ref, Verdict]]:
    """The scope's own reads of a clock that belong to no interval."""
    timeline = ClockTimeline(frame)
    timeline.build()
    subtracted = set()
    for step, later, earlier in timeline.differences_of_readings():
        stops = timeline.origins(later, step, around_loops=False)
        if stops and (openings := timeline.origins(earlier, step, around_loops=True)):
            subtracted.update(stops + openings)
            unused = (each for each in stops if each.ref.node not in paired and each.ref.frame is frame)
            yield from ((each.ref, fine("its figure is never used, or only to wait or give up")) for each in unused)
    kept = {source for target, source in timeline.writes.values() if len(target) > 2}
    for read in sorted(timeline.reads - subtracted, key=lambda step: step.order):
        if read.ref.frame is frame and read.ref.node not in paired and timeline.writes[read][0] in kept:
            yield read.ref, unknown("this reading is kept, and nothing in this file shows what is timed with it")
