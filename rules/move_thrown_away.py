"""Checks for a tensor's `.to()` or `.cuda()` whose result is thrown away.

## Why it matters

A module is moved in place, but a tensor's `.to()` returns a copy. As a statement it takes the copy's time and changes
nothing, so the code goes on on the CPU, or fails later on mixed devices.

## Example

```python
import torch

rows = torch.rand(4096, 4096)
rows.cuda()
print((rows @ rows).device)
```

## Use instead

```python
import torch

rows = torch.rand(4096, 4096)
rows = rows.cuda()
print((rows @ rows).device)
```

## Measured effect

For the example on an H100 with PyTorch 2.11, the copy is on `cuda:0`, and the code goes on with the tensor on the CPU.
`python benchmarks/effects.py TL310` reproduces it.

## Details

The receiver must be shown to be a tensor, which a test such as `torch.is_tensor(x)` also does.
Modules and what is used as one, tests, a copy that is being timed and a notebook cell's last expression are
left alone. It is a note unless the same function goes on to compute with the tensor: one that is only stored, packed or
returned may be moved later.

The fix assigns the result. It is unsafe, since the code after it then runs on the other device.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from torchlint.analysis import triggers
from torchlint.probes import MoveProbe
from torchlint.rule import Finding, Severity, for_each, rule

if TYPE_CHECKING:
    from torchlint.analysis.module import Module
    from torchlint.analysis.transfers.lost_moves import LostMove


@rule("TL310", "move-thrown-away", Severity.WARNING, trigger=triggers.bare_moves)
@for_each(lambda module: module.lost_moves)
def check(module: Module, move: LostMove) -> Iterator[Finding]:
    from torchlint.repair.transfers import assigned_back

    site, name = move.link.call.site, move.link.receiver.site.text
    if not move.is_shown_in_a_notebook and not module.is_timed_apart_from_loading(site):
        yield Finding(
            site,
            f"this makes a copy and throws it away, so `{name}` stays as it was",
            help=f"assign the result: `{name} = {' '.join(site.text.split())}`",
            severity=None if move.is_computed_with else Severity.NOTE,
            fix=assigned_back(move.link),
            probe=MoveProbe(site.location, move.link.receiver.site.location),
        )
