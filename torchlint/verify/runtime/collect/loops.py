"""The job's loops over its loaders, as they are written."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

from ..device import now_ms
from ..job import Job, R, Recorder
from ..plan import Kind
from ..records import Origin, Pace, Record, State
from ..scheduler import Need
from .batches import keeps_up, prefetched
from .epochs import Epoch, Epochs, Listener
from .marks import Marker
from .steps import FEWEST_ROUNDS, NOTICEABLE_IDLING, StepMeter

WARM_UP_STEPS = 2
_WATCHING_MS = 1500
_LONGEST_MS = 70_000
_SAVING_MS = 500
_ASKING_WORKERS = (6, 12, 24)


@dataclass
class Loop(Record):
    origin: Origin
    batches: int = 0
    pace: Pace | None = None


class MeteredLoop(Recorder[R], Listener):
    """Times a loop's steps while it has a meter. It outlasts an epoch, and a loader that is made again for each."""

    meter: StepMeter | None = None
    is_quiet = True
    _saved = -math.inf

    def opened(self, epoch: Epoch) -> None:
        epoch.listeners.append(self)
        if self.meter:
            self.meter.begin()

    def asked(self, epoch: Epoch) -> None:
        if self.meter:
            scheduler = self.job.scheduler
            if not scheduler.holds(self) or epoch.is_aside:
                self.meter.void()
            scheduler.take(self, Need.LOADER, is_quiet=self.is_quiet)
            self.meter.ask(is_late=epoch.is_late)

    def received(self, epoch: Epoch, batch: Any) -> None:
        if self.meter:
            self.meter.receive()
            self.show_progress()

    def ended(self, epoch: Epoch) -> None:
        self.job.scheduler.release(self)

    def show_progress(self) -> None:
        if now_ms() - self._saved > _SAVING_MS:
            self._saved = now_ms()
            self.save(State.ENOUGH)

    def finish(self) -> None:
        self.meter, self.record.activity = None, ""
        self.save(State.DONE)


class WrittenLoop(MeteredLoop[Loop]):
    def __init__(self, job: Job, epoch: Epoch) -> None:
        super().__init__(job, Loop(epoch.origin), epoch.origin.key)
        self.deadline = math.inf
        """For these steps and the trials that follow them."""
        self._rounds_saved, self.keeps_up = 0, False
        if self.is_active:
            piled_up = prefetched(epoch.loader)  # while the model warms up
            self.meter = StepMeter(epoch.loader, job.hook(Marker).mark, _WATCHING_MS, piled_up + WARM_UP_STEPS)

    def asked(self, epoch: Epoch) -> None:
        if self.meter and epoch.delivered in _ASKING_WORKERS and keeps_up(epoch.source, epoch.delivered):
            self.meter.shorten_rounds()
            self.keeps_up = True
        super().asked(epoch)
        if self.meter and (self.meter.is_complete or now_ms() > self.deadline):
            self.record.pace = self.meter.pace() if self.meter.rounds else None
            self.finish()

    def received(self, epoch: Epoch, batch: Any) -> None:
        job, record = self.job, self.record
        record.batches += 1
        record.activity = f"watching step {record.batches}"
        job.heartbeat(record.batches)
        if record.batches == 2:  # the first step may have compiled for minutes
            # Other probes get the rest of the time, in a job that is faster by then.
            share = 0.5 if any(job.plan.probes[each] is not Kind.WORKERS for each in job.unfinished_probes()) else 0.8
            self.deadline = now_ms() + min(_LONGEST_MS, job.left_ms() * share)
        super().received(epoch, batch)

    def ended(self, epoch: Epoch) -> None:
        """The job may be over too."""
        super().ended(epoch)
        if self.meter and self.meter.rounds >= max(FEWEST_ROUNDS, 2 * self._rounds_saved):
            self.record.pace, self._rounds_saved = self.meter.pace(), self.meter.rounds
            self.save(State.ENOUGH)


class Loops(Listener):
    def install(self) -> None:
        self._loops: dict[str, WrittenLoop] = {}
        self.job.hook(Marker)
        if self.name() in self.job.plan.hooks:
            self.job.hook(Epochs).listeners.append(self)

    def opened(self, epoch: Epoch) -> None:
        self.watch(epoch)

    def is_timed(self, key: str) -> bool:
        return key not in self._loops or not self._loops[key].is_active

    def idles(self, key: str) -> bool:
        pace = self._loops[key].record.pace if key in self._loops else None
        return pace is not None and pace.idle_share >= NOTICEABLE_IDLING

    def is_known(self, key: str) -> bool:
        return self.is_timed(key) or self._loops[key].keeps_up

    def watch(self, epoch: Epoch) -> WrittenLoop:
        if epoch.origin.key not in self._loops:
            self._loops[epoch.origin.key] = WrittenLoop(self.job, epoch)
        loop = self._loops[epoch.origin.key]
        if loop not in epoch.listeners:
            loop.call(loop.opened, epoch)
        return loop
