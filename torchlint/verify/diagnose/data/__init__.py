"""What is wrong with the data that the loaders deliver. Equal samples alone prove nothing."""

from __future__ import annotations

from collections.abc import Iterator

from torchlint.bad_data import BadData
from torchlint.verify.diagnose.data import epochs, ranks, workers
from torchlint.verify.diagnose.data.evidence import Evidence
from torchlint.verify.diagnose.diagnosis import Conclusion, Context, Diagnosis, Fine
from torchlint.verify.recording import Recording
from torchlint.verify.runtime.data.deliveries import Deliveries
from torchlint.verify.runtime.data.records import Delivery
from torchlint.verify.runtime.data.workers import Worker


def diagnose(recording: Recording, context: Context) -> Iterator[Conclusion]:
    for records in recording.by_key(Delivery):
        evidence = Evidence(records, recording, context)
        for each in (workers, epochs, ranks):
            yield from each.conclusions(evidence)
        if all(each.trains for each in records):  # a finding or a caveat overrules it
            yield Fine(evidence.loader, "its data showed no fault")


def _has_run(recording: Recording) -> bool:
    return bool(recording.of(Delivery))


DIAGNOSIS = Diagnosis(BadData, (Deliveries,), diagnose, "loader", _has_run, helpers=(Worker,))
