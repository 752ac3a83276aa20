"""Watching every loader of the job, wherever it is made."""

from __future__ import annotations

import functools
import sys
import weakref
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any, NamedTuple

from . import gpu_batches
from .loaders import ORIGIN, CollateProbe, LoaderProbe, WorkerSweep, safe_length
from .loop import Batches, Loop, is_stream
from .marks import Marker
from .plan import GPU_BATCHES
from .probe import Stage, is_in_loader_worker
from .sites import Sites, outwards, record_name


class Origin(NamedTuple):
    """The innermost line of the project that made a loader, or that called the library which did."""

    name: str
    site: tuple[str, int]
    callee: str
    library: str | None


class LoaderWatch:
    def __init__(self, stage: Stage, sites: Sites, marker: Marker) -> None:
        self._stage, self._sites, self._marker = stage, sites, marker
        self._loops: dict[str, Loop] = {}
        self._checked: set[str] = set()
        self._origins: dict[int, tuple[Any, Origin]] = {}
        """By the dataset's identity, for the copies that frameworks make."""

    def attach(self, kind: Any) -> None:
        construct, iterate = kind.__init__, kind.__iter__

        @functools.wraps(construct)
        def noting_origin(loader: Any, *args: Any, **kwargs: Any) -> None:
            construct(loader, *args, **kwargs)
            vars(loader)[ORIGIN] = self._origin_of(loader, sys._getframe(1))

        @functools.wraps(iterate)
        def watched(loader: Any) -> Any:
            origin = vars(loader).get(ORIGIN)
            if origin is None or is_in_loader_worker():
                return iterate(loader)
            return self._iterate(loader, Origin(*origin), lambda: iterate(loader))

        kind.__init__, kind.__iter__ = noting_origin, watched

    def _origin_of(self, loader: Any, caller: FrameType) -> tuple[Any, ...] | None:
        """A plain tuple, since the job may pickle its loader."""
        frames = [each for each in outwards(caller) if not _is_constructing(each, loader)]
        own = [each for each in frames if self._sites.path_of(each)]
        if not own:
            return None
        library = frames[: frames.index(own[0])]
        if library and (earlier := self._earlier_origin(loader.dataset)):
            return tuple(earlier)
        rows = [self._sites.row_of(each) for each in own]
        # One line may make the training loader and the validation loader.
        traits = type(loader.dataset).__name__, type(loader.sampler).__name__, loader.num_workers, loader.batch_size
        size = None if is_stream(loader) else safe_length(loader.dataset)
        identity = rows, [each.f_code.co_name for each in library], traits, size
        package = library[-1].f_globals.get("__name__", "").partition(".")[0] if library else None
        callee = library[-1].f_code.co_name if library else type(loader).__name__
        origin = Origin(record_name("loop", identity), rows[0], callee, package)
        self._remember(loader.dataset, origin)
        return tuple(origin)

    def _remember(self, dataset: Any, origin: Origin) -> None:
        key = id(dataset)
        try:
            self._origins[key] = weakref.ref(dataset, lambda _: self._origins.pop(key, None)), origin
        except TypeError:  # a list, which must not be kept alive; only the latest one is known
            self._origins = {each: held for each, held in self._origins.items() if held[0] is not None}
            self._origins[key] = None, origin

    def _earlier_origin(self, dataset: Any) -> Origin | None:
        held = self._origins.get(id(dataset)) or self._origins.get(id(getattr(dataset, "dataset", None)))
        return held[1] if held else None

    def _iterate(self, loader: Any, origin: Origin, begin: Callable[[], Iterator[Any]]) -> Iterator[Any]:
        stage, watched = self._stage, self._stage.plan.watched
        flagged = {n: p for n, p in stage.probes.items() if isinstance(p, LoaderProbe) and p.stands_for(loader)}
        sweep = next((n for n, each in flagged.items() if isinstance(each, WorkerSweep)), None)
        is_known = any(isinstance(each, CollateProbe) for each in flagged.values())
        if GPU_BATCHES in watched and not is_known and origin.name not in self._checked:
            self._checked.add(origin.name)
            begin = self._checking(loader, origin, begin)
        if origin.name not in self._loops:
            if not watched and sweep is None:
                return begin()
            details = {**origin._asdict(), **({} if sweep is None else {"probe": sweep})}
            self._loops[origin.name] = Loop(stage, details.pop("name"), self._marker, loader, **details)
        return self._loops[origin.name].iterate(loader, begin)

    def _checking(self, loader: Any, origin: Origin, begin: Callable[[], Iterator[Any]]) -> Callable[[], Iterator[Any]]:
        return lambda: _Checked(begin(), lambda: gpu_batches.measure(self._stage, self._sites, loader, origin.site))


def _is_constructing(frame: FrameType, loader: Any) -> bool:
    """A subclass's constructor, or a library's wrapper around one."""
    names = frame.f_code.co_varnames[: frame.f_code.co_argcount]
    is_possible = names and frame.f_code.co_name in ("__init__", "wrapper", "noting_origin")
    return bool(is_possible) and frame.f_locals.get(names[0]) is loader


class _Checked:
    """A loader's iterator, whose first batch is looked at."""

    __getattr__ = Batches.__getattr__

    def __init__(self, batches: Iterator[Any], on_gpu_data: Callable[[], None]) -> None:
        self._batches = batches
        self._on_gpu_data: Callable[[], None] | None = on_gpu_data

    def __len__(self) -> int:
        return len(self._batches)  # type: ignore[arg-type]

    def __iter__(self) -> _Checked:
        return self

    def __next__(self) -> Any:
        on_gpu_data, self._on_gpu_data = self._on_gpu_data, None
        try:
            batch = next(self._batches)
        except Exception as error:
            if on_gpu_data and gpu_batches.is_crash_of_gpu_data(error):
                on_gpu_data()
            raise
        if on_gpu_data and gpu_batches.is_on_gpu(batch):
            on_gpu_data()
        return batch
