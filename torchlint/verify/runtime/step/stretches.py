"""From steps that were timed untouched to their usual time, and to the share of the work that only some of them do."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Iterator
from dataclasses import dataclass
from statistics import mean, median, median_low

from ..collect.marks import Mark
from ..spans.profile import Place, Work
from .ledger import Pause, Stretch
from .sampler import Look

_ROUNDS = 5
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
    return mean(each.ms for each in steps if each.ms <= longest)


class Watch:
    """Steps that follow each other. `loaders` are the keys of those that feed them."""

    def __init__(self, loaders: Container[str], workers: int = 0) -> None:
        self._loaders, self._round = loaders, max(1, workers)
        self.steps: list[Step] = []

    def _is_fed_by(self, place: Place, look: Look) -> bool:
        return place.work is Work.FETCH and look.loader is not None and look.loader.key in self._loaders

    def _split(self) -> tuple[list[Step], list[Step]]:
        """Workers deliver in bursts, so a step that is long for its batch's sake is a usual one."""
        timed = [each for each in self.steps if each.resolve(waits=False)]
        longest = 2 * median(each.ms for each in timed) + _LEAST_PAUSE_MS if timed else 0
        usual, long = list[Step](), list[Step]()
        for step in timed:
            fed = sum(look.ms for place, look in step.looks.items() if self._is_fed_by(place, look))
            (long if step.ms > longest and 2 * fed <= sum(each.ms for each in step.looks.values()) else usual).append(
                step
            )
        return usual, long

    def stretch(self) -> Stretch | None:
        """Over whole rounds of workers. What is left over is taken from the start, which may still be warming up."""
        steps = self._split()[0]
        if not steps:
            return None
        unit = self._round if len(steps) >= self._round else 1
        size = unit * max(1, len(steps) // unit // _ROUNDS)
        steps = steps[len(steps) % size :]
        rounds = [mean(each.ms for each in steps[at : at + size]) for at in range(0, len(steps), size)]
        return Stretch(rounds, mean(each.wait for each in steps), len(steps))

    def excesses(self) -> Iterator[tuple[int, Place, Look, float]]:
        """Each long step's time beyond the usual, divided among the places where it was seen."""
        usual, long = self._split()
        least = mean(each.ms for each in usual) if long else 0
        for step in long:
            looks = {place: look for place, look in step.looks.items() if place.work is not Work.OWN}
            excess, seen = max(0.0, step.ms - least), sum(each.ms for each in looks.values())
            scale = min(_MOST_UNSEEN, excess / seen) if seen else 0
            yield from ((step.number, place, look, scale * look.ms) for place, look in looks.items())
            if excess > scale * seen:  # the host had queued it, and gone on
                yield step.number, _QUEUED, Look(), excess - scale * seen


def pauses_of(watches: list[Watch]) -> list[Pause]:
    seen: dict[Place, list[tuple[int, int, Look, float]]] = defaultdict(list)
    for at, watch in enumerate(watches):
        for number, place, look, ms in watch.excesses():
            seen[place].append((at, number, look, ms))
    watched, pauses = sum(len(each.steps) for each in watches), []
    for place, times in seen.items():
        gaps = [
            later[1] - earlier[1]
            for earlier, later in zip(times, times[1:])
            if earlier[0] == later[0] and earlier[1] < later[1]
        ]
        # A watch that ends just before or after one of a few regular pauses would get their share wrong.
        if is_regular := bool(gaps) and watched / min(gaps) <= len(times) + len(watches):
            period, ms = float(min(gaps)), median_low(each[3] for each in times)
        else:
            period, ms = watched / len(times), mean(each[3] for each in times)
        looks = [each[2] for each in times]
        idle_share = sum(each.idle_ms for each in looks) / (sum(each.ms for each in looks) or 1)
        calls, beat = max(each.calls for each in looks), looks[0].beat
        loader = next(filter(None, (each.loader for each in looks)), None)
        pauses.append(
            Pause(
                place,
                ms / period,
                idle_share,
                len(times),
                period,
                is_regular,
                calls,
                beat.batch if beat else None,
                loader,
            )
        )
    return sorted(pauses, key=lambda each: -each.ms)[:_MOST_PAUSES]
