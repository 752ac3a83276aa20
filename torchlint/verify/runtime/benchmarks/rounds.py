"""The counted loops beside timers: their first round, a later one, and one with its kernels back to back."""

from __future__ import annotations

import sys
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, NamedTuple

from ..collect.marks import Mark, Marker
from ..device import is_in_loader_worker, now_ms, torch
from ..job import Hook
from ..scheduler import Need
from ..step.beats import Beats

FEWEST_ROUNDS = 5
LONGEST_QUEUED_MS = 2.0
"""Of launches. The queue holds about a thousand."""
_RUNS_OF_A_LOOP, _KEPT_RUNS = 12, 64
_ENDLESS = 10**9
_CATCHING_UP_MS = 0.2
_CYCLES_A_MS, _SHORTEST_SLEEP_MS = 2_000_000, 0.3


class Gate(NamedTuple):
    """A kernel that only sleeps. What is launched meanwhile runs back to back."""

    opens: Mark
    spare: Mark
    """Just after that, for what two events with nothing in between read."""


@dataclass
class LoopRun:
    count: int
    models: tuple[int, int]
    """How many calls and how many new models there were before it."""
    marks: list[Mark] = field(default_factory=list)
    """Before each of the first three rounds, the middle one and the last ones, and after those."""
    own_ms: float = 0
    """What torchlint took to set itself up in the first two rounds."""
    later: int = 0
    last: int = 0
    """How many rounds the last two parts have."""
    gate: Gate | None = None
    was_held: bool = False
    """The gate lasted until they were all launched."""
    has_warm_models: bool = False

    def wait(self) -> None:
        for each in self.marks:
            each.wait()

    @property
    def first_ms(self) -> float:
        return self.marks[1].since(self.marks[0])

    @property
    def first_half_ms(self) -> float:
        return self.marks[3].since(self.marks[0])

    @property
    def later_ms(self) -> float:
        return self.marks[4].since(self.marks[3]) / self.later

    @property
    def start_up_ms(self) -> float:
        """The second round counts too, since TorchScript optimizes in it."""
        return self.marks[2].since(self.marks[0]) - self.own_ms - 2 * self.later_ms

    @property
    def added_ms(self) -> float:
        return self.marks[5].since(self.marks[4]) - self.last * self.later_ms if self.gate else 0

    @property
    def queued_ms(self) -> float | None:
        return self.marks[5].since(self.gate.spare) / self.last if self.gate and self.was_held else None


class Rounds(Hook):
    is_timed_by_events: Callable[[], bool] = staticmethod(bool)
    gates = 0

    def install(self) -> None:
        self._marker, self._beats = self.job.hook(Marker), self.job.hook(Beats)
        self._counts: Counter[object] = Counter()
        self._runs: deque[LoopRun] = deque(maxlen=_KEPT_RUNS)

    def watched(self, rounds: Any) -> Iterable[int] | None:
        """In a few parts, so that no round takes any longer."""
        if type(rounds) is not range or rounds[_ENDLESS:] or len(rounds) < FEWEST_ROUNDS or is_in_loader_worker():
            return None
        line = self.job.sites.calling_line(sys._getframe())
        self._counts[line] += 1
        if self._counts[line] > _RUNS_OF_A_LOOP:
            return None
        return chain.from_iterable(self._parts(rounds))

    def _parts(self, rounds: range) -> Iterator[range]:
        count, beats = len(rounds), self._beats
        run, middle = LoopRun(count, (beats.model_calls, beats.new_models)), count // 2
        own_ms = beats.setting_up_ms
        for part in (rounds[:1], rounds[1:2], rounds[2:middle]):
            run.own_ms = beats.setting_up_ms - own_ms
            self.call(self._mark, run)
            yield part
        run.last = self.call(self._choose_last, run, middle) or 1
        run.later = count - middle - run.last
        yield rounds[middle : -run.last]
        self.call(self._hold, run)
        yield rounds[-run.last :]
        self.call(self._finish, run)

    def _mark(self, run: LoopRun) -> None:
        run.marks.append(self._marker.mark())

    def _choose_last(self, run: LoopRun, middle: int) -> int:
        self._mark(run)
        each = (run.marks[3].at - run.marks[1].at) / (middle - 1)
        return max(1, min(run.count // 4, int(LONGEST_QUEUED_MS / max(each, 0.001))))

    def _hold(self, run: LoopRun) -> None:
        """Only where the GPU keeps up with the launches."""
        self._mark(run)
        mark, launching = run.marks[4], (run.marks[4].at - run.marks[3].at) / run.later * run.last
        has_models = self._beats.model_calls != run.models[0]
        if has_models or mark.event is None or launching > 2 * LONGEST_QUEUED_MS or not self.is_timed_by_events():
            return
        while not mark.is_reached() and now_ms() < mark.at + _CATCHING_UP_MS:
            pass
        run.gate = self.gate(mark.stream, launching) if mark.is_reached() else None

    def gate(self, stream: Any, launching_ms: float) -> Gate | None:
        if not self.job.scheduler.take(self, Need.MORE_SAMPLES):
            return None
        self.job.scheduler.release(self)
        self.gates += 1
        with torch().cuda.device(stream.device):
            torch().cuda._sleep(int((_SHORTEST_SLEEP_MS + 2 * launching_ms) * _CYCLES_A_MS))
        return Gate(self._marker.mark(), self._marker.mark())

    def _finish(self, run: LoopRun) -> None:
        self._mark(run)
        run.was_held = run.gate is not None and not run.gate.opens.is_reached()
        run.has_warm_models = self._beats.model_calls != run.models[0] and self._beats.new_models == run.models[1]
        self._runs.append(run)

    def within(self, start: float, stop: float) -> list[LoopRun]:
        """Between two moments on the host's clock."""
        return [each for each in self._runs if start <= each.marks[0].at and each.marks[-1].at <= stop]
