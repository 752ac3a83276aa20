"""Checks for a tensor that is built from `array.tolist()`, or from a list of arrays.

## Why it matters

Torch then reads the numbers one by one, as Python objects. From a single array, it copies one block of memory.

## Example

```python
import numpy as np
import torch

for _ in range(50):
    rows = [np.zeros(1024) for _ in range(256)]
    torch.tensor(rows, dtype=torch.float32).cuda()
```

## Use instead

```python
import numpy as np
import torch

for _ in range(50):
    rows = [np.zeros(1024) for _ in range(256)]
    torch.tensor(np.array(rows), dtype=torch.float32).cuda()
```

## Measured effect

For the example on an H200 with PyTorch 2.11, it takes 28 ms as written, and 0.50 ms from one array. `python
benchmarks/effects.py TL303` reproduces it.

## Details

Lists of numbers, NumPy's scalars among them, are left alone, and so is a function that its project never calls. The fix
goes through `numpy.array`, which makes a copy with its rows in order, as the lists did. It is safe when NumPy is
imported already and the code shows all of this:

| Needed | Or else |
|---|---|
| The call writes its dtype out | The tensor takes the array's |
| The arrays hold floats or small integers | Torch refuses objects and other byte orders; huge integers round apart |
| No dimension is zero | An array of shape `(0, 4)` keeps it, where its lists give `(0,)` |
| The call is `torch.tensor`, or it casts | The tensor uses NumPy's memory, and can't be resized |
| There is no `pin_memory` | Torch refuses to pin a tensor from an array |
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from torchlint.analysis import triggers
from torchlint.probes import ExpressionProbe, Unmeasurable
from torchlint.rule import Finding, Severity, for_each, rule

if TYPE_CHECKING:
    from torchlint.analysis.module import Module
    from torchlint.analysis.transfers.lists import ListDetour


@rule("TL303", "tensor-through-lists", Severity.WARNING, trigger=triggers.lists_of_arrays)
@for_each(lambda module: module.list_detours)
def check(module: Module, detour: ListDetour) -> Iterator[Finding]:
    from torchlint.repair.transfers import built_from_arrays

    fix, rewrite = built_from_arrays(detour)
    unknown = Unmeasurable("the corrected form depends on the dtype and device that you want")
    source = "`.tolist()`" if detour.array else "a list of arrays"
    yield Finding(
        detour.call.site,
        f"this tensor is built number by number, from {source}",
        help="pass the array itself, with the dtype that you want"
        if detour.array
        else "join them with `numpy.array` first",
        fix=fix,
        probe=ExpressionProbe(rewrite, is_host_work=True) if rewrite else unknown,
    )
