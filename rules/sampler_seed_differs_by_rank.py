"""Checks a running job for ranks that each take their share of another shuffle.

## Why it matters

A `DistributedSampler` shuffles the whole data set, and takes every Nth sample. The shares only fit together if all
ranks shuffle alike. With a seed such as `seed + rank`, some samples come several times in an epoch, and others never: a
quarter of them on two ranks, and a third on eight.

## Details

`--verify -- COMMAND` [finds it](../data.md) in the indices that the ranks draw, so also where they split the data set
with different seeds. The site is the sampler. Sampling with replacement is left alone, and so is a sampler that gives
one sample to several ranks in the same step, for repeated augmentation.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from torchlint.rule import Finding, Severity, run_rule

if TYPE_CHECKING:
    from torchlint.analysis.module import Module
    from torchlint.bad_data import OverlappingShares


@run_rule("TL214", "sampler-seed-differs-by-rank", Severity.ERROR, "torchlint.bad_data:OverlappingShares")
def judge(module: Module, seen: OverlappingShares) -> Iterator[Finding]:
    from torchlint.data_findings import finding_of

    yield from finding_of(
        module,
        seen,
        f"the ranks' shares overlap, so {seen.unseen} of the samples are never seen in an epoch",
        "give every rank the same seed for the sampler, and for any shuffle or split of the data set",
        names=("DistributedSampler",),
        loader="this loader draws from it",
    )
