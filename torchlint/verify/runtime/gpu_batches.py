"""A loader whose batches are on the GPU: finding the line that puts them there."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator
from itertools import islice
from typing import Any

from . import batches
from .errors import PREDICTED_CRASH, describe
from .loaders import CollateProbe, HostLoadingProbe
from .loop import is_stream
from .probe import Stage, torch
from .sites import Sites, record_name


def is_on_gpu(batch: Any) -> bool:
    return any(each.is_cuda for each in batches.tensors(batch))


def is_crash_of_gpu_data(error: Exception) -> bool:
    return bool(PREDICTED_CRASH.search(describe(error)))


def measure(stage: Stage, sites: Sites, loader: Any, origin: tuple[str, int]) -> None:
    """Only now that the job has shown it, since fetching a batch here could change how the job's workers fork."""
    moves: list[tuple[str, int]] = []
    is_from_collate = False
    with contextlib.suppress(Exception), _noting_moves(sites, moves):
        samples = _first_samples(loader)
        is_from_collate = not moves
        loader.collate_fn(samples)
    if moves:
        kind, name = (CollateProbe, "collate") if is_from_collate else (HostLoadingProbe, "host")
        details = {"move": moves[0], "origin": origin, "workers": loader.num_workers, "pinned": loader.pin_memory}
        probe = kind(stage, record_name("move", moves[0]), name, **details)
        if probe.is_active:
            probe.compare(loader)


def _first_samples(loader: Any) -> Any:
    dataset, is_batched = loader.dataset, loader.batch_sampler is not None
    if is_stream(loader):
        return list(islice(dataset, loader.batch_size)) if is_batched else next(iter(dataset))
    indices = next(iter(loader._index_sampler))
    return [dataset[each] for each in indices] if is_batched else dataset[indices]


@contextlib.contextmanager
def _noting_moves(sites: Sites, moves: list[tuple[str, int]]) -> Iterator[None]:
    class Noting(torch().overrides.TorchFunctionMode):  # type: ignore[misc]
        def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
            result = function(*args, **(kwargs or {}))
            if not moves and is_on_gpu(result) and not is_on_gpu([args, kwargs]):
                moves.extend(map(sites.row_of, islice(sites.in_project(sys._getframe()), 1)))
            return result

    with Noting():
        yield
