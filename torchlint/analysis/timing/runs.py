"""Loops that are an epoch or a run, beside which the last launch's tail is nothing."""

from __future__ import annotations

from enum import Enum, auto
from typing import NamedTuple

import libcst as cst

from torchlint.analysis.execution import queue
from torchlint.analysis.execution.events import Fetch, Launch, Opaque, Wait, Work
from torchlint.analysis.execution.routes import WaitFilter
from torchlint.analysis.execution.timeline import Loop, Timeline
from torchlint.analysis.values.frames import Frame, Ref
from torchlint.analysis.values.kinds import Host, Object, Sequence, Tensor, of_kind
from torchlint.libraries.registry import known
from torchlint.source.nodes import last_name, walk, words_in


class Sign(Enum):
    BATCHES = auto()
    WAITS = auto()
    """On every round."""
    TRAINS = auto()
    """With rounds that differ, and a wait now and then."""
    UNKNOWN_ITEMS = auto()


class Run(NamedTuple):
    loop: Loop
    timeline: Timeline
    sign: Sign
    wait: Wait | Opaque | None = None
    is_proven: bool = False


def as_run(loop: Loop, timeline: Timeline, counted: WaitFilter) -> Run | None:
    steps = queue.steps_of(loop, timeline)
    events = list(queue.all_events(steps, into_models=False))
    launches = [event for event in events if isinstance(event, Launch) and event.is_substantial]
    if queue.is_over_batches(loop) and (launches or isinstance(loop.ref.node, cst.For)):
        return Run(loop, timeline, Sign.BATCHES, is_proven=True)
    if all(map(_steps_an_optimizer, launches)):
        return None
    if any(isinstance(event, Fetch) for event in events):
        return Run(loop, timeline, Sign.BATCHES, is_proven=True)
    if wait := queue.wait_of_each_round(loop, timeline, counted):
        return Run(loop, timeline, Sign.WAITS, wait, counted.needs_proof and isinstance(wait, Wait))
    if any(launch.work is Work.TRAINING for launch in launches):
        is_training = not is_repetition(loop) and (not counts(loop) or queue.may_wait(steps))
        return Run(loop, timeline, Sign.TRAINS) if is_training else None
    is_unknown = loop.over is not None and not _is_in_memory(loop.over)
    return Run(loop, timeline, Sign.UNKNOWN_ITEMS) if is_unknown else None


def trains_or_fetches(loop: Loop, timeline: Timeline) -> bool:
    return queue.is_over_batches(loop) or any(
        isinstance(event, Fetch)
        or (isinstance(event, Launch) and event.work is Work.TRAINING and not _steps_an_optimizer(event))
        for event in queue.all_events(queue.steps_of(loop, timeline), into_models=False)
    )


def _steps_an_optimizer(launch: Launch) -> bool:
    """A loop that does only that goes over optimizers, within one step."""
    return launch.work is Work.TRAINING and last_name(launch.ref.node) == "step"


def counts(loop: Loop) -> bool:
    return loop.over is not None and _is_a_range(loop.over)


def is_repetition(loop: Loop) -> bool:
    """Whether the loop counts, and does the same thing each time."""
    node = loop.ref.node
    if not isinstance(node, (cst.For, cst.CompFor)) or not counts(loop):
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
    return _is_a_range(over)


def _is_a_range(over: Ref) -> bool:
    return known.ranges.has_any(each.name for each in of_kind(over.values, Object))
