"""Checks for a running total that makes every training step wait for the GPU.

## Why it matters

`.item()` stops the host until the GPU has caught up, so the next step's launches can't be queued meanwhile. That
matters for short steps, and not for long ones.

## Example

```python
import torch

net = torch.nn.Linear(4096, 4096).cuda()
rows = torch.rand(256, 4096, device="cuda")
total = 0
for step in range(2000):
    loss = net(rows).square().mean()
    loss.backward()
    total += loss.item()
print(total)
```

## Use instead

```python
import torch

net = torch.nn.Linear(4096, 4096).cuda()
rows = torch.rand(256, 4096, device="cuda")
total = 0
for step in range(2000):
    loss = net(rows).square().mean()
    loss.backward()
    total += loss.detach()
print(float(total))
```

## Measured effect

For the example on an H200 with PyTorch 2.11, a step takes 0.86 ms, and 0.79 ms without the wait, which is within the
noise. `python benchmarks/effects.py TL307` reproduces it.

## Details

The loop is left alone if each step shows the total or reads another result anyway, or if a timer needs the wait. The
fix is unsafe, since the total becomes a tensor.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from torchlint.analysis import triggers
from torchlint.probes import StepProbe
from torchlint.rule import Finding, Related, Severity, for_each, rule

if TYPE_CHECKING:
    from torchlint.analysis.module import Module
    from torchlint.analysis.transfers.totals import StepTotals


@rule("TL307", "wait-every-step", Severity.NOTE, trigger=triggers.mentions_all("item", "+="), opt_in=True)
@for_each(lambda module: module.step_totals)
def check(module: Module, totals: StepTotals) -> Iterator[Finding]:
    from torchlint.repair.transfers import totals_on_device

    reads = totals.reads
    if any(module.is_timed(each.site) or module.is_awaited_for_a_timer(each.site) for each in reads):
        return
    swaps = tuple((each.site.location, f"{each.site.text.rpartition('item')[0]}detach()") for each in reads)
    yield Finding(
        reads[0].site,
        "every step waits for the GPU, only to add to a total",
        help="add up `.detach()` on the GPU, and read the total when you need it",
        related=[Related(each.site, "so does this") for each in reads[1:]],
        fix=totals_on_device(reads),
        probe=StepProbe(swaps),
    )
