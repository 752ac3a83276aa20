"""Checks for a distributed model whose every rank trains on the whole data set.

## Why it matters

`DistributedDataParallel` averages gradients, and leaves it to the loader to give each rank other samples. Without that,
an epoch takes as long on eight GPUs as on one, and unshuffled ranks all compute the same gradient.

## Example

```python
import torch
from torch.utils.data import DataLoader, TensorDataset

torch.distributed.init_process_group("gloo")
net = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(64, 1).cuda())
rows = TensorDataset(torch.rand(4096, 64))
batches = DataLoader(rows, batch_size=64)
for epoch in range(10):
    for (batch,) in batches:
        net(batch.cuda()).mean().backward()
```

## Use instead

```python
import torch
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

torch.distributed.init_process_group("gloo")
net = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(64, 1).cuda())
rows = TensorDataset(torch.rand(4096, 64))
sampler = DistributedSampler(rows)
batches = DataLoader(rows, batch_size=64, sampler=sampler)
for epoch in range(10):
    sampler.set_epoch(epoch)
    for (batch,) in batches:
        net(batch.cuda()).mean().backward()
```

## Measured effect

For the example on two CPU ranks with PyTorch 2.13, rank 0 loads all 4,096 samples each epoch, where its share is 2,048.
`torchlint --verify . -- torchrun --nproc-per-node 2 example.py` reproduces it.

## Details

It covers `DistributedDataParallel` and both forms of FSDP. A sampler that draws every index and never reads the rank
splits nothing. Any other is left alone, and so is a loader whose dataset, seed or branch depends on the rank. So are
batches that are shared out after loading, streams, evaluation, and loaders that Accelerate or Fabric prepare. There is
no fix, since a sampler also takes over the shuffling and needs `set_epoch`.

`--verify` needs the command that starts several ranks, and then also
[compares what they draw](../data.md), from streams too.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from torchlint.analysis import triggers
from torchlint.probes import SharesProbe
from torchlint.rule import Finding, Observer, Related, Severity, for_each, rule

if TYPE_CHECKING:
    from torchlint.analysis.loading.loaders import Loader
    from torchlint.analysis.module import Module
    from torchlint.bad_data import SameShares

_HELP = "pass `sampler=DistributedSampler(dataset)`, and call its `set_epoch` each epoch"


def _observed(module: Module, seen: SameShares) -> Iterator[Finding]:
    from torchlint.data_findings import finding_of, times

    if seen.is_in_order:
        message = f"the ranks all train on the same batches, so each is computed {times(seen.ranks)}"
    else:
        message = f"every rank loads the whole data set, so each sample comes {times(seen.ranks)} in an epoch"
    advice = "in `__iter__`, give each rank its own part with `torch.distributed.get_rank()`"
    yield from finding_of(module, seen, message, advice if seen.is_stream else _HELP)


@rule(
    "TL212",
    "every-rank-reads-everything",
    Severity.WARNING,
    trigger=triggers.replicas,
    observer=Observer("torchlint.bad_data:SameShares", _observed),
)
@for_each(lambda module: module.loaders)
def check(module: Module, loader: Loader) -> Iterator[Finding]:
    from torchlint.analysis.loading.ranks import replicated_step

    if not loader.is_in_test and (step := replicated_step(loader)):
        yield Finding(
            loader.site,
            "every rank loads the whole data set, so an epoch is no shorter than on one GPU",
            help=_HELP,
            related=[Related(step.site, "every rank trains a copy of this model")],
            probe=SharesProbe(loader.site.location),
        )
