"""Experiments on what the code delivers, rather than on how long it takes."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice
from typing import Any

from ..collect import batches
from ..collect.epochs import ORIGIN
from ..device import NOT_ON_GPU, now_ms, torch, uses_gpu, wait, world_size
from ..errors import describe
from ..missing import Missing
from ..records import State, Tally
from .experiment import Experiment
from .loaders import LoaderExperiment
from .variants import keeping_random_states, variant_of

_READS = 20
_BATCHES = 24
_INDICES = 256


class Counting(Experiment[Tally]):
    record_type = Tally

    def count(self, count: int, total: int, *details: str, state: State = State.DONE) -> None:
        self.record.count, self.record.total, self.record.details = count, total, list(details)
        self.save(state)

    def await_more(self, problem: str) -> None:
        self.record.problem = problem
        self.save(State.MEASURING)


class Download(Counting):
    """Counts the reads that got other values than the finished download holds."""

    def watch(self, value: Any) -> None:
        if not self.is_active:
            return
        held = [each for each in batches.tensors(value) if each.device.type == "cpu"]
        early = [each.detach().clone() for each in held]
        if not uses_gpu() or not held:
            self.give_up(NOT_ON_GPU)
            return
        self.job.scheduler.disturb()
        wait()
        is_wrong, total = not batches.are_equal(early, [each.detach().clone() for each in held]), self.record.total + 1
        self.count(self.record.count + is_wrong, total, state=State.DONE if total >= _READS else State.ENOUGH)


class Order(Counting):
    """Counts the places at which two epochs start with the same index."""

    _sampler: Any = None
    _first: list[int] | None = None

    def watch(self, value: Any) -> None:
        is_first, self._sampler = self._sampler is None, value
        if isinstance(value, Missing):
            self.give_up(f"the sampler depends on {value.cause}")
        if not self.is_active or not is_first:
            return
        iterate = type(value).__iter__

        def watched(sampler: Any) -> Any:
            indices = list(iterate(sampler))
            if sampler is self._sampler:
                self.call(self._compare, indices[:_INDICES])
            return iter(indices)

        type(value).__iter__ = watched

    def _compare(self, indices: list[int]) -> None:
        if self._first is None:
            self._first = indices
            self.await_more("the run didn't get to a second epoch")
        else:
            self.count(sum(one == other for one, other in zip(self._first, indices)), len(indices))


class Replay(Counting):
    """Counts the batches of an endless stream until its first comes again. The total is their bytes."""

    _first: Any = None
    _count = _bytes = 0

    def watch(self, value: Any) -> Iterator[Any] | None:
        return self._passing_on(value) if self.is_active and not isinstance(value, Missing) else None

    def _passing_on(self, stream: Iterator[Any]) -> Iterator[Any]:
        self._count = self._bytes = 0
        self.call(self.await_more, "the run didn't get through the loader once")
        for batch in stream:
            if self.is_active:
                self.call(self._add, batch)
            yield batch

    def _add(self, batch: Any) -> None:
        if self._count and batch is self._first:
            self.count(self._count, self._bytes)
        self._first, self._count = self._first if self._count else batch, self._count + 1
        self._bytes += sum(each.numel() * each.element_size() for each in batches.tensors(batch))


class Move(Counting):
    def converted(self, kept: Any, copy: Any) -> None:
        if not torch().is_tensor(kept):
            self.give_up(f"the value is a `{type(kept).__name__}`, not a tensor")
        elif copy is kept:
            self.give_up("the tensor was there already in this run, which says nothing of other runs")
        else:
            self.count(1, 1, *(f"{str(each.dtype).partition('.')[2]} on {each.device}" for each in (copy, kept)))


class Shares(Counting, LoaderExperiment[Tally]):
    """Counts the samples of the data set that this rank loads."""

    def stands_for(self, loader: Any) -> bool:
        """Not for another loader of the same data set, which may have a sampler."""
        return super().stands_for(loader) and vars(loader).get(ORIGIN) == vars(self.loader).get(ORIGIN)

    def iterating(self, loader: Any) -> None:
        """By now the process group is up, and a framework has put its own sampler in."""
        if world_size() < 2:
            self.give_up("it ran as a single rank; name a command that starts several after `--`")
            return
        with keeping_random_states():
            own = sum(map(len, loader.batch_sampler)) if loader.batch_sampler is not None else len(loader.sampler)
        self.count(own, len(loader.dataset))


class Contents(Counting, LoaderExperiment[Tally]):
    def made(self, loader: Any) -> None:
        self.job.scheduler.disturb()
        try:
            with keeping_random_states():
                self.check(loader)
        except Exception as error:
            self.give_up(f"the loader fails with {describe(error)}")

    def check(self, loader: Any) -> None:
        raise NotImplementedError


class Repeats(Contents):
    """Counts the other workers whose first batch is the first worker's."""

    def check(self, loader: Any) -> None:
        first, *others = islice(variant_of(loader, loader.num_workers, False), max(1, loader.num_workers))
        self.count(sum(batches.are_equal(first, each) for each in others), max(1, len(others)))


class Clones(Contents):
    """Counts the other workers that make the first one's random draws."""

    def check(self, loader: Any) -> None:
        workers = loader.num_workers
        if loader.batch_sampler is None or workers < 2:
            self.give_up("it takes two workers and batches of indices to compare their draws")
            return
        # Each worker is asked for the same samples, twice. Their first answers differ only by their draws.
        first, *others = _fetched(loader, workers, list(islice(loader.batch_sampler, 1)) * workers * 2)
        if batches.are_equal(first, others[workers - 1]):
            self.give_up("asked twice, a worker gives the same samples, so no draw shows in them")
        else:
            self.count(sum(batches.are_equal(first, each) for each in others[: workers - 1]), workers - 1)


class Agreement(Contents):
    """Counts the workers' batches that differ from the main process's. The detail is the error that they raise."""

    def check(self, loader: Any) -> None:
        if loader.batch_sampler is None or not hasattr(loader.dataset, "__len__"):
            self.give_up("its batches can't be fetched twice by their indices")
            return
        indices, expected = list(islice(loader.batch_sampler, _BATCHES)), []
        deadline = now_ms() + self.job.share_ms() / 3  # they are fetched three times
        for batch in _fetched(loader, 0, indices):
            expected.append(batch)
            if now_ms() > deadline:
                break
        del indices[len(expected) :]
        if not batches.are_equal(expected, list(_fetched(loader, 0, indices))):
            self.give_up("its samples are random, so a wrong one can't be told from a right one")
            return
        try:
            same = list(map(batches.are_equal, expected, _fetched(loader, loader.num_workers, indices)))
        except Exception as error:
            self.count(1, len(expected), describe(error))
        else:
            self.count(same.count(False), len(expected))


def _fetched(loader: Any, workers: int, indices: list[Any]) -> Iterator[Any]:
    variant = variant_of(loader, workers, False)
    vars(variant)["batch_sampler"] = indices
    yield from variant
