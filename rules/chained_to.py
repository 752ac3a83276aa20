"""Checks for successive `.to()` or `.cuda()` calls on a tensor that one call can express.

## Why it matters

Each call makes a tensor, so the gain from merging is small, and the plain merge can be a trap: a blocking
`.to(device, dtype)` casts on the CPU, which can be 50 times slower than uploading first. A non-blocking one casts on
the GPU. The advice here keeps the cast on the side where it was.

## Example

```python
import torch

targets = torch.rand(64, 1024, dtype=torch.float64)
for _ in range(50):
    on_gpu = targets.to(torch.float32).to("cuda")
```

## Use instead

```python
import torch

targets = torch.rand(64, 1024, dtype=torch.float64)
for _ in range(50):
    on_gpu = targets.to("cuda", torch.float32)
```

## Measured effect

For the example on an H200 with PyTorch 2.11, there is no difference: both forms take about 0.075 ms. `python
benchmarks/effects.py TL301` reproduces it.

## Details

| Shape | Fix | Safe |
|---|---|---|
| The same device or dtype twice | Drop the repeat | If the two are written alike, or both block |
| Cast, then upload | `.to(device, dtype)` | If the source is known to be on the host |
| Upload, then cast | `.to(device, dtype, non_blocking=True)` | No: a pinned source must not change; MPS differs |
| A fresh tensor, moved and cast | Give the factory `device=` and `dtype=` | For `zeros`, `ones`, `empty` and `eye` |
| Download, then cast | `.to("cpu", dtype)` | If the dtype is written out, and isn't float64, which MPS lacks |

No fix is safe if an argument may have an effect, as a call or a property that runs code may, since it would be dropped
or evaluated at another time. Nor is one where such code stands between two statements.

Timed code gets no fix that removes the upload's wait. Uploading a narrow dtype and then widening it, and casting before
a download, are the fast forms, and are left alone, as are modules and chains of two dtypes. So are test files, and a
16-bit cast before a move that may be a download.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from torchlint.analysis import triggers
from torchlint.probes import ExpressionProbe
from torchlint.rule import Finding, Related, Severity, for_each, rule

if TYPE_CHECKING:
    from torchlint.analysis.module import Module
    from torchlint.analysis.transfers.chains import Chain


@rule("TL301", "chained-to", Severity.NOTE, trigger=triggers.chains)
@for_each(lambda module: module.chains)
def check(module: Module, chain: Chain) -> Iterator[Finding]:
    from torchlint.analysis.transfers.chains import Shape
    from torchlint.repair.chains import ChainRepair

    repair = ChainRepair(chain)
    rewrite, merged = repair.rewrite(), " ".join(repair.merged.split())
    message, advice = "two conversions where one would do", f"use `{merged}`"
    if chain.shape is Shape.REPEATED:
        message, advice = "the same conversion is made twice", f"keep only `{merged}`"
    elif chain.shape is Shape.FRESH:
        message, advice = "a new tensor is made, then moved and cast", f"pass `{merged}` to `{chain.factory}`"
    elif chain.shape is Shape.UPLOAD_THEN_CAST:
        advice += "; a blocking merge would cast on the CPU, which can be far slower"
    yield Finding(
        chain.site,
        message,
        help=advice,
        related=[Related(chain.first.call.site, "first conversion")] if chain.spans_statements else [],
        fix=None if repair.removes_a_wait and module.is_timed(chain.first.call.site) else repair.fix(),
        probe=rewrite and ExpressionProbe(rewrite),
    )
