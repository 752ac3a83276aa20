"""The verdicts on experiments that compared values."""

from __future__ import annotations

from dataclasses import replace

from torchlint.results import Verdict, Verification, significant
from torchlint.verify.runtime.plan import Kind
from torchlint.verify.runtime.records import Tally

_COUNTED = {
    Kind.DOWNLOAD: "{count} of {total} reads got other values than the download brought",
    Kind.REPEATS: "{count} of the {total} other workers start with the same batch as the first",
    Kind.CLONES: "asked for the same samples, {count} of the {total} other workers make the first one's draws",
    Kind.AGREEMENT: "{count} of {total} batches differ from what the main process reads",
    Kind.MOVE: "the copy is {0}, and the code goes on with {1}",
}


def judge_tally(found: Verification, record: Tally) -> Verification | None:
    if not record.count and not record.total:
        return None
    is_wrong, checked, reason = _outcome(record)
    if not is_wrong and record.kind is Kind.CLONES:
        return replace(
            found, reason="the workers' samples differ, but draws from the global generators may hide the cloned ones"
        )
    if not is_wrong and record.kind is Kind.REPEATS:
        return replace(found, reason="the workers start with other batches, but a shuffle may hide the repeats")
    if not is_wrong and record.kind in (Kind.DOWNLOAD, Kind.AGREEMENT):
        return replace(found, reason=f"{reason}, which doesn't rule a race out", checked=checked)
    verdict = Verdict.CONFIRMED if is_wrong else Verdict.NO_DIFFERENCE
    return replace(found, verdict=verdict, reason=reason, checked=checked)


def _outcome(record: Tally) -> tuple[bool, int, str]:
    """Whether the values are wrong, how many comparisons say so, and a sentence."""
    kind, count, total = record.kind, record.count, record.total
    if kind is Kind.ORDER:
        start = f"the same {total} samples, in the same order" if count == total else f"other {total} samples"
        return count == total, 1, f"the second epoch starts with {start}"
    if kind is Kind.REPLAY:
        megabytes = significant(total / 1e6, 2)
        return True, count, f"the same {count} batches come again, and {megabytes} MB stay in memory for that"
    if kind is Kind.SHARES:
        share = -(-total // record.ranks)
        loads = f"rank {record.rank} loads {count:,} of the {total:,} samples each epoch"
        return count > (total + share) / 2, 1, f"{loads}; its share among {record.ranks} ranks is {share:,}"
    if kind is Kind.AGREEMENT and record.details:
        return True, total, f"it loads without workers, and with them it fails with {record.details[0]}"
    return count > 0, total, _COUNTED[kind].format(*record.details, count=count, total=total)
