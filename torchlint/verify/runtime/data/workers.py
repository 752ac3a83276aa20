"""Watching one of a loader's workers from inside, for its first batches."""

from __future__ import annotations

import builtins
import functools
import sys
from collections.abc import Callable
from types import CodeType, FrameType
from typing import Any

from ..collect import fingerprints
from ..collect.holdings import Holdings
from ..device import now_ms, torch
from ..job import Hook, Job
from ..patching import wrap
from ..plan import HOOKS_NAME
from ..storing import add_note
from .assignments import made_at, seeded_at, stored_in
from .generators import Tracked, global_generators, is_generator
from .handles import Inherited
from .records import Handle, WorkerReport

_BATCHES = 4
_SAMPLES, _SAMPLES_BY_FIELD = 2048, 64
_PROFILED_CALLS = 30_000
_SAMPLING_MS = 100
_USES = ("__getitem__", "__array__", "get", "begin", "cursor", "read", "grab", "set", "send", "recv")
"""How the names of a handle's methods begin, other than those that only ask about it."""


class Start:
    """Takes the place of a loader's `worker_init_fn` while its workers start."""

    def __init__(self, original: Any, epoch: tuple[str, int, int], handles: list[Inherited], *, lasts: bool) -> None:
        self.original, self.epoch, self.handles, self.lasts = original, epoch, handles, lasts

    def __getstate__(self) -> dict[str, Any]:
        """A worker that isn't forked inherits no handle."""
        return {**vars(self), "handles": []}

    def __call__(self, worker: int) -> None:
        if self.original is not None:
            self.original(worker)
        if hooks := getattr(builtins, HOOKS_NAME, None):
            watch = Worker(hooks.job, self, WorkerReport(*self.epoch, worker))
            watch.call(watch.install)


class Worker(Hook):
    def __init__(self, job: Job, start: Start, report: WorkerReport) -> None:
        super().__init__(job)
        self._start, self._report = start, report
        self._batches, self._calls, self._sampling_ms, self._is_over = 0, 0, 0.0, False
        self._tracked: dict[int, Tracked] = {}
        self._codes: set[CodeType] = set()
        self._profiler = functools.partial(self.call, self._profile)

    def install(self) -> None:
        self._dataset = torch().utils.data.get_worker_info().dataset
        self._is_stream = isinstance(self._dataset, torch().utils.data.IterableDataset)
        wrap(torch().utils.data, "_DatasetKind.create_fetcher", self._create)

    def _create(self, original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        """A persistent worker comes here for each epoch, and a dataset may have a loader of its own."""
        if kwargs or args[1] is not self._dataset or self._tracked:
            return original(*args, **kwargs)
        self._collate = args[3]
        self.call(self._begin)
        fetcher = original(*args)
        fetcher.fetch = functools.partial(self._fetch, fetcher, fetcher.fetch)
        if self._is_stream:
            fetcher.collate_fn = functools.partial(self._collating, fetcher.auto_collation)
        return fetcher

    def _begin(self) -> None:
        for name, generator in global_generators().items():
            line = functools.partial(seeded_at, self._start.original, name, self.job.sites)
            self._tracked[id(generator)] = Tracked(generator, name, line, is_global=True)
        self._find_generators()
        self._handles = {id(each.held.value): each for each in self._start.handles}
        if (self._start.lasts or self._handles) and sys.getprofile() is None:
            self._owners = {id(each.value) for each in self._holdings.held}
            sys.setprofile(self._profiler)

    def _find_generators(self) -> None:
        self._holdings = holdings = Holdings([self._dataset, self._collate], self.job.sites)
        for held in holdings.held:
            if id(held.value) not in self._tracked and is_generator(held.value):
                line = functools.partial(made_at, held.links, holdings)
                self._tracked[id(held.value)] = Tracked(held.value, repr(held.path), line, is_global=False)

    def _profile(self, frame: FrameType, event: str, argument: Any) -> None:
        """Notes the code that runs, and the handles whose methods it calls."""
        code = frame.f_code
        if event == "call":
            name, receiver = code.co_name, frame.f_locals.get(code.co_varnames[0]) if code.co_argcount else None
            if (receiver is not None and id(receiver) in self._owners) or self.job.sites.path_of(code.co_filename):
                self._codes.add(code)
        elif event == "c_call":
            name, receiver = getattr(argument, "__name__", ""), getattr(argument, "__self__", None)
        else:
            return
        if id(receiver) in self._handles and name.startswith(_USES):
            self._handles[id(receiver)].note_call()
        self._calls += 1
        if self._calls > _PROFILED_CALLS:
            sys.setprofile(None)

    def _collating(self, is_batched: bool, samples: Any) -> Any:
        if self._wants_samples:
            self.call(self._note_samples, samples if is_batched else [samples])
        return self._collate(samples)

    @property
    def _wants_samples(self) -> bool:
        count = len(self._report.samples)
        return self._is_stream and count < (_SAMPLES if self._sampling_ms < _SAMPLING_MS else _SAMPLES_BY_FIELD)

    def _note_samples(self, samples: list[Any]) -> None:
        report, began = self._report, now_ms()
        for sample in samples:
            fields = list(fingerprints.fields(sample))
            prints = list(map(fingerprints.fingerprint, fields))
            report.samples.append(fingerprints.of_all(prints))
            if len(report.fields) < _SAMPLES_BY_FIELD:
                report.fields.append([None if isinstance(each, str) else mark for each, mark in zip(fields, prints)])
        self._sampling_ms += now_ms() - began

    def _fetch(self, fetcher: Any, original: Callable[[Any], Any], index: Any) -> Any:
        try:
            batch = original(index)
        except StopIteration:
            self.call(self._note_batch, True)
            raise
        finally:
            if not self._batches and sys.getprofile() is self._profiler:
                sys.setprofile(None)
        self.call(self._note_batch, getattr(fetcher, "ended", False))
        return batch

    def _note_batch(self, is_last: bool) -> None:
        report = self._report
        if self._is_over:
            return
        self._batches += 1
        if self._batches <= _BATCHES:
            self._look()
        self._is_over = is_last or (self._batches >= _BATCHES and not self._wants_samples)
        if self._is_over or self._batches & (self._batches - 1) == 0:  # it may be ended at any moment
            add_note(self.job.folder, "details", report)

    def _look(self) -> None:
        report, handles = self._report, self._start.handles
        for tracked in self._tracked.values():
            tracked.note_batch()
        if self._batches == 1:
            self._find_generators()  # those that are made on first use
            written = {name for each in self._codes for name in stored_in(each, self.job.sites)}
            keys = {
                each for code in self._codes for each in code.co_consts if isinstance(each, str) and each.isidentifier()
            }
            report.reads = sorted(keys.union(*(each.co_names for each in self._codes)) - written)
        report.draws = [each.draws for each in self._tracked.values() if each.draws]
        for each in handles:
            each.look()
        report.handles = [
            Handle(repr(each.held.path), each.kind, made_at(each.held.links, self._holdings), each.is_file)
            for each in handles
            if each.is_used
        ]
