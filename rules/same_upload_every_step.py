"""Checks for a large, unchanged host tensor that is uploaded again on every step.

## Why it matters

Each upload copies the same bytes, and waits for the GPU's queued work first.

## Example

```python
import torch

net = torch.nn.Linear(4096, 4096).cuda()
rows = torch.rand(256, 4096, device="cuda")
prior = torch.eye(4096)
for step in range(500):
    net(rows) @ prior.cuda()
```

## Use instead

```python
import torch

net = torch.nn.Linear(4096, 4096).cuda()
rows = torch.rand(256, 4096, device="cuda")
prior = torch.eye(4096, device="cuda")
for step in range(500):
    net(rows) @ prior
```

## Measured effect

For the example on an H200 with PyTorch 2.11, a step takes 8.0 ms, and 0.42 ms with one upload. `python
benchmarks/effects.py TL308` reproduces it.

## Details

This covers a variable that is made before the loop, and a plain tensor attribute that `__init__` sets and `forward`
uploads, which should be a buffer. A tensor that the loop may write to is left alone, and so is one that the code
doesn't show to be large, in TL302's sense. The fix uploads a variable once, before the loop. It is unsafe, since the
steps then share one copy.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from torchlint.analysis import triggers
from torchlint.probes import StepProbe
from torchlint.rule import Finding, Related, Severity, for_each, rule

if TYPE_CHECKING:
    from torchlint.analysis.module import Module
    from torchlint.analysis.transfers.uploads import Upload


@rule("TL308", "same-upload-every-step", Severity.NOTE, trigger=triggers.uploaded_variables)
@for_each(lambda module: module.repeated_uploads)
def check(module: Module, upload: Upload) -> Iterator[Finding]:
    from torchlint.repair.transfers import uploaded_once

    source, repetition = upload.link.receiver.site, upload.needless_repetition
    is_attribute = "." in source.text
    yield Finding(
        upload.call.site,
        f"`{source.text}` never changes, and is uploaded again on every step",
        help="keep it on the device; in a module, with `register_buffer`"
        if is_attribute
        else "upload it once, before the loop",
        related=[Related(repetition.cause, repetition.description)] if repetition else [],
        fix=None if module.is_awaited_for_a_timer(upload.call.site) else uploaded_once(upload),
        probe=StepProbe(((upload.call.site.location, "_0"),), upload.call.site.text),
    )
