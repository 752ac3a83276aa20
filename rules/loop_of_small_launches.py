"""Checks a running job for a Python loop that launches tiny kernels, or an evaluation of one sample at a time.

## Why it matters

Launching a kernel takes the host some microseconds, whatever its size. A loop over samples, parameters or tokens pays
that on every round, and the GPU idles in between.

## Details

Only `--verify -- COMMAND` [finds it](../step.md). The loop has at least 16 rounds, and the GPU computes for less than
half of its time. A loop over a model's layers is left alone, and one that reads values is TL402's. An evaluation counts
if its batches have one sample, or at most an eighth as many as the training's. The gain is an estimate.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from torchlint.rule import Finding, Severity, run_rule

if TYPE_CHECKING:
    from torchlint.analysis.module import Module
    from torchlint.costs import SmallLaunches


@run_rule("TL404", "loop-of-small-launches", Severity.WARNING, "torchlint.costs:SmallLaunches")
def judge(module: Module, seen: SmallLaunches) -> Iterator[Finding]:
    from torchlint.cost_findings import finding_of, how_long

    if seen.batch is None:
        message = f"a loop launches tiny kernels {seen.rounds:,} times over, which costs {how_long(seen)}"
        advice = "do it for all at once: with a tensor of indices, `torch.stack`, or the `torch._foreach_` functions"
    else:
        samples = "one sample" if seen.batch == 1 else f"{seen.batch} samples"
        message = f"the model is called on {samples} at a time, and the GPU idles for {how_long(seen)}"
        advice = "give it more samples, or more environments, at once; or run this less often"
    yield from finding_of(module, seen, message, advice, more=[(seen.loop, "the loop")])
