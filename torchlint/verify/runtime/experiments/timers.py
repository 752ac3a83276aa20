"""Timers that wait as they should, but start too early, time a cold call, or can't be read."""

from __future__ import annotations

from typing import Any

from ..device import NOT_ON_GPU, now_ms, torch, uses_gpu, wait, world_size
from ..errors import describe
from ..job import Hook, Job
from ..plan import Kind
from ..records import EventReads, Samples, State
from .experiment import Experiment
from .expression import Work, timed

_SAMPLES, _FEWEST_SAMPLES, _BUDGET_MS = 20, 5, 4000


class Drift(Experiment[Samples]):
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
            self.job.scheduler.disturb()
            stop.synchronize()
        for side, start in ((self.record.as_written, self._start), (self.record.corrected, self._restart)):
            side.append(start.elapsed_time(stop) if self._uses_events else stop - start)
        count = len(self.record.as_written)
        is_done = count >= _SAMPLES or (count >= _FEWEST_SAMPLES and now_ms() - self._began > _BUDGET_MS)
        self.save(State.DONE if is_done else State.ENOUGH)


class FirstCall(Experiment[Samples]):
    def before_call(self) -> None:
        if self.is_active:
            self.job.scheduler.disturb()
            wait()
            self.is_open, self._began = True, now_ms()

    def after_call(self, call: Work, result: Any, error: Exception | None) -> None:
        was_open, self.is_open = self.is_open, False
        if not was_open or error:
            return
        if not uses_gpu():
            self.give_up(NOT_ON_GPU)
            return
        wait()
        first, share, later = now_ms() - self._began, self.job.share_ms(), self.record.corrected
        try:
            while self._wants_more(later, share):
                later.append(timed(call))
        except Exception as failure:
            self.give_up(f"called again, it fails with {describe(failure)}")
        self.record.as_written = [first]
        self.save(State.DONE)

    def _wants_more(self, later: list[float], share_ms: float) -> bool:
        if world_size() > 1:  # the call may hold a collective, so the ranks repeat it equally often
            return len(later) < _FEWEST_SAMPLES
        budget = share_ms if len(later) < _FEWEST_SAMPLES else min(share_ms, _BUDGET_MS)
        return not later or (len(later) < _SAMPLES and sum(later) < budget)


class Twins(Hook):
    """Gives each event a timed twin that is recorded with it, which is what the corrected code would read."""

    last_pair: tuple[Any, ...] = ()
    has_unread = False
    """Whether an event has been recorded since a time was last read."""

    def install(self) -> None:
        if Kind.EVENTS in self.job.plan.probes.values():
            self.on_import("torch", lambda library: self._patch(library.cuda.Event))

    def _patch(self, kind: Any) -> None:
        record, elapsed_time = kind.record, kind.elapsed_time

        def add_twin(event: Any, args: Any, kwargs: Any) -> None:
            event._torchlint_twin, self.has_unread = kind(enable_timing=True), True
            record(event._torchlint_twin, *args, **kwargs)

        def record_with_twin(event: Any, *args: Any, **kwargs: Any) -> None:
            record(event, *args, **kwargs)
            self.call(add_twin, event, args, kwargs)

        def remember_pair(start: Any, end: Any) -> Any:
            if hasattr(start, "_torchlint_twin") and hasattr(end, "_torchlint_twin"):
                self.last_pair = start._torchlint_twin, end._torchlint_twin
            return elapsed_time(start, end)

        kind.record, kind.elapsed_time = record_with_twin, remember_pair


class Events(Experiment[EventReads]):
    record_type = EventReads

    @classmethod
    def prepare(cls, job: Job) -> None:
        job.hook(Twins)

    def before_call(self) -> None:
        twins = self.job.hook(Twins)
        twins.last_pair, twins.has_unread = (), False

    def after_call(self, call: Work, result: Any, error: Exception | None) -> float | None:
        """The time to go on with, where the read has raised."""
        record, pair = self.record, self.job.hook(Twins).last_pair
        if not pair and not error:
            self.give_up("these aren't events of `torch.cuda.Event`")
        if not pair or (error and not isinstance(error, (RuntimeError, ValueError))):
            return None
        self.job.scheduler.disturb()
        for event in pair:
            event.synchronize()
        awaited: float = pair[0].elapsed_time(pair[1])
        if self.is_active:
            record.error = record.error or (describe(error) if error else None)
            record.negative = result if not error and result < 0 else record.negative
            record.awaited.append(abs(awaited))
            self.save(State.DONE if len(record.awaited) >= _SAMPLES else State.ENOUGH)
        return awaited
