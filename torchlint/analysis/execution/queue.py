"""What may still be queued on the GPU at a step, found by walking a timeline backwards."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from torchlint.analysis.execution.call_effects import is_loader
from torchlint.analysis.execution.events import Enter, Event, Fetch, Launch, Opaque, Wait, Work
from torchlint.analysis.execution.routes import Backlog, Effect, Region, WaitFilter, ordinary_launches, walk_back
from torchlint.analysis.execution.timeline import Loop, Step, Timeline, timeline_of
from torchlint.analysis.values.frames import Frame
from torchlint.analysis.values.kinds import Place
from torchlint.source.nodes import last_name


def backlog(at: Step, region: Region, counted: WaitFilter, start: Step | None = None) -> Backlog:
    return walk_back(at, region, counted, lambda step: last_event(step, counted), start)


def last_event(step: Step, counted: WaitFilter) -> Effect | None:
    """How a step leaves the queue. Where the things that it may call disagree, the one that doesn't wait counts."""
    if not step.events:
        return None
    endings = _of_each_callee(step, lambda call: _ending(call, counted))
    waits = [
        each for each in endings if isinstance(each, Opaque) or (isinstance(each, Wait) and not counted.ignores(each))
    ]
    launches = [each for each in endings if isinstance(each, Launch) and each.device.place is not Place.CPU]
    if waits:
        launches = [each for each in launches if each.is_substantial and not each.is_guessed]
        launches = [each.as_unseen if each.ends_unseen else each for each in launches]
    if launches:
        return max(launches, key=lambda launch: (launch.is_substantial, launch.device.place))
    return _agreed(waits, endings, counted)


def _of_each_callee(step: Step, of_call: Callable[[Enter], Event | None]) -> list[Event | None]:
    """One function may come up for objects in several states, and other code switches those. Its wait then counts."""
    found = [(each, of_call(each) if isinstance(each, Enter) else each) for each in step.events]
    waiting = {each.frame.scope for each, end in found if isinstance(each, Enter) and isinstance(end, (Wait, Opaque))}
    return [
        end
        for each, end in found
        if isinstance(end, (Wait, Opaque)) or not (isinstance(each, Enter) and each.frame.scope in waiting)
    ]


def _agreed(waits: list[Wait | Opaque], endings: list[Event | None], counted: WaitFilter) -> Wait | Opaque | None:
    """A function that stands in for `synchronize`, and does nothing, is for machines with no GPU."""
    is_explicit = any(isinstance(each, Wait) and each.is_explicit for each in waits)
    others = [each for each in endings if each is None or (isinstance(each, Launch) and not each.is_guessed)]
    if not is_explicit and (any(others) or (others and counted.needs_proof)):
        return None
    return least_sure(waits)


def least_sure(waits: list[Wait | Opaque]) -> Wait | Opaque | None:
    return min(waits, key=lambda each: isinstance(each, Wait), default=None)


def _ending(call: Enter, counted: WaitFilter) -> Event | None:
    def compute() -> Event | None:
        timeline = timeline_of(call.frame)
        if timeline is None:
            return call.at_least
        found = backlog(timeline.exit, lambda _: True, counted, timeline.entry)
        queued = ordinary_launches(found, counted) if found.barriers else found.launches
        if found.barriers and not queued and not found.is_open:
            return least_sure([each for _, each in found.barriers])
        launches = [launch for _, launch in queued or found.light]
        inner = max(launches, key=lambda launch: launch.device.place, default=None)
        ends_unseen = all(each.is_guessed or each.ends_unseen for each in launches)
        own = call.at_least
        if own and (inner is None or own.work is Work.UNSEEN or inner.device.place <= own.device.place):
            return replace(own, is_guessed=inner is None, ends_unseen=ends_unseen)
        return inner and replace(
            inner, ref=call.ref, work=(own or inner).work, is_guessed=False, ends_unseen=ends_unseen
        )

    return call.frame.evaluator.remember(("ending", call, counted), compute, on_cycle=call.at_least)


def wait_between(start: Step, end: Step, region: Region, counted: WaitFilter) -> Wait | Opaque | None:
    """A wait that every run passes on its way, whatever is launched after it."""
    found = walk_back(end, region, counted, lambda step: _wait_within(step, counted), start)
    return None if found.is_open else least_sure([each for _, each in found.barriers])


def wait_of_each_round(loop: Loop, timeline: Timeline, counted: WaitFilter) -> Wait | Opaque | None:
    head = timeline.steps[loop.first]
    return _wait_within(head, counted) or wait_between(head, head, lambda step: loop in step.loops, counted)


def _wait_within(step: Step, counted: WaitFilter) -> Wait | Opaque | None:
    def of(event: Event) -> Event | None:
        if isinstance(event, Enter):
            return _wait_of_each_call(event.frame, counted) or event.at_least
        is_ignored = isinstance(event, Wait) and counted.ignores(event)
        return None if is_ignored or (isinstance(event, (Wait, Opaque)) and not _is_evidence(event)) else event

    found = [of(event) for event in step.events if not isinstance(event, Fetch)]
    waits = [each for each in found if isinstance(each, (Wait, Opaque))]
    return _agreed(waits, found, counted)


def _wait_of_each_call(frame: Frame, counted: WaitFilter) -> Wait | Opaque | None:
    def compute() -> Wait | Opaque | None:
        timeline = timeline_of(frame)
        # A model has many branches for settings that aren't known, so it gets no benefit of the doubt.
        asked = counted.for_proof if frame.is_inside_forward else counted
        return wait_between(timeline.entry, timeline.exit, lambda _: True, asked) if timeline else None

    return frame.evaluator.remember(("waits", frame, counted), compute, on_cycle=None)


def _is_evidence(event: Wait | Opaque) -> bool:
    """Inside a model, where much is unresolved, only a wait that is shown counts."""
    return not event.ref.frame.is_inside_forward or (isinstance(event, Wait) and (event.is_sure or event.is_known))


def may_wait(steps: Iterable[Step]) -> bool:
    """Whether these steps wait on any route."""
    return any(isinstance(each, (Wait, Opaque)) and _is_evidence(each) for each in all_events(steps, into_models=True))


def all_events(steps: Iterable[Step], *, into_models: bool, counted: WaitFilter | None = None) -> Iterator[Event]:
    """The events of these steps and of what they call. With `counted`, only of the steps that regularly run."""
    seen: set[Frame] = set()
    pending = [iter(steps)]
    while pending:
        step = next(pending[-1], None)
        if step is None:
            pending.pop()
            continue
        for event in step.events:
            if counted is not None and not counted.counts(step.guards):
                break
            yield event
            if not isinstance(event, Enter):
                continue
            if event.at_least:
                yield event.at_least
            if event.frame not in seen and (into_models or not event.at_least):
                seen.add(event.frame)
                if timeline := timeline_of(event.frame):
                    pending.append(iter(timeline.steps))


def steps_of(loop: Loop, timeline: Timeline) -> list[Step]:
    return timeline.steps[loop.first : loop.last + 1]


def inner_loops(loop: Loop, timeline: Timeline) -> Iterator[Loop]:
    return (each for each in timeline.loops if loop.first < each.first <= loop.last)


def called_loops(steps: list[Step]) -> Iterator[tuple[Loop, Timeline]]:
    """The loops of the functions that these steps call, other than a model's own."""
    for step in steps:
        is_one_item = last_name(step.ref.node) == "next"
        for each in all_events([step], into_models=False):
            if isinstance(each, Enter) and not each.at_least and not (is_one_item and each.frame.scope.index.yields):
                inner = timeline_of(each.frame)
                yield from ((loop, inner) for loop in inner.loops) if inner else ()


def is_over_batches(loop: Loop) -> bool:
    return loop.over is not None and is_loader(loop.over)
