"""A loop's steps under one worker count, and which count to try next."""

from __future__ import annotations

import os
import statistics
from collections.abc import Sequence

from .marks import Mark
from .plan import Record

FEWEST_ROUNDS = 3
NOTICEABLE_IDLING = 0.09
"""With less, no count can gain the tenth that a finding takes."""
_ROUNDS = 5
_SHORTEST_ROUND_MS = 50
_LONG_ENOUGH_MS = 5000
_WARM_UP_STEPS = 2
_COUNTS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32)
_MOST_TRIALS = 5
_AS_GOOD = 1.05

Draw = tuple[Mark, Mark]
"""When the loop asked for a batch, and when it had it."""


class Phase:
    """Workers deliver in bursts of one batch each, so a sample is the mean over whole rounds of them."""

    def __init__(self, workers: int, length: int | None, least_ms: float, *, buffered: int = 0) -> None:
        """`buffered` batches may have piled up while the model warmed up."""
        self.workers = workers
        self._length, self._least_ms = length, least_ms
        self._round_size = max(1, workers)
        self._warm_up = buffered + _WARM_UP_STEPS if buffered else max(workers, _WARM_UP_STEPS)
        self._is_by_epoch = length is not None and length <= self._warm_up + FEWEST_ROUNDS * self._round_size
        """An epoch this short never gets past starting its workers, so whole epochs are what it costs."""
        self._rounds: list[tuple[list[Draw], Mark | None]] = []
        self._first_ms: float | None = None
        self._spent_ms = 0.0
        self._draws: list[Draw] = []
        self._drawn = self._epochs = 0

    def begin(self) -> None:
        """An iterator has been started."""
        self._draws, self._drawn = [], 0
        self._epochs += 1

    def void(self) -> None:
        self._draws = []

    def add(self, draw: Draw) -> None:
        self._drawn += 1
        if self._first_ms is None:
            self._first_ms = draw[1].at - draw[0].at
        if self._is_by_epoch:
            self._draws.append(draw)
            if len(self._draws) == self._length and self._epochs > 1:
                self._close(None, draw[1])
        elif self._drawn > self._warm_up:
            count = len(self._draws)
            if count and not count % self._round_size and draw[0].at - self._draws[0][0].at >= _SHORTEST_ROUND_MS:
                self._close(draw[0], draw[0])
            self._draws.append(draw)

    def _close(self, next_draw: Mark | None, end: Mark) -> None:
        self._rounds.append((self._draws, next_draw))
        self._spent_ms += end.at - self._draws[0][0].at
        self._draws = []

    @property
    def rounds(self) -> int:
        return len(self._rounds)

    @property
    def is_complete(self) -> bool:
        is_long = self.rounds >= FEWEST_ROUNDS and self._spent_ms > _LONG_ENOUGH_MS
        return is_long or (self.rounds >= _ROUNDS and self._spent_ms > self._least_ms)

    def figures(self) -> Record:
        """This waits for the GPU to reach the last round's end."""
        steps, idle, waited = [], [], []
        for draws, next_draw in self._rounds:
            end = next_draw or draws[-1][1]
            end.wait()
            idling = sum(got.since(asked) for asked, got in draws)
            # An epoch's last step isn't seen to end.
            worked = (end.since(draws[0][0]) - idling) / max(1, len(draws) - (next_draw is None))
            steps.append(worked + idling / len(draws))
            idle.append(idling / len(draws))
            waited.append(statistics.mean(got.at - asked.at for asked, got in draws))
        has_start_up = self.workers and self._length and not self._is_by_epoch and steps
        return {
            "workers": self.workers,
            "steps": steps,
            "count": sum(len(draws) for draws, _ in self._rounds),
            "waited": waited,
            "idle_share": statistics.median(each / step for each, step in zip(idle, steps)) if steps else None,
            "first": self._first_ms,
            "start_up_share": (self._first_ms or 0) / (self._length or 1) if has_start_up else 0,
        }


def most_workers() -> int:
    """The ranks on this machine share its cores."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(2, min(cores // int(os.environ.get("LOCAL_WORLD_SIZE") or 1), _COUNTS[-1]))


def steps_as_written(loop: Record) -> Record | None:
    figures: Record | None = (loop.get("phases") or [loop.get("unfinished")])[0]
    return figures


def overall_ms(phase: Record) -> float:
    """A step, with the workers' start shared out over an epoch."""
    return float(statistics.median(phase["steps"]) + phase["start_up_share"])


def best_of(trials: Sequence[Record]) -> Record:
    """The fewest workers that are as good as any."""
    fastest = min(map(overall_ms, trials))
    return min((each for each in trials if overall_ms(each) <= fastest * _AS_GOOD), key=lambda each: each["workers"])


def next_count(written: Record, trials: Sequence[Record], most: int) -> int | None:
    """First as many as should be plenty; then more while the GPU still idles; then the fewest that may do as well."""
    tried = {each["workers"] for each in trials}
    counts = [each for each in (*_COUNTS, most) if written["workers"] < each <= most and each not in tried]
    if not counts or len(trials) >= _MOST_TRIALS:
        return None
    step, waited = statistics.median(written["steps"]), statistics.median(written["waited"])
    load = step * written["workers"] or waited  # what one batch takes one process
    if not trials:
        plenty = 1.5 * load / max(step - waited, step / most)
        return next((each for each in counts if each >= plenty), counts[-1])
    best = best_of(trials)
    if best["workers"] == max(tried) and best["idle_share"] > NOTICEABLE_IDLING and counts[-1] > best["workers"]:
        return next((each for each in counts if each >= 1.5 * best["workers"]), counts[-1])
    too_few = max((each for each in tried if each < best["workers"]), default=0)
    possible = (each for each in counts if load / each <= statistics.median(best["steps"]) * _AS_GOOD)
    return next((each for each in possible if too_few < each < best["workers"]), None)
