"""Probes of what the code delivers, rather than of how long it takes."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

from . import batches
from .errors import describe
from .loaders import LoaderProbe, variant_of
from .missing import Missing
from .plan import MEASURING
from .probe import NOT_ON_GPU, Watcher, now_ms, torch, uses_gpu, wait, world_size
from .stats import significant

_READS = 20
_BATCHES = 24
_INDICES = 256


class DownloadProbe(Watcher):
    _wrong = _checked = 0

    def watch(self, subject: Any) -> Any:
        if not self.is_active:
            return subject
        held = [each for each in batches.tensors(subject) if each.device.type == "cpu"]
        early = [each.detach().clone() for each in held]
        if not uses_gpu() or not held:
            self.give_up(NOT_ON_GPU)
            return subject
        self.disturb()
        wait()
        self._checked += 1
        self._wrong += not batches.are_equal(early, [each.detach().clone() for each in held])
        outcome = f"{self._wrong} of {self._checked} reads got other values than the download brought"
        self.count(self._wrong, self._checked, outcome, is_done=self._checked >= _READS, is_race=True)
        return subject


class OrderProbe(Watcher):
    _sampler: Any = None

    def watch(self, subject: Any) -> Any:
        is_first, self._sampler = self._sampler is None, subject
        if isinstance(subject, Missing):
            self.give_up(f"the sampler depends on {subject.cause}")
        if not self.is_active or not is_first:
            return subject
        iterate, orders = type(subject).__iter__, []

        def watched(sampler: Any) -> Any:
            indices = list(iterate(sampler))
            if self.is_active and sampler is self._sampler:
                orders.append(indices[:_INDICES])
                self._compare(orders)
            return iter(indices)

        type(subject).__iter__ = watched
        return subject

    def _compare(self, orders: list[list[int]]) -> None:
        if len(orders) < 2:
            self.record["problem"] = "the run didn't get to a second epoch"
            self.save(MEASURING)
            return
        del self.record["problem"]
        is_same = orders[0] == orders[1]
        outcome = f"the second epoch starts with {'the same' if is_same else 'other'} {len(orders[1])} samples"
        self.count(is_same, 1, outcome + ", in the same order" * is_same, is_done=True)


class ReplayProbe(Watcher):
    def watch(self, subject: Any) -> Any:
        return self._passing_on(subject) if self.is_active and not isinstance(subject, Missing) else subject

    def _passing_on(self, stream: Iterator[Any]) -> Iterator[Any]:
        self.record["problem"] = "the run didn't get through the loader once"
        self.save(MEASURING)
        first, count, size = None, 0, 0
        for batch in stream:
            if self.is_active and count and batch is first:
                del self.record["problem"]
                outcome = (
                    f"the same {count} batches come again, and {significant(size / 1e6, 2)} MB stay in memory for that"
                )
                self.count(count, count, outcome, is_done=True)
            elif self.is_active:
                first, count = first if count else batch, count + 1
                size += sum(each.numel() * each.element_size() for each in batches.tensors(batch))
            yield batch


class ContentsProbe(LoaderProbe):
    def made(self) -> None:
        self.disturb()
        self.is_measuring = True
        try:
            self.check(self.loader)
        except Exception as error:
            self.give_up(f"the loader fails with {describe(error)}")
        self.is_measuring = False

    def check(self, loader: Any) -> None:
        raise NotImplementedError


class RepeatsProbe(ContentsProbe):
    def check(self, loader: Any) -> None:
        first, *others = islice(variant_of(loader, loader.num_workers, False), max(1, loader.num_workers))
        same = sum(batches.are_equal(first, each) for each in others)
        outcome = f"{same} of the {len(others)} other workers start with the same batch as the first"
        self.count(same, max(1, len(others)), outcome, is_done=True)


class ClonesProbe(ContentsProbe):
    def check(self, loader: Any) -> None:
        if loader.batch_sampler is None or loader.num_workers < 2:
            self.give_up("it takes two workers and batches of indices to compare their draws")
            return
        # Each worker is asked for the same samples, twice. Their first answers differ only by their draws.
        variant = variant_of(loader, loader.num_workers, False)
        vars(variant)["batch_sampler"] = list(islice(loader.batch_sampler, 1)) * loader.num_workers * 2
        first, *others = variant
        if batches.are_equal(first, others[loader.num_workers - 1]):
            self.give_up("asked twice, a worker gives the same samples, so no draw shows in them")
            return
        others = others[: loader.num_workers - 1]
        same = sum(batches.are_equal(first, each) for each in others)
        outcome = f"asked for the same samples, {same} of the {len(others)} other workers make the first one's draws"
        if same:
            self.count(same, len(others), outcome, is_done=True)
        else:
            self.give_up("the workers' samples differ, but draws from the global generators may hide the cloned ones")


class SharesProbe(LoaderProbe):
    def iterating(self, loader: Any, begin: Callable[[], Iterator[Any]]) -> Iterator[Any]:
        """By now the process group is up, and a framework has put its own sampler in."""
        ranks = world_size()
        if ranks < 2:
            self.give_up("it ran as a single rank; name a command that starts several after `--`")
            return begin()
        whole = len(loader.dataset)
        own = sum(map(len, loader.batch_sampler)) if loader.batch_sampler is not None else len(loader.sampler)
        share = -(-whole // ranks)
        outcome = (
            f"rank 0 loads {own:,} of the {whole:,} samples each epoch; its share among {ranks} ranks is {share:,}"
        )
        self.count(own > (whole + share) / 2, 1, outcome, is_done=True)
        return begin()


class MoveProbe(Watcher):
    def watch(self, subject: Any) -> Any:
        """`subject` is the tensor, and its conversion."""
        kept, convert = subject
        copy = convert(kept)
        if self.is_active and not torch().is_tensor(kept):
            self.give_up(f"the value is a `{type(kept).__name__}`, not a tensor")
        elif self.is_active and copy is not kept:
            was, became = (f"{str(each.dtype).partition('.')[2]} on {each.device}" for each in (kept, copy))
            self.count(1, 1, f"the copy is {became}, and the code goes on with {was}", is_done=True)
        elif self.is_active:
            self.give_up("the tensor was there already in this run, which says nothing of other runs")
        return copy


class AgreementProbe(ContentsProbe):
    def check(self, loader: Any) -> None:
        if loader.batch_sampler is None or not hasattr(loader.dataset, "__len__"):
            self.give_up("its batches can't be drawn twice by their indices")
            return
        indices = list(islice(loader.batch_sampler, _BATCHES))
        deadline = now_ms() + self.stage.share_ms() / 3  # they are drawn three times

        def drawn(workers: int) -> Iterator[Any]:
            variant = variant_of(loader, workers, False)
            vars(variant)["batch_sampler"] = indices
            yield from variant

        expected = []
        for batch in drawn(0):
            expected.append(batch)
            if now_ms() > deadline:
                break
        del indices[len(expected) :]
        if not batches.are_equal(expected, list(drawn(0))):
            self.give_up("its samples are random, so a wrong one can't be told from a right one")
            return
        try:
            wrong = sum(not same for same in map(batches.are_equal, expected, drawn(loader.num_workers)))
            outcome = f"{wrong} of {len(expected)} batches differ from what the main process reads"
        except Exception as error:
            wrong, outcome = 1, f"it loads without workers, and with them it fails with {describe(error)}"
        self.count(wrong, len(expected), outcome, is_done=True, is_race=True)
