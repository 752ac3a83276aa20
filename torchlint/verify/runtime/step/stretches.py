"""From steps that were timed untouched to their usual time, and to the share of the work that only some of them do."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from statistics import fmean, median, median_low
from typing import NamedTuple

from ..collect.marks import Mark
from ..spans.profile import Place, Work
from .ledger import Pause, Stretch
from .sampler import Look

_ROUNDS = _MANY = 5
_LEAST_PAUSE_MS = 2.0
_MOST_PAUSES = 60
_MOST_UNSEEN = 1.3
_QUEUED = Place((), work=Work.MODEL)


@dataclass
class Step:
    """Timed on the GPU's own timeline, since the host may be several steps ahead."""

    number: int
    marks: tuple[Mark, Mark] | None
    wait: float
    looks: dict[Place, Look]
    ms: float = 0

    def resolve(self, *, waits: bool) -> bool:
        if self.marks and (waits or self.marks[1].is_reached()):
            self.marks[1].wait()
            self.marks[0].wait()
            self.ms, self.marks = self.marks[1].since(self.marks[0]), None
        return self.marks is None


def usual_mean(steps: list[Step]) -> float:
    """Of a few, without one that pauses."""
    longest = 3 * median_low(each.ms for each in steps)
    return fmean(each.ms for each in steps if each.ms <= longest)


class Watch:
    """Steps that follow each other."""

    def __init__(self, workers: int = 0) -> None:
        self._round, self.is_corrected = max(1, workers), False
        self.steps: list[Step] = []

    def _split(self) -> tuple[list[Step], list[Step]]:
        """Workers deliver in bursts, so a step that is long for its batch's sake is a usual one."""
        timed = [each for each in self.steps if each.resolve(waits=False)]
        longest = 2 * median(each.ms for each in timed) + _LEAST_PAUSE_MS if timed else 0
        usual, long = list[Step](), list[Step]()
        for step in timed:
            fed = sum(each.ms for each in step.looks.values() if each.feeds_step)
            is_long = step.ms > longest and 2 * fed <= sum(each.ms for each in step.looks.values())
            (long if is_long else usual).append(step)
        return usual, long

    def stretch(self) -> Stretch | None:
        """Over whole rounds of workers. What is left over is taken from the start, which may still be warming up."""
        steps = self._split()[0]
        if not steps:
            return None
        unit = self._round if len(steps) >= self._round else 1
        size = unit * max(1, len(steps) // unit // _ROUNDS)
        steps = steps[len(steps) % size :]
        rounds = [fmean(each.ms for each in steps[at : at + size]) for at in range(0, len(steps), size)]
        return Stretch(rounds, fmean(each.wait for each in steps), len(steps))

    def excesses(self) -> Iterator[tuple[Place, _Sighting]]:
        """Each long step's time beyond the usual, divided among the places where it was seen."""
        usual, long = self._split()
        least = fmean(each.ms for each in usual) if long else 0
        for step in long:
            looks = {place: look for place, look in step.looks.items() if place.work is not Work.OWN}
            excess, seen = max(0.0, step.ms - least), sum(each.ms for each in looks.values())
            scale = min(_MOST_UNSEEN, max(1.0, excess / (seen or 1)))
            # The idle time counts first, since a busy GPU may still be at the steps before.
            idle = scale * sum(each.idle_ms for each in looks.values())
            busy = scale * seen - idle
            of_idle, of_busy = min(1.0, excess / (idle or 1)), min(1.0, max(0.0, excess - idle) / (busy or 1))
            for place, look in looks.items():
                idle_ms = scale * of_idle * look.idle_ms
                yield (
                    place,
                    _Sighting(self, step.number, look, idle_ms + scale * of_busy * (look.ms - look.idle_ms), idle_ms),
                )
            if excess > idle + busy:  # the host had queued it, and gone on
                yield _QUEUED, _Sighting(self, step.number, Look(), excess - idle - busy, 0)


class _Sighting(NamedTuple):
    watch: Watch
    step: int
    look: Look
    ms: float
    idle_ms: float


def pauses_of(watches: list[Watch]) -> list[Pause]:
    seen: dict[Place, list[_Sighting]] = defaultdict(list)
    for watch in watches:
        for place, sighting in watch.excesses():
            seen[place].append(sighting)
    watched = sum(len(each.steps) for each in watches)
    pauses = [_pause(place, sightings, watched, len(watches)) for place, sightings in seen.items()]
    pauses = sorted(pauses, key=lambda each: -each.ms)[:_MOST_PAUSES]
    steps = {place: {each.step for each in sightings} for place, sightings in seen.items()}
    # A brief part of a regular pause isn't seen every time.
    for each in pauses:
        wholes = (one for one in pauses if one.is_regular and steps[each.place] < steps[one.place])
        if whole := max(wholes, key=lambda one: one.count, default=None):
            each.ms = sum(one.ms for one in seen[each.place]) / whole.count / whole.period
            each.period, each.is_regular = whole.period, True
    return pauses


def _pause(place: Place, seen: list[_Sighting], steps: int, watches: int) -> Pause:
    pairs = zip(seen, seen[1:])
    gap = min((two.step - one.step for one, two in pairs if one.watch is two.watch and one.step < two.step), default=0)
    # A watch that ends just before or after one of a few regular pauses would get their share wrong.
    is_regular = gap > 0 and steps / gap <= len(seen) + watches
    period, times = gap if is_regular else steps / len(seen), [each.ms for each in seen]
    written, corrected = ([each.ms for each in seen if each.watch.is_corrected == side] for side in (False, True))
    usual = median_low if is_regular and len(seen) < _MANY else fmean  # the first may be cold
    ms = usual(corrected or written)
    idle_share, beat = sum(each.idle_ms for each in seen) / (sum(times) or 1), seen[0].look.beat
    pause = Pause(place, ms / period, idle_share, len(seen), period, is_regular, last=seen[-1].step)
    pause.saved = max(0.0, usual(written or corrected) - ms) / period
    pause.calls, pause.batch = max(each.look.calls for each in seen), beat.batch if beat else None
    pause.loader = next(filter(None, (each.look.loader for each in seen)), None)
    return pause
