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
    """Two of many workers that draw their shards with replacement may be in the same one, so all must overlap."""
    pairs, count = list(combinations(crew, 2)), min(len(each.samples) for each in crew)
    copies = 1 + max(sum(streams.is_in_the_same_order(one, each) for each in crew if each is not one) for one in crew)
    overlaps = [streams.is_of_the_same_set(*each) for each in pairs]
    if copies > 1:
        reason = f"{_of_all(copies, evidence)} start with the same {count:,} samples, in the same order"
        yield evidence.found(RepeatedStream, None, reason, count, copies=copies, is_in_order=True)
    elif pairs and all(overlaps):
        reason = f"{_of_all(len(crew), evidence)} go through the same samples, in other orders"
        yield evidence.found(RepeatedStream, None, reason, count, copies=len(crew), is_in_order=False)
    elif any(overlaps) or any(streams.has_a_field_in_common(*each) for each in pairs):
        yield evidence.caveat(
            f"the workers of {evidence.name} have samples or a field in common, and may repeat each other"
        )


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
