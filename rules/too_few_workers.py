"""Checks a running job for a loader that has workers, but too few to keep the GPU busy.

## Why it matters

With workers, loading overlaps with the GPU's work, but a step still takes as long as the slower of the two. How many it
takes depends on the samples, the model and the machine, so only a run can show it.

## Measured effect

For `examples/few_workers` on an H100 with 16 cores and PyTorch 2.11, a step takes 290 ms with one worker, and 37 ms
with eight. `torchlint --verify . -- python fit.py` in that folder reproduces it.

## Details

Only `--verify -- COMMAND` [finds it](../step.md#loaders), and only when the job's own step is
measured to be shorter with more workers. The help gives the fewest that are as good as any. If the count is a number in
the code, an unsafe fix replaces it. Otherwise the help names the flag or the setting.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from torchlint.observations import SlowLoader
from torchlint.rule import Finding, Severity, run_rule

from .heavy_dataset_no_workers import measured

if TYPE_CHECKING:
    from torchlint.analysis.module import Module


@run_rule("TL210", "too-few-workers", Severity.WARNING, SlowLoader)
def judge(module: Module, seen: SlowLoader) -> Iterator[Finding]:
    if seen.workers:
        yield from measured(module, seen, f"a loader with {seen.workers} worker{'s' * (seen.workers != 1)}")
