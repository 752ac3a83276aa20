"""Checks for ranks that each take their share of another shuffle.

## Why it matters

A `DistributedSampler` shuffles the whole data set, and takes every Nth sample. The shares only fit together if all
ranks shuffle alike. With a seed such as `seed + rank`, some samples come several times in an epoch, and others never: a
quarter of them on two ranks, and a third on eight.

## Example

```python
import torch
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

torch.distributed.init_process_group("gloo")
net = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(64, 1))
rows = TensorDataset(torch.arange(4096.0)[:, None].expand(-1, 64))
sampler = DistributedSampler(rows, seed=1234 + torch.distributed.get_rank())
batches = DataLoader(rows, batch_size=64, sampler=sampler)
for epoch in range(10):
    sampler.set_epoch(epoch)
    for (batch,) in batches:
        net(batch).mean().backward()
```

## Use instead

```python
import torch
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

torch.distributed.init_process_group("gloo")
net = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(64, 1))
rows = TensorDataset(torch.arange(4096.0)[:, None].expand(-1, 64))
sampler = DistributedSampler(rows, seed=1234)
batches = DataLoader(rows, batch_size=64, sampler=sampler)
for epoch in range(10):
    sampler.set_epoch(epoch)
    for (batch,) in batches:
        net(batch).mean().backward()
```

## Measured effect

For the example on two CPU ranks with PyTorch 2.13, 51% of the 2,048 samples that one rank draws in an epoch are drawn
by the other too.
`torchlint --verify . -- torchrun --nproc-per-node 2 example.py` reproduces it.

## Details

The rank is followed into the sampler's `seed` through sums and products, variables, settings and arguments, as after
`args.seed += rank`. A sampler that doesn't shuffle is left alone, and so is one with a single replica. There is no fix,
since the same seed often serves dropout and augmentation too, where it should differ.

`--verify -- COMMAND` [finds it](../data.md) in the indices that the ranks draw, so also where they split the data set
with different seeds. It leaves sampling with replacement alone, and a sampler that gives one sample to several ranks in
the same step, for repeated augmentation.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from torchlint.analysis import triggers
from torchlint.probes import Unmeasurable
from torchlint.rule import Finding, Observer, Related, Severity, for_each, rule

if TYPE_CHECKING:
    from torchlint.analysis.loading.seeds import RankSeed
    from torchlint.analysis.module import Module
    from torchlint.bad_data import OverlappingShares


def _observed(module: Module, seen: OverlappingShares) -> Iterator[Finding]:
    from torchlint.data_findings import finding_of

    yield from finding_of(
        module,
        seen,
        f"the ranks' shares overlap, so {seen.unseen} of the samples are never seen in an epoch",
        "give every rank the same seed for the sampler, and for any shuffle or split of the data set",
        names=("DistributedSampler",),
        loader="this loader draws from it",
    )


@rule(
    "TL214",
    "sampler-seed-differs-by-rank",
    Severity.ERROR,
    trigger=triggers.samplers,
    observer=Observer("torchlint.bad_data:OverlappingShares", _observed),
)
@for_each(lambda module: module.rank_seeds)
def check(module: Module, seeded: RankSeed) -> Iterator[Finding]:
    yield Finding(
        seeded.sampler.site,
        "each rank shuffles with another seed, so their shares overlap and some samples are never seen in an epoch",
        help="give the sampler the same seed on every rank",
        related=[Related(seeded.rank.site, "the rank goes into the seed")],
        probe=Unmeasurable("only a command that starts several ranks can show it"),
    )
