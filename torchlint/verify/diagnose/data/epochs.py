"""What should change from one epoch to the next, and doesn't."""

from __future__ import annotations

from collections.abc import Iterator

from torchlint.bad_data import LostChange, RepeatedOrder
from torchlint.verify.diagnose.data.evidence import Evidence
from torchlint.verify.diagnose.diagnosis import Conclusion
from torchlint.verify.recording import End


def conclusions(evidence: Evidence) -> Iterator[Conclusion]:
    records = evidence.records
    if record := next((each for each in records if each.is_shuffled_by_epoch and each.repeats_its_order), None):
        passes = record.of_last_run
        count = min(len(each.head) for each in passes)
        reason = f"{len(passes)} epochs start with the same {count:,} samples, in the same order"
        yield evidence.found(RepeatedOrder, record.sampler, reason, count, was_epoch_set=record.was_epoch_set)
    reads = {name for crew in evidence.crews for report in crew for name in report.reads}
    changes = (each for record in records for each in record.changes if {each.name, each.key or each.name} <= reads)
    for name, change in {each.name + f"[{each.key!r}]" * bool(each.key): each for each in changes}.items():
        reason = f"`{name}` changed after the workers had started, and they go on reading their own copy"
        yield evidence.found(LostChange, change.line, reason, records[0].workers, name=name)
    unchecked = ["their order"] * any(each.lacks_order for each in records)
    unchecked += ["what its persistent workers miss"] * any(each.lacks_second_epoch for each in records)
    if unchecked and evidence.recording.end is not End.FINISHED:
        why = "are too long to wait for" if evidence.recording.end is End.MEASURED else "weren't all seen"
        verb = "weren't" if len(unchecked) > 1 else "wasn't"
        yield evidence.caveat(f"the epochs of {evidence.name} {why}, so {' and '.join(unchecked)} {verb} checked")
