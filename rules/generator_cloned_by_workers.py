"""Checks for a dataset's own random generator that every worker gets a copy of.

## Why it matters

A worker starts with a copy of the dataset, and PyTorch reseeds only the global generators in it. A generator of the
dataset's own is in the same state in every worker, so they all make the same draws, and make them again each epoch.

## Example

```python
import torch
from torch.utils.data import DataLoader

class Jittered(torch.utils.data.Dataset):
    def __init__(self):
        self.points = torch.zeros(4096, 3)
        self.noise = torch.Generator()

    def __len__(self):
        return len(self.points)

    def __getitem__(self, index):
        return self.points[index] + torch.randn(3, generator=self.noise)

if __name__ == "__main__":
    for points in DataLoader(Jittered(), batch_size=64, num_workers=4):
        points = points.cuda()
```

## Use instead

```python
import torch
from torch.utils.data import DataLoader

class Jittered(torch.utils.data.Dataset):
    def __init__(self):
        self.points = torch.zeros(4096, 3)

    def __len__(self):
        return len(self.points)

    def __getitem__(self, index):
        return self.points[index] + torch.randn(3)

if __name__ == "__main__":
    for points in DataLoader(Jittered(), batch_size=64, num_workers=4):
        points = points.cuda()
```

## Measured effect

For the example with PyTorch 2.13, all four workers make the same draws.
`python benchmarks/effects.py TL211` reproduces it.

## Details

The site is where the generator is made. A loader with a `worker_init_fn` is left alone, and so is a dataset that asks
for its worker, or that makes or seeds a generator for each sample. An iterable dataset is TL208's. There is no fix,
since the global generators have other methods.

With a command, `--verify` also [compares the states](../data.md) of the generators that the workers draw from, the
global ones too.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from torchlint.analysis import triggers
from torchlint.probes import ClonesProbe
from torchlint.rule import Finding, Observer, Related, Severity, for_each, rule

if TYPE_CHECKING:
    from torchlint.analysis.loading.workers import Hazard
    from torchlint.analysis.module import Module
    from torchlint.bad_data import ClonedGenerator

_HELP = "draw from the global generators, or seed it in each worker from `get_worker_info().seed`"


def _observed(module: Module, seen: ClonedGenerator) -> Iterator[Finding]:
    from torchlint.data_findings import finding_of, times

    if seen.library:
        cause = f"every worker's global generator of `{seen.library}` gets the same seed"
        advice = "seed it from `get_worker_info().seed`, or leave that to PyTorch"
    else:
        cause, advice = "every worker gets a copy of the dataset's generator", _HELP
    message = f"{cause}, so each random draw comes {times(seen.workers)}"
    yield from finding_of(module, seen, message, advice, loader="this loader has workers")


@rule(
    "TL211",
    "generator-cloned-by-workers",
    Severity.WARNING,
    trigger=triggers.workers,
    observer=Observer("torchlint.bad_data:ClonedGenerator", _observed),
)
@for_each(lambda module: module.worker_hazards)
def check(module: Module, hazard: Hazard) -> Iterator[Finding]:
    if hazard.is_a_generator:
        yield Finding(
            hazard.site,
            "every worker gets a copy of this generator, so they all make the same draws",
            help=_HELP,
            related=[Related(hazard.loader.site, "this loader has workers")],
            probe=ClonesProbe(hazard.loader.site.location),
        )
