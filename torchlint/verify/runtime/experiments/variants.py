"""Copies of a loader with other settings. No hook watches them."""

from __future__ import annotations

import contextlib
import multiprocessing
import random
import sys
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

from ..collect.batches import is_stream, length_of
from ..collect.epochs import ORIGIN
from ..device import torch
from ..job import Job

_PREFETCH = 2


def variant_of(loader: Any, workers: int, is_pinned: bool) -> Any:
    variant = object.__new__(type(loader))  # `copy` would go through a subclass's `__getattr__`
    vars(variant).update(vars(loader))
    vars(variant).update(num_workers=workers, pin_memory=is_pinned, persistent_workers=False, _iterator=None)
    vars(variant).pop(ORIGIN, None)
    if workers != loader.num_workers:
        vars(variant)["timeout"] = 0  # it was chosen for the written count, and torch refuses one without workers
    if workers:
        variant.prefetch_factor = loader.prefetch_factor or _PREFETCH
        if must_fork(loader):
            variant.multiprocessing_context = "fork"
    return variant


def to_time_alone(loader: Any, job: Job) -> Any:
    """A sampler may hold a collective or count its epochs, so on one of several machines another takes its place.

    None where none can.
    """
    if job.neighbours.are_all_here():
        return loader
    data, size = torch().utils.data, getattr(loader.batch_sampler, "batch_size", None)
    if is_stream(loader) or not size or not hasattr(loader.dataset, "__len__"):
        return None
    variant, samples = variant_of(loader, loader.num_workers, loader.pin_memory), size * (length_of(loader) or 1)
    sampler = data.RandomSampler(loader.dataset, num_samples=samples, generator=torch().Generator())
    vars(variant).update(sampler=sampler, batch_sampler=data.BatchSampler(sampler, size, drop_last=False))
    return variant


@contextlib.contextmanager
def keeping_random_states() -> Iterator[None]:
    """Around what only one rank does. Ranks may count on equal draws, such as to drop the same layers."""
    numpy = sys.modules.get("numpy.random")
    python, arrays = random.getstate(), numpy and numpy.get_state()
    try:
        with torch().random.fork_rng(devices=[]):
            yield
    finally:
        random.setstate(python)
        if numpy:
            numpy.set_state(arrays)


def must_fork(loader: Any) -> bool:
    """Workers that are added to a script with no main guard would each run all of it again, unless they are forked."""
    methods = multiprocessing.get_all_start_methods()
    chosen = multiprocessing.get_start_method(allow_none=True) or methods[0]
    if loader.num_workers or chosen == "fork" or "fork" not in methods:
        return False
    try:
        with open(getattr(sys.modules["__main__"], "__file__", ""), "rb") as script:
            return b"__main__" not in script.read()
    except OSError:
        return True


def resumed(variant: Any, start: int) -> Iterator[Any]:
    """An epoch from some batch on, since every rank must take as many steps as it would have. A stream starts anew."""
    if not is_stream(variant):
        name = "sampler" if variant.batch_sampler is None else "batch_sampler"
        vars(variant)[name] = Rest(getattr(variant, name), start)
    # A subclass's iterator may finish each batch. torchdata's would load and keep the job's place in the epoch.
    kinds = (each for each in type(variant).__mro__ if not each.__module__.startswith("torchdata."))
    make = next(vars(each)["_get_iterator"] for each in kinds if "_get_iterator" in vars(each))
    batches: Iterator[Any] = make(variant)
    return rest_of_stream(batches, variant, start) if is_stream(variant) else batches


def rest_of_stream(source: Iterator[Any], loader: Any, start: int) -> Iterator[Any]:
    """No longer than its epoch is meant to be, which a schedule may count on."""
    length = length_of(loader)
    return source if length is None else islice(source, max(0, length - start))


class Rest:
    """A sampler's indices from some batch on."""

    def __init__(self, sampler: Any, start: int) -> None:
        self.sampler, self.start = sampler, start

    def __iter__(self) -> Iterator[Any]:
        return islice(self.sampler, self.start, None)


def on_host(variant: Any, *, with_dataset: bool) -> Any:
    """Keep what its collate function makes on the CPU, and perhaps what its dataset does."""
    vars(variant)["collate_fn"] = _OnHost(variant.collate_fn)
    if with_dataset:
        initializer = variant.worker_init_fn and _OnHost(variant.worker_init_fn)
        vars(variant).update(dataset=_DatasetOnHost(variant.dataset), worker_init_fn=initializer)
    return variant


class _DatasetOnHost:
    def __init__(self, dataset: Any) -> None:
        self._dataset = dataset

    def __len__(self) -> int:
        return len(self._dataset)

    def __getitem__(self, index: Any) -> Any:
        return _OnHost(self._dataset.__getitem__)(index)

    def __iter__(self) -> Iterator[Any]:
        samples, end = iter(self._dataset), object()
        while (sample := _OnHost(lambda default: next(samples, default))(end)) is not end:
            yield sample


class _OnHost:
    """A function of one argument, with every CUDA device that it names replaced by the CPU."""

    def __init__(self, function: Callable[[Any], Any]) -> None:
        self._function = function

    def __call__(self, argument: Any) -> Any:
        library = torch()

        def moved(value: Any) -> Any:
            return "cpu" if isinstance(value, (str, library.device)) and str(value).startswith("cuda") else value

        class Redirect(library.overrides.TorchFunctionMode):  # type: ignore[misc, name-defined]
            def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
                if function is library.Tensor.cuda or (function is library.Tensor.to and type(args[-1]) is int):
                    return args[0]
                keywords = {k: "cpu" if k == "device" and v is not None else v for k, v in (kwargs or {}).items()}
                return function(*map(moved, args), **keywords)

        with Redirect():
            return self._function(argument)
