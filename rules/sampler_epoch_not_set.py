"""Checks for a shuffling `DistributedSampler` that is never told the epoch.

## Why it matters

The sampler shuffles with its seed plus the epoch that `set_epoch` gave it. Without that call, every epoch has the
same order, and each rank sees only the same part of the data.

## Example

```python
import torch
from torch.utils.data import DataLoader, DistributedSampler

rows = torch.rand(4096, 256)
sampler = DistributedSampler(rows, num_replicas=2, rank=0)
loader = DataLoader(rows, batch_size=64, sampler=sampler)
net = torch.nn.Linear(256, 1).cuda()
for epoch in range(10):
    for batch in loader:
        net(batch.cuda()).mean().backward()
```

## Use instead

```python
import torch
from torch.utils.data import DataLoader, DistributedSampler

rows = torch.rand(4096, 256)
sampler = DistributedSampler(rows, num_replicas=2, rank=0)
loader = DataLoader(rows, batch_size=64, sampler=sampler)
net = torch.nn.Linear(256, 1).cuda()
for epoch in range(10):
    sampler.set_epoch(epoch)
    for batch in loader:
        net(batch.cuda()).mean().backward()
```

## Measured effect

For the example on an H200 with PyTorch 2.11, the second epoch starts with the same 256 samples, in the same order.
`python benchmarks/effects.py TL206` reproduces it.

## Details

A loop that trains on the sampler for several epochs must be in sight. It is followed through functions, generators,
prefetchers, batch samplers and `next()`. The project's own samplers count too, if they seed their shuffle with what
`set_epoch` stores.

A `set_epoch` that may reach the sampler silences the rule. One on a dataset or on another sampler doesn't, nor does one
in another script. Lightning and Accelerate call it themselves, and so may a function out of sight, such as
`on_epoch_start(loader)`. The fix is unsafe, since it changes the order of the data.

With a command, `--verify` also [compares the epochs](../data.md) of any sampler that has a `set_epoch`.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from torchlint.analysis import triggers
from torchlint.probes import OrderProbe
from torchlint.rule import Finding, Observer, Related, Severity, for_each, rule

if TYPE_CHECKING:
    from torchlint.analysis.loading.epochs import StuckSampler
    from torchlint.analysis.module import Module
    from torchlint.bad_data import RepeatedOrder


def _observed(module: Module, seen: RepeatedOrder) -> Iterator[Finding]:
    from torchlint.data_findings import finding_of

    cause = "`set_epoch` changes nothing" if seen.was_epoch_set else "nothing calls `set_epoch`"
    yield from finding_of(
        module,
        seen,
        f"{cause}, so every epoch has the same batches, in the same order",
        "call `sampler.set_epoch(epoch)` at the start of each epoch, with a number that goes up",
        names=("DistributedSampler",),
        loader="this loader draws from it",
    )


@rule(
    "TL206",
    "sampler-epoch-not-set",
    Severity.WARNING,
    trigger=triggers.samplers,
    observer=Observer("torchlint.bad_data:RepeatedOrder", _observed),
)
@for_each(lambda module: module.stuck_samplers)
def check(module: Module, stuck: StuckSampler) -> Iterator[Finding]:
    from torchlint.analysis.execution.repetition import header_of
    from torchlint.repair.loaders import set_epoch

    yield Finding(
        stuck.sampler.site,
        "nothing calls `set_epoch`, so every epoch is shuffled the same way",
        help="call `sampler.set_epoch(epoch)` at the start of each epoch",
        related=[
            Related(header_of(stuck.epochs).site, "this loop runs the epochs"),
            Related(stuck.loader.site, "this loader draws from it"),
        ],
        fix=set_epoch(stuck),
        probe=OrderProbe(stuck.sampler.site.location),
    )
