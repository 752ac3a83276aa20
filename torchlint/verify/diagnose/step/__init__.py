"""Where the step's time goes, and what correcting each part would gain."""

from __future__ import annotations

from collections.abc import Iterator

from torchlint.costs import Cost
from torchlint.verify.diagnose.diagnosis import Conclusion, Context, Diagnosis
from torchlint.verify.diagnose.step.accounting import conclusions
from torchlint.verify.diagnose.step.division import Division
from torchlint.verify.diagnose.step.evidence import Evidence
from torchlint.verify.diagnose.step.lag import lag_of
from torchlint.verify.recording import Recording
from torchlint.verify.runtime.experiments.workers import Workers
from torchlint.verify.runtime.step.conductor import Account
from torchlint.verify.runtime.step.ledger import Ledger


def diagnose(recording: Recording, context: Context) -> Iterator[Conclusion]:
    """Of the last loop that was taken for the step, on the rank that has most to gain."""
    loops = ([each for each in ranks if each.written] for ranks in recording.by_key(Ledger))
    ranks = max(filter(None, loops), key=lambda ranks: ranks[0].key, default=[])
    lag = lag_of(ranks)
    divisions = (
        Division(Evidence(each, recording, context), lag if lag and lag.rank == each.rank else None) for each in ranks
    )
    if division := max(divisions, key=_gain, default=None):
        yield from conclusions(division)


def _gain(division: Division) -> float:
    """With that of its loader, since the other ranks wait for the slowest one's batch."""
    return division.step - division.least if division.evidence.stage else -1


DIAGNOSIS = Diagnosis(Cost, (Account, Workers), diagnose)
