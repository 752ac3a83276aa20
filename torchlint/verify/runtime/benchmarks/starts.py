"""The one-off start-up in a timer's interval, whether a clock or events time it."""

from __future__ import annotations

import functools
import math
from collections import deque
from collections.abc import Callable
from typing import Any

from ..collect.epochs import Epoch, Epochs, Listener
from ..collect.timers import Timers
from ..device import now_ms, uses_gpu
from ..job import Recorder
from ..patching import wrap
from ..records import Line, State
from ..sites import key_for
from .records import Benchmark, Reading
from .rounds import LoopRun, Rounds

MOST_READINGS = 24
_COMPILERS = (
    ("torch._dynamo.convert_frame", "_compile"),
    ("triton.compiler", "compile"),
    ("triton.runtime.build", "compile_module_from_src"),
)
_KEPT_COMPILATIONS, _MOST_TIMERS = 256, 200
_FAR_LONGER, _LEAST_MS, _LEAST_SHARE = 5, 1.0, 0.2


class Starts(Listener):
    last_batch = -math.inf
    """An interval in which a loader delivers is no benchmark's."""

    def install(self) -> None:
        self._rounds = self.job.hook(Rounds)
        self._compilations: deque[tuple[float, float]] = deque(maxlen=_KEPT_COMPILATIONS)
        self._timers: dict[object, Recorder[Benchmark]] = {}
        self._cold: list[Recorder[Benchmark]] = []
        self.job.hook(Epochs).listeners.append(self)
        for module, name in _COMPILERS:
            self.on_import(module, functools.partial(wrap, name=name, handler=self._compile))
        if Timers.name() in self.job.plan.hooks:
            self.job.hook(Timers).on_reading = functools.partial(self.call, self._note_clocks)

    def opened(self, epoch: Epoch) -> None:
        epoch.listeners.append(self)

    def received(self, epoch: Epoch, batch: Any) -> None:
        self.last_batch = now_ms()

    def _compile(self, original: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        began = now_ms()
        try:
            return original(*args, **kwargs)
        finally:
            self._compilations.append((began, now_ms()))

    def _note_clocks(self, lines: tuple[Line, Line], start: float, stop: float) -> None:
        if uses_gpu() and self.last_batch < start and self.wants(*lines):
            self.add(*lines, self.reading(stop - start, start, stop)[0], uses_events=False)

    def reading(self, ms: float, start: float, stop: float) -> tuple[Reading, LoopRun | None]:
        """With the loop that takes most of it, if one does. `start` and `stop` are on the host's clock."""
        runs = self._rounds.within(start, stop)
        for each in runs:
            each.wait()
        reading = Reading(ms - sum(each.added_ms for each in runs), stop - start)
        inside = [moment for each in self._compilations if start <= each[0] and each[1] <= stop for moment in each]
        reading.has_compiled, compiling = bool(inside), max(inside, default=0) - min(inside, default=0)
        run = max(runs, key=lambda each: each.marks[-1].since(each.marks[0]), default=None)
        if run and 2 * run.marks[-1].since(run.marks[0]) >= ms:
            reading.rounds, reading.warm = run.count, _warm_ms(reading, run, compiling)
            return reading, run
        if inside:
            reading.warm = max(0.0, reading.ms - compiling) or None
        return reading, None

    def wants(self, start: Line, stop: Line) -> bool:
        timer = self._timers.get((start, stop))
        return timer.is_active if timer else len(self._timers) < _MOST_TIMERS

    def add(self, start: Line, stop: Line, reading: Reading, *, uses_events: bool) -> None:
        if (timer := self._timers.get((start, stop))) is None:
            timer = Recorder(self.job, Benchmark(start, stop, uses_events), key_for("benchmark", (start, stop)))
            self._timers[start, stop] = timer
        readings = timer.record.readings
        readings.append(reading)
        if reading.warm is not None:
            self._cold += [timer] * (timer not in self._cold)
        else:
            for each in (each for each in self._cold if each is not timer):
                each.record.is_followed = True
                each.save(State.COMPLETE)
            self._cold = [each for each in self._cold if each is timer]
        # The job may end at any moment, but saving slows its next launch down.
        count, is_news = len(readings), reading.warm is not None or reading.queued is not None
        if count >= MOST_READINGS or count & (count - 1) == 0 or is_news:
            timer.save(State.DONE if count >= MOST_READINGS else State.COMPLETE)


def _warm_ms(reading: Reading, run: LoopRun, compiling_ms: float) -> float | None:
    """Only start-up that was seen counts. Early rounds are also slower for having more work, or for being traced."""
    first, later, half = run.first_ms, run.later_ms, run.count // 2
    usual = max(later, (run.first_half_ms - first) / (half - 1))
    # The first round of a model that has run before may have more to do, such as a prompt.
    has_first_call = first >= _FAR_LONGER * usual + _LEAST_MS and not run.has_warm_models
    if not (reading.has_compiled or has_first_call) or max(run.start_up_ms, compiling_ms) < _LEAST_SHARE * reading.ms:
        return None
    return max(later * run.count, reading.ms - max(run.first_half_ms - half * later, compiling_ms))
