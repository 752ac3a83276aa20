"""Watching the project's timers: each reading against the time that the GPU took between the same two reads."""

from __future__ import annotations

import inspect
import sys
from collections import deque
from datetime import datetime
from types import CodeType, FrameType
from typing import Any, NamedTuple

from .marks import Mark, Marker
from .plan import DONE, ENOUGH
from .probe import Probe, Stage, is_in_loader_worker, now_ms
from .sites import Sites, outwards, record_name

_SAMPLES, _FEWEST_SAMPLES = 42, 7
_SAMPLING_MS = 3000
_SAVING_MS = 500
_KEPT_READS = 2048
_READS_OF_A_CLOCK = 4000
"""A clock that is read more often is no longer marked, so that watching stays cheap."""
_MOST_TIMERS = 200
_IS_SUSPENDED = inspect.CO_GENERATOR | inspect.CO_ASYNC_GENERATOR


class _Read(NamedTuple):
    clock: int
    """The number of the call in the source."""
    mark: Mark
    code: CodeType
    row: int
    caller: tuple[str, int] | None
    """The project's line that called the function which reads."""
    left: float
    """When the program went on. What the hook itself takes is no part of a reading."""


class _Later:
    """Stands for a reading on the left of a subtraction."""

    def __init__(self, watch: TimerWatch, value: Any) -> None:
        self._watch, self._value = watch, value

    def __sub__(self, earlier: Any) -> Any:
        self._watch.subtracted(self._value, earlier)
        return self._value - earlier


class TimerWatch:
    def __init__(self, stage: Stage, sites: Sites, marker: Marker) -> None:
        self._stage, self._sites, self._marker = stage, sites, marker
        self._reads: dict[object, _Read] = {}
        """By the value that the program got."""
        self._counts: dict[int, int] = {}
        self._is_reading = False
        self._meters: set[int] = set()
        self._timers: dict[object, _Timer] = {}

    def read(self, clock: int, value: Any, is_helper: bool) -> None:
        """A helper that only hands a reading on counts as the clock."""
        if not self._is_reading:  # the job may have replaced the very clock that is read here
            self._is_reading = True
            try:
                self._note(clock, value, is_helper, now_ms())
            finally:
                self._is_reading = False

    def _note(self, clock: int, value: Any, is_helper: bool, entered: float) -> None:
        count = self._counts[clock] = self._counts.get(clock, 0) + 1
        self._stage.beat(has_stepped=count > 1 and not is_helper)
        if count > _READS_OF_A_CLOCK or not _may_be_a_reading(value) or (is_helper and value not in self._reads):
            return
        frame = next(self._sites.in_project(sys._getframe()), None)
        if frame is None or is_in_loader_worker():
            return
        if len(self._reads) > _KEPT_READS:
            self._reads = dict(list(self._reads.items())[_KEPT_READS // 2 :])
        mark = self._reads[value].mark if is_helper else self._marker.mark()._replace(at=entered)
        self._reads[value] = _Read(clock, mark, frame.f_code, frame.f_lineno, self._caller_of(frame), now_ms())

    def _caller_of(self, frame: FrameType) -> tuple[str, int] | None:
        above = next((each for each in outwards(frame.f_back) if each.f_globals.get("__name__") != "contextlib"), None)
        return self._sites.row_of(above) if above and self._sites.path_of(above) else None

    def later(self, value: Any) -> Any:
        return _Later(self, value) if _may_be_a_reading(value) and value in self._reads else value

    def subtracted(self, later: Any, earlier: Any) -> None:
        stop, start = self._reads.get(later), self._reads.get(earlier) if _may_be_a_reading(earlier) else None
        if stop is None or start is None or stop.mark.at <= start.mark.at or self._marker.is_capturing():
            return
        if start.clock == stop.clock or (start.code is stop.code and start.row > stop.row):
            self._note_meter(stop.clock)  # back to back: what one reading misses, the next one has
            return
        key = start.clock, stop.clock, stop.caller
        if key not in self._timers and len(self._timers) < _MOST_TIMERS:
            self._timers[key] = _Timer(self._stage, record_name("timer", key), start, stop)
        if key in self._timers:
            self._timers[key].add(start, stop)

    def _note_meter(self, stop: int) -> None:
        """Its first start is read before its loop, which looks like a timer that runs once."""
        if stop not in self._meters:
            self._meters.add(stop)
            for timer in self._timers.values():
                if timer.record["stop"] == stop and timer.is_active:
                    timer.record["stops_a_meter"] = True
                    timer.save(ENOUGH)


def _may_be_a_reading(value: object) -> bool:
    return type(value) in (float, int, datetime)


class _Timer(Probe):
    def __init__(self, stage: Stage, name: str, start: _Read, stop: _Read) -> None:
        is_in_helper = start.code is not stop.code or stop.code.co_flags & _IS_SUSPENDED
        use = stop.caller if is_in_helper else None
        super().__init__(stage, name, "interval", start=start.clock, stop=stop.clock, use=use)
        self._pending: deque[tuple[_Read, _Read]] = deque()
        self._last: tuple[_Read, _Read] | None = None
        self._readings: list[float] = []
        self._durations: list[float] = []
        self._began = self._saved = now_ms()

    def add(self, start: _Read, stop: _Read) -> None:
        last, self._last = self._last, (start, stop)
        if not self.is_active or (last and last[1] is stop):
            return
        if last and last[0] is start:
            self.record["is_cumulative"] = True
            self.save(DONE)
            return
        self._pending.append((start, stop))
        count = len(self._readings) + len(self._pending)
        is_done = count >= _SAMPLES or (count >= _FEWEST_SAMPLES and stop.left - self._began > _SAMPLING_MS)
        if last is None or is_done:  # it may run only once
            stop.mark.wait()
        while self._pending and self._pending[0][1].mark.is_reached():
            start, stop = self._pending.popleft()
            start.mark.wait()
            reading = stop.mark.at - start.left
            is_early = stop.mark.is_busy and start.mark.event is not None
            self._readings.append(reading)
            self._durations.append(stop.mark.since(start.mark) if is_early else reading)
        if last is None or is_done or count & (count - 1) == 0 or now_ms() - self._saved > _SAVING_MS:
            self.record.update(as_written=self._readings, corrected=self._durations, series=self._readings)
            self.save(DONE if is_done else ENOUGH)
            self._saved = now_ms()
