"""Following each loader's first epochs in the main process: their order, and whether they train."""

from __future__ import annotations

import contextlib
import functools
import inspect
import operator
import sys
import weakref
from collections.abc import Callable, Iterator
from typing import Any

from ..collect import batches, fingerprints
from ..collect.epochs import Epoch, Epochs, Listener
from ..collect.holdings import Holdings
from ..device import now_ms, world_size
from ..experiments.variants import Rest
from ..job import Job, Recorder
from ..patching import wrap
from ..records import Line, State
from ..step.beats import Beats
from ..storing import add_note
from . import indices
from .changes import Copy
from .datasets import describe_dataset
from .handles import inherited
from .records import FEWEST_STEPS, Delivery, Pass, Share
from .replicas import Shapes, describe_model, shapes_of
from .workers import Start

_WATCHED_STARTS, _MOST_PASSES, _COMPARED_BATCHES, _MODEL_CALLS = 2, 8, 8, 32
_PATIENCE_MS, _ASKING_MS = 30_000, 1000


class Deliveries(Listener):
    def install(self) -> None:
        self._loaders: dict[str, _Loader] = {}
        self.drawing: dict[int, _Epoch] = {}
        """By the identity of the sampler that their loader asks."""
        self.samplers: weakref.WeakKeyDictionary[Any, Line | None] = weakref.WeakKeyDictionary()
        self.epochs_set = 0
        self._patched: set[type] = set()
        self._beats, self._fed, self._counts = self.job.hook(Beats), list[_Epoch](), (0, 0, 0)
        self.job.hook(Epochs).listeners.insert(0, self)  # ahead of the trials, which may start an epoch themselves
        self.on_import("torch.utils.data", self._patch)

    def _patch(self, data: Any) -> None:
        wrap(data, "dataloader._BaseDataLoaderIter._next_index", self._next_index)
        wrap(data, "DistributedSampler.__init__", self._make_sampler)

    def _next_index(self, original: Callable[[Any], Any], iterator: Any) -> Any:
        drawn = original(iterator)
        if self.drawing:
            self.call(self._note_indices, iterator, drawn)
        return drawn

    def _note_indices(self, iterator: Any, drawn: Any) -> None:
        sampler = iterator._index_sampler
        if epoch := self.drawing.get(id(sampler.sampler if type(sampler) is Rest and not sampler.start else sampler)):
            epoch.note_indices(iterator, drawn)

    def _make_sampler(self, original: Callable[..., None], sampler: Any, *args: Any, **kwargs: Any) -> None:
        original(sampler, *args, **kwargs)
        self.call(self._note_sampler, sampler)

    def _note_sampler(self, sampler: Any) -> None:
        frame = self.job.sites.calling_frame(sys._getframe())
        while frame and frame.f_code.co_name == "__init__" and frame.f_locals.get("self") is sampler:
            frame = self.job.sites.calling_frame(frame.f_back)
        with contextlib.suppress(TypeError):  # it can't be hashed
            self.samplers[sampler] = frame and self.job.sites.line_of(frame)

    def count_epochs_set(self, kind: type) -> None:
        def count(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
            self.epochs_set += 1
            return original(*args, **kwargs)

        if kind not in self._patched and inspect.isfunction(inspect.getattr_static(kind, "set_epoch")):
            self._patched.add(kind)
            wrap(kind, "set_epoch", count)

    def _note_model(self, model: Any, inputs: Any) -> None:
        for each in self._fed:
            each.note_model(model, inputs)

    def opened(self, epoch: Epoch) -> None:
        if world_size() > 1:
            self._beats.on_model = functools.partial(self.call, self._note_model)
        key = epoch.origin.key
        loader = self._loaders[key] = self._loaders.get(key) or _Loader(self.job, epoch)
        if loader.is_active:
            epoch.listeners.append(self)
            loader.call(loader.opened, epoch)

    def received(self, epoch: Epoch, batch: Any) -> None:
        """A batch trains if a model in training mode and a backward pass follow, before the next round's batches."""
        counts = self._beats.model_calls, self._beats.backward_passes, self._beats.training_calls
        if counts != self._counts:
            for each in self._fed if all(map(operator.ne, counts, self._counts)) else ():
                each.note_step()
            self._fed, self._counts = [], counts
        if (latest := self._loaders[epoch.origin.key].latest) and latest not in self._fed:
            self._fed += [latest] * latest.is_of(epoch)


class _Loader(Recorder[Delivery], Listener):
    """The loaders that one line makes."""

    latest: _Epoch | None = None
    _copy: Copy | None = None
    _sampler: Any = None
    _runs = 0

    def __init__(self, job: Job, epoch: Epoch) -> None:
        loader, self.hook = epoch.loader, job.hook(Deliveries)
        record = Delivery(epoch.origin, int(loader.num_workers), is_persistent=bool(loader.persistent_workers))
        super().__init__(job, record, f"{epoch.origin.key}-data")
        self._deadline, self._asked, self._opened = now_ms() + _PATIENCE_MS, 0.0, 0.0
        self._epochs_set: int | None = None

    def opened(self, epoch: Epoch) -> None:
        record, loader = self.record, epoch.loader
        record.epochs, self._opened = record.epochs + 1, now_ms()
        epoch.listeners.append(self)
        if record.epochs == 1:
            self._describe_sampler(loader)
        is_kept = self._copy is not None and self._copy.is_of(loader)
        if self._copy and is_kept and (changes := list(self._copy.new_changes(loader))):
            record.changes += changes
            self.update()
        if record.workers and record.epochs <= _WATCHED_STARTS and not is_kept and not record.trains:
            epoch.begin = functools.partial(self._begin, loader, epoch.begin)
        if self.latest:
            self.latest.end()
        wants_more = record.is_shuffled_by_epoch and record.repeats_its_order is None
        self.latest = None
        if len(record.passes) < _MOST_PASSES and (wants_more or not record.trains):
            record.was_epoch_set = self._epochs_set not in (None, self.hook.epochs_set)
            self._epochs_set = self._epochs_set if record.passes else self.hook.epochs_set
            self.latest = _Epoch(self, epoch, self._run_of(loader))
        if self.latest or record.epochs <= _WATCHED_STARTS:
            self.update()

    def _run_of(self, loader: Any) -> int:
        """Another begins with a new optimizer, or with a new sampler that is told its epoch."""
        sampler, last = list(indices.samplers(loader))[-1], self._sampler
        self._sampler, self._runs = sampler, self._runs + (sampler is not last and self.record.was_epoch_set)
        return self._runs + self.job.hook(Beats).optimizers

    def _describe_sampler(self, loader: Any) -> None:
        for sampler in indices.samplers(loader):
            with contextlib.suppress(TypeError):
                self.record.sampler = self.hook.samplers.get(sampler) or self.record.sampler
        told = [each for each in indices.samplers(loader) if hasattr(type(each), "set_epoch")]
        self.record.is_shuffled_by_epoch = bool(told) and all(map(indices.may_shuffle, told))
        for each in told:
            self.hook.count_epochs_set(type(each))

    def _begin(self, loader: Any, begin: Callable[[], Iterator[Any]]) -> Iterator[Any]:
        original = loader.worker_init_fn
        vars(loader)["worker_init_fn"] = self.call(self._start, loader) or original
        try:
            source = begin()
        finally:
            vars(loader)["worker_init_fn"] = original
        if self.record.is_persistent and loader._iterator is not None:
            self._copy = self.call(Copy, loader, self.job.sites)
        return source

    def _start(self, loader: Any) -> Start:
        record, handles = self.record, inherited(Holdings.of(loader, self.job.sites))
        return Start(
            loader.worker_init_fn, (record.key, record.rank, record.epochs), handles, lasts=record.is_persistent
        )

    def received(self, epoch: Epoch, batch: Any) -> None:
        if self.latest and self.latest.is_of(epoch):
            self.latest.note_batch(epoch, batch)
        if self.record.state is State.ENOUGH and now_ms() - self._asked > _ASKING_MS:
            length = batches.length_of(epoch.loader) or epoch.delivered
            left = (now_ms() - self._opened) * (length / epoch.delivered - 1)
            is_sure = now_ms() - self._opened > _PATIENCE_MS / 5  # its first steps are slow
            self._deadline = 0 if is_sure and now_ms() + left > self._deadline else self._deadline
            self._asked, self.record.awaited = now_ms(), self.record.awaited + 1
            self.update()

    def ended(self, epoch: Epoch) -> None:
        if self.latest and self.latest.is_of(epoch):
            self.latest.record.is_finished = True
            self.latest.end()

    def update(self) -> None:
        record = self.record
        is_awaited = (record.lacks_order or record.lacks_second_epoch) and now_ms() < self._deadline
        self.save(State.ENOUGH if is_awaited else State.COMPLETE)


class _Epoch:
    def __init__(self, owner: _Loader, epoch: Epoch, run: int) -> None:
        self._owner, self._epoch, self._loader = owner, weakref.ref(epoch), epoch.loader
        record, self._sampler = owner.record, id(epoch.loader._index_sampler)
        self.record, self._drawn, self._iterator = Pass(run), list[int](), None
        is_compared = world_size() > 1 and not record.trains
        self._share = Share(record.key, record.rank, record.epochs) if is_compared else None
        self._has_all, self._shapes, self._looks = False, Shapes(), 0
        record.passes.append(self.record)
        if not batches.is_stream(epoch.loader):
            owner.hook.drawing[self._sampler] = self

    def is_of(self, epoch: Epoch) -> bool:
        return self._epoch() is epoch

    def note_indices(self, iterator: Any, drawn: Any) -> None:
        is_first, numbers = self._iterator is None, indices.as_numbers(drawn)
        if iterator._num_yielded if is_first else iterator._sampler_iter is not self._iterator:
            return  # it is an earlier epoch's, or a trial's
        self._iterator = iterator._sampler_iter
        self._drawn += numbers
        self.record.head = self._drawn[: indices.HEAD]
        if (share := self._share) and is_first:
            indices.describe_sampler(share, self._loader, len(numbers))
            if order := indices.whole_order(self._iterator, numbers, share.length):
                self._has_all, share.is_whole = True, len(order) > share.length - len(numbers)
                indices.keep_indices(share, order, indices.base_of(self._loader.dataset)[1])
        if len(self._drawn) >= (indices.MOST_DRAWN if share and not self._has_all else indices.HEAD):
            self._stop_drawing()

    def note_batch(self, epoch: Epoch, batch: Any) -> None:
        share, count = self._share, epoch.delivered
        if share and count <= _COMPARED_BATCHES:
            self._shapes |= shapes_of(batch)
            share.batches.append(list(map(fingerprints.fingerprint, fingerprints.fields(batch))))
        if share and count == 1 and not batches.is_stream(self._loader):
            describe_dataset(share, indices.base_of(self._loader.dataset)[0], self._owner.job.sites)
        if count & (count - 1) == 0 and (count <= _COMPARED_BATCHES or self._is_drawing):
            self._save_share()

    def note_model(self, model: Any, inputs: Any) -> None:
        self._looks += 1
        if self._share and not self._share.group and self._looks <= _MODEL_CALLS:
            describe_model(self._share, model, inputs, self._shapes)

    def note_step(self) -> None:
        if self.record.steps < FEWEST_STEPS:
            self.record.steps += 1
            self._owner.call(self._save, self.record.trains)

    @property
    def _is_drawing(self) -> bool:
        return self._owner.hook.drawing.get(self._sampler) is self

    def _stop_drawing(self) -> None:
        if self._is_drawing:
            del self._owner.hook.drawing[self._sampler]

    def end(self) -> None:
        self._stop_drawing()
        self._save(self._owner.record.is_shuffled_by_epoch)

    def _save(self, is_news: bool) -> None:
        """The run goes on for a while after each change to a record."""
        self._save_share()
        if is_news:
            self._owner.update()

    def _save_share(self) -> None:
        if (share := self._share) and self.record.trains:
            if not self._has_all and self._drawn:
                indices.keep_indices(share, self._drawn, indices.base_of(self._loader.dataset)[1])
                share.is_whole = share.length > 0 and self.record.is_finished and share.drawn > 0.9 * share.length
            add_note(self._owner.job.folder, "details", share)
