"""Checks for a loop that reads a GPU tensor's elements one by one.

## Why it matters

Each `.item()` is a download of its own, and waits for the GPU. One download of the whole tensor takes about as long as
one of them.

## Example

```python
import torch

scores = torch.rand(1024, 10, device="cuda")
counts = [0] * 10
for _ in range(100):
    guesses = scores.argmax(1)
    for index in range(len(guesses)):
        counts[guesses[index].item()] += 1
```

## Use instead

```python
import torch

scores = torch.rand(1024, 10, device="cuda")
counts = [0] * 10
for _ in range(100):
    guesses = scores.argmax(1).cpu()
    for index in range(len(guesses)):
        counts[guesses[index].item()] += 1
```

## Measured effect

For the example on an H100 with PyTorch 2.11, the 1,024 reads take 8.9 ms, and 0.95 ms after one download.
`python benchmarks/effects.py TL311` reproduces it.

## Details

The site is the loop's first such read. A loop that is known to have fewer than 16 rounds is left alone, and so is one
that changes the tensor, slices or computes with other tensors, or runs other code. So is an entry of a model's dict of
results, which may be a list. It is a note when nothing shows that the loop itself is repeated more than once an epoch,
or that the device is a GPU.

The fix downloads the tensor before the loop. It is unsafe, since the loop may read only a few elements of a large
tensor.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from torchlint.analysis import triggers
from torchlint.probes import ElementsProbe
from torchlint.rule import Finding, Severity, for_each, rule

if TYPE_CHECKING:
    from torchlint.analysis.module import Module
    from torchlint.analysis.transfers.elements import ElementRead


@rule("TL311", "wait-per-element", Severity.WARNING, trigger=triggers.element_reads)
@for_each(lambda module: module.element_reads)
def check(module: Module, found: ElementRead) -> Iterator[Finding]:
    from torchlint.analysis.values.kinds import Place
    from torchlint.repair.transfers import downloaded_once

    name, is_shown = found.tensor.site.text, found.device.place is Place.GPU
    yield Finding(
        found.read.site,
        f"{'' if is_shown else 'if its device is a GPU, '}this waits for the GPU once for each element of `{name}`",
        help=f"download it once before the loop, with `{name}.tolist()` or `{name}.cpu()`",
        severity=None if is_shown and found.is_repeated else Severity.NOTE,
        fix=downloaded_once(found),
        probe=ElementsProbe(found.tensor.site.location),
    )
