"""Checks for a dataset, transform or `worker_init_fn` that uses CUDA inside a loader's workers.

## Why it matters

A forked worker can't use CUDA once the main process has, and raises. A spawned one makes a CUDA context of its own,
which takes seconds and more than a gigabyte of GPU memory.

## Example

```python
import torch
from torch.utils.data import DataLoader

class Rows(torch.utils.data.Dataset):
    def __len__(self):
        return 4096

    def __getitem__(self, index):
        return torch.tensor([index] * 256).cuda()

if __name__ == "__main__":
    net = torch.nn.Embedding(4096, 64).cuda()
    for batch in DataLoader(Rows(), batch_size=64, num_workers=2):
        net(batch)
```

## Use instead

```python
import torch
from torch.utils.data import DataLoader

class Rows(torch.utils.data.Dataset):
    def __len__(self):
        return 4096

    def __getitem__(self, index):
        return torch.tensor([index] * 256)

if __name__ == "__main__":
    net = torch.nn.Embedding(4096, 64).cuda()
    for batch in DataLoader(Rows(), batch_size=64, num_workers=2):
        net(batch.cuda())
```

## Measured effect

For the example on an H200 with PyTorch 2.11, the first batch raises; loaded on the CPU, a batch takes 2.3 ms. `python
benchmarks/effects.py TL202` reproduces it.

## Details

The finding is at the move, in the dataset's file. If the move is in a general helper elsewhere, it is at the dataset's
call to that helper. It is a note when the device can't be resolved. Loaders without workers are left alone, and so are
those that ask for spawned workers or for threads. A package's dataset that no loader in the project uses is a note,
since its users choose the workers.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from torchlint.analysis import triggers
from torchlint.observations import GpuBatches
from torchlint.probes import HostLoadingProbe, Unmeasurable
from torchlint.rule import Finding, Observer, Related, Severity, for_each, rule

from .cuda_in_collate import HELP, at_the_move

if TYPE_CHECKING:
    from torchlint.analysis.loading.workers import Exposure, Hazard
    from torchlint.analysis.module import Module


def _observed(module: Module, seen: GpuBatches) -> Iterator[Finding]:
    if seen.is_from_collate:
        return
    if seen.has_workers:
        yield from at_the_move(module, seen, "this uses CUDA inside the loader's workers", Severity.ERROR)
    else:
        severity = Severity.ERROR if seen.is_pinned else Severity.WARNING
        yield from at_the_move(
            module, seen, "this puts samples on the GPU, which rules out workers and pinning", severity
        )


@rule("TL202", "cuda-in-worker", Severity.ERROR, trigger=triggers.sample_code, observer=Observer(GpuBatches, _observed))
def check(module: Module) -> Iterator[Finding]:
    yield from _under_workers(module)
    yield from _in_a_library(module)


@for_each(lambda module: module.worker_hazards)
def _under_workers(module: Module, hazard: Hazard) -> Iterator[Finding]:
    if hazard.move is not None:
        yield Finding(
            hazard.site,
            f"{'' if hazard.is_shown else 'if its device is a GPU, '}this uses CUDA inside the loader's workers",
            help=HELP,
            related=[
                Related(hazard.move.ref.site, "the move"),
                Related(hazard.loader.site, "this loader has workers"),
            ],
            severity=None if hazard.is_shown else Severity.NOTE,
            probe=HostLoadingProbe(hazard.loader.site.location),
        )


@for_each(lambda module: module.unguarded_samples)
def _in_a_library(module: Module, exposure: Exposure) -> Iterator[Finding]:
    yield Finding(
        exposure.move.ref.site,
        f"`{exposure.dataset}` uses CUDA for each sample, which crashes any loader that is given workers",
        help=HELP,
        severity=Severity.NOTE,
        probe=Unmeasurable("no loader in the project is seen to use this dataset"),
    )
