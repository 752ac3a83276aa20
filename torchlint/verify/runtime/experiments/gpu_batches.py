"""A loader that turns out to give batches on the GPU: the line that puts them there, and what that costs."""

from __future__ import annotations

import contextlib
import sys
from itertools import islice
from typing import Any

from ..collect import batches
from ..collect.epochs import Epoch, Epochs, Listener
from ..device import torch
from ..errors import PREDICTED_CRASH, describe
from ..job import Recorder
from ..plan import Kind
from ..records import Line, Sweep
from ..sites import key_for
from .loaders import Uploading, compare_uploads


class GpuData(Listener):
    def install(self) -> None:
        self._checked: set[str] = set()
        self.job.hook(Epochs).listeners.append(self)

    def opened(self, epoch: Epoch) -> None:
        flagged = (each for each in self.job.experiments.values() if isinstance(each, Uploading))
        if epoch.origin.key not in self._checked and not any(each.stands_for(epoch.loader) for each in flagged):
            self._checked.add(epoch.origin.key)
            epoch.listeners.append(self)

    def received(self, epoch: Epoch, batch: Any) -> None:
        epoch.listeners.remove(self)
        if _is_on_gpu(batch):
            self._measure(epoch)

    def failed(self, epoch: Epoch, error: Exception) -> None:
        if PREDICTED_CRASH.search(describe(error)):
            self._measure(epoch)

    def _measure(self, epoch: Epoch) -> None:
        """Only now that the job has shown it, since fetching a batch here could change how the job's workers fork."""
        sites, kind = self.job.sites, Kind.HOST
        moves: list[Line | None] = []

        class NotingMoves(torch().overrides.TorchFunctionMode):  # type: ignore[misc]
            def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
                result = function(*args, **(kwargs or {}))
                if not moves and _is_on_gpu(result) and not _is_on_gpu([args, kwargs]):
                    moves.append(sites.calling_line(sys._getframe()))
                return result

        with contextlib.suppress(Exception), NotingMoves():
            samples = _first_samples(epoch.loader)
            kind = Kind.HOST if moves else Kind.COLLATE
            epoch.loader.collate_fn(samples)
        if any(moves):
            recorder = Recorder(self.job, Sweep(kind, origin=epoch.origin, move=moves[0]), key_for("move", moves[0]))
            if recorder.is_active:
                compare_uploads(recorder, epoch.loader)


def _is_on_gpu(batch: Any) -> bool:
    return any(each.is_cuda for each in batches.tensors(batch))


def _first_samples(loader: Any) -> Any:
    dataset, is_batched = loader.dataset, loader.batch_sampler is not None
    if batches.is_stream(loader):
        return list(islice(dataset, loader.batch_size)) if is_batched else next(iter(dataset))
    indices = next(iter(loader._index_sampler))
    return [dataset[each] for each in indices] if is_batched else dataset[indices]
