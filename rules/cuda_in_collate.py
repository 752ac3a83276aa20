"""Checks for a loader's `collate_fn` that puts data on the GPU.

## Why it matters

The collate function runs in the loader's workers. A forked worker can't use CUDA once the main process has, and a
spawned one makes a CUDA context of its own, which takes seconds and more than a gigabyte. `pin_memory=True` fails on a
batch that is already on the GPU. With neither, the code runs, but loading can never overlap with the GPU's work.

## Example

```python
import torch
from torch.utils.data import DataLoader

def collate(samples):
    return torch.stack(samples).cuda()

if __name__ == "__main__":
    net = torch.nn.Linear(4096, 4096).cuda()
    for batch in DataLoader(list(torch.rand(8192, 4096)), batch_size=256, num_workers=2, collate_fn=collate):
        net(batch)
```

## Use instead

```python
import torch
from torch.utils.data import DataLoader

def collate(samples):
    return torch.stack(samples)

if __name__ == "__main__":
    net = torch.nn.Linear(4096, 4096).cuda()
    for batch in DataLoader(list(torch.rand(8192, 4096)), batch_size=256, num_workers=2, collate_fn=collate):
        net(batch.cuda())
```

## Measured effect

For the example on an H200 with PyTorch 2.11, the first batch raises; collated on the CPU, a batch takes 1.7 ms.
`python benchmarks/effects.py TL201` reproduces it.

## Details

The finding is at the first move, with the loader as a related location, and is reported when either file is checked.
It is an error with workers or pinning, and a warning otherwise. It is a note when the device can't be resolved, or when
a function named `collate_fn` has no loader in sight.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from torchlint.analysis import triggers
from torchlint.observations import GpuBatches
from torchlint.probes import CollateProbe, Unmeasurable
from torchlint.rule import Finding, Observer, Related, Severity, for_each, rule

if TYPE_CHECKING:
    from torchlint.analysis.loading.collation import GpuCollate
    from torchlint.analysis.module import Module

HELP = "return CPU tensors, and upload them in the loop: `batch = batch.to(device, non_blocking=True)`"


def _observed(module: Module, seen: GpuBatches) -> Iterator[Finding]:
    if seen.is_from_collate:
        severity, consequence = _consequence(seen.has_workers, seen.is_pinned, not seen.has_workers)
        yield from at_the_move(module, seen, f"collate function puts data on the GPU{consequence}", severity)


def at_the_move(module: Module, seen: GpuBatches, message: str, severity: Severity) -> Iterator[Finding]:
    from torchlint.analysis.running import call_on

    move, loader = call_on(module.file.project, seen.site, ("to", "cuda")), call_on(module.file.project, seen.loader)
    if move is not None:
        related = [Related(loader, "this loader uses it")] if loader else []
        yield Finding(move, message, help=HELP, related=related, severity=severity)


@rule(
    "TL201", "cuda-in-collate", Severity.WARNING, trigger=triggers.collation, observer=Observer(GpuBatches, _observed)
)
@for_each(lambda module: module.gpu_collates)
def check(module: Module, collate: GpuCollate) -> Iterator[Finding]:
    from torchlint.analysis.values.kinds import Place

    loader = collate.loader
    if loader is None:
        message = "if a loader uses this `collate_fn`, it puts data on the GPU while collating"
        probe = Unmeasurable("no loader in the project uses this function")
        yield Finding(collate.move, message, help=HELP, severity=Severity.NOTE, probe=probe)
        return
    has_processes = loader.has_workers and not loader.has_thread_workers
    severity, consequence = _consequence(has_processes, loader.pins_memory, loader.has_no_workers)
    is_shown = collate.place is Place.GPU
    yield Finding(
        collate.move,
        f"{'' if is_shown else 'if this device is a GPU, '}collate function puts data on the GPU{consequence}",
        help=HELP,
        related=[Related(loader.site, "this loader uses it")],
        severity=severity if is_shown else Severity.NOTE,
        probe=CollateProbe(loader.site.location),
    )


def _consequence(has_workers: bool, is_pinned: bool, has_none: bool) -> tuple[Severity, str]:
    if has_workers:
        return Severity.ERROR, " inside the loader's workers"
    if is_pinned:
        return Severity.ERROR, ", where `pin_memory=True` can't pin it"
    return Severity.WARNING, ", which rules out workers and pinning" if has_none else ""
