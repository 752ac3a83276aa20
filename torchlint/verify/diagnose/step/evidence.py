"""What was recorded of one rank's step, and the parts that it is divided into."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from itertools import takewhile
from typing import Any, TypeVar

from torchlint.account import Cause
from torchlint.costs import Cost
from torchlint.observations import Row
from torchlint.results import Steps, Verification
from torchlint.verify.diagnose.diagnosis import Context
from torchlint.verify.diagnose.verdicts import judge
from torchlint.verify.recording import Recording
from torchlint.verify.runtime.records import Origin, Sweep
from torchlint.verify.runtime.spans.estimates import Estimate
from torchlint.verify.runtime.spans.profile import Place, Profile, Stage
from torchlint.verify.runtime.spans.replay import Replay
from torchlint.verify.runtime.step.ledger import Ledger, Outcome

_MOST_CALLERS, _MOST_OTHERS = 3, 8
_LEAST_SHARE = 0.05
_NAMED_IN_FULL = (Cause.READS, Cause.WAITS, Cause.UPLOADS, Cause.PADDING)
"""Each of their lines needs correcting, however little time it holds."""

K = TypeVar("K")
Weights = list[tuple[Place, float]]


@dataclass(eq=False)
class Item:
    cause: Cause
    weights: Weights
    """Where it is, in proportion."""
    gain: float = 0
    """From correcting it, as the other corrections leave the step."""
    ms: float = 0
    """Its part of the step as written."""
    detail: str = ""
    observe: Callable[[], Cost | None] | None = None
    """Makes its observation, should the gain be enough."""
    outcome: Outcome | None = None
    is_measured: bool = False
    steps: Steps | None = None
    """Where another diagnosis gives the verdict."""
    notes: list[str] = field(default_factory=list)


class Evidence:
    def __init__(self, ledger: Ledger, recording: Recording, context: Context) -> None:
        assert ledger.written is not None
        self.ledger, self.recording, self.context, self.written = ledger, recording, context, ledger.written
        self.first = first = ledger.first
        if first and (not ledger.is_repeated or first.step > self.written.step):  # the whole watch is surer
            self.first = replace(first, step=self.written.step - self.written.wait * ledger.is_repeated)
        self.stage = ledger.last or self.first
        self.as_written = self._replay(self.first)
        replay = self._replay(ledger.last) if ledger.last else self.as_written
        self.estimate = Estimate(replay, {each.path for each in recording.clocks}) if replay else None
        scouted = self.profile(ledger.scouted)
        self.spans = [*self.as_written.spans, *(scouted.spans if scouted else ())] if self.as_written else []
        """All that were traced, of usual steps and of a pause."""
        self.loops = {
            line: rows for each in self.spans for line, rows in zip(each.place.lines, each.loops, strict=True)
        }
        self.is_estimate = bool(self.estimate and self.estimate.savings)
        self.least = self.estimate.step if self.estimate else self.stage.step if self.stage else self.written.step
        """The usual step with everything corrected, if its batches came at once."""

    def profile(self, name: str | None) -> Profile | None:
        profiles = (each for each in self.recording.details if isinstance(each, Profile))
        return next((each for each in profiles if (each.rank, each.name) == (self.ledger.rank, name)), None)

    def _replay(self, stage: Stage | None) -> Replay | None:
        return Replay(profile, stage) if stage and (profile := self.profile(stage.profile)) else None

    def workers(self, origin: Origin) -> tuple[Sweep | None, Verification | None]:
        """The trials of the rank that led them, and their verdict."""
        sweeps = (each for each in self.recording.of(Sweep) if each.is_in_job and each.origin == origin)
        sweep = max(sweeps, key=lambda each: len(each.paces), default=None)
        return sweep, judge(sweep, self.recording) if sweep else None

    def rows(self, place: Place) -> list[Row]:
        """In the checked files, the innermost first."""
        return list(dict.fromkeys(filter(None, map(self.context.row, place.lines))))

    def by_row(self, weights: Weights) -> list[tuple[Row, float]]:
        """The heaviest first."""
        return _summed((row, weight) for place, weight in weights for row in self.rows(place)[:1])

    def _outer_rows(self) -> list[Row]:
        """The calls that lead to the loop, such as that of `main()`, which explain nothing."""
        outer = takewhile(lambda line: not self.loops.get(line), reversed(self.ledger.place.lines[1:]))
        return self.rows(Place(tuple(outer)))

    def cost(self, kind: Callable[..., Cost], item: Item, **fields: Any) -> Cost | None:
        """None if it is all outside the checked files."""
        if not (rows := self.by_row(item.weights)):
            return None
        site, total = rows[0][0], sum(weight for _, weight in rows)
        there = [(place, weight) for place, weight in item.weights if self.rows(place)[:1] == [site]]
        (heaviest, _), outer = max(there, key=lambda each: each[1]), self._outer_rows()
        callers = [each for each in self.rows(heaviest)[1:] if each not in outer]
        others = [
            row
            for row, weight in rows[1:]
            if (item.cause in _NAMED_IN_FULL or weight >= _LEAST_SHARE * total) and row not in callers
        ]
        if len(callers) > _MOST_CALLERS:  # those in the loop say most
            callers = [callers[0], *callers[1 - _MOST_CALLERS :]]
        fields.setdefault("function", main_function(there))
        return kind(site, ms=item.gain, callers=tuple(callers), others=tuple(others[:_MOST_OTHERS]), **fields)


def main_function(weights: Weights) -> str:
    """The library's function that holds most of it, if one does."""
    sums = _summed((place.function, weight) for place, weight in weights)
    return next((name for name, weight in sums[:1] if 2 * weight >= sum(each for _, each in sums)), "")


def _summed(weights: Iterable[tuple[K, float]]) -> list[tuple[K, float]]:
    sums: dict[K, float] = defaultdict(float)
    for key, weight in weights:
        sums[key] += weight
    return sorted(sums.items(), key=lambda each: -each[1])


def weighed(replay: Replay, spans: Iterable[int]) -> Weights:
    return [(replay.spans[at].place, replay.host_ms(at)) for at in spans]
