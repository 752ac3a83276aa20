"""The rank that the others wait for, and the lines where it spends the difference."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

from torchlint.verify.runtime.records import Line
from torchlint.verify.runtime.spans.profile import Place
from torchlint.verify.runtime.step.ledger import Ledger

_LEAST_WATCHED_MS = 2000
_FEWEST_STEPS = 3
"""One sight of a stall doesn't say how often it comes."""
_CLEARLY_LONGER, _LEAST_SHARE = 1.5, 0.03


class Lag(NamedTuple):
    rank: int
    share: float
    """Of the step, that the job would gain."""
    weights: list[tuple[Place, float]]


class _Rank:
    """Its times are shares of the step."""

    def __init__(self, ledger: Ledger) -> None:
        self.number, self.stays, total = ledger.rank, ledger.stays, sum(each.ms for each in ledger.stays)
        self.waiting = sum(each.ms for each in self.stays if each.place is None) / total
        self.lines: dict[Line, float] = Counter()  # type: ignore[assignment]
        self.steps: Counter[Line] = Counter()
        for each in self.stays:
            if each.place and each.place.lines and not each.place.work.is_loading:  # a loader has its own findings
                self.lines[each.place.lines[0]] += each.ms / total
                self.steps[each.place.lines[0]] += each.steps


def lag_of(ledgers: list[Ledger]) -> Lag | None:
    ranks = [_Rank(each) for each in ledgers if sum(stay.ms for stay in each.stays) >= _LEAST_WATCHED_MS]
    if len(ranks) < 2:
        return None
    slow, *_, fast = sorted(ranks, key=lambda each: each.waiting)
    lines = [
        line
        for line, share in slow.lines.items()
        if share >= _CLEARLY_LONGER * fast.lines[line] + _LEAST_SHARE and slow.steps[line] >= _FEWEST_STEPS
    ]
    # With those lines as quick as on the fastest rank, the step shortens until some rank has no wait left.
    waits = (each.waiting + sum(max(0, each.lines[line] - fast.lines[line]) for line in lines) for each in ranks)
    share = min(waits) - slow.waiting
    places = ((each.place, each.ms) for each in slow.stays if each.place and each.place.lines[:1])
    weights = [(place, ms) for place, ms in places if place.lines[0] in lines and not place.work.is_loading]
    return Lag(slow.number, share, weights) if lines and share > 0 else None
