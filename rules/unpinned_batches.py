"""Checks for large batches that are uploaded from a loader which doesn't pin them.

## Why it matters

A copy from pageable memory is several times slower than one from pinned memory, and can't overlap with the GPU's
work. With workers, the loader pins on a thread of its own. Pinning is itself a copy, so a loop that
already waits for its loader gains nothing.

## Example

```python
import torch
from torch.utils.data import DataLoader

class Pictures(torch.utils.data.Dataset):
    def __len__(self):
        return 8192

    def __getitem__(self, index):
        return torch.zeros(3, 224, 224)

if __name__ == "__main__":
    net = torch.nn.Conv2d(3, 8, 3).cuda()
    for pictures in DataLoader(Pictures(), batch_size=64, num_workers=4):
        net(pictures.cuda())
```

## Use instead

```python
import torch
from torch.utils.data import DataLoader

class Pictures(torch.utils.data.Dataset):
    def __len__(self):
        return 8192

    def __getitem__(self, index):
        return torch.zeros(3, 224, 224)

if __name__ == "__main__":
    net = torch.nn.Conv2d(3, 8, 3).cuda()
    for pictures in DataLoader(Pictures(), batch_size=64, num_workers=4, pin_memory=True):
        net(pictures.cuda(non_blocking=True))
```

## Measured effect

For the example on an H200 with PyTorch 2.11, nothing is gained: loading and uploading a batch takes 14 ms, and 21 ms
pinned. That leaves out the model, whose work a pinned upload can overlap. `python benchmarks/effects.py TL204`
reproduces it.

## Details

Batches count as large when the samples are decoded images or video, or have three or more dimensions. The loader must
have workers, and a loop over it must upload its batches. Data that is already on the GPU is never reported, since it
can't be pinned. The fix is unsafe.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from torchlint.analysis import triggers
from torchlint.probes import PinningProbe
from torchlint.rule import Finding, Related, Severity, for_each, rule

if TYPE_CHECKING:
    from torchlint.analysis.loading.loaders import Loader
    from torchlint.analysis.module import Module


@rule("TL204", "unpinned-batches", Severity.NOTE, trigger=triggers.loaders, opt_in=True)
@for_each(lambda module: module.loaders)
def check(module: Module, loader: Loader) -> Iterator[Finding]:
    from torchlint.analysis.loading.iteration import batch_upload
    from torchlint.repair.loaders import pin_memory

    if not loader.has_workers or not loader.never_pins or loader.is_in_test:
        return
    if (
        any(each.has_large_samples for each in loader.datasets)
        and not loader.touches_gpu
        and (upload := batch_upload(loader))
    ):
        yield Finding(
            loader.site,
            "large batches are uploaded from pageable memory",
            help="pass `pin_memory=True`, and upload with `non_blocking=True`",
            related=[Related(upload.site, "uploaded here")],
            fix=pin_memory(loader),
            probe=PinningProbe(loader.site.location),
        )
