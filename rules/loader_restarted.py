"""Checks for `next(iter(loader))` on every step.

## Why it matters

Each `iter()` starts a new epoch: it shuffles the indices, starts the workers, and throws away what they fetched
ahead. Without shuffling, every step also gets the same batch.

## Example

```python
import torch
from torch.utils.data import DataLoader

if __name__ == "__main__":
    loader = DataLoader(torch.rand(4096, 256), batch_size=64, shuffle=True, num_workers=2)
    net = torch.nn.Linear(256, 1).cuda()
    for step in range(500):
        net(next(iter(loader)).cuda()).mean().backward()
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
    loader = DataLoader(torch.rand(4096, 256), batch_size=64, shuffle=True, num_workers=2)
    net = torch.nn.Linear(256, 1).cuda()
    batches = repeat_epochs(loader)
    for step in range(500):
        net(next(batches).cuda()).mean().backward()
```

## Measured effect

For the example on an H200 with PyTorch 2.11, a step takes 83 ms, and 2.2 ms with one iterator. `python
benchmarks/effects.py TL205` reproduces it.

## Details

One batch drawn for a look, once an epoch or after a `StopIteration` is left alone. So is a loop that doesn't
train, such as a preview, over a shuffled loader with no workers. The fix keeps one endless iterator. It is unsafe,
since the steps then get other batches.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from torchlint.analysis import triggers
from torchlint.probes import StepProbe
from torchlint.rule import Finding, Related, Severity, for_each, rule

if TYPE_CHECKING:
    from torchlint.analysis.loading.iteration import Restart
    from torchlint.analysis.module import Module


@rule("TL205", "loader-restarted", Severity.WARNING, trigger=triggers.restarts)
@for_each(lambda module: module.loader_restarts)
def check(module: Module, restart: Restart) -> Iterator[Finding]:
    from torchlint.repair.loaders import one_iterator

    yield Finding(
        restart.draw.site,
        "the loader is started afresh for every batch",
        help="call `iter()` once, before the loop, and again only when it runs out",
        related=[Related(restart.repetition.cause, restart.repetition.description)],
        fix=one_iterator(restart),
        probe=_probe(restart),
    )


def _probe(restart: Restart) -> StepProbe:
    fetch, loader = restart.draw.site, restart.loader.site
    endless = f"(_1 for _2 in __import__('itertools').repeat({loader.text}) for _1 in _2)"
    if fetch.node in fetch.scope.ancestors(loader.node):
        return StepProbe(((fetch.location, "next(_0)"),), endless)
    return StepProbe(((fetch.at(restart.opening.node).location, "_0"),), endless)
