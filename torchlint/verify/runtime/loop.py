"""The job's own loop over a loader: its steps as written, and then fed by other worker counts."""

from __future__ import annotations

import math
import statistics
import threading
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

from . import batches
from .errors import describe
from .loaders import must_fork, safe_length, timed_alone, variant_of
from .marks import Mark, Marker
from .phases import FEWEST_ROUNDS, NOTICEABLE_IDLING, Phase, best_of, most_workers, next_count, overall_ms
from .plan import DONE, ENOUGH, SLOW_LOADERS, Record, read_record
from .probe import Probe, Stage, now_ms, torch, world_size

_WATCHING_MS, _TRYING_MS = 1500, 2000
_LONGEST_MS = 70_000
_SAVING_MS = 500
_AT_ONCE_MS = 50
_ALONE_MS = 2000
_LOADER_BOUND = 0.25
"""A loop that waits for this share of its time runs at its loader's own rate."""


class Loop(Probe):
    """It outlasts an epoch, and a loader that is made again for each one."""

    def __init__(self, stage: Stage, name: str, marker: Marker, loader: Any, **details: Any) -> None:
        super().__init__(stage, name, "loop", phases=[], **details)
        self.record.update(
            workers=loader.num_workers,
            pinned=bool(loader.pin_memory),
            is_forked_instead=must_fork(loader),
        )
        self.marker = marker
        self.phase: Phase | None = None
        self.workers: int | None = None
        """The count that feeds the job, if it isn't the one that is written."""
        self._deadline = math.inf
        self._saved = self._polled = 0.0
        self._drawn = 0
        self._disturbances = stage.disturbances

    def iterate(self, loader: Any, begin: Callable[[], Iterator[Any]]) -> Iterator[Any]:
        if self.is_active and self.phase is None:
            self._watch(loader)
        return Batches(self, loader, begin)

    def _share(self) -> float:
        """The other probes get the rest of the time, in a job that is faster by then."""
        return 0.5 if self.stage.waiting() > ("probe" in self.record) else 0.8

    def _watch(self, loader: Any) -> None:
        buffered = loader.num_workers * (loader.prefetch_factor or 0)
        self.phase = Phase(loader.num_workers, length_of(loader), _WATCHING_MS, buffered=buffered)

    def drew(self, loader: Any, asked: Mark | None) -> None:
        stage = self.stage
        self._drawn += 1
        stage.beat(has_stepped=self._drawn > 1)
        if self._drawn == 2:  # the first step may have compiled for minutes
            self._deadline = now_ms() + min(_LONGEST_MS, stage.left_ms() * self._share())
        if self.phase is None or asked is None:
            self._follow()
            return
        self.phase.add((asked, self.marker.mark()))
        trying = stage.trying
        if trying is not None and trying is not self and stage.is_reserved:
            self.phase.void()  # the other loader's trial changes this one's steps
            return
        if self._disturbances != stage.disturbances:
            self._disturbances = stage.disturbances
            self.phase.void()
        stage.reserve(self, now_ms() - asked.at)
        if self.phase.is_complete or now_ms() > self._deadline:
            self._advance(loader, self.phase)
        elif now_ms() - self._saved > _SAVING_MS:
            self._publish(ENOUGH)

    def _follow(self) -> None:
        """A step waits for every rank's batch, so the others try what rank 0 does."""
        if self._process is None and now_ms() - self._polled > _SAVING_MS / 5 and world_size() > 1:
            self._polled = now_ms()
            self.workers = (read_record(self.stage.folder, self._name) or {}).get("using")

    def _advance(self, loader: Any, phase: Phase) -> None:
        figures, phases = phase.figures(), self.record["phases"]
        if phase.rounds >= (FEWEST_ROUNDS if phases else 1):
            phases.append(figures)
        if not phase.is_complete:
            self._finish(loader, is_cut_short=True)
        elif (count := self._next_count(loader)) is None:
            self._finish(loader)
        else:
            self.workers, self.phase = count, Phase(count, length_of(loader), _TRYING_MS)
            self._publish(ENOUGH)

    def _next_count(self, loader: Any) -> int | None:
        written, *trials = self.record["phases"]
        is_idling = written["idle_share"] >= NOTICEABLE_IDLING
        if SLOW_LOADERS not in self.stage.plan.watched and "probe" not in self.record:
            return None
        if not is_idling and (trials or "probe" not in self.record):  # one trial, for a finding that reading made
            return None
        if is_stream(loader) and world_size() > 1:
            self.record["obstacle"] = "restarting a stream would put the ranks out of step; run it as a single rank"
            return None
        return next_count(written, trials, most_workers())

    def _finish(self, loader: Any, *, is_cut_short: bool = False) -> None:
        phases = self.record["phases"]
        best = best_of(phases[1:]) if len(phases) > 1 else None
        self.phase = self.stage.trying = None
        self.workers = best["workers"] if best and overall_ms(best) < overall_ms(phases[0]) else None
        for each in phases:
            each["alone"] = _rate_alone(each)
        if best and best["alone"] is None and not is_cut_short:
            self.disturb()
            best["alone"] = timed_alone(variant_of(loader, best["workers"], loader.pin_memory), _ALONE_MS).get("steady")
        self.record["is_cut_short"] = is_cut_short
        self._publish(DONE)
        if (sweep := self.stage.probes.get(self.record.get("probe", ""))) is not None:
            sweep.save(DONE)

    def give_up_trials(self, loader: Any, obstacle: str) -> None:
        if self.is_active:
            self.record["obstacle"] = obstacle
            self._finish(loader)
        self.workers = None

    def ended(self) -> None:
        """The epoch is over, and the job may be too."""
        if (
            self.phase
            and not self.record["phases"]
            and self.phase.rounds >= FEWEST_ROUNDS
            and now_ms() - self._saved > _SAVING_MS / 5
        ):
            self.record["unfinished"] = self.phase.figures()
            self._publish(ENOUGH)

    def _publish(self, state: str) -> None:
        is_trying = state != DONE and self.workers is not None
        doing = (
            f"trying {self.workers} worker{'s' * (self.workers != 1)}" if is_trying else f"watching step {self._drawn}"
        )
        is_own_thread = threading.current_thread() is threading.main_thread()
        self.record.update(using=self.workers, drawn=self._drawn, doing=doing, is_in_main_thread=is_own_thread)
        self.save(state)
        self._saved = now_ms()


def _rate_alone(phase: Record) -> list[float] | None:
    """What a batch takes the loader, where the loop's own steps show that."""
    is_bound = statistics.median(phase["waited"]) > _LOADER_BOUND * statistics.median(phase["steps"])
    rate: list[float] | None = phase["waited"] if not phase["workers"] else phase["steps"] if is_bound else None
    return rate


def is_stream(loader: Any) -> bool:
    return isinstance(loader.dataset, torch().utils.data.IterableDataset)


def length_of(loader: Any) -> int | None:
    return safe_length(loader if is_stream(loader) else loader._index_sampler)


def _iterator_of(variant: Any) -> Iterator[Any]:
    """A subclass's own may finish each batch. torchdata's would load and keep the job's place in the epoch."""
    kinds = (each for each in type(variant).__mro__ if not each.__module__.startswith("torchdata."))
    make = next(vars(each)["_get_iterator"] for each in kinds if "_get_iterator" in vars(each))
    batches: Iterator[Any] = make(variant)
    return batches


class _Rest:
    """A sampler's epoch from some batch on. Every rank must take as many steps as it would have."""

    def __init__(self, sampler: Any, start: int) -> None:
        self._sampler, self._start = sampler, start

    def __iter__(self) -> Iterator[Any]:
        return islice(self._sampler, self._start, None)


class Batches:
    """What the job gets for its loader's iterator."""

    def __init__(self, loop: Loop, loader: Any, begin: Callable[[], Iterator[Any]]) -> None:
        self._loop, self._loader, self._begin = loop, loader, begin
        self._delivered = 0
        self._first: Any = None
        self._asked = loop.marker.mark() if loop.phase else None
        self._start()
        self._started = now_ms()

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_batches"), name)

    def __len__(self) -> int:
        return len(self._loader)

    def __iter__(self) -> Batches:
        return self

    def __next__(self) -> Any:
        loop = self._loop
        if self._asked and now_ms() - self._started > _AT_ONCE_MS:
            self._asked = None  # the workers started while the job did something else
        asked, self._asked = self._asked or (loop.marker.mark() if loop.phase else None), None
        if loop.workers != self._workers:
            self._start()
        try:
            batch = next(self._batches)
        except StopIteration:
            loop.ended()
            raise
        except Exception as error:
            if self._workers is None:
                raise
            return self._without_trials(f"with {self._workers} workers the loader fails with {describe(error)}")
        if self._repeats_the_first(batch):
            return self._without_trials("each worker would deliver the whole stream; shard it with `get_worker_info()`")
        self._delivered += 1
        loop.drew(self._loader, asked)
        return batch

    def _repeats_the_first(self, batch: Any) -> bool:
        first, self._first = self._first, None
        if first is _AWAITED:
            self._first = [batch]
        try:
            return isinstance(first, list) and batches.are_equal(first[0], batch)
        except Exception:  # such as sparse tensors
            return False

    def _without_trials(self, obstacle: str) -> Any:
        self._loop.give_up_trials(self._loader, obstacle)
        return next(self)

    def _start(self) -> None:
        loop, loader = self._loop, self._loader
        self._workers = workers = loop.workers
        if loop.phase is not None:
            loop.phase.begin()
        self._batches: Iterator[Any] = iter(())  # ends the earlier workers
        if workers is None and not self._delivered:
            self._batches = self._begin()
            return
        variant = variant_of(loader, loader.num_workers if workers is None else workers, loader.pin_memory)
        if not is_stream(loader):
            name = "sampler" if loader.batch_sampler is None else "batch_sampler"
            vars(variant)[name] = _Rest(getattr(loader, name), self._delivered)
        self._first = _AWAITED if is_stream(loader) and (workers or 0) > 1 else None
        try:
            self._batches = _iterator_of(variant)
        except Exception as error:
            if workers is None:
                raise
            loop.give_up_trials(loader, f"{workers} workers can't be started: {describe(error)}")
            self._start()


_AWAITED = object()
