"""What a loader's workers have in common, and shouldn't."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from itertools import combinations

from torchlint.bad_data import ClonedGenerator, RepeatedStream, SharedHandle
from torchlint.verify.diagnose.data import streams
from torchlint.verify.diagnose.data.evidence import Evidence
from torchlint.verify.diagnose.diagnosis import Conclusion
from torchlint.verify.runtime.data.records import Draws, WorkerReport


def conclusions(evidence: Evidence) -> Iterator[Conclusion]:
    for judge in (_repeated_stream, _cloned_generators, _shared_handles):
        yield from next(filter(None, (list(judge(crew, evidence)) for crew in evidence.crews)), ())


def _repeated_stream(crew: list[WorkerReport], evidence: Evidence) -> Iterator[Conclusion]:
    for is_same in (streams.is_in_the_same_order, streams.is_of_the_same_set):
        copies = [[first, *(each for each in crew[at + 1 :] if is_same(first, each))] for at, first in enumerate(crew)]
        if len(same := max(copies, key=len)) > 1:
            count, is_in_order = min(len(each.samples) for each in same), is_same is streams.is_in_the_same_order
            how = f"start with the same {count:,} samples" if is_in_order else "go through the same samples"
            reason = f"{_of_all(len(same), evidence)} {how}, in {'the same order' if is_in_order else 'other orders'}"
            yield evidence.found(RepeatedStream, None, reason, count, copies=len(same), is_in_order=is_in_order)
            return


def _of_all(count: int, evidence: Evidence) -> str:
    workers = evidence.records[0].workers
    return "both workers" if workers == 2 else f"{'all' if count == workers else f'{count} of the'} {workers} workers"


def _cloned_generators(crew: list[WorkerReport], evidence: Evidence) -> Iterator[Conclusion]:
    """A stream may shuffle alike in every worker on purpose, before it takes its part."""
    by_name: dict[str, dict[int, Draws]] = defaultdict(dict)
    for report in (each for each in crew if not each.samples):
        for draws in report.draws:
            by_name[draws.name][report.worker] = draws
    for drawn in by_name.values():
        cloned = {
            each for pair in combinations(drawn, 2) if _are_clones(*map(drawn.__getitem__, pair)) for each in pair
        }
        if cloned:
            draws, count = drawn[min(cloned)], len(cloned)
            reason = f"{_of_all(count, evidence)} start to draw from it in the same state"
            library = draws.name if draws.is_global else None
            yield evidence.found(ClonedGenerator, draws.line, reason, count, workers=count, library=library)


def _are_clones(one: Draws, other: Draws) -> bool:
    """One that is put back to the same state for each sample is meant to give the same draws."""
    count = min(len(one.states), len(other.states))
    moves_on = all(len(set(each.states)) > 2 for each in (one, other))
    is_in_step = one.states[:count] == other.states[:count]
    return moves_on and (is_in_step or (one.states[0] == other.states[0] and one.goes_on and other.goes_on))


def _shared_handles(crew: list[WorkerReport], evidence: Evidence) -> Iterator[Conclusion]:
    users = defaultdict(list)
    for handle in (each for report in crew for each in report.handles):
        users[handle.name].append(handle)
    for handle, *others in users.values():
        if others:
            what = "read it, and move one offset" if handle.is_file else f"use the `{handle.kind}` from before the fork"
            reason, count = f"{_of_all(1 + len(others), evidence)} {what}", 1 + len(others)
            yield evidence.found(SharedHandle, handle.line, reason, count, kind=handle.kind, is_file=handle.is_file)
