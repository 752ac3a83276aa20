"""Timing the steps of a loop over a loader, under one setting."""

from __future__ import annotations

import statistics
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from ..device import now_ms
from ..records import Pace
from .batches import length_of
from .marks import Mark

FEWEST_ROUNDS = 3
NOTICEABLE_IDLING = 0.09
"""With less, no count of workers can gain the tenth that a finding takes."""
ROUNDS = 5
_SHORTEST_ROUND_MS = 50
_LONG_ENOUGH_MS = 5000
_NEGLIGIBLE = 0.02

Fetch = tuple[Mark, Mark]
"""When the loop asked for a batch, and when it had it."""


class StepMeter:
    """Workers deliver in bursts of one batch each, so a sample is the mean over whole rounds of them."""

    def __init__(self, loader: Any, mark: Callable[[], Mark], least_ms: float, warm_up: int) -> None:
        self._mark, self._least_ms = mark, least_ms
        self._round_size = max(1, loader.num_workers)
        self._warm_up = max(warm_up, loader.num_workers)
        self._length = length = length_of(loader)
        self._is_by_epoch = length is not None and length <= self._warm_up + FEWEST_ROUNDS * self._round_size
        """An epoch this short never gets past starting its workers, so whole epochs are what it costs."""
        self._queued: deque[tuple[list[Fetch], Mark | None]] = deque()
        """The rounds that the GPU has yet to finish, each with the next one's start. Waiting would change the job."""
        self._pace = Pace(int(loader.num_workers), bool(loader.pin_memory))
        self._idle_shares: list[float] = []
        self._fetches: list[Fetch] = []
        self._asked: Mark | None = None
        self._spent_ms, self._received = 0.0, now_ms()
        self._count = self._epochs = 0

    def end(self) -> None:
        """The epoch is over. One that was too quick for a round is timed as a whole from now on."""
        if self._count and not self.rounds:
            self._length, self._is_by_epoch = self._count, True

    def begin(self) -> None:
        """An iterator is about to start. That counts as asking for its first batch."""
        self._fetches, self._count, self._asked = [], 0, self._mark()
        self._epochs += 1

    def shorten_rounds(self) -> None:
        """The workers keep up, so single steps show the pace."""
        if not self._is_by_epoch:
            self._round_size, self._warm_up = 1, 0

    def void(self) -> None:
        self._fetches = []

    def ask(self, *, is_late: bool = False) -> None:
        """With `is_late`, the workers started while the job did something else."""
        self._asked = asked = self._mark() if is_late or self._asked is None else self._asked
        is_whole = self._fetches and not len(self._fetches) % self._round_size and not self._is_by_epoch
        if is_whole and asked.at - self._fetches[0][0].at >= _SHORTEST_ROUND_MS:
            self._close(asked)
        while self._queued:
            fetches, next_ask = self._queued[0]
            end = next_ask or fetches[-1][1]
            is_capturing = asked.event is None and end.event is not None  # then even a query would break the graph
            if is_capturing or not end.is_reached():
                break
            self._add_round(*self._queued.popleft(), end)

    def receive(self) -> None:
        asked, now = self._asked, now_ms()
        # The GPU can't have idled for longer than the host waited, so a quick fetch needs no second event.
        is_quick = asked and asked.event and now - asked.at < _NEGLIGIBLE * (now - self._received)
        got = Mark(now, asked.event) if asked and is_quick else self._mark()
        asked, self._asked, self._received = asked or got, None, now
        self._count += 1
        if self._pace.first_batch is None:
            self._pace.first_batch = got.at - asked.at
        if self._is_by_epoch or self._count > self._warm_up:
            self._fetches.append((asked, got))
        if self._is_by_epoch and len(self._fetches) == self._length and self._epochs > 1:
            self._close(None)

    def _close(self, next_ask: Mark | None) -> None:
        self._queued.append((self._fetches, next_ask))
        self._fetches = []

    def _add_round(self, fetches: list[Fetch], next_ask: Mark | None, end: Mark) -> None:
        pace, idling = self._pace, sum(got.since(asked) for asked, got in fetches)
        # An epoch's last step isn't seen to end.
        worked = (end.since(fetches[0][0]) - idling) / max(1, len(fetches) - (next_ask is None))
        pace.steps.append(worked + idling / len(fetches))
        pace.waits.append(statistics.fmean(got.at - asked.at for asked, got in fetches))
        pace.count += len(fetches)
        self._idle_shares.append(idling / len(fetches) / (pace.steps[-1] or 1))
        self._spent_ms += end.at - fetches[0][0].at

    @property
    def rounds(self) -> int:
        return len(self._pace.steps)

    @property
    def is_complete(self) -> bool:
        is_long = self.rounds >= FEWEST_ROUNDS and self._spent_ms > _LONG_ENOUGH_MS
        return is_long or (self.rounds >= ROUNDS and self._spent_ms > self._least_ms)

    def has_had_its_share(self, delivered: int) -> bool:
        """It has its rounds, and took more batches than are left. The job may end with this epoch."""
        return self.rounds >= ROUNDS and self._length is not None and self._count > self._length - delivered

    def pace(self) -> Pace:
        """Of at least one round."""
        pace = replace(self._pace, idle_share=statistics.median(self._idle_shares))
        if pace.workers and self._length and not self._is_by_epoch:
            pace.start_up = (pace.first_batch or 0) / self._length
        return pace
