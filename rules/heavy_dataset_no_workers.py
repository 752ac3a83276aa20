"""Checks for a DataLoader that loads costly samples in the training process.

## Why it matters

With no workers, the GPU idles while each batch is read, decoded and augmented. Workers prepare the next batches
meanwhile. They only help when samples cost something: over data that is already in memory, they slow a loader down.

## Example

```python
import tempfile
import torch
from PIL import Image
from torch.utils.data import DataLoader

class Photos(torch.utils.data.Dataset):
    def __init__(self, paths):
        self.paths = paths

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        picture = Image.open(self.paths[index]).resize((224, 224))
        return torch.frombuffer(bytearray(picture.tobytes()), dtype=torch.uint8)

if __name__ == "__main__":
    with tempfile.NamedTemporaryFile(suffix=".jpg") as photo:
        Image.effect_noise((1280, 720), 40).save(photo.name)
        for pictures in DataLoader(Photos([photo.name] * 8192), batch_size=16):
            pictures = pictures.cuda()
```

## Use instead

```python
import tempfile
import torch
from PIL import Image
from torch.utils.data import DataLoader

class Photos(torch.utils.data.Dataset):
    def __init__(self, paths):
        self.paths = paths

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        picture = Image.open(self.paths[index]).resize((224, 224))
        return torch.frombuffer(bytearray(picture.tobytes()), dtype=torch.uint8)

if __name__ == "__main__":
    with tempfile.NamedTemporaryFile(suffix=".jpg") as photo:
        Image.effect_noise((1280, 720), 40).save(photo.name)
        for pictures in DataLoader(Photos([photo.name] * 8192), batch_size=16, num_workers=4):
            pictures = pictures.cuda()
```

## Measured effect

For the example on an H200 with PyTorch 2.11, the loader alone takes 190 ms a batch, and 13 ms with 16 workers.
`python benchmarks/effects.py TL203` reproduces it.

## Details

Both facts must be shown: the count is 0 (written, omitted, a default or a setting), and each sample reads a file,
decodes media or is augmented at random. Cached data, tests, and anything that touches CUDA while loading are left
alone. So is a loader that nothing waits for: one that is unused, gives at most 50 batches, stops at a window for
each batch, is only printed in a notebook or a module's self-test, or is in a `_base_` configuration that none inherits.
A literal `num_workers=0` over an unresolved dataset that is given a path and a transform is a note.

Where the dataset may be one of several, a costly one is reported. One that is picked by name, through `eval`,
`getattr`, an import or a registry, counts if more of the project's datasets that fit the name are costly than cheap.

The fix is unsafe: where workers aren't forked, the dataset must pickle. They also need a main guard, so a script
without one gets no fix. Nor does a dataset that ignores its index and keeps a counter, which each worker would copy.

Loaders that libraries make count too, such as those of Hugging Face's `Trainer`, timm, mmengine and detectron2. With
`--verify`, the help and the fix have the measured count, and a command's run
[finds](../step.md#loaders) the loaders that static analysis can't.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from torchlint.analysis import triggers
from torchlint.observations import SlowLoader
from torchlint.probes import Unmeasurable, WorkerSweep
from torchlint.rule import Finding, Observer, Related, Severity, for_each, rule

if TYPE_CHECKING:
    from torchlint.analysis.loading.loaders import Loader
    from torchlint.analysis.module import Module


def _observed(module: Module, seen: SlowLoader) -> Iterator[Finding]:
    return measured(module, seen, "a loader with no workers") if not seen.workers else iter(())


@rule(
    "TL203",
    "heavy-dataset-no-workers",
    Severity.WARNING,
    trigger=triggers.loaders,
    observer=Observer(SlowLoader, _observed),
)
@for_each(lambda module: module.loaders)
def check(module: Module, loader: Loader) -> Iterator[Finding]:
    if not loader.has_no_workers or loader.is_in_test or loader.is_only_glanced_at:
        return
    if loader.costly_dataset and not loader.collates_on_gpu:
        dataset, cost = loader.costly_dataset
        message = f"`{dataset.name}` {cost.summary} for every sample, with no workers{_source_of_the_count(loader)}"
        yield _finding(loader, message, Related(cost.site, f"this {cost.summary}"), Severity.WARNING)
    elif (source := loader.unresolved_media_source) and not loader.touches_gpu:
        message = "if this dataset reads a file for every sample, it does so with no workers"
        yield _finding(loader, message, Related(source, "it is given a path and a transform"), Severity.NOTE)


def _source_of_the_count(loader: Loader) -> str:
    setting = loader.worker_setting
    if setting and setting.entry:
        return f" ({setting.entry.source.path.name} sets `{setting.label}` to 0)"
    return f" (`{setting.label}` defaults to 0)" if setting else ""


def _obstacle(loader: Loader) -> str | None:
    """What workers would corrupt or crash."""
    datasets = [*loader.datasets, *(loader.costly_dataset or ())[:1]]
    if any(dataset.is_unsharded_stream for dataset in datasets):
        return "shard the dataset with `get_worker_info()`"
    if any(dataset.keeps_its_own_place for dataset in datasets):
        return "have `__getitem__` go by its index, and not by a counter of its own"
    if any(dataset.shared_handle for dataset in datasets):
        return "open the dataset's file in each worker instead of in `__init__`"
    return "keep the dataset's samples on the CPU" if loader.touches_gpu else None


def _first_step(loader: Loader) -> str | None:
    if obstacle := _obstacle(loader):
        return obstacle
    if loader.lacks_main_guard:
        return 'put the script under `if __name__ == "__main__":`'
    if any(dataset.is_of_a_local_class for dataset in loader.datasets):
        return "define the dataset's class at the top level, where spawned workers can find it"
    return None


def measured(module: Module, seen: SlowLoader, what: str) -> Iterator[Finding]:
    from torchlint.analysis.loading import observed
    from torchlint.repair.loaders import add_workers

    site, loader = observed.site_and_loader(module, seen)
    if site is None:
        return
    outside = observed.advice_outside_the_code(module, seen, loader)
    advice = outside or observed.advice_in_the_code(seen, loader)
    first = _first_step(loader) if loader and not seen.workers else None
    waiter = "the GPU idles" if seen.is_on_gpu else "the loop stands still"
    share = "part" if seen.idle_share is None else f"{seen.idle_share:.0%}"
    is_editable = loader is not None and loader.site.source is site.source and not first and not outside
    yield Finding(
        site,
        f"{waiter} for {share} of each step, waiting for {what}",
        help=f"{first}, then {advice}" if first else advice,
        fix=add_workers(loader, seen.best, written=seen.workers) if loader and is_editable else None,
        former_site=loader.site if loader and loader.site != site else None,
    )


def _finding(loader: Loader, message: str, cause: Related, severity: Severity) -> Finding:
    from torchlint.repair.loaders import add_workers

    obstacle, setting = _obstacle(loader), loader.worker_setting
    first = _first_step(loader)
    advice = f"raise `{setting.label}`" if setting and setting.entry else f"pass `{loader.worker_option}`"
    return Finding(
        loader.site,
        message,
        help=f"{first}, then {advice}" if first else f"{advice}; `--verify` finds the best count",
        related=[cause, *([Related(setting.entry, "the count")] if setting and setting.entry else [])],
        severity=severity,
        fix=None if first else add_workers(loader),
        probe=Unmeasurable(f"workers would corrupt the data or crash; {obstacle} first")
        if obstacle
        else WorkerSweep(loader.site.location),
    )
