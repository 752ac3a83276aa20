"""Checks for a change to a dataset that its loader's persistent workers never see.

## Why it matters

A worker gets a copy of the dataset when it starts. With `persistent_workers=True` it starts only once, so a later
`set_epoch`, a new transform or a reshuffled list stays in the main process. Every epoch then has the first one's
shuffle, crops or curriculum, and nothing raises.

## Example

```python
import random
from torch.utils.data import DataLoader, Dataset

class Crops(Dataset):
    epoch = 0

    def __len__(self):
        return 256

    def __getitem__(self, index):
        return random.Random(self.epoch * len(self) + index).randrange(1000)

if __name__ == "__main__":
    crops = Crops()
    batches = DataLoader(crops, batch_size=16, num_workers=2, persistent_workers=True)
    for epoch in range(3):
        crops.epoch = epoch
        print(sum(int(batch.sum()) for batch in batches))
```

## Use instead

```python
import multiprocessing
import random
from torch.utils.data import DataLoader, Dataset

class Crops(Dataset):
    def __init__(self):
        self.epoch = multiprocessing.Value("i", 0)

    def __len__(self):
        return 256

    def __getitem__(self, index):
        return random.Random(self.epoch.value * len(self) + index).randrange(1000)

if __name__ == "__main__":
    crops = Crops()
    batches = DataLoader(crops, batch_size=16, num_workers=2, persistent_workers=True)
    for epoch in range(3):
        crops.epoch.value = epoch
        print(sum(int(batch.sum()) for batch in batches))
```

## Measured effect

On a CPU with PyTorch 2.13, the example prints the same sum for all three epochs, and the corrected program three
different ones. Run them to reproduce it.

## Details

The site is the change: an assignment, a shuffle, or a call of the dataset's method that makes one, in the loop over the
epochs. A value in shared memory is left alone, and so is one that the workers never read, or that they keep up
themselves. There is no fix, since new workers cost time in every epoch.

`--verify -- COMMAND` [finds it](../data.md) once a second epoch begins, also in a library's dataset.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from torchlint.analysis import triggers
from torchlint.probes import Unmeasurable
from torchlint.rule import Finding, Observer, Related, Severity, for_each, rule

if TYPE_CHECKING:
    from torchlint.analysis.loading.changes import MissedChange
    from torchlint.analysis.module import Module
    from torchlint.bad_data import LostChange

_HELP = "keep the value in shared memory, such as a `multiprocessing.Value`, or pass `persistent_workers=False`"
_LOADER = "this loader keeps its workers"


def _message(name: str) -> str:
    return f"persistent workers never see the dataset's `{name}` change, so every epoch runs with its first value"


def _observed(module: Module, seen: LostChange) -> Iterator[Finding]:
    from torchlint.data_findings import finding_of

    yield from finding_of(module, seen, _message(seen.name), _HELP, loader=_LOADER)


@rule(
    "TL213",
    "epoch-lost-in-workers",
    Severity.WARNING,
    trigger=triggers.lasting_workers,
    observer=Observer("torchlint.bad_data:LostChange", _observed),
)
@for_each(lambda module: module.missed_changes)
def check(module: Module, change: MissedChange) -> Iterator[Finding]:
    yield Finding(
        change.site.site,
        _message(change.name),
        help=_HELP,
        related=[Related(change.loader.site, _LOADER)],
        probe=Unmeasurable("only a command that runs a second epoch can show it"),
    )
