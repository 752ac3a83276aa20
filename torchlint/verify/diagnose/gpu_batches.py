"""Loaders whose batches are on the GPU, where that crashes or is slower."""

from __future__ import annotations

from collections.abc import Iterator

from torchlint.observations import GpuBatches
from torchlint.verify.diagnose.diagnosis import Context, Diagnosis, Observed
from torchlint.verify.diagnose.verdicts import least_reassuring
from torchlint.verify.recording import Recording
from torchlint.verify.runtime.experiments.gpu_batches import GpuData
from torchlint.verify.runtime.plan import Kind
from torchlint.verify.runtime.records import Sweep


def diagnose(recording: Recording, context: Context) -> Iterator[Observed]:
    for ranks in recording.by_key(Sweep):
        sweep, move = ranks[0], context.row(ranks[0].move)
        judged = least_reassuring(ranks, recording) if move else None
        if move and sweep.origin and sweep.paces and judged and judged.result.upholds_finding:
            loader, written = context.any_row(sweep.origin.line), sweep.paces[0]
            seen = GpuBatches(move, loader, sweep.kind is Kind.COLLATE, written.workers > 0, written.is_pinned)
            yield Observed(seen, judged.result)


DIAGNOSIS = Diagnosis(GpuBatches, (GpuData,), diagnose)
