"""Loops that are an epoch or a run, beside which the last launch's tail is nothing."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from typing import NamedTuple

import libcst as cst

from torchlint.analysis.execution import queue
from torchlint.analysis.execution.events import Fetch, Launch, Opaque, Wait, Work
from torchlint.analysis.execution.regularity import conditions_of
from torchlint.analysis.execution.routes import WaitFilter
from torchlint.analysis.execution.timeline import Loop, Step, Timeline
from torchlint.analysis.values.conditions import Guard
from torchlint.analysis.values.frames import Frame, Ref
from torchlint.analysis.values.kinds import Host, Object, Sequence, Tensor, of_kind
from torchlint.libraries.registry import known
from torchlint.source.nodes import code_of, last_name, walk, words_in


class Sign(Enum):
    BATCHES = auto()
    WAITS = auto()
    """On every round."""
    TRAINS = auto()
    """With rounds that differ, and a wait now and then."""
    UNKNOWN_ITEMS = auto()


class Run(NamedTuple):
    sign: Sign
    wait: Wait | Opaque | None = None
    is_proven: bool = False


@dataclass
class HeldLoops:
    """The loops that begin and end within a timer, also in the functions that it calls."""

    timeline: Timeline
    steps: list[Step]
    closing: Step
    counted: WaitFilter

    @cached_property
    def run(self) -> Run | None:
        """An epoch or a run that every reading is taken to hold."""
        return next(self._runs(self._regular_steps, self.counted), None)

    def dwarf(self, launching: Step) -> bool:
        """Whether the step is part of a run, or small beside one that every reading holds."""
        if any(self._runs(self._with_its_loops(launching), self.counted)):
            return True
        # A loop whose model happens to wait may have few rounds, and doesn't make what follows it small.
        others = self._runs(self._regular_steps, self.counted)
        return any(not (each.wait and each.wait.ref.frame.is_inside_forward) for each in others)

    def proven_run(self, launching: list[Step]) -> Run | None:
        """A run, where each of these last launches is part of one, or is a single call after one that must happen."""
        proof = self.counted.for_proof

        def among(steps: list[Step]) -> Run | None:
            return next((each for each in self._runs(steps, proof) if each.is_proven), None)

        def beside(step: Step) -> Run | None:
            if any(self._loops(self._with_its_loops(step))):
                return None
            given = proof._replace(given=proof.given | conditions_of(step.guards))
            return among([s for s in self.steps if not any(given.may_avoid(each, False) for each in s.guards)])

        first = among(self.steps)
        found = (among(self._with_its_loops(step)) or beside(step) for step in launching)
        return first if first and all(found) else None

    def train_or_fetch(self) -> bool:
        return any(trains_or_fetches(*each) for each in self._loops(self.steps))

    @cached_property
    def _regular_steps(self) -> list[Step]:
        return [step for step in self.steps if self.counted.counts(step.guards)]

    def _with_its_loops(self, step: Step) -> list[Step]:
        heads = (self.timeline.steps[loop.first] for loop in step.loops)
        return [*(each for each in heads if each in self.steps), step]

    def _runs(self, steps: list[Step], counted: WaitFilter) -> Iterator[Run]:
        return filter(None, (_as_run(*each, counted) for each in self._loops(steps)))

    def _loops(self, steps: list[Step]) -> Iterator[tuple[Loop, Timeline]]:
        inside, timeline = set(steps), self.timeline
        loops = (loop for loop in timeline.loops if loop not in self.closing.loops)
        yield from ((loop, timeline) for loop in loops if timeline.steps[loop.first] in inside)
        yield from queue.called_loops(steps)


def _as_run(loop: Loop, timeline: Timeline, counted: WaitFilter) -> Run | None:
    steps = queue.steps_of(loop, timeline)
    events = list(queue.all_events(steps, into_models=False))
    launches = [event for event in events if isinstance(event, Launch) and event.is_substantial]
    repeats = any(each.order >= loop.first for each in steps[0].before)
    if queue.is_over_batches(loop) and (launches or isinstance(loop.ref.node, cst.For)):
        return Run(Sign.BATCHES, is_proven=repeats)
    if all(map(_steps_an_optimizer, launches)):
        return None
    if any(isinstance(event, Fetch) for event in events):
        return Run(Sign.BATCHES, is_proven=repeats)
    if wait := queue.wait_of_each_round(loop, timeline, counted):
        return Run(Sign.WAITS, wait, repeats and counted.needs_proof and isinstance(wait, Wait))
    if any(launch.work is Work.TRAINING for launch in launches):
        is_training = not is_repetition(loop) and (not counts(loop) or queue.may_wait(steps))
        return Run(Sign.TRAINS) if is_training else None
    is_unknown = loop.over is not None and not _is_in_memory(loop.over)
    return Run(Sign.UNKNOWN_ITEMS) if is_unknown else None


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


def on_the_last_round(guard: Guard, loop: Loop) -> bool:
    """`if index == count - 1:` in `for index in range(count)`."""
    node = loop.ref.node
    if not guard.outcome or type(node) is not cst.For or type(node.iter) is not cst.Call or not counts(loop):
        return False
    bounds = [code_of(each.value) for each in node.iter.args]
    return 0 < len(bounds) < 3 and guard.text[0] == "".join(f"{code_of(node.target)}=={bounds[-1]}-1".split())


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
