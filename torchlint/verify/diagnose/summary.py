"""All that the diagnoses make of a watched job, and a sentence on what gave no finding."""

from __future__ import annotations

from collections.abc import Iterator
from statistics import median
from typing import TypeVar

from torchlint.display import counted
from torchlint.results import milliseconds
from torchlint.verify.diagnose.diagnosis import Accounted, Caveat, Context, Diagnosis, Fine, Observed, Tried
from torchlint.verify.diagnose.verdicts import FEWEST_TO_CLEAR
from torchlint.verify.recording import Recording
from torchlint.verify.runtime.collect.loops import Loop
from torchlint.verify.runtime.records import Sweep

_MOST_CAVEATS = 3

T = TypeVar("T")


class Summary:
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
        return bool(self.observed or self.accounted or self._every(Fine)) or any(
            len(each.steps) >= FEWEST_TO_CLEAR for each in paces
        )

    def sentence(self, unreached: int) -> str:
        """`unreached` static findings weren't reached."""
        caveats = list(dict.fromkeys(each.text for each in self._every(Caveat)))
        parts = [*self._steps(), *self._fine(), *caveats[:_MOST_CAVEATS]]
        if len(caveats) > _MOST_CAVEATS:
            parts.append(f"{len(caveats) - _MOST_CAVEATS} more can't be called fine")
        parts += [*self._unseen(), *self._added]
        if unreached:
            parts.append(f"{counted(unreached, 'finding')} {'was' if unreached == 1 else 'were'} not reached")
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

    def _is_broken(self, diagnosis: Diagnosis) -> bool:
        modules = {hook.name().partition(":")[0] for hook in diagnosis.hooks}
        return any(fault.hook.partition(":")[0] in modules for fault in self._recording.faults)

    def _fine(self) -> Iterator[str]:
        sound = {each: found for each, found in self._conclusions.items() if not self._is_broken(each)}
        fine = {each.subject: [one for one in found if isinstance(one, Fine)] for each, found in sound.items()}
        counts = {subject: len(found) for subject, found in sorted(fine.items(), reverse=True) if found}
        if counts:
            ranks = sorted({each.rank for each in self._recording.records})
            where = ""
            if any(each.ranks > len(ranks) for each in self._recording.records):
                where = f" on rank {' and '.join(map(str, ranks))}, and the other ranks weren't measured"
            subjects = " and ".join(counted(count, subject) for subject, count in counts.items())
            yield f"{subjects} {'is' if sum(counts.values()) == 1 else 'are'} fine{where}"

    def _unseen(self) -> Iterator[str]:
        named = sorted((each for each in self._conclusions if each.subject), key=lambda each: each.subject)
        blind = [each for each in named if each.needs_gpu and not self._recording.has_gpu]
        broken = list(filter(self._is_broken, named))
        if absent := [
            each.subject for each in named if each not in blind + broken and not each.has_run(self._recording)
        ]:
            yield f"no {' and no '.join(absent)} of the project ran"
        yield from (f"{each.subject}s weren't watched, as there is no CUDA device" for each in blind)
        yield from (f"a fault in torchlint kept {each.subject}s from being judged" for each in broken)
