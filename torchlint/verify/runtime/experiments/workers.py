"""Other counts of workers: in the job's own loop, and for a flagged loader whose loop may not run, in an empty one."""

from __future__ import annotations

import contextlib
import math
import threading
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from statistics import median
from typing import Any

from ..collect import batches
from ..collect.epochs import Epoch, Epochs, Listener
from ..collect.loops import WARM_UP_STEPS, Loop, Loops, MeteredLoop, WrittenLoop
from ..collect.marks import Marker
from ..collect.steps import FEWEST_ROUNDS, NOTICEABLE_IDLING, ROUNDS, StepMeter
from ..device import now_ms, torch, world_size
from ..errors import describe
from ..job import Job
from ..missing import Missing
from ..plan import Kind
from ..records import Origin, Outlook, Pace, State, Sweep, load_records
from ..storing import Stored, claim, load, save
from .loaders import LoaderExperiment
from .sweeps import add_pace, most_workers, next_count, stand_in_loop, sweep_alone, time_alone
from .variants import must_fork, resumed, to_time_alone, variant_of

_TRYING_MS = _ALONE_MS = 2000
_POLL_MS = 100
_LATE_TRIALS_MS = 30_000
_ELECTION_MS, _ELECTION_STEPS = 1000, 3
"""How long a rank waits for the others' steps as written."""
_LOADER_BOUND = 0.25
"""A loop that waits for this share of its time runs at its loader's own rate."""


@dataclass
class Count(Stored):
    """What the leading rank feeds its loop with, if that isn't the count that is written."""

    workers: int | None


class FlaggedLoader(LoaderExperiment[Sweep]):
    record_type = Sweep
    _trainer: Any = None

    @classmethod
    def prepare(cls, job: Job) -> None:
        job.hook(Epochs if job.plan.alone else Workers)

    def watch(self, value: Any) -> None:
        if isinstance(value, (Missing, torch().utils.data.DataLoader)) or self.job.plan.alone:
            super().watch(value)
        else:
            self._trainer = value

    def stands_for(self, loader: Any) -> bool:
        """Also for that of a library's trainer, which holds the dataset and makes the loader later."""
        held = getattr(self._trainer, "__dict__", {}).values()
        return super().stands_for(loader) or any(each is loader.dataset for each in (self._trainer, *held))

    def made(self, loader: Any) -> None:
        """Unless the whole job is watched, sweep at once, so that the rest of the program needn't work."""
        if not self.job.plan.hooks:
            sweep_alone(self, _variants(loader, lambda: next_count(self.record, most_workers(self.job))))
            error = self.record.paces[0].error
            self.record.problem = error and f"the loader fails with {error}"
        self.save(State.COMPLETE if self.record.paces else State.ENOUGH)

    def iterating(self, loader: Any) -> None:
        if self.record.problem:  # the dataset may have been completed since
            self.made(loader)


class Workers(Listener):
    def install(self) -> None:
        self._trials: dict[str, _Trials] = {}
        self._loops = self.job.hook(Loops)
        self.job.hook(Epochs).listeners.append(self)

    def opened(self, epoch: Epoch) -> None:
        candidates = (each for each in self.job.experiments.values() if isinstance(each, FlaggedLoader))
        flagged = next((each for each in candidates if each.stands_for(epoch.loader)), None)
        trials = self._trials.get(epoch.origin.key)
        if trials or flagged or self.name() in self.job.plan.hooks:
            loop = self._loops.watch(epoch)
            trials = self._trials[epoch.origin.key] = trials or _Trials(loop, flagged)
            trials.call(trials.opened, epoch)

    def pass_over(self, key: str) -> None:
        """For a loader whose next epoch isn't worth waiting for."""
        if trials := self._trials.get(key):
            trials.call(trials.pass_over)


class _Trials(MeteredLoop[Sweep]):
    """A step waits for every rank's batch. So the rank that idles most chooses the counts, and the others follow."""

    is_quiet = False

    def __init__(self, loop: WrittenLoop, flagged: FlaggedLoader | None) -> None:
        origin, probe = loop.record.origin, flagged.record.probe if flagged else None
        self._loop, self._flagged = loop, flagged
        self._workers: int | None = None
        self._feeding: weakref.WeakKeyDictionary[Epoch, int | None] = weakref.WeakKeyDictionary()
        self._first: list[Any] | None = None
        """Holds a stream's first batch until its second has come."""
        self._polled, self._election = -math.inf, math.inf
        self._is_leading = False
        self._epochs, self._written_in = 0, 1
        """How many epochs have begun, and in which the written count was timed."""
        self._lasting: tuple[Any, Any] | None = None
        super().__init__(loop.job, Sweep(Kind.WORKERS, origin=origin, is_in_job=True), trials_key(origin), probe)
        self.call(self.save, State.ENOUGH)

    def opened(self, epoch: Epoch) -> None:
        super().opened(epoch)
        self._epochs += 1
        self._feed(epoch)

    def asked(self, epoch: Epoch) -> None:
        super().asked(epoch)
        if self.meter and (self.meter.is_complete or self.meter.has_had_its_share(epoch.delivered)):
            self._end_trial(epoch.loader, self.meter, is_timed_out=False)
        elif self.meter and now_ms() > self._loop.deadline:
            self._end_trial(epoch.loader, self.meter, is_timed_out=True)
        elif not self._is_leading and not self._loop.is_active and now_ms() - self._polled > _POLL_MS:
            self._polled = now_ms()
            self._lead_or_follow(epoch.loader)
        self._feed(epoch)

    def received(self, epoch: Epoch, batch: Any) -> None:
        super().received(epoch, batch)
        if self._first == []:
            self._first = [batch]
        elif self._first:
            (first,), self._first = self._first, None
            with contextlib.suppress(Exception):  # such as sparse tensors
                if batches.are_equal(first, batch):
                    self._stop(epoch, "each worker would deliver the whole stream; shard it with `get_worker_info()`")

    def failed(self, epoch: Epoch, error: Exception) -> None:
        if workers := self._feeding.get(epoch):
            self._stop(epoch, f"with {workers} workers the loader fails with {describe(error)}")

    def ended(self, epoch: Epoch) -> None:
        """The job may be over too, so a trial that has its rounds doesn't wait for more."""
        super().ended(epoch)
        if self.meter and self.meter.rounds >= ROUNDS:
            self._end_trial(epoch.loader, self.meter, is_timed_out=False)

    def pass_over(self) -> None:
        if not self._flagged and not self._is_leading:
            self._loop.finish()
            self.finish()

    def _feed(self, epoch: Epoch) -> None:
        """Give an epoch the count that is being tried."""
        loader, workers = epoch.loader, self._workers
        if self._feeding.get(epoch) == workers:
            return
        self._first = [] if batches.is_stream(loader) and (workers or 0) > 1 else None
        if self.meter and epoch.source is not None:
            self.meter.begin()
        self._feeding[epoch], epoch.source = workers, iter(())  # ends the earlier workers
        try:
            variant = variant_of(loader, workers or loader.num_workers, loader.pin_memory)
            if loader.persistent_workers and not epoch.delivered:
                epoch.source = iter(self._persistent(loader, variant))
            else:
                epoch.source = resumed(variant, epoch.delivered)
        except Exception as error:
            if workers is None:
                epoch.source = epoch.begin()
            else:
                self._stop(epoch, f"{workers} workers can't be started: {describe(error)}")

    def _persistent(self, loader: Any, variant: Any) -> Any:
        """The same copy for every epoch, since it is the loader that keeps its workers."""
        if (
            self._lasting is None
            or self._lasting[0] is not loader
            or self._lasting[1].num_workers != variant.num_workers
        ):
            vars(variant)["persistent_workers"], self._lasting = True, (loader, variant)
        return self._lasting[1]

    def _stop(self, epoch: Epoch, problem: str) -> None:
        self.record.problem, self._is_leading = problem, True
        self._use(None)
        self.finish()
        self._feed(epoch)

    def switch_off(self, error: Exception) -> None:
        """The job goes on with its own count."""
        self.is_off, self.meter, self._workers = True, None, None
        for epoch in list(self._feeding):
            self._feed(epoch)
        super().switch_off(error)
        if self._is_leading:
            self._use(None)

    def _use(self, workers: int | None) -> None:
        self._workers = workers
        save(self.job.folder, Count(workers), self.record.key)

    def _lead_or_follow(self, loader: Any) -> None:
        scheduler = self.job.scheduler
        if scheduler.is_reserved and self._loop.record.key not in scheduler.released:
            # The time that the step's account takes isn't lost to the trials.
            self._loop.deadline = max(self._loop.deadline, now_ms() + min(_LATE_TRIALS_MS, self.job.left_ms() * 0.8))
            return
        if self.is_active:
            self._elect(loader)
        if not self._is_leading and world_size() > 1 and (count := load(self.job.folder, Count, self.record.key)):
            self._workers = count.workers

    def _elect(self, loader: Any) -> None:
        own, sweep = self._loop.record.pace, self.record
        is_revisit, outlook = self._loop.record.key in self.job.outlooks, self.job.outlooks.get(self._loop.record.key)
        sweep.is_timed_out = now_ms() > self._loop.deadline
        if own is None or sweep.is_timed_out:
            self.finish()
            return
        self._election = min(self._election, now_ms() + max(_ELECTION_MS, _ELECTION_STEPS * own.overall))
        loops = load_records(self.job.folder, self._loop.record.key)
        idling = [each.pace.idle_share for each in loops if isinstance(each, Loop) and each.pace and each.is_complete]
        if len(idling) < world_size() and now_ms() < self._election:
            return
        is_worth_it = own.idle_share >= NOTICEABLE_IDLING or self._flagged is not None or is_revisit
        if is_worth_it and batches.is_stream(loader) and world_size() > 1:
            self.give_up("restarting a stream would put the ranks out of step; run it as a single rank")
        elif is_worth_it and own.idle_share >= max(idling, default=0) and claim(self.job.folder, sweep.key):
            self._is_leading, sweep.is_forked_instead = True, must_fork(loader)
            sweep.is_in_main_thread = threading.current_thread() is threading.main_thread()
            sweep.is_revisit = is_revisit
            if not self.job.neighbours.are_all_here():
                self._sweep_ahead(loader, outlook or Outlook(max(0.01, median(own.steps) - median(own.waits)), 0))
            elif not is_revisit:
                add_pace(sweep, _with_own_rate(own))
                self._try(loader, next_count(sweep, most_workers(self.job)))
            elif outlook:
                self._sweep_ahead(loader, outlook)
            else:  # its steps as written had other mistakes
                self._try(loader, loader.num_workers)
        else:
            self.finish()

    def _next_count(self) -> int | None:
        """One trial is enough to clear a flagged loader that the loop doesn't wait for."""
        paces = self.record.paces
        is_wanted = paces and (paces[0].idle_share >= NOTICEABLE_IDLING or (self._flagged and len(paces) == 1))
        return next_count(self.record, most_workers(self.job)) if is_wanted else None

    def _written_again(self) -> int | None:
        """The first epoch may have filled a cache, which would count as the gain of whatever was tried later."""
        is_doubtful = self._written_in == 1 < self._epochs and self.record.better
        return self.record.paces[0].workers if is_doubtful else None

    def _sweep_ahead(self, loader: Any, outlook: Outlook) -> None:
        """The job's own loop can't show how many workers it needs, as it has other mistakes, or other machines."""
        sweep = self.record
        if (loader := to_time_alone(loader, self.job)) is None:
            self.give_up("its sampler can't be run on one of several machines alone; run the job on one")
            return
        sweep.is_estimate, sweep.activity = True, "trying workers at the corrected step's pace"
        sweep_alone(self, _variants(loader, self._next_count), stand_in_loop(outlook))
        for pace in filter(lambda each: each.steps, sweep.paces):
            _with_own_rate(pace)
        self.finish()

    def _end_trial(self, loader: Any, meter: StepMeter, *, is_timed_out: bool) -> None:
        sweep = self.record
        # One round of the first trial can confirm a finding. It can't clear one, or choose between counts.
        if meter.rounds >= (FEWEST_ROUNDS if sweep.best else 1):
            pace = _with_own_rate(meter.pace())
            if self._workers:
                add_pace(sweep, pace)
            else:
                sweep.paces[:1] = [pace]
        sweep.is_timed_out = is_timed_out
        self._try(loader, None if is_timed_out else self._next_count() or self._written_again())

    def _try(self, loader: Any, count: int | None) -> None:
        sweep = self.record
        if count is not None:
            self._use(None if count == loader.num_workers else count)
            self._written_in = self._written_in if self._workers else self._epochs
            variant = variant_of(loader, count, loader.pin_memory)
            self.meter = StepMeter(variant, self.job.hook(Marker).mark, _TRYING_MS, WARM_UP_STEPS)
            sweep.activity = f"trying {count} worker{'s' * (count != 1)}"
            self.save(State.ENOUGH)
            return
        best = sweep.paces[sweep.best] if sweep.best else None
        self._use(sweep.better.workers if sweep.better else None)
        if best and not best.alone and not sweep.is_timed_out:
            self.job.scheduler.disturb()
            best.alone = time_alone(variant_of(loader, best.workers, loader.pin_memory), _ALONE_MS).steps
        self.finish()

    def save(self, state: State) -> None:
        super().save(state)
        if state is State.DONE and self._flagged:
            self._flagged.save(State.DONE)


def trials_key(origin: Origin) -> str:
    return f"{origin.key}-trials"


def _variants(loader: Any, following: Callable[[], int | None]) -> Iterator[Any]:
    """From the count that is written. Each of the others is chosen once the one before is timed."""
    count = loader.num_workers
    while count is not None:
        yield variant_of(loader, count, loader.pin_memory)
        count = following()


def _with_own_rate(pace: Pace) -> Pace:
    """With what a batch takes the loader, where the loop's own steps show that."""
    is_bound = median(pace.waits) > _LOADER_BOUND * median(pace.steps)
    pace.alone = pace.waits if not pace.workers else pace.steps if is_bound else []
    return pace
