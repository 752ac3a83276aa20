"""The interval probe: what a timer reads, against the true duration.

A few samples with waits come first, so that a short loop still gets a verdict. Then the program runs untouched, to show
its readings call by call, and then the remaining samples are taken.
"""

from __future__ import annotations

import threading
import time
from typing import Any

from .plan import DONE, ENOUGH
from .probe import NOT_ON_GPU, Probe, Stage, now_ms, uses_gpu, wait

_FIRST_SAMPLES = 4
_SAMPLES = 22
_FEWEST_SAMPLES = 7
_SAMPLING_MS = 4000
_SERIES_CALLS = 80
_FEWEST_SERIES_CALLS = 5
_SERIES_MS = 3000
_QUEUEING_MS = 1000
"""No longer, since the thread that is being measured may be waiting for this one."""
_POLL_SECONDS = 0.001


class IntervalProbe(Probe):
    def __init__(self, stage: Stage, number: int, kind: str) -> None:
        super().__init__(stage, number, kind)
        self._readings: list[float] = []
        self._durations: list[float] = []
        self._series: list[float] = []
        self._series_began = self._sampling_ms = self._last_stop = 0.0
        self._has_series = not stage.plan.wants_series and kind == "interval"
        self._began: float | None = None
        self._device: Any = None
        self._disturbances = self._last_tick = self._stops_off_gpu = 0
        self._gives_way_to: set[IntervalProbe] = set()

    @property
    def is_open(self) -> bool:  # type: ignore[override]
        return self._began is not None

    @property
    def _wants_series(self) -> bool:
        return self.is_active and len(self._durations) >= _FIRST_SAMPLES and not self._has_series

    def start(self, device: Any = None) -> None:
        if not self._is_free():
            return
        self.enter()
        stage = self.stage
        if stage.holder is self:  # the last start had no stop
            stage.holder = None
        self._began, previous = None, self._last_tick
        stage.ticks = self._last_tick = stage.ticks + 1
        if not self.is_active or self.gives_way:
            return
        if self._wants_series:
            if self._disturbances != stage.disturbances or not self._series:
                self._series, self._series_began = [], now_ms()
        elif self._may_take_turn(previous):
            stage.holder, self._device = self, device
            self.disturb()
            wait(device)
        else:
            return
        self._disturbances = stage.disturbances
        self._began = now_ms()

    def _is_free(self) -> bool:
        """While samples are taken, threads queue up here, or their launches would count as this call's."""
        patience = now_ms() + _QUEUEING_MS
        while self.belongs_to_another_thread():
            if not self.is_active or self._wants_series or now_ms() > patience:
                return False
            time.sleep(_POLL_SECONDS)
        return True

    def _may_take_turn(self, previous_tick: int) -> bool:
        holder = self.stage.holder
        if isinstance(holder, IntervalProbe) and self not in holder._gives_way_to:
            holder._gives_way_to.add(self)
            return False
        if isinstance(holder, IntervalProbe) and holder._last_tick > previous_tick:
            return False
        # Only a timer that has run since this one last did is in the same loop.
        others = [
            p for p in self.stage.probes.values() if isinstance(p, IntervalProbe) and p._last_tick > previous_tick
        ]
        if any(p in self._gives_way_to and p.is_active and len(p._durations) < len(self._durations) for p in others):
            return False
        return len(self._durations) < _FIRST_SAMPLES or not any(p._wants_series for p in others)

    def stop(self) -> None:
        stopped = now_ms()
        if self._thread is threading.current_thread():
            self._close(stopped)
            self.leave()

    def _close(self, stopped: float) -> None:
        began, stage = self._began, self.stage
        self._began = None
        if began is None or not self.is_active:
            return
        is_clean = self._disturbances == stage.disturbances
        if stage.holder is self:
            stage.holder = None
            wait(self._device)
            finished = now_ms()
            self.disturb()
            if is_clean:
                self._add_sample(stopped - began, finished - began)
        elif is_clean and self._wants_series:
            self._add_to_series(stopped - began)

    def _add_sample(self, reading: float, duration: float) -> None:
        if not uses_gpu():
            self._stops_off_gpu += 1
            self.record["problem"] = NOT_ON_GPU
            self.save(DONE if self._stops_off_gpu >= _FIRST_SAMPLES else ENOUGH)
            return
        self.record.pop("problem", None)
        self._sampling_ms += now_ms() - self._last_stop if self._durations else 0
        self._last_stop = now_ms()
        self._readings.append(reading)
        self._durations.append(duration)
        count = len(self._durations)
        self._publish(count >= _SAMPLES or (count >= _FEWEST_SAMPLES and self._sampling_ms > _SAMPLING_MS))

    def _add_to_series(self, reading: float) -> None:
        self._series.append(reading)
        count, spent = len(self._series), now_ms() - self._series_began
        self._has_series = count >= _SERIES_CALLS or (count >= _FEWEST_SERIES_CALLS and spent > _SERIES_MS)
        self._last_stop = now_ms()
        # Writing takes host time, in which the GPU would catch up.
        if self._has_series or count <= _FEWEST_SERIES_CALLS or count % 16 == 0:
            self._publish(is_done=False)

    def _publish(self, is_done: bool) -> None:
        if self.record["kind"] == "inherited":
            self.record.update(as_written=self._series, corrected=self._readings)
        else:
            self.record.update(as_written=self._readings, corrected=self._durations)
        self.record["series"] = self._series
        self.save(DONE if is_done else ENOUGH)
