"""Checks for a small tensor that is made on the CPU and then moved, on every step.

## Why it matters

Filling and copying it cost next to nothing, but the copy waits for all the GPU's queued work, so the next launches
can't be queued meanwhile. That matters for short steps, and not for long ones.

## Example

```python
import torch

net = torch.nn.Linear(64, 64).cuda()
for _ in range(2000):
    net(torch.ones(64).cuda())
```

## Use instead

```python
import torch

net = torch.nn.Linear(64, 64).cuda()
for _ in range(2000):
    net(torch.ones(64, device="cuda"))
```

## Measured effect

For the example on an H200 with PyTorch 2.11, it takes 0.015 ms as written, and 0.009 ms on the device. `python
benchmarks/effects.py TL309` reproduces it.

## Details

This reports the tensors that the code doesn't show to be large, and TL302's page says which those are. Some of them
are large all the same, which a command's run finds. The fix is the same as TL302's.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from torchlint.analysis import triggers
from torchlint.rule import Finding, Severity, for_each, rule

from .made_on_cpu_then_moved import made_then_moved

if TYPE_CHECKING:
    from torchlint.analysis.module import Module
    from torchlint.analysis.transfers.uploads import Upload


@rule("TL309", "small-tensor-made-on-cpu", Severity.NOTE, trigger=triggers.moved_factories, opt_in=True)
@for_each(lambda module: module.moved_factories(large=False))
def check(module: Module, upload: Upload) -> Iterator[Finding]:
    return made_then_moved(module, upload)
