"""What a timer reads, against the true duration.

A few samples with waits come first, so that a short loop still gets a verdict. Then the program runs untouched, to show
its readings call by call, and then the remaining samples are taken.
"""

from __future__ import annotations

import threading
import time
from typing import Any

from ..device import NOT_ON_GPU, now_ms, uses_gpu, wait, world_size
from ..plan import Kind
from ..records import Samples, State
from ..scheduler import Need
from .experiment import Experiment

_FIRST_SAMPLES, _URGENT_MS = 4, 2000
_SAMPLES, _FEWEST_SAMPLES, _SAMPLING_MS = 22, 7, 4000
_SERIES_CALLS, _FEWEST_SERIES_CALLS, _SERIES_MS = 80, 5, 3000
_REPEATING_MS = 8000
_QUEUEING_MS = 1000
"""No longer, since the thread that is being measured may be waiting for this one."""
_POLL_SECONDS = 0.001


class Interval(Experiment[Samples]):
    _began = _series_began = _sampling_ms = _last_stop = 0.0
    _has_series = False
    _stops_off_gpu = _calls = 0
    _device: Any = None

    @property
    def _need(self) -> Need:
        if len(self.record.corrected) < _FIRST_SAMPLES:
            return Need.FIRST_SAMPLES
        is_wanted = self.job.plan.wants_series or self.record.kind is Kind.INHERITED
        return Need.SERIES if is_wanted and not self._has_series else Need.MORE_SAMPLES

    def start(self, device: Any) -> None:
        if not self._is_free():
            return
        scheduler, need = self.job.scheduler, self._need
        is_slow = self.record.corrected and self._sampling_ms + now_ms() - self._last_stop > _URGENT_MS
        if need is Need.FIRST_SAMPLES and (is_slow or self._thread):  # or seldom stopped; others would wait too long
            need = Need.MORE_SAMPLES
        self._thread = threading.current_thread()
        if need is Need.SERIES and not scheduler.holds(self):
            self.record.series, self._series_began = [], now_ms()
        samples, is_quiet = len(self.record.corrected), need is Need.SERIES
        self.is_open = scheduler.take(self, need, samples=samples, is_quiet=is_quiet)
        if self.is_open and not is_quiet:
            self._device = device
            wait(device)
        self._began = now_ms()

    def _is_free(self) -> bool:
        """While samples are taken, threads queue up here, or their launches would count as this call's."""
        patience = now_ms() + _QUEUEING_MS
        while self.is_active and self.belongs_to_another_thread():
            if self._need is Need.SERIES or now_ms() > patience:
                return False
            time.sleep(_POLL_SECONDS)
        return self.is_active

    def stop(self) -> None:
        reading, scheduler = now_ms() - self._began, self.job.scheduler
        if self._thread is not threading.current_thread():
            return
        if self.is_open and scheduler.holds(self) and self._need is Need.SERIES:
            self._add_to_series(reading)
        elif self.is_open and scheduler.holds(self):
            wait(self._device)
            duration = now_ms() - self._began
            scheduler.disturb()
            self._add_sample(reading, duration)
        self.is_open, self._thread = False, None

    def wants_more(self, began: float) -> bool:
        """For a call that is repeated to be measured. It may hold a collective, so ranks repeat it equally often."""
        self._calls += 1
        if world_size() > 1:
            return self._calls < _FEWEST_SAMPLES + _FEWEST_SERIES_CALLS
        return self.is_active and now_ms() - began < min(_REPEATING_MS, self.job.share_ms())

    def _add_sample(self, reading: float, duration: float) -> None:
        record = self.record
        if not uses_gpu():
            self._stops_off_gpu += 1
            record.problem = NOT_ON_GPU
            self.save(State.DONE if self._stops_off_gpu >= _FIRST_SAMPLES else State.ENOUGH)
            return
        self._sampling_ms += now_ms() - self._last_stop if record.corrected else 0
        self._last_stop = now_ms()
        record.as_written.append(reading)
        record.corrected.append(duration)
        count = len(record.corrected)
        is_done = count >= _SAMPLES or (count >= _FEWEST_SAMPLES and self._sampling_ms > _SAMPLING_MS)
        self.save(State.DONE if is_done else State.ENOUGH)

    def _add_to_series(self, reading: float) -> None:
        self.record.series.append(reading)
        count, spent = len(self.record.series), now_ms() - self._series_began
        self._has_series = count >= _SERIES_CALLS or (count >= _FEWEST_SERIES_CALLS and spent > _SERIES_MS)
        self._last_stop = now_ms()
        # Writing takes host time, in which the GPU would catch up.
        if self._has_series or count <= _FEWEST_SERIES_CALLS or count % 16 == 0:
            self.save(State.ENOUGH)
