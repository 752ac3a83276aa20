"""Checks for a non-blocking download that is read before anything waits for it.

## Why it matters

The call returns a host tensor at once, and the GPU fills it when it gets that far. Until then it holds zeros or old
data, and nothing raises.

## Example

```python
import torch

net = torch.nn.Linear(4096, 4096).cuda()
rows = torch.rand(16384, 4096, device="cuda")
with torch.no_grad():
    for step in range(50):
        scores = net(rows + step)[-1].to("cpu", non_blocking=True)
        print(scores.sum())
```

## Use instead

```python
import torch

net = torch.nn.Linear(4096, 4096).cuda()
rows = torch.rand(16384, 4096, device="cuda")
with torch.no_grad():
    for step in range(50):
        scores = net(rows + step)[-1].to("cpu")
        print(scores.sum())
```

## Measured effect

For the example on an H200 with PyTorch 2.11, 20 of 20 reads get wrong values. `python benchmarks/effects.py TL305`
reproduces it.

## Details

This covers `.to("cpu", non_blocking=True)` and `copy_` into a host tensor, read directly, through a view or from a
list. The read must be in the same function. It is a note when nothing shows that the source is on a GPU. The fix
makes the download block. It is unsafe, since one wait after several downloads is quicker.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from torchlint.analysis import triggers
from torchlint.probes import DownloadProbe
from torchlint.rule import Finding, Related, Severity, for_each, rule

if TYPE_CHECKING:
    from torchlint.analysis.module import Module
    from torchlint.analysis.transfers.downloads import EarlyRead


@rule("TL305", "download-read-too-early", Severity.ERROR, trigger=triggers.downloads)
@for_each(lambda module: module.early_reads)
def check(module: Module, early: EarlyRead) -> Iterator[Finding]:
    from torchlint.repair.transfers import awaited_download

    is_shown = early.source.is_gpu
    yield Finding(
        early.read.site,
        f"{'' if is_shown else 'if the data comes from a GPU, '}this reads a download that may not have arrived",
        help="call `torch.cuda.current_stream().synchronize()` before reading it, or drop `non_blocking`",
        related=[Related(early.download.site, "nothing waits for this")],
        severity=None if is_shown else Severity.NOTE,
        fix=awaited_download(early),
        probe=DownloadProbe(early.operand.site.location),
    )
