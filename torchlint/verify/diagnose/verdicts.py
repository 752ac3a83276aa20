"""From an experiment's records to one verdict, which takes more evidence to clear a finding than to confirm it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from torchlint.results import Verdict, Verification, Wording
from torchlint.verify.diagnose.comparisons import judge_events, judge_samples
from torchlint.verify.diagnose.sweeps import judge_sweep
from torchlint.verify.diagnose.tallies import judge_tally
from torchlint.verify.recording import End, Recording
from torchlint.verify.runtime.plan import Kind
from torchlint.verify.runtime.records import EventReads, Record, Samples, Sweep, Tally

FEWEST_TO_CLEAR = 3
"""Warm samples."""
_WORDINGS = {
    Kind.INTERVAL: Wording("your timer reads", "the work takes", "longer"),
    Kind.STREAMS: Wording("your timer reads", "the work takes", "longer"),
    Kind.INHERITED: Wording("your timer reads", "its own work takes", "shorter"),
    Kind.DRIFT: Wording("your timer reads", "started each time", "shorter"),
    Kind.FIRST_CALL: Wording("the first call", "the later calls"),
    Kind.EVENTS: Wording("your timer reads", "after a wait"),
    Kind.WORKERS: Wording("a batch as written", "a batch at best"),
    Kind.COLLATE: Wording("a batch as written", "collated on the CPU"),
    Kind.HOST: Wording("a batch as written", "loaded on the CPU"),
    Kind.PINNING: Wording("a batch as written", "pinned"),
    Kind.ELEMENTS: Wording("one by one", "downloaded once"),
    Kind.STEP: Wording("a step as written"),
}
_ALARM = {Verdict.CRASHES: 3, Verdict.CONFIRMED: 2, Verdict.NOT_VERIFIED: 1}


class Judged(NamedTuple):
    result: Verification
    record: Record


def judge_probe(number: int, recording: Recording) -> Judged | None:
    """A loader's trials in the job's own loop have the last word over the loader alone."""
    records = recording.of_probe(number)
    in_job = [each for each in records if isinstance(each, Sweep) and each.is_in_job]
    return least_reassuring(in_job, recording) or least_reassuring(records, recording)


def least_reassuring(records: Iterable[Record], recording: Recording) -> Judged | None:
    """Of the verdicts on what the ranks recorded."""
    judged = (Judged(result, each) for each in records if (result := judge(each, recording)))
    return max(judged, key=lambda each: (_ALARM.get(each.result.verdict, 0), each.result.ratio or 0), default=None)


def judge(record: Record, recording: Recording) -> Verification | None:
    """None if there is nothing to go on."""
    found, result = unjudged(record, recording), None
    if isinstance(record, (Samples, EventReads, Tally, Sweep)):
        result = _by_type(replace(found, wording=_WORDINGS.get(record.kind, Wording())), record, recording)
    if result is None:
        return replace(found, reason=record.problem) if record.problem else None
    return with_conditions(result, record, recording)


def with_conditions(result: Verification, record: Record, recording: Recording) -> Verification:
    """With remarks on how it was measured, which may be too little to clear a finding."""
    result = replace(result, notes=[*result.notes, *_remarks(result, record, recording)])
    caveat = next(_caveats(result, record, recording), None) if result.clears_finding else None
    return replace(result, verdict=Verdict.NOT_VERIFIED, reason=f"no gain showed, but {caveat}") if caveat else result


def _by_type(
    found: Verification, record: Samples | EventReads | Tally | Sweep, recording: Recording
) -> Verification | None:
    if isinstance(record, Samples):
        return judge_samples(found, record)
    if isinstance(record, EventReads):
        return judge_events(found, record)
    return judge_tally(found, record) if isinstance(record, Tally) else judge_sweep(found, record, recording)


def unjudged(record: Record, recording: Recording) -> Verification:
    """With the conditions that the record was made under."""
    reached_by = "command" if recording.is_users_command else "snippet"
    return Verification(
        Verdict.NOT_VERIFIED,
        None,
        reached_by,
        device=record.device,
        torch_version=record.torch,
        stand_ins=recording.stand_ins,
    )


def _other_work(result: Verification, record: Record, recording: Recording) -> Iterator[str]:
    """It changes times, and not values."""
    for name, was_busy in (("GPU", recording.was_gpu_busy and record.used_gpu), ("CPU", recording.was_cpu_busy)):
        if was_busy and result.headline[1]:
            yield f"the {name} was busy with other work"


def _remarks(result: Verification, record: Record, recording: Recording) -> Iterator[str]:
    if record.ranks > 1 and result.headline[1]:
        yield f"these are the times of rank {record.rank} of {record.ranks}"
    if record.is_shared:
        yield "other threads run this code too, and may add to the times"
    grows = isinstance(record, Samples) and record.kind is Kind.DRIFT
    if not grows and any(each and each.is_noisy for each in result.headline):
        yield "the samples are noisy"
    yield from _other_work(result, record, recording)


def _caveats(result: Verification, record: Record, recording: Recording) -> Iterator[str]:
    """Why this is too little evidence to clear a finding, which would turn a failing run green."""
    more_time = "raise `--verify-timeout`"
    if recording.stand_ins:
        yield "stand-ins can't clear a finding; supply real inputs with `# torchlint: given`"
    if record.probe is not None and any(each.probe == record.probe for each in recording.faults):
        yield "a fault in torchlint cut the measurement short"
    if recording.lacks_ranks and result.headline[1]:
        yield "the other machines' ranks, which may hide it, weren't measured; run it on one machine"
    if result.is_cut_short:
        yield f"the sweep ran out of time; {more_time}"
    if recording.end in (End.TIMED_OUT, End.INTERRUPTED, End.OUT_OF_SPACE, End.DESERTED) and not record.is_complete:
        yield f"the run {recording.ending} before the measurement was complete"
    if isinstance(record, Samples) and record.kind is Kind.FIRST_CALL:
        yield "a first call gives only one cold sample, which can't clear a finding"
    if result.headline[1] and result.samples < FEWEST_TO_CLEAR:
        count = "one sample is" if result.samples == 1 else f"{result.samples} samples are"
        yield f"{count} too few to clear a finding; {more_time if result.trials else 'let the code run more often'}"
    yield from (f"{each}; run it again on an idle machine" for each in _other_work(result, record, recording))
