"""The loaders that feed the step, and other ways to feed it."""

from __future__ import annotations

import contextlib
import itertools
import threading
import weakref
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

from ..collect import batches
from ..collect.epochs import Epoch, Epochs, Listener
from ..device import is_on_one_machine, now_ms, torch
from ..experiments.variants import resumed, variant_of
from ..job import Job
from ..spans.tensors import can_be_pinned
from .datasets import state_of
from .ledger import SideLoader

KEPT_BATCHES = 4
"""Several, since their sizes may differ."""


class Feed:
    """The loaders that one line makes."""

    def __init__(self, epoch: Epoch) -> None:
        self.origin, self.loader = epoch.origin, epoch.loader
        self.epoch: Callable[[], Epoch | None] = weakref.ref(epoch)
        self.epochs = self.batches = 0
        self.wait = 0.0
        self.spans_steps = self.is_remade = self.has_changed = False
        self.first_step = 0
        self.kept: deque[tuple[Any, list[int]]] = deque(maxlen=KEPT_BATCHES)
        self.repeated: list[Any] = []
        self.set_aside: Any = None
        self.settings: dict[str, bool] = {}
        self.state = state_of(epoch.loader)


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
        self._asked = 0.0

    def install(self) -> None:
        self.job.hook(Epochs).listeners.append(self)

    @property
    def of_step(self) -> list[Feed]:
        """An evaluation's epoch begins and ends within one step."""
        return [each for each in self.feeds.values() if each.spans_steps]

    def feeds_step(self, epoch: Epoch) -> bool:
        """Not an evaluation on the very same loader, and not the start of an epoch."""
        return self.step > self.feeds[epoch.origin.key].first_step

    def side_loaders(self) -> list[SideLoader]:
        others = (each for each in self.feeds.values() if not each.spans_steps)
        return [SideLoader(each.origin, each.wait / self.step, each.batches / self.step) for each in others]

    def begin(self) -> None:
        """With a new loop as the step, the loaders that fed an earlier one are side loaders."""
        self.step, self.is_keeping = 0, True
        for feed in self.feeds.values():
            feed.spans_steps, feed.first_step, feed.batches, feed.wait = False, 0, 0, 0.0

    def opened(self, epoch: Epoch) -> None:
        if (feed := self.feeds.get(epoch.origin.key)) is None:
            feed = self.feeds[epoch.origin.key] = Feed(epoch)
        elif feed.epochs < KEPT_BATCHES:
            feed.is_remade |= feed.loader is not epoch.loader
            feed.has_changed |= feed.state != state_of(epoch.loader)
        feed.loader, feed.epoch, feed.first_step, self.latest = epoch.loader, weakref.ref(epoch), self.step, epoch
        feed.epochs += 1
        vars(epoch.loader).update(feed.settings)
        epoch.listeners.append(self)
        if feed.repeated:
            self._repeat(feed, epoch)

    def asked(self, epoch: Epoch) -> None:
        self._asked, self.latest = now_ms(), epoch

    def received(self, epoch: Epoch, batch: Any) -> None:
        feed, self.latest = self.feeds[epoch.origin.key], None
        feed.batches += self.step > 0
        feed.wait += (now_ms() - self._asked) * (self.step > 0)
        feed.first_step = self.step if epoch.delivered == 1 else feed.first_step
        if self.feeds_step(epoch):
            feed.spans_steps = True
            self.wait += (now_ms() - self._asked) * (threading.get_ident() == self.thread)
        if not feed.spans_steps:
            return
        epoch.is_aside = epoch.delivered > 1 and not self.feeds_step(epoch)
        if self.is_keeping and not feed.repeated:
            with contextlib.suppress(Exception):  # one that can't be copied isn't fed again
                feed.kept.append((batches.mapped(batch, lambda each: each), _versions(batch)))
        if self.edit:
            epoch.batch = self.edit(batch)

    def ended(self, epoch: Epoch) -> None:
        self.latest = None

    def forget(self) -> None:
        self.is_keeping = False
        for feed in self.feeds.values():
            feed.kept.clear()

    def can_repeat(self) -> bool:
        """Not batches that the job changes in place, nor a stream that other machines go on reading."""
        return bool(self.of_step) and all(
            feed.kept
            and all(_versions(batch) == versions for batch, versions in feed.kept)
            and (is_on_one_machine() or _length(feed) is not None)
            for feed in self.of_step
        )

    def repeat(self, *, is_pinned: bool = False) -> None:
        for feed in self.of_step:
            kept = [batch for batch, _ in feed.kept]
            is_new, feed.repeated = not feed.repeated, list(map(_pinned, kept)) if is_pinned else kept
            if is_new and (epoch := feed.epoch()):
                self._repeat(feed, epoch)

    def _repeat(self, feed: Feed, epoch: Epoch) -> None:
        """An epoch keeps its length, since every rank must take as many steps as it would have."""
        length = _length(feed)
        feed.set_aside = epoch.source if length is None else None
        epoch.source = _again(feed, itertools.count() if length is None else iter(range(epoch.delivered, length)))

    def resume(self) -> None:
        for feed in self.feeds.values():
            was_repeated, source, feed.repeated, feed.set_aside = feed.repeated, feed.set_aside, [], None
            vars(feed.loader).update(feed.settings)
            if was_repeated and (epoch := feed.epoch()):
                loader = feed.loader
                variant = variant_of(loader, loader.num_workers, loader.pin_memory)
                epoch.source = resumed(variant, epoch.delivered) if source is None else source

    def switch_off(self, error: Exception) -> None:
        super().switch_off(error)
        self.resume()


def _length(feed: Feed) -> int | None:
    return None if batches.is_stream(feed.loader) else batches.length_of(feed.loader)


def _again(feed: Feed, numbers: Iterator[int]) -> Iterator[Any]:
    """In new containers, since the job may take from them."""
    for number in numbers:
        yield batches.mapped(feed.repeated[number % len(feed.repeated)], lambda each: each)


def _versions(batch: Any) -> list[int]:
    return [each._version for each in batches.tensors(batch) if not each.is_inference()]


def _pinned(batch: Any) -> Any:
    """As the loader would."""
    if not torch().is_tensor(batch) and hasattr(batch, "pin_memory"):
        return batches.mapped(batch, lambda each: each).pin_memory()
    return batches.mapped(batch, lambda each: each.pin_memory() if can_be_pinned(each) else each)
