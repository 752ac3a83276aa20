"""What may still be queued on the GPU at a step, found by walking a timeline backwards."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import libcst as cst

from torchlint.analysis.execution.call_effects import is_loader
from torchlint.analysis.execution.events import Enter, Event, Fetch, Launch, Opaque, Wait, Work
from torchlint.analysis.execution.regularity import is_occasional
from torchlint.analysis.execution.timeline import Loop, Step, Timeline, timeline_of
from torchlint.analysis.values.conditions import Guard
from torchlint.analysis.values.frames import Frame, Ref
from torchlint.analysis.values.kinds import Host, Object, Place, Sequence, Tensor, of_kind
from torchlint.libraries.registry import known
from torchlint.source.nodes import last_name, walk, words_in

Region = Callable[[Step], bool]


class WaitFilter(NamedTuple):
    """Which waits count."""

    given: frozenset[tuple[str, bool]] = frozenset()
    """Conditions that are known to hold, because the measurement is taken under them too."""
    ignored_device: int | None = None
    ignored_backends: frozenset[str | None] = frozenset()

    def ignores(self, wait: Wait) -> bool:
        return wait.backend in self.ignored_backends or (wait.index is not None and wait.index == self.ignored_device)

    def counts(self, guards: Iterable[Guard]) -> bool:
        return not any(is_occasional(guard) and guard.text not in self.given for guard in guards)


@dataclass
class Backlog:
    launches: list[tuple[Step, Launch]] = field(default_factory=list)
    """The last substantial launches, with no wait after them on any route."""
    light: list[tuple[Step, Launch]] = field(default_factory=list)
    barriers: list[tuple[Step, Wait | Opaque]] = field(default_factory=list)
    """The last waits, and the calls that may be waits."""


def backlog(at: Step, region: Region, counted: WaitFilter) -> Backlog:
    found = Backlog()
    seen, pending = {at}, [at]
    while pending:
        for step in pending.pop().before:
            if step in seen or not region(step):
                continue
            seen.add(step)
            event = last_event(step, counted)
            if isinstance(event, (Wait, Opaque)):
                found.barriers.append((step, event))
            elif event is not None and event.is_substantial:
                found.launches.append((step, event))
            else:
                found.light += [(step, event)] if event else []
                pending.append(step)
    if found.launches and found.barriers:
        # Only a loop leads back to a later step, so the search can end above the first launch's loops.
        first = min(step.loops[0].first if step.loops else step.order for step, _ in found.launches)
        covered = set(predecessors([step for step, _ in found.barriers], lambda s: s.order >= first and region(s)))
        found.launches = [(step, launch) for step, launch in found.launches if step not in covered]
    found.launches.sort(key=lambda pair: -pair[0].order)
    return found


def predecessors(steps: list[Step], region: Region) -> Iterator[Step]:
    seen, pending = set(steps), list(steps)
    while pending:
        for step in pending.pop().before:
            if step not in seen and region(step):
                seen.add(step)
                pending.append(step)
                yield step


def last_event(step: Step, counted: WaitFilter) -> Launch | Wait | Opaque | None:
    """How a step leaves the queue. If any of the things it may call waits, it is taken to wait."""
    endings = [_ending(event, counted) if isinstance(event, Enter) else event for event in step.events]
    for event in endings:
        is_ignored = isinstance(event, Wait) and counted.ignores(event)
        if isinstance(event, (Wait, Opaque)) and not is_ignored and counted.counts(step.guards):
            return event
    launches = [event for event in endings if isinstance(event, Launch) and event.device.place is not Place.CPU]
    return max(launches, key=lambda launch: (launch.is_substantial, launch.device.place), default=None)


def _ending(call: Enter, counted: WaitFilter) -> Event | None:
    def compute() -> Event | None:
        timeline = timeline_of(call.frame)
        if timeline is None:
            return call.at_least
        found = backlog(timeline.exit, lambda _: True, counted)
        # A call with several modes is mostly timed in the one that brings its results back.
        if found.barriers:
            return found.barriers[0][1]
        launches = [launch for _, launch in found.launches or found.light]
        inner = max(launches, key=lambda launch: launch.device.place, default=None)
        if call.at_least and (inner is None or inner.device.place <= call.at_least.device.place):
            return call.at_least
        return inner and replace(inner, ref=call.ref, work=call.at_least.work if call.at_least else inner.work)

    return call.frame.evaluator.remember(("ending", call, counted), compute, on_cycle=call.at_least)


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


def may_wait(steps: Iterable[Step], counted: WaitFilter | None) -> bool:
    """Whether these steps may wait. Inside a model, where much is unresolved, only a sure wait counts."""
    for event in all_events(steps, into_models=True, counted=counted):
        is_sure = isinstance(event, Wait) and event.is_sure
        if is_sure or (isinstance(event, (Wait, Opaque)) and not event.ref.frame.is_inside_forward):
            return True
    return False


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


def trains_or_fetches(loop: Loop, timeline: Timeline) -> bool:
    return is_over_batches(loop) or any(
        isinstance(event, Fetch) or (isinstance(event, Launch) and event.work is Work.TRAINING)
        for event in all_events(steps_of(loop, timeline), into_models=False)
    )


def is_run(loop: Loop, timeline: Timeline) -> bool:
    """Whether the loop is an epoch or a run, beside which the last launch's tail is nothing."""
    steps = steps_of(loop, timeline)
    events = list(all_events(steps, into_models=False))
    launches = [event for event in events if isinstance(event, Launch) and event.is_substantial]
    if is_over_batches(loop) and (launches or isinstance(loop.ref.node, cst.For)):
        return True
    if not launches:
        return False
    if any(isinstance(event, Fetch) for event in events) or may_wait(steps, WaitFilter()):
        return True
    if any(launch.work is Work.TRAINING for launch in launches):
        return not is_repetition(loop)
    return loop.over is not None and not _is_in_memory(loop.over)


def is_repetition(loop: Loop) -> bool:
    """Whether it is a benchmark's loop, which counts, and does the same thing each time."""
    node = loop.ref.node
    if not isinstance(node, (cst.For, cst.CompFor)) or not _counts(loop.ref.at(node.iter)):
        return False
    counters = set(words_in(node.target))
    body = node.body if isinstance(node, cst.For) else node
    tests = {part for each in walk(body) if isinstance(each, cst.If) for part in walk(each.test)}
    return not any(type(each) is cst.Name and each.value in counters and each not in tests for each in walk(body))


def _is_in_memory(over: Ref) -> bool:
    for value in over.values:
        if isinstance(value, Object) and value.name in ("builtins.enumerate", "builtins.zip"):
            return all(map(_is_in_memory, value.arguments.positional))
        if isinstance(value, Sequence) and isinstance(value.producer, Frame):
            return False
        if isinstance(value, (Sequence, Tensor, Host)) or (isinstance(value, Object) and value.is_network):
            return True
    return _counts(over)


def _counts(over: Ref) -> bool:
    return known.ranges.has_any(each.name for each in of_kind(over.values, Object))
