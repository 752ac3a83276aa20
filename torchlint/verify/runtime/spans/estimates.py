"""Which of a step's spans belong together as one mistake, and what the step would take without each."""

from __future__ import annotations

import enum
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import groupby

from ..records import Line
from .profile import Span, Work
from .replay import Replay, is_host_work, only_waits

WORTH = 0.1
"""The share of the step that a finding takes."""
NOTICEABLE = 0.03
"""A smaller share of the step as it was measured is within the error of the measurement."""
MANY_ROUNDS = 16
_SHORTEST_RUN_MS = 0.15
_LONG_CALL_MS = 1.0
_NEGLIGIBLE, _WORTH_NAMING = 0.01, 0.04
_BOOKKEEPING = ("zero_grad", "train", "eval", "step")
_MOST_OF_A_KIND = 16


class Waste(enum.Enum):
    HOST_WORK = enum.auto()
    SMALL_LAUNCHES = enum.auto()
    WAITS = enum.auto()


@dataclass(eq=False)
class Saving:
    waste: Waste
    removed: set[int] = field(default_factory=set)
    unblocked: set[int] = field(default_factory=set)
    loop: Line | None = None
    rounds: int = 0
    gain: float = 0
    """With the other savings made."""

    @property
    def spans(self) -> set[int]:
        return self.removed | self.unblocked


class Estimate:
    def __init__(self, replay: Replay, timed_files: Collection[str]) -> None:
        """A timer needs its wait, so `synchronize()` is spared in the files that read a clock."""
        self.replay, self._spans = replay, replay.spans
        runs = list(self._host_runs())
        loops = list(self._small_loops({at for each in runs for at in each.removed}))
        taken = {at for each in loops for at in each.removed}
        runs = [each for each in runs if not each.removed <= taken]
        waits = [*(each for each in loops if each.waste is Waste.WAITS), *self._waits(taken, timed_files)]
        loops = [each for each in loops if each.waste is not Waste.WAITS]
        # Host work comes first: where freeing the waits would hide it, they are the mistake.
        self._all = [*self._largest(runs), *self._largest(loops), *self._largest(waits)]
        self.savings = self._worthwhile()
        self.step = self._step(self.savings)

    @property
    def host(self) -> float:
        """The host's part of the step, which is all of it while a wait remains."""
        corrected = _merged(self.savings)
        if any(each.waits and at not in corrected.spans for at, each in enumerate(self._spans)):
            return self.step
        left = (
            at
            for at, each in enumerate(self._spans)
            if at not in corrected.removed and each.place.work is not Work.FETCH
        )
        return min(self.step, sum(map(self.replay.host_ms, left)))

    def gain_without(self, spans: set[int]) -> float:
        return self.step - self._step([*self.savings, Saving(Waste.HOST_WORK, spans)])

    def lesser(self) -> Iterator[Saving]:
        """What is left, and would gain too little for a finding."""
        made = _merged(self.savings).spans
        left = [each for each in self._all if made.isdisjoint(each.spans)]
        waits = [each for each in left if each.waste is Waste.WAITS]
        for each in [one for one in left if one not in waits] + [_merged(waits)] * bool(waits):
            each.gain = self.step - self._step([*self.savings, each])
            if each.gain >= _WORTH_NAMING * self.step:
                yield each

    def _largest(self, savings: list[Saving]) -> list[Saving]:
        return sorted(savings, key=lambda each: sum(map(self.replay.host_ms, each.spans)))[-_MOST_OF_A_KIND:]

    def _step(self, savings: Iterable[Saving]) -> float:
        merged = _merged(savings)
        return self.replay.step(merged.removed, merged.unblocked)

    def _worthwhile(self) -> list[Saving]:
        """From all of them, take away those that gain too little, the smallest first."""
        kept = [each for each in self._all if each.waste is not Waste.WAITS]
        waits = [each for each in self._all if each.waste is Waste.WAITS]
        kept = self._pruned(kept, waits, WORTH)
        waits = self._pruned(waits, kept, _NEGLIGIBLE)
        return self._pruned(kept + [_merged(waits)] * bool(waits), [], WORTH, NOTICEABLE)

    def _pruned(self, savings: list[Saving], others: list[Saving], share: float, floor: float = 0) -> list[Saving]:
        least, count = self._step(savings + others), None
        while count != len(savings):
            count = len(savings)
            for each in savings:
                rest = [one for one in savings if one is not each]
                without = self._step(rest + others)
                each.gain = without - least
                if each.gain < max(share * without, floor * self.replay.measured):
                    savings, least = rest, without
        return savings

    def most_gained_without(self, spans: set[int]) -> tuple[float, float]:
        """The step with and without them, once nothing else is in the way."""
        rest = _merged(self._all)
        removed, unblocked = rest.removed - spans, rest.unblocked - spans
        return self.replay.step(removed, unblocked), self.replay.step(removed | spans, unblocked)

    def _host_runs(self) -> Iterator[Saving]:
        """Host work that goes on with no launch in between. Runs that share a span are one."""
        spans, order = self._spans, self.replay.profile.order
        parts = groupby(order, key=lambda at: _kind_of_run(spans[at]))
        counted = (Counter(at for at in run if not _is_overhead(spans[at])) for is_on_host, run in parts if is_on_host)
        long = [each for each in counted if sum(spans[at].host * each[at] for at in each) >= _SHORTEST_RUN_MS]
        # A span that mostly runs between launches is only passing by.
        counts, groups = Counter(order), list[set[int]]()
        counts.subtract(2 * [at for each in long for at in each.elements()])
        for run in long:
            least = _NEGLIGIBLE * max(spans[at].host * run[at] for at in run)
            if own := {at for at in run if counts[at] < 0 and spans[at].host * run[at] >= least}:
                joined = own.union(*(each for each in groups if not each.isdisjoint(own)))
                groups = [*(each for each in groups if each.isdisjoint(own)), joined]
        return (Saving(Waste.HOST_WORK, each) for each in groups)

    def _small_loops(self, host_work: set[int]) -> Iterator[Saving]:
        replay, taken = self.replay, set[int]()
        members: dict[tuple[object, Line], set[int]] = defaultdict(set)
        direct: dict[object, set[int]] = defaultdict(set)
        for at, span in enumerate(self._spans):
            lines = span.place.lines
            for depth, rows in enumerate(span.loops):
                for row in rows:
                    members[lines[depth + 1 :], Line(lines[depth].path, row)].add(at)
                if rows and not depth and span.starts_line:
                    direct[lines[1:], Line(lines[0].path, rows[-1])].add(at)
        counts = Counter(replay.profile.order)
        for key, spans in sorted(members.items(), key=lambda each: -len(each[1])):
            most = max((counts[at] for at in direct[key]), default=0)
            if most < MANY_ROUNDS or spans <= taken:
                continue
            rounds = most // sum(is_in for is_in, _ in groupby(at in spans for at in replay.profile.order))
            host = sum(map(replay.host_ms, spans))
            is_over_layers = any(self._spans[at].modules >= rounds / 2 for at in spans)
            is_small = max(sum(map(replay.gpu_ms, spans)), sum(map(replay.host_ms, spans & host_work))) < host / 2
            works = {self._spans[at].place.work for at in spans if not is_host_work(self._spans[at])}
            if rounds >= MANY_ROUNDS and is_small and works and Work.FETCH not in works and not is_over_layers:
                taken |= spans
                waste = Waste.WAITS if Work.READ in works else Waste.SMALL_LAUNCHES
                yield Saving(waste, set(spans), loop=key[1], rounds=rounds)

    def _waits(self, taken: set[int], timed_files: Collection[str]) -> Iterator[Saving]:
        by_line = defaultdict(set)
        reads_events = any(each.place.function.endswith("elapsed_time") for each in self._spans)
        for at, span in enumerate(self._spans):
            place = span.place
            is_timed = reads_events or any(each.path in timed_files for each in place.lines)
            is_needed = place.work in (Work.SAVE, Work.FETCH) or (place.work is Work.SYNCHRONIZE and is_timed)
            # A library's long call also seems to wait when it launches more kernels than the queue holds.
            if span.waits and at not in taken and not is_needed and (only_waits(span) or not place.function):
                by_line[place.lines[:1], place.function].add(at)
        return (Saving(Waste.WAITS, unblocked=each) for each in by_line.values())


def _kind_of_run(span: Span) -> object:
    """False for what isn't host work. A framework's own calls have nothing to do with each other."""
    return is_host_work(span) and (span.place if span.place.is_in_framework else True)


def _is_overhead(span: Span) -> bool:
    """What any step takes torch or the framework."""
    package, _, function = span.place.function.partition(".")
    if package == "torch" and function.rpartition(".")[2] in _BOOKKEEPING:
        return True
    return span.host < _LONG_CALL_MS and (span.place.is_in_framework or package == "torch")


def _merged(savings: Iterable[Saving]) -> Saving:
    """Only waits are reported as one. Of other savings, it is the spans that are wanted."""
    merged = Saving(Waste.WAITS)
    for each in savings:
        merged.removed |= each.removed
        merged.unblocked |= each.unblocked
    return merged
