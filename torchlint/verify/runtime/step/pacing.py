"""Letting steps pass, timed or traced. Each method is a generator that yields once for every step."""

from __future__ import annotations

import contextlib
import math
import sys
import time
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

from ..collect.marks import Marker
from ..device import now_ms, rank, world_size
from ..job import Job, Recorder
from ..scheduler import Need
from ..spans.places import Places
from ..spans.profile import Profile
from ..spans.profiling import Lap, Profiler, ScoutingLap
from ..spans.tensors import Moves, Reads
from ..spans.tracing import Tracer
from ..storing import Stored, add_note, claim, load, save
from .beats import Beat, Beats
from .compiled import compilations
from .feeds import KEPT_BATCHES, Feeds
from .ledger import Ledger, Remedy, Stretch
from .sampler import Sampler
from .stretches import Step, Watch, usual_mean
from .whereabouts import Whereabouts

T = TypeVar("T")
Script = Generator[None, None, T]

_CHUNK_MS, _LONGEST_CHUNK = 400, 500
_BLOCK_MS, _SLOW_STEP_MS = 200, 250
_ASKING_MS, _LONGEST_WAIT = 100, 100
_WARM_UP_MS, _CALM_STEPS = 400, 12
_COMPILING_SHARE = 0.55
_PAUSE_MS = 1000
_ATTEMPTS = 3
_DRAINED_MS, _MOST_DRAINED = 700, 8
_SLEPT_MS, _MOST_SLEPT = 900, 4
_AGREEING_MS = _YIELDING_MS = 2000


@dataclass
class Agreed(Stored):
    value: Any


class Pacer(Recorder[Ledger]):
    def __init__(self, job: Job, beat: Beat, key: str) -> None:
        super().__init__(job, Ledger(beat.place), key)
        self.beat, self.usual_ms = beat, max(beat.gap, 0.01)
        self.marker, self.feeds, self.sampler = job.hook(Marker), job.hook(Feeds), job.hook(Sampler)
        self.sampler.places = self._places = Places(job.sites, beat.stack)
        self.tracer, self.moves = Tracer(self._places, job.hook(Beats).loops), Moves()
        self.sampler.whereabouts = Whereabouts() if world_size() > 1 else None
        self.has_missed_a_pause = False
        self._decisions = self._profiles = 0

    def agree(self, value: T) -> T:
        """The first rank to get here decides, so that all do the same at the same step."""
        if world_size() == 1:
            return value
        self._decisions += 1
        folder, name = self.job.folder, f"agreed.{self.record.key}.{self.beat.calls}.{self._decisions}"
        if claim(folder, name):
            save(folder, Agreed(value), name)
        patience = now_ms() + _AGREEING_MS
        while (agreed := load(folder, Agreed, name)) is None and now_ms() < patience:
            time.sleep(0.001)
        return agreed.value if agreed else value

    def may_try(self, remedy: Remedy) -> bool:
        """A correction on one machine gains nothing while it waits for the others, and may put it out of step."""
        is_safe = remedy is Remedy.TRACING or self.job.neighbours.are_all_here()
        return is_safe and remedy.name not in self.job.plan.untried

    @contextlib.contextmanager
    def trying(self, *remedies: Remedy) -> Iterator[None]:
        self.record.trying += remedies
        self.save(self.record.state)
        try:
            yield
        finally:
            self.record.trying = [each for each in self.record.trying if each not in remedies]

    def until(self, is_over: Callable[[], bool]) -> Script[None]:
        """It is asked less and less often, as asking may take longer than a step."""
        count = 0
        while not self.agree(is_over()):
            count = self.agree(min(count + 1, _LONGEST_WAIT, math.ceil(_ASKING_MS / max(self.beat.gap, 0.01))))
            for _ in range(count):
                yield

    def warm_up(self) -> Script[Stretch | None]:
        """If the job never stops compiling, its steps so far."""
        began, first, deadline = now_ms(), self.beat.calls, now_ms() + self.job.left_ms() * _COMPILING_SHARE
        compiled, calm_since = sum(compilations()), first

        def is_warm() -> bool:
            nonlocal compiled, calm_since
            if compiled != (compiled := sum(compilations())):
                calm_since = self.beat.calls
            fewest = _CALM_STEPS if max(compilations(), default=0) > 1 else 1
            return now_ms() - began > _WARM_UP_MS and self.beat.calls - calm_since >= fewest

        self.record.activity = "warming up"
        while not self.agree(is_warm() or now_ms() > deadline):
            yield
        self.usual_ms, steps = max(self.beat.gap, 0.01), self.beat.calls - first
        is_compiling = self.agree(calm_since > first and not is_warm())
        return Stretch([(now_ms() - began) / steps], 0, steps) if is_compiling else None

    def steps(self, count: int, need: Need) -> Script[list[Step]]:
        """Those of them that nothing else disturbed, and in which nothing was compiled."""
        scheduler, feeds, steps = self.job.scheduler, self.feeds, []
        start, is_quiet = self.marker.mark(), need is not Need.STEPS
        for _ in range(count):
            scheduler.take(self, need, is_quiet=is_quiet)
            compiled, wait = sum(compilations()), feeds.wait
            if is_quiet:
                self.sampler.begin(self.usual_ms, start.stream)
            yield
            looks, end = self.sampler.end() if is_quiet else {}, self.marker.mark()
            if scheduler.holds(self) and compiled == sum(compilations()):
                steps.append(Step(self.beat.calls, (start, end), feeds.wait - wait, looks))
            elif compiled == sum(compilations()):
                self._note_missed(end.at - start.at)
            start = end
        scheduler.release(self)
        return steps

    def _note_missed(self, ms: float) -> None:
        self.has_missed_a_pause |= ms > _PAUSE_MS + 5 * self.usual_ms

    def watch(self, watch: Watch, is_enough: Callable[[float], bool]) -> Script[None]:
        """`is_enough` is asked now and then, with the time so far."""
        began, count, need = now_ms(), 1, Need.WATCH
        while True:
            # Few at first, since a host that runs ahead makes the steps seem short.
            count = self.agree(min(2 * count, _LONGEST_CHUNK, math.ceil(_CHUNK_MS / self.usual_ms)))
            watch.steps += (steps := (yield from self.steps(count, need)))
            if not steps and now_ms() - began > _YIELDING_MS:  # a timer that is seldom stopped never has its samples
                need = Need.LOADER
            stretch = watch.stretch()
            self.usual_ms = max(0.01, stretch.step if stretch else self.beat.gap)
            if self.agree(is_enough(now_ms() - began)):
                break
        for each in watch.steps:
            each.resolve(waits=True)

    def block(self) -> Script[float | None]:
        """The mean of a few steps, once a change has settled."""
        first = yield from self.steps(2, Need.STEPS)
        if first and first[-1].resolve(waits=True):
            self.usual_ms = max(0.01, first[-1].ms)
        rounds = math.ceil(_BLOCK_MS / self.usual_ms / KEPT_BATCHES)
        count = min(_LONGEST_CHUNK, KEPT_BATCHES * rounds) if self.usual_ms < _SLOW_STEP_MS else 2
        steps = yield from self.steps(1 + self.agree(count), Need.STEPS)
        steps = [each for each in steps[1:] if each.resolve(waits=True)]  # the first follows the wait above
        self._note_missed(max((each.ms for each in steps), default=0))
        return usual_mean(steps) if steps else None

    @contextlib.contextmanager
    def _profiling(self, step_ms: float) -> Iterator[Profiler]:
        self.record.activity, self._profiles = "timing each line", self._profiles + 1
        with self.trying(Remedy.TRACING), Reads(), self.moves:
            yield Profiler(self.marker, self.tracer, self.switch_off, step_ms, self.feeds.is_of_batch)
        self.job.scheduler.release(self)

    def can_trace(self) -> bool:
        """Another thread's kernels would be taken for those of this one's lines."""
        has_gpu = self.marker.stream() is not None
        return self.agree(self.may_try(Remedy.TRACING) and has_gpu and not self.record.is_shared)

    def _keep(self, profile: Profile) -> Profile:
        profile.name = f"{self.record.key}.{self._profiles}"
        add_note(self.job.folder, "details", profile)
        return profile

    def profile(self, step_ms: float) -> Script[Profile | None]:
        if not self.can_trace():
            return None
        with self._profiling(step_ms) as profiler:
            yield from self._laps(profiler.drained, profiler.drained_lap, _DRAINED_MS, _MOST_DRAINED)
            yield from self._laps(profiler.slept, profiler.sleeping_lap, _SLEPT_MS, _MOST_SLEPT)
        profile = profiler.profile()
        return profile and self._keep(profile)

    def scout(self) -> Script[Profile]:
        """The next step."""
        with self._profiling(self.usual_ms) as profiler:
            yield from self._lap(lap := ScoutingLap(profiler))
        return self._keep(Profile(rank(), "", lap.spans(), [], 1))

    def _lap(self, lap: Lap) -> Script[None]:
        scheduler = self.job.scheduler
        if scheduler.take(self, Need.STEPS):
            self.tracer.begin(lap, sys._getframe())
        try:
            yield
        finally:
            self.tracer.end()

    def _laps(self, laps: list[Any], make: Callable[[], Lap], budget_ms: float, most: int) -> Script[None]:
        began, scheduler = now_ms(), self.job.scheduler
        while True:
            lap, started = make(), now_ms()
            yield from self._lap(lap)
            self._note_missed((now_ms() - started) * lap.is_void)
            lap.is_void |= not scheduler.holds(self) or not lap.order
            laps.append(lap)
            good = sum(not each.is_void for each in laps)
            spent = (now_ms() - began) / budget_ms
            if self.agree(good >= most or (good and spent > (1 if good > 1 else 2)) or len(laps) - good >= _ATTEMPTS):
                return
