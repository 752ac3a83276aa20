"""Checks for `itertools.cycle` over a loader.

## Why it matters

`cycle` keeps a copy of every item and replays those. The whole dataset ends up in memory, and later epochs are
neither reshuffled nor augmented anew.

## Example

```python
import itertools
import torch
from torch.utils.data import DataLoader

if __name__ == "__main__":
    loader = DataLoader(torch.rand(4096, 256), batch_size=64, shuffle=True)
    net = torch.nn.Linear(256, 1).cuda()
    batches = itertools.cycle(loader)
    for step in range(500):
        net(next(batches).cuda()).mean().backward()
```

## Use instead

```python
import itertools
import torch
from torch.utils.data import DataLoader

def repeat_epochs(loader):
    while True:
        yield from loader


if __name__ == "__main__":
    loader = DataLoader(torch.rand(4096, 256), batch_size=64, shuffle=True)
    net = torch.nn.Linear(256, 1).cuda()
    batches = repeat_epochs(loader)
    for step in range(500):
        net(next(batches).cuda()).mean().backward()
```

## Measured effect

For the example on an H200 with PyTorch 2.11, the same 64 batches come again, and 4.2 MB stay in memory for that.
`python benchmarks/effects.py TL207` reproduces it.

## Details

A list of batches, and a project's own `cycle`, are left alone. The fix adds such a generator, which also ends if the
loader is empty. It is unsafe, since later epochs then get other batches.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from torchlint.analysis import triggers
from torchlint.probes import ReplayProbe
from torchlint.rule import Finding, Severity, for_each, rule

if TYPE_CHECKING:
    from torchlint.analysis.module import Module
    from torchlint.analysis.values.frames import Ref


@rule("TL207", "cycled-loader", Severity.WARNING, trigger=triggers.mentions_all("cycle"))
@for_each(lambda module: module.calls_to({"itertools.cycle"}))
def check(module: Module, call: Ref) -> Iterator[Finding]:
    from torchlint.analysis.loading.iteration import is_data_loader
    from torchlint.analysis.values.calls import arguments_of
    from torchlint.repair.loaders import restarted_each_epoch

    loader = arguments_of(call).first
    if loader is not None and is_data_loader(loader):
        yield Finding(
            call.site,
            "`cycle` keeps every batch in memory, and replays them without reshuffling",
            help="start the loader again for each epoch, with `while True: yield from loader`",
            fix=restarted_each_epoch(call.site),
            probe=ReplayProbe(call.site.location),
        )
