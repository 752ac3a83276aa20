"""Probes for timers that wait as they should, but start too early, time a cold call, or can't be read."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .errors import describe
from .plan import DONE, ENOUGH
from .probe import NOT_ON_GPU, Probe, Watcher, now_ms, torch, uses_gpu, wait

_SAMPLES, _FEWEST_SAMPLES = 20, 5
_BUDGET_MS = 4000


class DriftProbe(Probe):
    _uses_events = _has_read = False
    _start: Any = None
    _restart: Any = None

    def _now(self) -> Any:
        if not self._uses_events:
            return now_ms()
        event = torch().cuda.Event(enable_timing=True)
        event.record()
        return event

    def mark(self, uses_events: bool) -> None:
        if self.is_active:
            self._uses_events, self._has_read, self._began = uses_events, False, now_ms()
            self._start = self._restart = self._now()
            self.is_open = True

    def restart(self) -> None:
        if self.is_active and self._has_read:
            self._restart, self.is_open = self._now(), True

    def read(self) -> None:
        if not self.is_active or self._start is None:
            return
        stop, self._has_read, self.is_open = self._now(), True, False
        if self._uses_events:
            self.disturb()
            stop.synchronize()
        for side, start in (("as_written", self._start), ("corrected", self._restart)):
            self.record.setdefault(side, []).append(start.elapsed_time(stop) if self._uses_events else stop - start)
        self.record["series"] = self.record["as_written"]
        count = len(self.record["series"])
        is_done = count >= _SAMPLES or (count >= _FEWEST_SAMPLES and now_ms() - self._began > _BUDGET_MS)
        self.save(DONE if is_done else ENOUGH)


class FirstCallProbe(Watcher):
    def watch(self, subject: Callable[[], Any]) -> Any:
        if not self.is_active:
            return subject()
        self.disturb()
        self.is_open = True
        result, first = _timed(subject)
        self.is_open = False
        if not uses_gpu():
            self.give_up(NOT_ON_GPU)
            return result
        later: list[float] = []
        share = self.stage.share_ms()
        while not later or (
            len(later) < _SAMPLES and sum(later) < (share if len(later) < _FEWEST_SAMPLES else min(share, _BUDGET_MS))
        ):
            later.append(_timed(subject)[1])
        self.record.update(as_written=[first], corrected=later, is_warm=True)
        self.save(DONE)
        return result


def _timed(work: Callable[[], Any]) -> tuple[Any, float]:
    wait()
    began = now_ms()
    result = work()
    wait()
    return result, now_ms() - began


class EventProbe(Watcher):
    """Each event has a timed twin that is recorded with it, which is what the corrected code would read."""

    def watch(self, subject: Callable[[], Any]) -> Any:
        _last_pair.clear()
        _unread.clear()
        try:
            result = subject()
        except (RuntimeError, ValueError) as error:
            if not _last_pair:
                raise
            result = None
            self.record.setdefault("error", describe(error))
        if not _last_pair:
            self.give_up("these aren't events of `torch.cuda.Event`")
            return result
        self.disturb()
        start, end = _last_pair
        start.synchronize()
        end.synchronize()
        corrected = start.elapsed_time(end)
        if self.is_active:
            if result is not None and result < 0:
                self.record["negative"] = result
            self.record.setdefault("corrected", []).append(abs(corrected))
            self.save(DONE if len(self.record["corrected"]) >= _SAMPLES else ENOUGH)
        return corrected if result is None else result


_last_pair: list[Any] = []
_unread: list[Any] = []
"""The event that was recorded last, until a time is read."""


def is_between_events() -> bool:
    return bool(_unread)


def give_events_twins(library: Any) -> None:
    kind = library.cuda.Event
    record, elapsed_time = kind.record, kind.elapsed_time

    def record_with_twin(event: Any, *args: Any, **kwargs: Any) -> None:
        record(event, *args, **kwargs)
        event._torchlint_twin = kind(enable_timing=True)
        record(event._torchlint_twin, *args, **kwargs)
        _unread[:] = [event]

    def remember_pair(start: Any, end: Any) -> Any:
        if hasattr(start, "_torchlint_twin") and hasattr(end, "_torchlint_twin"):
            _last_pair[:] = start._torchlint_twin, end._torchlint_twin
        return elapsed_time(start, end)

    kind.record, kind.elapsed_time = record_with_twin, remember_pair
