"""Experiments on a flagged loader, and those that keep its batches on the CPU or pin them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from ..collect.batches import tensors
from ..collect.epochs import Epoch, Epochs, Listener
from ..device import torch, wait
from ..job import Job, R, Recorder
from ..missing import Missing
from ..plan import Kind
from ..records import State, Sweep
from .experiment import Experiment
from .sweeps import most_workers, sweep_alone
from .variants import on_host, variant_of


class LoaderExperiment(Experiment[R], Listener):
    """Learns when the program iterates over its loader, or over a framework's copy of it."""

    loader: Any = None

    @classmethod
    def prepare(cls, job: Job) -> None:
        job.hook(Epochs)

    def watch(self, value: Any) -> None:
        if not self.is_active or self.loader is not None:
            return
        if isinstance(value, Missing) or isinstance(getattr(value, "dataset", None), Missing):
            self.give_up(f"its dataset depends on {getattr(value, 'dataset', value).cause}")
        elif not isinstance(value, torch().utils.data.DataLoader):
            self.give_up(f"`{type(value).__name__}` is not a torch DataLoader")
        else:
            self.loader = value
            self.job.hook(Epochs).listeners.insert(0, self)  # ahead of those that time the job's steps
            self.made(value)

    def stands_for(self, loader: Any) -> bool:
        return self.loader is not None and loader.dataset is self.loader.dataset

    def opened(self, epoch: Epoch) -> None:
        if self.is_active and self.stands_for(epoch.loader):
            self.iterating(epoch.loader)

    def made(self, loader: Any) -> None: ...
    def iterating(self, loader: Any) -> None: ...


class Uploading(LoaderExperiment[Sweep]):
    record_type = Sweep

    def made(self, loader: Any) -> None:
        self.record.problem = "the loader was made, but never iterated over"
        self.save(State.MEASURING)

    def iterating(self, loader: Any) -> None:
        """Whether it crashes depends on CUDA's state when the workers fork, so this can't be measured any earlier."""
        self.record.problem = None
        compare_uploads(self, loader)


def compare_uploads(recorder: Recorder[Sweep], loader: Any) -> None:
    sweep_alone(recorder, _variants(recorder.record.kind, loader, most_workers(recorder.job)), _upload)
    recorder.save(State.DONE)


def _variants(kind: Kind, loader: Any, most: int) -> Iterator[Any]:
    if kind is Kind.PINNING:
        yield from (variant_of(loader, loader.num_workers, is_pinned) for is_pinned in (False, True))
        return
    yield variant_of(loader, loader.num_workers, loader.pin_memory)
    counts = sorted({min(each, most) for each in (2, 4, 8)})
    for workers, is_pinned in ((0, False), (counts[0], False), *((each, True) for each in counts)):
        yield on_host(variant_of(loader, workers, is_pinned), with_dataset=kind is Kind.HOST)


def _upload(batch: Any) -> None:
    for tensor in tensors(batch):
        tensor.to("cuda", non_blocking=True)
    wait()
