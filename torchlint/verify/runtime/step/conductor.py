"""The order in which the step is watched, traced and corrected."""

from __future__ import annotations

import contextlib
import math
import os
import threading
from statistics import mean

from ..collect.loops import Loops
from ..collect.steps import NOTICEABLE_IDLING
from ..device import now_ms
from ..experiments.experiment import Fixable
from ..experiments.variants import to_time_alone
from ..experiments.workers import FlaggedLoader, Workers
from ..job import Hook, Job
from ..records import Outlook, State
from ..spans.estimates import WORTH, Estimate
from ..spans.profile import Profile, Stage
from ..spans.replay import Replay
from . import datasets
from .beats import Beat, Beats
from .compiled import Compiler
from .corrections import Habits
from .feeds import Feeds
from .pacing import Pacer, Script
from .padding import Tokenizers
from .sampler import Sampler
from .trials import Trials
from .watches import Watches

_GIVING_WAY_MS = 6000
_NEARLY_ALL = 0.75
_SAVING_MS = 700
_RESERVED_MS = 10_000


class Account(Hook):
    """Starts a conductor for the step, and another if a later loop turns out to be the step."""

    _conductor: Conductor | None = None
    _count = 0

    def install(self) -> None:
        for each in (Loops, Feeds, Sampler, Compiler, Habits, Tokenizers):
            self.job.hook(each)
        self.job.hook(Beats).on_step = lambda beat: self.call(self._step, beat)
        if hasattr(os, "register_at_fork"):  # or a worker would be traced for good
            os.register_at_fork(after_in_child=lambda: self._conductor.tracer.end() if self._conductor else None)

    def _step(self, beat: Beat) -> None:
        if self._conductor is None or self._conductor.beat is not beat:
            if self._conductor and self._conductor.record.process == os.getpid():
                self._conductor.call(self._conductor.leave)
            self._count += 1
            self._conductor = Conductor(self.job, beat, f"step-{self._count:03}")
        if self._conductor.is_active:
            self._conductor.call(self._conductor.step)


class Conductor(Pacer):
    def __init__(self, job: Job, beat: Beat, key: str) -> None:
        super().__init__(job, beat, key)
        self._watches, self._trials, self._script = Watches(self), Trials(self), self._run()
        self._saved = -math.inf
        self.feeds.begin()
        job.scheduler.released.clear()

    def step(self) -> None:
        if self.marker.is_capturing():
            return
        record, beats, feeds = self.record, self.job.hook(Beats), self.feeds
        feeds.step, feeds.thread = feeds.step + 1, threading.get_ident()
        record.steps, record.trains = self.beat.calls, beats.trains(self.beat)
        record.has_optimizer, record.batch = beats.optimizers > 0, beats.batches.get(self.beat.loop)
        record.is_shared = len(beats.threads) > 1
        if record.activity:
            self.job.scheduler.reserved_until = now_ms() + _RESERVED_MS + 5 * self.beat.gap
        if record.activity and now_ms() - self._saved > _SAVING_MS:
            self._saved = now_ms()
            self.save(State.ENOUGH)
        next(self._script, None)

    def leave(self) -> None:
        """The job goes on as it is written."""
        self.tracer.end()
        with contextlib.suppress(ValueError):  # it is the script that is running
            self._script.close()
        self._trials.kept.close()
        self.job.outlooks.clear()
        self._finish(State.DONE)

    def switch_off(self, error: Exception) -> None:
        super().switch_off(error)
        self.leave()

    def _finish(self, state: State) -> None:
        self._release()
        self.sampler.stop_thread()
        self.record.activity, self.job.scheduler.reserved_until = "", 0
        self.save(state)

    def _release(self) -> None:
        """The step has its own batches again."""
        self._trials.repeating.close()
        self.feeds.forget()

    def _run(self) -> Script[None]:
        record, watches = self.record, self._watches
        record.written = yield from self.warm_up()
        if record.written:  # it goes on compiling, which hides all else
            is_changed = yield from self._trials.dynamic_shapes(record.written.rounds)
            yield from self._look_ahead(None, is_changed=is_changed)
        else:
            yield from watches.first()
            yield from self._correct((yield from self._first_profile()))
        self._release()
        yield from self._await_workers()
        yield from watches.last(is_changed=self.agree(record.last is not None or bool(watches.better_counts())))
        yield from watches.scout()
        yield from self._trials.persistence(watches.latest.step, watches.spare_ms())
        self._time_samples()
        record.side_loaders = self.feeds.side_loaders()
        for each in record.side_loaders:
            epoch_ms = record.whole_step * self.feeds.period(each.origin.key)
            if each.wait < NOTICEABLE_IDLING * record.whole_step or epoch_ms > watches.spare_ms():
                self.job.hook(Workers).pass_over(each.origin.key)
        # A job with an optimizer may be evaluating before it trains.
        self._finish(State.ENOUGH if record.has_optimizer and not record.trains else State.COMPLETE)

    def _first_profile(self) -> Script[Profile | None]:
        record, watches = self.record, self._watches
        if self.agree(watches.is_fed_slowly):
            self._trials.repeat()
        yield from self._give_way()
        stage, profile = yield from self._stage(is_as_watched=not record.is_repeated)
        record.first = stage
        if not record.is_repeated:
            yield from watches.again()
            stage.step, stage.wait = watches.latest.step, watches.latest.wait
        return profile

    def _give_way(self) -> Script[None]:
        """Timers take their samples before anything is traced or corrected."""
        deadline = now_ms() + _GIVING_WAY_MS

        def is_wanted() -> bool:
            others = (each for each in self.job.experiments.values() if not isinstance(each, (Fixable, FlaggedLoader)))
            return now_ms() < deadline and any(each.is_active and not each.record.is_complete for each in others)

        yield from self.until(lambda: not is_wanted())

    def _stage(self, *, is_as_watched: bool) -> Script[tuple[Stage, Profile | None]]:
        watched, blocks = self._watches.latest, []
        for _ in range(0 if is_as_watched else 2):
            blocks.append((yield from self.block()))
        step = mean([each for each in blocks if each] or [watched.step])
        profile = yield from self.profile(step)
        return Stage(profile.name if profile else None, step, 0 if self.record.is_repeated else watched.wait), profile

    def _estimate(self, profile: Profile | None) -> Estimate | None:
        stage, timed_files = self.record.last or self.record.first, {each.path for each in self.job.plan.clocks}
        return Estimate(Replay(profile, stage), timed_files) if profile and stage else None

    def _correct(self, profile: Profile | None) -> Script[None]:
        record, estimate = self.record, self._estimate(profile)
        before = [record.first.step] if record.first and record.is_repeated else self._watches.latest.rounds
        is_changed = yield from self._trials.dynamic_shapes(before)
        if self.agree(estimate is not None) and estimate:
            is_changed |= yield from self._trials.together(estimate)
        yield from self._look_ahead(estimate, is_changed=is_changed)

    def _look_ahead(self, estimate: Estimate | None, *, is_changed: bool) -> Script[None]:
        """Tell the trials of workers what step they have to keep up with."""
        if is_changed:
            self.job.scheduler.is_corrected = True
            self.record.last, profile = yield from self._stage(is_as_watched=False)
            estimate = self._estimate(profile)
        outlook = Outlook(estimate.step, estimate.host) if estimate and estimate.savings else None
        if is_changed or outlook:
            self.job.outlooks.update({each.origin.key: outlook for each in self.feeds.of_step})

    def _await_workers(self) -> Script[None]:
        """A loader that keeps up isn't waited for. If it wants trials after all, they follow the last watch."""
        record, watches, released = self.record, self._watches, self.job.scheduler.released
        keys, loops = [each.origin.key for each in self.feeds.of_step], self.job.hook(Loops)
        is_wanted = record.is_repeated or bool(self.job.outlooks) or watches.is_fed_slowly
        is_wanted = self.agree(is_wanted or any(map(loops.idles, keys)))
        released.update(each for each in keys if is_wanted or loops.is_timed(each))
        if is_wanted:
            record.activity, deadline = "waiting for the trials of workers", now_ms() + self.job.left_ms() * 0.7
            yield from self.until(lambda: all(each.is_complete for each in watches.sweeps()) or now_ms() > deadline)

    def _time_samples(self) -> None:
        """If the step still waits for its loader, with the best count."""
        stretch, sweeps = self._watches.latest, self._watches.sweeps()
        shares = [min(pace.idle_share for pace in each.paces) for each in sweeps if each.paces]
        readiness = [each for feed in self.feeds.of_step for each in feed.readiness]
        self.record.keeps_up = sum(readiness) > _NEARLY_ALL * len(readiness)
        if self.feeds.of_step and max([stretch.wait / stretch.step, *shares]) > WORTH:
            self.job.scheduler.disturb()
            if (loader := to_time_alone(self.feeds.of_step[0].loader, self.job)) is not None:
                self.record.samples = datasets.sample_costs(loader, self.job.plan)
