"""Trying corrections on the running job. Those that gain stay on, so that they hide no other."""

from __future__ import annotations

import contextlib
from statistics import median

from ..device import now_ms
from ..experiments.experiment import Fixable
from ..records import State
from ..spans.estimates import NOTICEABLE, Estimate
from ..spans.profile import Work
from .compiled import Compiler
from .corrections import Correction, corrections
from .feeds import Feed
from .ledger import Outcome, Pause, Remedy
from .pacing import Pacer, Script
from .stretches import Watch, pauses_of
from .watches import FEWEST_STEPS, FIRST_MS

_BLOCKS = (True, False, False, True, True, False)
"""In this order, a steady drift favours neither."""
_MOST_CORRECTIONS = 5
_WORTH_TRYING = 0.05
_EPOCHS = 2


class Trials:
    def __init__(self, pacer: Pacer) -> None:
        self._pacer, self._record, self._job = pacer, pacer.record, pacer.job
        self.repeating, self.kept = contextlib.ExitStack(), contextlib.ExitStack()
        """Closing them undoes it."""

    def repeat(self) -> None:
        """Feed the step the same batches again, so that its loader neither hides a gain nor adds its noise."""
        pacer, record = self._pacer, self._record
        if not record.is_repeated and pacer.may_try(Remedy.REPEATING) and pacer.agree(pacer.feeds.can_repeat()):
            self.repeating.enter_context(pacer.trying(Remedy.REPEATING))
            self.repeating.callback(pacer.feeds.resume)
            self._job.scheduler.disturb()
            pacer.feeds.repeat()
            record.is_repeated = True

    def together(self, estimate: Estimate) -> Script[bool]:
        """Each mistake is put back alone, while the others are corrected. Whether any correction was kept."""
        pacer, record, scheduler = self._pacer, self._record, self._job.scheduler
        found = corrections(self._job, estimate.replay.profile, pacer.moves, pacer.beat.calls)
        found = [each for each in found if pacer.may_try(each.outcome.remedy)]
        record.outcomes += [each.outcome for each in found]
        if chosen := self._promising(found, estimate):
            spans = (estimate.replay.spans[at] for each in chosen for at in each.spans or ())
            # A fix of the loading itself would gain nothing from repeated batches.
            if pacer.agree(not any(each.place.work.is_loading for each in spans)):
                self.repeat()
            record.activity, scheduler.is_corrected = "trying the corrections", True
            self.kept.enter_context(pacer.trying(*(each.outcome.remedy for each in chosen)))
        for each in chosen:
            each.switch(True)
            self.kept.callback(each.switch, False)
        # One that gains nothing goes at once, since two may each be enough. A fix says more than pinning does.
        for each in sorted(chosen, key=lambda each: (each.outcome.remedy is not Remedy.PINNING, -chosen.index(each))):
            yield from self._compare(each)
        for each in found:
            if isinstance(experiment := self._job.experiments.get(each.outcome.probe or 0), Fixable):
                experiment.save(State.DONE)
        scheduler.is_corrected = any(each.outcome.is_kept for each in chosen)
        return scheduler.is_corrected

    def _promising(self, found: list[Correction], estimate: Estimate) -> list[Correction]:
        shares = {}
        for each in found:
            shares[each.name] = 1.0
            if each.spans:
                without, least = estimate.most_gained_without(each.spans)
                each.outcome.most = without - least
                # A gain that would be lost in the step as it is now is left to the estimates.
                is_lost = without - least < _WORTH_TRYING * estimate.replay.measured
                shares[each.name] = 0 if is_lost else 1 - least / without
        best = sorted((name for name in shares if shares[name] >= _WORTH_TRYING), key=lambda name: -shares[name])
        own = {each.name: each for each in found}
        # A rank that lacks one still takes its steps.
        names = self._pacer.agree(best[:_MOST_CORRECTIONS])
        return [own.get(name) or Correction(Outcome(Remedy.FIX, None), bool) for name in names]

    def _compare(self, correction: Correction) -> Script[None]:
        outcome = correction.outcome
        for is_on in _BLOCKS:
            correction.switch(is_on)
            if step := (yield from self._pacer.block()):
                (outcome.corrected if is_on else outcome.without).append(step)
        gains = [1 - corrected / without for corrected, without in zip(outcome.corrected, outcome.without)]
        outcome.is_kept = self._pacer.agree(bool(gains) and median(gains) > NOTICEABLE and min(gains) > 0)
        correction.switch(outcome.is_kept)
        if not outcome.is_kept:
            self._record.trying.remove(outcome.remedy)

    def dynamic_shapes(self, before: list[float]) -> Script[bool]:
        """Whether the job now runs with them. `before` are its steps so far."""
        pacer, compiler = self._pacer, self._job.hook(Compiler)
        outcome = compiler.outcome() if pacer.may_try(Remedy.DYNAMIC_SHAPES) else None
        self._record.outcomes += [outcome] if outcome else []
        line = outcome.line if outcome else None
        if not pacer.agree(outcome is not None and compiler.can_be_dynamic(line)):
            return False
        self.kept.enter_context(pacer.trying(Remedy.DYNAMIC_SHAPES))
        compiler.make_dynamic(line)
        yield
        if (yield from pacer.warm_up()):
            return False
        self._record.activity, watch = "trying dynamic shapes", Watch()
        yield from pacer.watch(watch, lambda spent: spent > FIRST_MS and len(watch.steps) >= FEWEST_STEPS)
        if outcome and (stretch := watch.stretch()):
            outcome.without, outcome.corrected, outcome.is_kept = before, stretch.rounds, True
        return True

    def persistence(self, step_ms: float, spare_ms: float) -> Script[None]:
        """For the loader whose workers take longest to start. Its outcome holds only that share of the step."""
        pacer, record = self._pacer, self._record
        feeds = (each for each in pacer.feeds.feeds.values() if each.loader.num_workers)
        starts = {each.origin.key: _start(each, record.pauses) for each in feeds if not each.loader.persistent_workers}
        slow = [key for key in starts if starts[key] > _WORTH_TRYING * step_ms]
        if (feed := pacer.feeds.feeds.get(pacer.agree(max(slow, key=starts.__getitem__, default="")))) is None:
            return
        outcome = Outcome(Remedy.PERSISTENCE, feed.origin.line, loader=feed.origin)
        outcome.without, outcome.is_unsafe, outcome.is_remade = (
            [_start(feed, record.pauses)],
            feed.has_changed,
            feed.is_remade,
        )
        record.outcomes.append(outcome)
        takes_ms = (1 + _EPOCHS) * step_ms * pacer.feeds.period(feed.origin.key)
        is_left_out = feed.has_changed or feed.is_remade or takes_ms > spare_ms
        if pacer.agree(is_left_out) or not pacer.may_try(Remedy.PERSISTENCE):
            return
        record.activity, feed.settings["persistent_workers"] = "trying persistent workers", True
        self.kept.callback(vars(feed.loader).update, persistent_workers=False)
        self.kept.callback(feed.settings.clear)
        self.kept.enter_context(pacer.trying(Remedy.PERSISTENCE))
        deadline = now_ms() + spare_ms
        yield from self._epochs(feed, 1, deadline)  # which still starts them
        watch = yield from self._epochs(feed, _EPOCHS, deadline)
        outcome.is_unsafe = feed.has_changed
        if now_ms() < deadline:
            outcome.corrected, outcome.is_kept = [_start(feed, pauses_of([watch]))], True

    def _epochs(self, feed: Feed, count: int, deadline: float) -> Script[Watch]:
        last, watch = feed.epochs + count, Watch()
        yield from self._pacer.watch(watch, lambda _: feed.epochs >= last or now_ms() > deadline)
        return watch


def _start(feed: Feed, pauses: list[Pause]) -> float:
    return sum(each.ms for each in pauses if each.place.work is Work.EPOCH_START and each.loader == feed.origin)
