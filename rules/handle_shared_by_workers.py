"""Checks for a file that a dataset opens in `__init__` and its loader's workers then read.

## Why it matters

Forked workers share the file's position and the library's state, so one worker's seek moves another's read. That
gives wrong samples or errors, only now and then. Where workers are spawned, the handle can't be pickled.

## Example

```python
import tempfile
import torch
from torch.utils.data import DataLoader

class Records(torch.utils.data.Dataset):
    def __init__(self, path):
        self.file = open(path, "rb")

    def __len__(self):
        return 4096

    def __getitem__(self, index):
        self.file.seek(index * 16384)
        return sum(self.file.read(16384))

if __name__ == "__main__":
    with tempfile.NamedTemporaryFile() as archive:
        archive.write(torch.rand(4096, 4096).numpy().tobytes())
        for batch in DataLoader(Records(archive.name), batch_size=64, shuffle=True, num_workers=4):
            batch = batch.cuda()
```

## Use instead

```python
import tempfile
import torch
from torch.utils.data import DataLoader

class Records(torch.utils.data.Dataset):
    def __init__(self, path):
        self.path, self.file = path, None

    def __len__(self):
        return 4096

    def __getitem__(self, index):
        if self.file is None:
            self.file = open(self.path, "rb")
        self.file.seek(index * 16384)
        return sum(self.file.read(16384))

if __name__ == "__main__":
    with tempfile.NamedTemporaryFile() as archive:
        archive.write(torch.rand(4096, 4096).numpy().tobytes())
        for batch in DataLoader(Records(archive.name), batch_size=64, shuffle=True, num_workers=4):
            batch = batch.cuda()
```

## Measured effect

For the example on an H200 with PyTorch 2.11, 21 of 24 batches differ from what the main process reads. `python
benchmarks/effects.py TL209` reproduces it.

## Details

This covers plain, gzip, zip and tar files, `h5py.File`, `cv2.VideoCapture` and LMDB environments, also where
`__init__` has another method open them. A file that `__init__` reads and closes is left alone. So is one that each
worker opens again, before its first read or in `worker_init_fn`, and a loader without workers.

With a command, `--verify` also [finds](../data.md) any open file whose offset the workers move, and an LMDB environment
or a socket that they use.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from torchlint.analysis import triggers
from torchlint.probes import AgreementProbe
from torchlint.rule import Finding, Observer, Related, Severity, for_each, rule

if TYPE_CHECKING:
    from torchlint.analysis.loading.workers import Hazard
    from torchlint.analysis.module import Module
    from torchlint.bad_data import SharedHandle

_HELP = "keep the path, and open the file on first use in `__getitem__`"


def _observed(module: Module, seen: SharedHandle) -> Iterator[Finding]:
    from torchlint.data_findings import finding_of

    if seen.is_file:
        message = "the workers share a file's offset, so one's seek moves another's read, which gives wrong samples"
    else:
        message = f"the workers all use one `{seen.kind}` from before the fork, which isn't safe to share"
    yield from finding_of(module, seen, message, _HELP, loader="this loader has workers")


@rule(
    "TL209",
    "handle-shared-by-workers",
    Severity.WARNING,
    trigger=triggers.workers,
    observer=Observer("torchlint.bad_data:SharedHandle", _observed),
)
@for_each(lambda module: module.worker_hazards)
def check(module: Module, hazard: Hazard) -> Iterator[Finding]:
    if hazard.move is None and not hazard.is_a_generator:
        yield Finding(
            hazard.site,
            "this file is opened once, and then shared by the loader's workers",
            help=_HELP,
            related=[Related(hazard.loader.site, "this loader has workers")],
            probe=AgreementProbe(hazard.loader.site.location),
        )
