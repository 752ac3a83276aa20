"""The one patch of `DataLoader`: where each loader is made, and each epoch's batches, for the hooks that listen."""

from __future__ import annotations

import contextlib
import functools
import sys
import weakref
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

from ..device import is_in_loader_worker, now_ms
from ..job import Hook
from ..records import Origin
from ..sites import key_for, outwards
from ..storing import dumps, loads
from .batches import length_of

ORIGIN = "_torchlint_origin"
"""A watched loader's attribute. It is text, since the job may pickle its loader."""
_AT_ONCE_MS = 50


class Listener(Hook):
    """One of `Epochs.listeners` is told of each `opened` epoch, and one of an epoch's `listeners` of the rest."""

    def opened(self, epoch: Epoch) -> None:
        """Before its workers start."""

    def asked(self, epoch: Epoch) -> None: ...
    def received(self, epoch: Epoch, batch: Any) -> None: ...
    def failed(self, epoch: Epoch, error: Exception) -> None: ...
    def ended(self, epoch: Epoch) -> None: ...


class Epoch:
    """What the job gets for its loader's iterator."""

    def __init__(self, loader: Any, origin: Origin, begin: Callable[[], Iterator[Any]]) -> None:
        self.loader, self.origin, self.begin = loader, origin, begin
        self.listeners: list[Listener] = []
        self.delivered = 0
        self.source: Any = None
        """The iterator. An experiment may put another in its place."""
        self.is_aside = False
        """It is of a loader that feeds the step, but feeds none, as in an evaluation on the training set."""
        self.batch: Any = None
        """While the listeners are told of it. An experiment may put another in its place."""
        self._started = 0.0

    def start(self) -> Iterator[Any]:
        if self.source is None:
            self.source = self.begin()
        self._started = now_ms()
        return self if self.listeners else self.source

    @property
    def is_late(self) -> bool:
        """Whether the job did something else between starting it and asking for the first batch."""
        return not self.delivered and now_ms() - self._started > _AT_ONCE_MS

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "source"), name)

    def __len__(self) -> int:
        return len(self.loader)

    def __iter__(self) -> Epoch:
        return self

    def _tell(self, event: str, *details: Any) -> None:
        for each in tuple(self.listeners):
            each.call(getattr(each, event), self, *details)

    def __next__(self) -> Any:
        self._tell("asked")
        source = self.source
        try:
            batch = next(source)
        except StopIteration:
            self._tell("ended")
            raise
        except Exception as error:
            self._tell("failed", error)
            if self.source is source:
                raise
            return next(self)  # it was an experiment's iterator that failed
        self.delivered += 1
        self.batch = batch
        self._tell("received", batch)
        batch, self.batch = self.batch, None
        return batch


class Epochs(Hook):
    def install(self) -> None:
        self.listeners: list[Listener] = []
        self._keys: dict[str, list[object]] = {}
        self._origins: dict[int, tuple[Any, Origin]] = {}
        """By the dataset's identity, for the copies that frameworks make."""
        self.on_import("torch.utils.data", lambda data: self._patch(data.DataLoader))
        self.on_import("torchdata.stateful_dataloader", lambda data: self._patch(data.StatefulDataLoader))

    def _patch(self, kind: Any) -> None:
        construct, iterate = kind.__init__, kind.__iter__

        @functools.wraps(construct)
        def noting_origin(loader: Any, *args: Any, **kwargs: Any) -> None:
            construct(loader, *args, **kwargs)
            self.call(self._note_origin, loader, sys._getframe(1))

        @functools.wraps(iterate)
        def watched(loader: Any) -> Any:
            epoch = self.call(self._open, loader, lambda: iterate(loader))
            return iterate(loader) if epoch is None else epoch.start()

        kind.__init__, kind.__iter__ = noting_origin, watched

    def _open(self, loader: Any, begin: Callable[[], Iterator[Any]]) -> Epoch | None:
        if ORIGIN not in vars(loader) or is_in_loader_worker():
            return None
        epoch = Epoch(loader, loads(vars(loader)[ORIGIN]), begin)
        for each in tuple(self.listeners):
            each.call(each.opened, epoch)
        return epoch

    def _note_origin(self, loader: Any, caller: FrameType) -> None:
        frames = [each for each in outwards(caller) if not _is_constructing(each, loader)]
        lines = list(map(self.job.sites.line_of, frames))
        if (line := next(filter(None, lines), None)) is None:
            return
        library = frames[: lines.index(line)]
        dataset = loader.dataset
        held = self._origins.get(id(dataset)) or self._origins.get(id(getattr(dataset, "dataset", None)))
        if library and held:
            origin = held[1]
        else:
            key = self._key(loader, [*filter(None, lines), *(each.f_code.co_name for each in library)])
            package = library[-1].f_globals.get("__name__", "").partition(".")[0] if library else None
            origin = Origin(key, line, library[-1].f_code.co_name if library else type(loader).__name__, package)
            self._remember(dataset, origin)
        vars(loader)[ORIGIN] = dumps(origin)

    def _key(self, loader: Any, stack: list[object]) -> str:
        """One line may make several loaders. They are numbered, since their data sets may differ from rank to rank."""
        traits = [type(loader.dataset), type(loader.sampler), loader.num_workers, loader.batch_size, length_of(loader)]
        known = self._keys.setdefault(key := key_for("loader", stack), [])
        if traits not in known:
            known.append(traits)
        return f"{key}-{known.index(traits)}"

    def _remember(self, dataset: Any, origin: Origin) -> None:
        key = id(dataset)
        with contextlib.suppress(TypeError):
            self._origins[key] = weakref.ref(dataset, lambda _: self._origins.pop(key, None)), origin
            return
        # A list, which must not be kept alive. Only the latest one is known.
        self._origins = {each: held for each, held in self._origins.items() if held[0] is not None}
        self._origins[key] = None, origin


def _is_constructing(frame: FrameType, loader: Any) -> bool:
    """Whether it is a subclass's constructor, or a library's wrapper around one."""
    names = frame.f_code.co_varnames[: frame.f_code.co_argcount]
    is_possible = names and frame.f_code.co_name in ("__init__", "wrapper", "noting_origin")
    return bool(is_possible) and frame.f_locals.get(names[0]) is loader
