"""Watching the step untouched: as it is written, and at the end with its corrections."""

from __future__ import annotations

from ..collect.batches import prefetched
from ..collect.loops import Loops
from ..device import now_ms
from ..experiments.workers import trials_key
from ..records import Sweep, load_records
from ..scheduler import Need
from ..spans.estimates import WORTH
from ..spans.profile import Work
from .ledger import Stretch, idle_ms
from .pacing import Pacer, Script
from .stretches import Watch, pauses_of

FIRST_MS = 800
"""Enough for a short job to get its lines timed before it ends."""
FEWEST_STEPS = 3
LONGEST_MS = 25_000
_SURE_MS, _PATIENCE_MS, _WHOLE_MS = 3000, 6000, 12_000
_BUDGET_MS, _BUDGET_STEPS = 48_000, 48
_MOST_STEPS = 4000
_FED_SHARE = 0.05


class Watches:
    def __init__(self, pacer: Pacer) -> None:
        self._pacer, self._record, self._feeds = pacer, pacer.record, pacer.feeds
        self._began = now_ms() - pacer.beat.calls * pacer.beat.gap
        self._watches: list[Watch] = []
        self._written: Watch | None = None

    @property
    def is_fed_slowly(self) -> bool:
        written = self._record.written
        return written is not None and written.wait > _FED_SHARE * written.step

    @property
    def latest(self) -> Stretch:
        stretch = self._record.fed or self._record.written
        assert stretch is not None, "nothing follows a first watch that timed no step"
        return stretch

    def spare_ms(self) -> float:
        """How long rarer work may still be waited for, so that the run takes about a minute at most."""
        budget = max(_BUDGET_MS, _BUDGET_STEPS * self.latest.step)
        return min(LONGEST_MS, max(_SURE_MS, self._began + budget - now_ms()))

    def sweeps(self) -> list[Sweep]:
        """Every rank's, of the loaders that feed the step."""
        keys = (trials_key(each.origin) for each in self._feeds.of_step)
        return [each for key in keys for each in load_records(self._pacer.job.folder, key) if isinstance(each, Sweep)]

    def _tried(self) -> list[Sweep]:
        return [each for each in self.sweeps() if each.best and not each.is_estimate]

    def better_counts(self) -> list[int]:
        """Of workers, which the job has kept from its trials."""
        return [each.better.workers for each in self._tried() if each.better]

    def _workers(self) -> int:
        return max(self.better_counts() or [each.loader.num_workers for each in self._feeds.of_step], default=0)

    def _new(self) -> Watch:
        feeds = self._feeds.of_step
        self._record.loader = feeds[0].origin if feeds else None
        self._watches.append(Watch(self._workers()))
        return self._watches[-1]

    def _note(self, *, is_as_written: bool = True) -> None:
        record, stretch = self._record, self._watches[-1].stretch()
        record.pauses, whereabouts = pauses_of(self._watches), self._pacer.sampler.whereabouts
        record.stays = whereabouts.stays() if whereabouts else []
        if stretch and is_as_written:  # the watch that has seen most
            is_same = self._written is self._watches[-1]
            if is_same or record.written is None or stretch.count >= record.written.count:
                record.written, self._written = stretch, self._watches[-1]
        elif stretch:
            record.fed = stretch

    def first(self) -> Script[None]:
        """Its loaders are timed to the end meanwhile, since feeding the step otherwise would spoil that."""
        pacer, watch, feeds = self._pacer, self._new(), self._feeds.of_step
        piled_up = max((prefetched(each.loader) for each in feeds), default=0)

        def is_enough(spent: float) -> bool:
            self._note()
            keeps_up = not self.is_fed_slowly and spent > _PATIENCE_MS and len(watch.steps) > 2 * piled_up
            is_known = all(pacer.job.hook(Loops).is_known(each.origin.key) for each in feeds)
            fewest = FEWEST_STEPS - (pacer.usual_ms > FIRST_MS)
            return spent > FIRST_MS and len(watch.steps) >= fewest and (is_known or keeps_up)

        self._record.activity = "watching the step"
        yield from pacer.watch(watch, is_enough)
        # Without the workers' head start from the warm-up.
        if self.is_fed_slowly:
            watch.steps = [each for each in watch.steps if each.number > piled_up] or watch.steps
        self._note()

    def again(self) -> Script[None]:
        """For a surer figure, before a correction changes it."""
        self._record.activity = "watching the step"
        if self._pacer.agree(self.latest.step * self.latest.count < _SURE_MS / 2):
            yield from self._pacer.steps(1, Need.WATCH)
            watch = self._new()
            yield from self._pacer.watch(watch, lambda spent: spent > _SURE_MS or len(watch.steps) > _MOST_STEPS)
            self._note()

    def last(self, *, is_changed: bool) -> Script[None]:
        """The faster the corrected steps are, the sooner they meet rarer work."""
        pacer, record = self._pacer, self._record
        record.activity = "watching for work that only some steps do"
        is_new = is_changed or record.is_repeated or bool(self._tried()) or not self._watches
        yield from pacer.steps(pacer.agree(2 + self._workers() if is_new else 1), Need.WATCH)
        watch = self._new() if is_new else self._watches[-1]
        watch.is_corrected, spare_ms = is_changed, self.spare_ms()

        def is_enough(spent: float) -> bool:
            self._note(is_as_written=not is_changed)
            # One sight of a pause doesn't say how often it comes. That is worth most time if it may be a mistake.
            unsure = [each for each in record.pauses if each.count < FEWEST_STEPS and not each.is_regular]
            is_awaited = pacer.has_missed_a_pause and sum(each.ms for each in record.pauses) < WORTH * self.latest.step
            if is_awaited or idle_ms(unsure) > WORTH * self.latest.step:
                return spent > spare_ms
            whole_ms = _WHOLE_MS + _SURE_MS * (sum(each.ms for each in unsure) > WORTH * self.latest.step)
            is_long = now_ms() - self._began > whole_ms and (spent > _SURE_MS or not is_new)
            return is_long or len(watch.steps) > _MOST_STEPS

        yield from pacer.watch(watch, is_enough)
        self._note(is_as_written=not is_changed)

    def scout(self) -> Script[None]:
        """A look at an idle GPU can't tell host work from tiny kernels, so the next such pause is traced."""
        pacer, record = self._pacer, self._record
        idle = [each for each in record.pauses if each.place.work is Work.PLAIN and each.is_regular]
        steps = None
        if idle_ms(idle) > WORTH / 2 * self.latest.step:
            steps = (idle[0].last - pacer.beat.calls - 1) % round(idle[0].period)
        steps = pacer.agree(steps if steps is not None and steps * self.latest.step < self.spare_ms() / 2 else None)
        if steps is not None and pacer.can_trace():
            for _ in range(steps):
                yield
            record.scouted = (yield from pacer.scout()).name
