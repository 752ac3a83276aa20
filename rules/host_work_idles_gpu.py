"""Checks a running job for host work or I/O that the GPU waits for.

## Why it matters

The GPU only works on what the host has queued. While the host decodes a picture, computes with NumPy, logs or saves a
checkpoint, that queue runs dry. Host work that is over before then costs nothing, however long it takes.

## Details

Only `--verify -- COMMAND` [finds it](../step.md). The cost is measured, and the gain is an estimate: the step without
that work. Lines that run one after another with no launch in between are one finding, at the line that takes longest.
Work that only some steps do is shared out over all of them. Where the work would be hidden if the loop didn't wait for
the GPU, the wait is reported instead, as TL402.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from torchlint.rule import Finding, Severity, run_rule

if TYPE_CHECKING:
    from torchlint.analysis.module import Module
    from torchlint.costs import HostWork


@run_rule("TL401", "host-work-idles-gpu", Severity.WARNING, "torchlint.costs:HostWork")
def judge(module: Module, seen: HostWork) -> Iterator[Finding]:
    from torchlint.cost_findings import finding_of, how_long, where

    if seen.is_save:
        advice = "save less often, or in the background, as `torch.distributed.checkpoint.async_save` does"
    elif seen.period:
        advice = "do this less often, or in another thread or process"
    elif seen.is_in_framework:
        advice = "this is the library's own work; look for an option that skips it, or that does it less often"
    elif seen.makes_input:
        advice = "move this into a `DataLoader` with workers, or do it on the GPU"
    else:
        advice = "do this only once every N steps, or else on the GPU or in a `DataLoader`'s workers"
    yield from finding_of(module, seen, f"the GPU idles for {how_long(seen)} while the host works{where(seen)}", advice)
