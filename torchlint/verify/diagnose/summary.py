"""All that the diagnoses make of a watched job, and a sentence on what gave no finding."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Set
from statistics import median
from typing import NamedTuple, TypeVar

from torchlint.display import counted
from torchlint.observations import Row
from torchlint.results import milliseconds
from torchlint.verify.diagnose.diagnosis import Accounted, Caveat, Context, Diagnosis, Fine, Observed, Tried
from torchlint.verify.diagnose.verdicts import FEWEST_TO_CLEAR
from torchlint.verify.recording import Recording
from torchlint.verify.runtime.collect.loops import Loop
from torchlint.verify.runtime.records import Sweep

_MOST_CAVEATS = 3

T = TypeVar("T")


class Settled(NamedTuple):
    """A timer or a loader that the run watched, and that no finding names."""

    subject: str
    site: Row
    is_fine: bool
    reason: str


class Summary:
    is_told = False
    """Whether the job got far enough for a sentence."""

    def __init__(self, recording: Recording, diagnoses: list[Diagnosis], context: Context) -> None:
        self._recording, self._added = recording, list[str]()
        self._conclusions = {each: list(each.diagnose(recording, context)) for each in diagnoses}
        self.observed, self.tried = self._every(Observed), self._every(Tried)
        self.accounted = next(iter(self._every(Accounted)), None)

    def add(self, caveat: str) -> None:
        self._added.append(caveat)

    def _every(self, kind: type[T]) -> list[T]:
        return [each for found in self._conclusions.values() for each in found if isinstance(each, kind)]

    @property
    def has_measurements(self) -> bool:
        paces = (each.pace for each in self._recording.of(Loop) if each.pace)
        return bool(self.observed or self.accounted or self._without_caveats()) or any(
            len(each.steps) >= FEWEST_TO_CLEAR for each in paces
        )

    def settled(self, flagged: Set[Row]) -> list[Settled]:
        """Each once. `flagged` are the rows that findings name."""
        flagged = {*flagged, *(row for each in self.observed for row in each.observation.rows)}
        found = {each.about: Settled(*each.about, False, each.text) for each in self._every(Caveat) if each.about}
        reasons: dict[tuple[str, Row], dict[str, None]] = defaultdict(dict)
        for subject, each in self._without_caveats():
            if not self._is_broken(subject) and flagged.isdisjoint((each.site, each.start)):
                reasons[subject, each.site][each.reason] = None
        fine = (Settled(*about, True, f"in the run {', and '.join(said)}") for about, said in reasons.items())
        return [*found.values(), *fine]

    def _without_caveats(self) -> list[tuple[str, Fine]]:
        doubted = {each.about for each in self._every(Caveat)}
        every = ((diagnosis.subject, each) for diagnosis, found in self._conclusions.items() for each in found)
        return [
            (subject, each) for subject, each in every if isinstance(each, Fine) and (subject, each.site) not in doubted
        ]

    def sentence(self, flagged: Set[Row] = frozenset()) -> str:
        caveats = list(dict.fromkeys(each.text for each in self._every(Caveat)))
        parts = [*self._steps(), *self._fine(flagged), *caveats[:_MOST_CAVEATS]]
        if len(caveats) > _MOST_CAVEATS:
            parts.append(f"{len(caveats) - _MOST_CAVEATS} more can't be called fine")
        parts += [*self._unseen(), *self._added]
        text = "; ".join(parts)
        return text and f"{text[0].upper()}{text[1:]}."

    def _steps(self) -> Iterator[str]:
        loop = max(
            (each for each in self._recording.of(Loop) if each.pace), key=lambda each: each.batches, default=None
        )
        if loop and loop.pace and not self.accounted:
            sweeps = (each for each in self._recording.of(Sweep) if each.is_in_job and each.origin == loop.origin)
            tried = sum(pace.count for each in sweeps for pace in each.paces[1:])
            pace = "" if tried else f" of {milliseconds(median(loop.pace.steps))}"
            yield f"watched {loop.batches + tried:,} steps{pace}"

    def _is_broken(self, subject: str) -> bool:
        modules = {each.name().partition(":")[0] for one in self._of(subject) for each in (*one.hooks, *one.helpers)}
        return any(fault.hook.partition(":")[0] in modules for fault in self._recording.faults)

    def _of(self, subject: str) -> list[Diagnosis]:
        return [each for each in self._conclusions if each.subject == subject]

    def _fine(self, flagged: Set[Row]) -> Iterator[str]:
        counts = Counter(sorted((each.subject for each in self.settled(flagged) if each.is_fine), reverse=True))
        if counts:
            ranks = sorted({each.rank for each in self._recording.records})
            where = ""
            if any(each.ranks > len(ranks) for each in self._recording.records):
                where = f" on rank {' and '.join(map(str, ranks))}, and the other ranks weren't measured"
            subjects = " and ".join(counted(count, subject) for subject, count in counts.items())
            yield f"{subjects} {'is' if sum(counts.values()) == 1 else 'are'} fine{where}"

    def _unseen(self) -> Iterator[str]:
        named = sorted({each.subject for each in self._conclusions if each.subject})
        blind = [each for each in named if all(one.needs_gpu for one in self._of(each)) and not self._recording.has_gpu]
        broken = list(filter(self._is_broken, named))
        has_run = {each.subject for each in self._conclusions if each.has_run(self._recording)}
        if absent := [each for each in named if each not in (*blind, *broken, *has_run)]:
            yield f"no {' and no '.join(absent)} of the project ran"
        yield from (f"{each}s weren't watched, as there is no CUDA device" for each in blind)
        yield from (f"a fault in torchlint kept {each}s from being judged" for each in broken)
