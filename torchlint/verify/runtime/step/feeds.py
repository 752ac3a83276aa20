"""The loaders that feed the step, and other ways to feed it."""

from __future__ import annotations

import contextlib
import itertools
import threading
import weakref
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from ..collect import batches
from ..collect.epochs import Epoch, Epochs, Listener
from ..collect.holdings import Holdings, next_look
from ..device import now_ms, torch
from ..experiments.variants import rest_of_stream, resumed, variant_of
from ..job import Job
from ..sites import Sites
from ..spans.tensors import can_be_pinned
from .ledger import SideLoader

KEPT_BATCHES = 4
"""Several, since their sizes may differ."""
_ASKED_WORKERS, _ASKING_EVERY = 16, 7


@dataclass
class _Pass:
    """What is known of one open epoch."""

    first_step: int
    is_repeated: bool = False
    set_aside: Any = None
    """A stream's own iterator, which can't be started again where it was."""


class Feed:
    """The loaders that one line makes."""

    def __init__(self, epoch: Epoch, sites: Sites) -> None:
        self.origin, self.loader, self._sites = epoch.origin, epoch.loader, sites
        self.open: weakref.WeakKeyDictionary[Epoch, _Pass] = weakref.WeakKeyDictionary()
        self.epochs = self.batches = 0
        self.wait = 0.0
        self.spans_steps = self.is_remade = self.has_changed = False
        self.readiness: deque[bool] = deque(maxlen=_ASKED_WORKERS)
        """Whether its workers kept up, lately."""
        self.kept: list[Any] = []
        self.repeated: list[Any] = []
        self.settings: dict[str, bool] = {}
        self._versions: list[tuple[Any, int]] = []
        """Of the kept tensors."""
        self._is_changed_in_place = False
        self._state = self._state_now()

    def _state_now(self) -> object:
        began, state = now_ms(), Holdings.of(self.loader, self._sites).state() if self.loader.num_workers else None
        self._due = next_look(began)
        return state

    def note_epoch(self, loader: Any) -> None:
        self.is_remade |= loader is not self.loader
        self.loader, self.epochs = loader, self.epochs + 1
        if not self.has_changed and now_ms() > self._due:
            self.has_changed = self._state != self._state_now()
        vars(loader).update(self.settings)

    def keep(self, batch: Any) -> None:
        """Its tensors are copied only for a job that is seen to change them."""
        if not self._is_kept_intact():
            self._is_changed_in_place = True
            self.forget()
        if len(self.kept) < KEPT_BATCHES:
            self.kept.append(copy := self.copy(batch))
            self._versions += [(each, each._version) for each in batches.tensors(copy) if not each.is_inference()]

    def forget(self) -> None:
        self.kept, self._versions = [], []

    def _is_kept_intact(self) -> bool:
        return all(tensor._version == version for tensor, version in self._versions)

    def can_repeat(self) -> bool:
        return bool(self.kept) and self._is_kept_intact()

    def copy(self, batch: Any) -> Any:
        """In new containers at least, since the job may take from them."""
        return batches.mapped(batch, _cloned if self._is_changed_in_place else lambda each: each)

    def repeat(self, epoch: Epoch) -> None:
        """An epoch keeps its length, since every rank must take as many steps as it would have."""
        own, length = self.open[epoch], batches.length_of(epoch.loader)
        own.is_repeated, own.set_aside = True, epoch.source if batches.is_stream(epoch.loader) else None
        epoch.source = self._again(itertools.count() if length is None else iter(range(epoch.delivered, length)))

    def _again(self, numbers: Iterator[int]) -> Iterator[Any]:
        for number in numbers:
            yield self.copy(self.repeated[number % len(self.repeated)])

    def resume(self) -> None:
        vars(self.loader).update(self.settings)
        for epoch, own in list(self.open.items()):
            loader = epoch.loader
            if own.set_aside is not None:
                epoch.source = rest_of_stream(own.set_aside, loader, epoch.delivered)
            elif own.is_repeated:
                vars(loader).update(self.settings)
                epoch.source = resumed(variant_of(loader, loader.num_workers, loader.pin_memory), epoch.delivered)
            own.is_repeated, own.set_aside = False, None
        self.repeated = []


class Feeds(Listener):
    step = 0
    wait = 0.0
    """The sum of the waits for the step's batches."""
    is_keeping = False
    latest: Epoch | None = None
    """While it starts, or is asked for a batch."""
    edit: Callable[[Any], Any] | None = None
    thread: int | None = None

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self.feeds: dict[str, Feed] = {}
        self._delivered: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
        self._asked = 0.0

    def install(self) -> None:
        self.job.hook(Epochs).listeners.append(self)

    @property
    def of_step(self) -> list[Feed]:
        """An evaluation's epoch begins and ends within one step."""
        return [each for each in self.feeds.values() if each.spans_steps]

    def feeds_step(self, epoch: Epoch) -> bool:
        """Not an evaluation on the very same loader, and not the start of an epoch."""
        return self.step > self.feeds[epoch.origin.key].open[epoch].first_step

    def is_of_batch(self, tensor: Any) -> bool:
        """As against one that the job has made from it, which pinning the loader wouldn't pin."""
        return id(tensor) in self._delivered or id(tensor._base) in self._delivered

    def period(self, key: str) -> float:
        """About how many steps pass between a loader's epochs."""
        return self.step / self.feeds[key].epochs

    def side_loaders(self) -> list[SideLoader]:
        others = (each for each in self.feeds.values() if not each.spans_steps)
        return [SideLoader(each.origin, each.wait / self.step, each.batches / self.step) for each in others]

    def begin(self) -> None:
        """With a new loop as the step, the loaders that fed an earlier one are side loaders."""
        self.step, self.is_keeping = 0, True
        for feed in self.feeds.values():
            feed.spans_steps, feed.batches, feed.wait = False, 0, 0.0
            for each in feed.open.values():
                each.first_step = 0

    def opened(self, epoch: Epoch) -> None:
        feed = self.feeds[epoch.origin.key] = self.feeds.get(epoch.origin.key) or Feed(epoch, self.job.sites)
        feed.note_epoch(epoch.loader)
        feed.open[epoch], self.latest = _Pass(self.step), epoch
        epoch.listeners.append(self)
        if feed.repeated and batches.length_of(epoch.loader) is not None:  # an endless one might be an evaluation's
            feed.repeat(epoch)

    def asked(self, epoch: Epoch) -> None:
        if epoch.delivered % _ASKING_EVERY == _ASKING_EVERY - 1:
            self.feeds[epoch.origin.key].readiness.append(batches.is_ahead(epoch.source))
        self._asked, self.latest = now_ms(), epoch

    def received(self, epoch: Epoch, batch: Any) -> None:
        feed, wait, self.latest = self.feeds[epoch.origin.key], now_ms() - self._asked, None
        if self.step:
            feed.batches, feed.wait = feed.batches + 1, feed.wait + wait
        if epoch.delivered == 1:
            feed.open[epoch].first_step = self.step
        if self.feeds_step(epoch):
            feed.spans_steps = True
            self.wait += wait * (threading.get_ident() == self.thread)
        if not feed.spans_steps:
            return
        epoch.is_aside = epoch.delivered > 1 and not self.feeds_step(epoch)
        with contextlib.suppress(Exception):  # one that can't be copied isn't fed again
            if self.is_keeping and not feed.repeated:
                feed.keep(batch)
        epoch.batch = self.edit(batch) if self.edit else batch
        if self.is_keeping:
            self._delivered.update({id(each): each for each in batches.tensors(epoch.batch)})

    def ended(self, epoch: Epoch) -> None:
        self.latest = None

    def forget(self) -> None:
        self.is_keeping = False
        for feed in self.feeds.values():
            feed.forget()

    def can_repeat(self) -> bool:
        return bool(self.of_step) and all(each.can_repeat() for each in self.of_step)

    def repeat(self, *, is_pinned: bool = False) -> None:
        for feed in filter(lambda each: each.kept, self.of_step):
            feed.repeated = list(map(_pinned, feed.kept)) if is_pinned else feed.kept
            for epoch in [each for each, own in feed.open.items() if not own.is_repeated]:
                feed.repeat(epoch)

    def resume(self) -> None:
        for feed in self.feeds.values():
            feed.resume()

    def switch_off(self, error: Exception) -> None:
        super().switch_off(error)
        self.resume()


def _cloned(tensor: Any) -> Any:
    return tensor.clone().pin_memory() if tensor.is_pinned() else tensor.clone()


def _pinned(batch: Any) -> Any:
    """As the loader would."""
    if not torch().is_tensor(batch) and hasattr(batch, "pin_memory"):
        return batches.mapped(batch, lambda each: each).pin_memory()
    return batches.mapped(batch, lambda each: each.pin_memory() if can_be_pinned(each) else each)
