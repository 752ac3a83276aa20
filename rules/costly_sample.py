"""Checks a running job for a loader that the step still waits for with the best count of workers.

## Why it matters

Once every core has a worker, only cheaper samples make a loader faster. Often one line of the dataset takes most of the
time.

## Details

Only `--verify -- COMMAND` [finds it](../step.md). The site is the line of the dataset or the collate function that
takes longest, timed in a worker. Where the time is in a library's dataset, or in handing the batch over, it is the
loader. The gain is a ceiling: the step when it is fed the same batches again.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from torchlint.rule import Finding, Severity, run_rule

if TYPE_CHECKING:
    from torchlint.analysis.module import Module
    from torchlint.costs import CostlySample


@run_rule("TL215", "costly-sample", Severity.WARNING, "torchlint.costs:CostlySample")
def judge(module: Module, seen: CostlySample) -> Iterator[Finding]:
    from torchlint.cost_findings import finding_of, how_long, where
    from torchlint.display import counted

    waiting = f"with {counted(seen.workers, 'worker')}, the best count, loading still costs {how_long(seen)}"
    if seen.share is None:
        advice = (
            "make the samples cheaper or smaller: decode them beforehand, keep them as uint8, or transform on the GPU"
        )
        yield from finding_of(module, seen, waiting, advice, names=("DataLoader",))
        return
    message = f"this takes {seen.share:.0%} of each sample's time{where(seen)}, and {waiting}"
    advice = "do this once beforehand, find a cheaper way, or do it for the whole batch on the GPU"
    yield from finding_of(
        module, seen, message, advice, other="this takes time too", more=[(seen.loader, "the loader")]
    )
