"""Checks for uint8 data that is cast to a wider dtype before it is uploaded.

## Why it matters

The CPU does the cast, and then up to eight times as many bytes are copied. A blocking `.to(device, dtype)` casts on
the CPU too.

## Example

```python
import torch

video = torch.zeros(20, 32, 3, 224, 224, dtype=torch.uint8)
for frames in video:
    pixels = frames.float().cuda()
```

## Use instead

```python
import torch

video = torch.zeros(20, 32, 3, 224, 224, dtype=torch.uint8)
for frames in video:
    pixels = frames.cuda().float()
```

## Measured effect

For the example on an H200 with PyTorch 2.11, it takes 2.1 ms as written, and 0.46 ms with the cast on the GPU.
`python benchmarks/effects.py TL306` reproduces it.

## Details

The same file must show that the data is uint8. Non-blocking uploads, which cast on the GPU, are left alone, as is a
dataset's own code. Widening by NumPy's arithmetic, as in `image / 255.0`, isn't followed. It is a note when nothing
shows that the upload is repeated or timed.

The fix is safe, unless it
would reorder arguments that may have an effect, or move the cast past a `.view(dtype)`.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from torchlint.analysis import triggers
from torchlint.probes import ExpressionProbe
from torchlint.rule import Finding, Severity, for_each, rule

if TYPE_CHECKING:
    from torchlint.analysis.module import Module
    from torchlint.analysis.transfers.uploads import Upload


@rule("TL306", "widened-before-upload", Severity.WARNING, trigger=triggers.widened_bytes)
@for_each(lambda module: module.widened_uploads)
def check(module: Module, upload: Upload) -> Iterator[Finding]:
    from torchlint.analysis.execution.repetition import is_in_any_loop
    from torchlint.repair.transfers import widened_on_device

    fix, rewrite = widened_on_device(upload)
    matters = is_in_any_loop(upload.call) or module.is_timed_apart_from_loading(upload.call.site)
    yield Finding(
        upload.call.site,
        "uint8 data is widened on the CPU, and then uploaded",
        help="upload the bytes first, and cast them on the GPU",
        severity=None if matters else Severity.NOTE,
        fix=fix,
        probe=rewrite and ExpressionProbe(rewrite),
    )
