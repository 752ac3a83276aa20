"""The project's timers: each reading, and the time that the GPU took between the same two reads."""

from __future__ import annotations

import inspect
import sys
from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from types import CodeType
from typing import Any, NamedTuple

from ..device import is_in_loader_worker, now_ms
from ..job import Hook, Job, Recorder
from ..plan import Kind
from ..records import Line, Samples, State
from ..sites import key_for
from .marks import Mark, Marker

_SAMPLES, _FEWEST_SAMPLES = 42, 7
_SAMPLING_MS = 3000
_SAVING_MS = 500
_KEPT_READS = 2048
_READS_OF_A_CLOCK = 4000
"""A clock that is read more often is no longer marked, so that watching stays cheap."""
_MOST_TIMERS = 200
_IS_SUSPENDED = inspect.CO_GENERATOR | inspect.CO_ASYNC_GENERATOR


@dataclass
class Timer(Samples):
    start: int = 0
    stop: int = 0
    """The numbers of its reads among the plan's clocks."""
    use: Line | None = None
    started: Line | None = None
    """Where the helper that holds the reads is stopped, and where it is started."""
    is_cumulative: bool = False
    """One start was read against again and again."""
    stops_a_meter: bool = False
    """Its stop is also that of readings that follow each other back to back."""


class _Read(NamedTuple):
    clock: int
    mark: Mark
    code: CodeType
    row: int
    caller: Line | None
    """The project's line that called the function which reads."""
    left: float
    """When the program went on. What the hook itself takes is no part of a reading."""
    disturbances: int


class _Later:
    """Stands for a reading on the left of a subtraction."""

    def __init__(self, timers: Timers, value: Any) -> None:
        self._timers, self._value = timers, value

    def __sub__(self, earlier: Any) -> Any:
        self._timers.call(self._timers.subtracted, self._value, earlier)
        return self._value - earlier


class Timers(Hook):
    on_reading: Callable[[tuple[Line, Line], float, float], object] | None = None
    """Told of each timer that has waited for its work: its start and stop, as lines and as moments."""

    def install(self) -> None:
        self._marker = self.job.hook(Marker)
        self._reads: dict[object, _Read] = {}
        """By the value that the program got."""
        self._counts: Counter[int] = Counter()
        self._is_reading = False
        self._timers: dict[object, _TimerRecorder] = {}

    def read(self, clock: int, value: Any, is_helper: bool) -> None:
        """A helper that only hands a reading on counts as the clock."""
        if not self._is_reading:  # the job may have replaced the very clock that is read here
            self._is_reading = True
            try:
                self._note(clock, value, is_helper, now_ms())
            finally:
                self._is_reading = False

    def _note(self, clock: int, value: Any, is_helper: bool, entered: float) -> None:
        self._counts[clock] += 1
        count, sites = self._counts[clock], self.job.sites
        self.job.heartbeat(0 if is_helper else count)
        if count > _READS_OF_A_CLOCK or not _may_be_a_reading(value) or (is_helper and value not in self._reads):
            return
        frame = sites.calling_frame(sys._getframe())
        if frame is None or is_in_loader_worker():
            return
        mark = self._reads[value].mark if is_helper else self._marker.mark(entered, asks_if_busy=True)
        if len(self._reads) > _KEPT_READS:
            self._reads = dict(list(self._reads.items())[_KEPT_READS // 2 :])
        above = frame.f_back
        while above and above.f_globals.get("__name__") == "contextlib":
            above = above.f_back
        caller, disturbances = sites.line_of(above) if above else None, self.job.scheduler.disturbances
        self._reads[value] = _Read(clock, mark, frame.f_code, frame.f_lineno, caller, now_ms(), disturbances)

    def later(self, value: Any) -> _Later | None:
        return _Later(self, value) if _may_be_a_reading(value) and value in self._reads else None

    def subtracted(self, later: Any, earlier: Any) -> None:
        stop, start = self._reads.get(later), self._reads.get(earlier) if _may_be_a_reading(earlier) else None
        if stop is None or start is None or stop.mark.at <= start.mark.at or self._marker.is_capturing():
            return
        if start.clock == stop.clock or (start.code is stop.code and start.row > stop.row):
            self._note_meter(start, stop)  # back to back: what one reading misses, the next one has
            return
        key = start.clock, stop.clock, stop.caller
        if key not in self._timers and len(self._timers) < _MOST_TIMERS:
            self._timers[key] = _TimerRecorder(self.job, key_for("timer", key), start, stop)
        if timer := self._timers.get(key):
            is_new = timer.is_new(start, stop)
            timer.call(timer.add, start, stop)
            if self.on_reading and is_new and not stop.mark.is_busy and start.disturbances == stop.disturbances:
                lines = timer.record.started or self._line(start), timer.record.use or self._line(stop)
                self.on_reading(lines, start.left, stop.mark.at)

    def _line(self, read: _Read) -> Line:
        clock = self.job.plan.clocks[read.clock]
        return Line(clock.path, clock.start[0])

    def _note_meter(self, start: _Read, stop: _Read) -> None:
        """A meter's first start is read before its loop, which looks like a timer that runs once."""
        if not self._timers:  # it shows that a timer ran
            self._timers[None] = _TimerRecorder(self.job, key_for("meter", stop.clock), start, stop)
        for timer in self._timers.values():
            if timer.record.stop == stop.clock and not timer.record.stops_a_meter:
                timer.record.stops_a_meter = True
                timer.save(State.COMPLETE)


def _may_be_a_reading(value: object) -> bool:
    return type(value) in (float, int, datetime)


class _TimerRecorder(Recorder[Timer]):
    def __init__(self, job: Job, key: str, start: _Read, stop: _Read) -> None:
        is_in_helper = start.code is not stop.code or stop.code.co_flags & _IS_SUSPENDED
        use, started = (stop.caller, start.caller) if is_in_helper else (None, None)
        super().__init__(job, Timer(Kind.INTERVAL, start=start.clock, stop=stop.clock, use=use, started=started), key)
        self._pending: deque[tuple[_Read, _Read]] = deque()
        self._last: tuple[_Read, _Read] | None = None
        self._began = self._saved = now_ms()
        self._is_as_written = not job.scheduler.is_corrected

    def is_new(self, start: _Read, stop: _Read) -> bool:
        """Whether it is a reading of its own, and no part of a meter or of an "elapsed so far" log."""
        is_shared = self._last is not None and (self._last[0] is start or self._last[1] is stop)
        return not is_shared and not self.record.is_cumulative and not self.record.stops_a_meter

    def add(self, start: _Read, stop: _Read) -> None:
        record, last, self._last = self.record, self._last, (start, stop)
        if not self.is_active or (last and last[1] is stop):
            return
        if last and last[0] is start:
            record.is_cumulative = True
            self.save(State.DONE)
            return
        # A correction may take away the very wait that makes this timer right.
        if start.disturbances != stop.disturbances or (self.job.scheduler.is_corrected and self._is_as_written):
            return
        self._pending.append((start, stop))
        count = len(record.as_written) + len(self._pending)
        is_done = count >= _SAMPLES or (count >= _FEWEST_SAMPLES and stop.left - self._began > _SAMPLING_MS)
        if count == 1 or is_done:  # it may run only once
            stop.mark.wait()
        while self._pending and self._pending[0][1].mark.is_reached():
            start, stop = self._pending.popleft()
            start.mark.wait()
            reading = stop.mark.at - start.left
            is_early = stop.mark.is_busy and start.mark.event is not None
            record.as_written.append(reading)
            record.corrected.append(stop.mark.since(start.mark) if is_early else reading)
        if is_done or count & (count - 1) == 0 or now_ms() - self._saved > _SAVING_MS:
            self.save(State.DONE if is_done else State.COMPLETE if record.stops_a_meter else State.ENOUGH)
            self._saved = now_ms()
