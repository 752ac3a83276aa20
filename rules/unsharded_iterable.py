"""Checks for an `IterableDataset` under several workers that never shards.

## Why it matters

Each worker runs its own copy of the stream from the start, so with four workers every sample comes four times an
epoch.

## Example

```python
import torch
from torch.utils.data import DataLoader

class Numbers(torch.utils.data.IterableDataset):
    def __iter__(self):
        return iter(range(4096))

if __name__ == "__main__":
    for batch in DataLoader(Numbers(), batch_size=64, num_workers=4):
        batch = batch.cuda()
```

## Use instead

```python
import torch
from torch.utils.data import DataLoader

class Numbers(torch.utils.data.IterableDataset):
    def __iter__(self):
        worker = torch.utils.data.get_worker_info()
        return iter(range(worker.id, 4096, worker.num_workers) if worker else range(4096))

if __name__ == "__main__":
    for batch in DataLoader(Numbers(), batch_size=64, num_workers=4):
        batch = batch.cuda()
```

## Measured effect

For the example on an H200 with PyTorch 2.11, all four workers start with the same batch. `python
benchmarks/effects.py TL208` reproduces it.

## Details

A loader with a `worker_init_fn` is left alone, since that may shard. So are random streams, which differ between
workers, and streams over libraries that shard by themselves, such as Hugging Face's `datasets` and `webdataset`.
A `DataPipeline` that starts from a `SimpleShardList` shards only if it has `split_by_worker`. A count that is worked
out from `os.cpu_count()` is taken for a machine with 16 cores.

With a command, `--verify` also [compares the samples](../data.md) that the workers really deliver.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from torchlint.analysis import triggers
from torchlint.probes import RepeatsProbe
from torchlint.rule import Finding, Observer, Severity, for_each, rule

if TYPE_CHECKING:
    from torchlint.analysis.loading.loaders import Loader
    from torchlint.analysis.module import Module
    from torchlint.bad_data import RepeatedStream

_HELP = "in `__iter__`, give each worker its own part with `torch.utils.data.get_worker_info()`"


def _observed(module: Module, seen: RepeatedStream) -> Iterator[Finding]:
    from torchlint.data_findings import finding_of, times

    message = f"the workers deliver the same stream, so each {'batch' if seen.is_in_order else 'sample'} arrives"
    yield from finding_of(module, seen, f"{message} {times(seen.copies)}", _HELP)


@rule(
    "TL208",
    "unsharded-iterable",
    Severity.ERROR,
    trigger=triggers.loaders,
    observer=Observer("torchlint.bad_data:RepeatedStream", _observed),
)
@for_each(lambda module: module.loaders)
def check(module: Module, loader: Loader) -> Iterator[Finding]:
    if not loader.has_several_workers or loader.option("worker_init_fn") or loader.is_in_test:
        return
    if loader.datasets and all(each.repeats_in_every_worker for each in loader.datasets):
        yield Finding(
            loader.site,
            f"`{loader.datasets[0].name}` never shards, so every worker yields the same samples",
            help=_HELP,
            probe=RepeatsProbe(loader.site.location),
        )
