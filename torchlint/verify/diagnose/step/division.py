"""Putting the parts together, so that they add up to the step."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from torchlint.account import Cause
from torchlint.costs import SlowRank
from torchlint.verify.diagnose.step import estimated, paused, tried
from torchlint.verify.diagnose.step.evidence import Evidence, Item, weighed
from torchlint.verify.diagnose.step.lag import Lag
from torchlint.verify.diagnose.step.loading import loading
from torchlint.verify.runtime.spans.estimates import NOTICEABLE, WORTH
from torchlint.verify.runtime.spans.profile import Work

_UNBLAMED = (Cause.OTHER, Cause.LAUNCHING)
_MOST_OF_A_STEP = 0.99


class Division:
    def __init__(self, evidence: Evidence, lag: Lag | None = None) -> None:
        self.evidence, ledger, written = evidence, evidence.ledger, evidence.written
        trials, estimates, pauses = (list(each.items(evidence)) for each in (tried, estimated, paused))
        fed = loading(evidence, wait := _wait(evidence))
        left = written.step - wait
        left -= _share_out(trials, left - ledger.last.step if ledger.last else 0)
        left -= _share_out(estimates, min(left, evidence.stage.step - evidence.least) if evidence.stage else 0)
        self.shared = sum(each.ms - each.gain for each in pauses)
        """What rarer work adds to a step once it is corrected."""
        self.least = fed.least + self.shared
        """The step with every gain."""
        # Rarer work that a correction shortens too belongs to the largest of them.
        if measured := [each for each in (*fed.items, *trials) if each.is_measured]:
            max(measured, key=lambda each: each.gain).ms += sum(each.saved for each in ledger.pauses)
        pauses = [each for each in pauses if not _is_taken_in(each, estimates, evidence)]
        self.items = _joined([*fed.items, *trials, *estimates, *pauses, *_the_rest(evidence, left)])
        self.step = sum(each.ms for each in self.items)
        if lag:
            self._blame_the_rank(lag)

    def _blame_the_rank(self, lag: Lag) -> None:
        """Its lines may be a part already. Otherwise their time is among what no line is blamed for."""
        evidence, gain = self.evidence, lag.share * self.step
        top = [row for row, _ in evidence.by_row(lag.weights)[:1]]
        known = (
            each for each in self.items if each.observe and top == [row for row, _ in evidence.by_row(each.weights)[:1]]
        )
        if item := next(known, None):
            if item.cause is not Cause.HOST_WORK or 2 * gain < item.gain:  # it names the cause better
                return
        else:
            item, rest = Item(Cause.SLOW_RANK, lag.weights), [each for each in self.items if each.cause in _UNBLAMED]
            item.ms = item.gain = min(gain, sum(each.ms for each in rest), _MOST_OF_A_STEP * self.least)
            self.least -= item.gain
            if not self.is_worth(item):
                self.least += item.gain
                return
            left = 1 - item.ms / sum(each.ms for each in rest)
            for each in rest:
                each.ms *= left
            self.items = _joined([*self.items, item])
        item.cause, item.detail = Cause.SLOW_RANK, f"rank {lag.rank}"
        item.observe = lambda: evidence.cost(SlowRank, item, rank=lag.rank)

    def is_worth(self, item: Item) -> bool:
        """A finding."""
        return item.gain >= max(WORTH * (self.least + item.gain), 0 if item.is_measured else NOTICEABLE * self.step)

    def total(self, *causes: Cause) -> float:
        return sum(each.ms for each in self.items if each.cause in causes)


def _wait(evidence: Evidence) -> float:
    """The loader's part, unless a profile holds it. A host that waits for a batch may have a busy GPU."""
    written, first = evidence.written, evidence.first
    if first is None:
        return min(written.wait, written.step)
    return max(0, min(written.wait, written.step - first.step)) if evidence.ledger.is_repeated else 0


def _share_out(items: list[Item], ms: float) -> float:
    """Gains overlap, so each has its proportion of what they gain together."""
    total = sum(each.gain for each in items)
    for each in items:
        each.ms = max(0, ms) * each.gain / total if total else 0
    return sum(each.ms for each in items)


def _is_taken_in(pause: Item, estimates: list[Item], evidence: Evidence) -> bool:
    """Host work that an evaluation shares with the step is one mistake."""
    top = [row for row, _ in evidence.by_row(pause.weights)[:1]]
    for each in estimates if pause.cause is Cause.HOST_WORK else ():
        if each.cause is Cause.HOST_WORK and any(row in top for row, _ in evidence.by_row(each.weights)):
            each.weights, each.ms, each.gain = each.weights + pause.weights, each.ms + pause.ms, each.gain + pause.gain
            return True
    return False


def _the_rest(evidence: Evidence, ms: float) -> Iterator[Item]:
    """What no finding corrects."""
    replay = evidence.estimate.replay if evidence.estimate else evidence.as_written
    if replay is None:
        yield Item(Cause.OTHER, [], ms=ms)
        return
    removed = {at for each in evidence.estimate.savings for at in each.removed} if evidence.estimate else set()
    on_gpu = [(each.place, replay.gpu_ms(at)) for at, each in enumerate(replay.spans) if at not in removed]
    for cause, is_upload in ((Cause.COMPUTING, False), (Cause.UPLOADS, True)):
        weights = [each for each in on_gpu if (each[0].work is Work.UPLOAD) == is_upload]
        yield (item := Item(cause, weights, ms=min(ms, sum(weight for _, weight in weights))))
        ms -= item.ms
    fetches = {at for at, each in enumerate(replay.spans) if each.place.work.is_loading}
    if not evidence.ledger.is_repeated and evidence.estimate and fetches:
        yield (
            item := Item(Cause.LOADING, weighed(replay, fetches), ms=min(ms, evidence.estimate.gain_without(fetches)))
        )
        ms -= item.ms
    for item in estimated.lesser(evidence):
        item.ms, item.gain = min(ms, item.gain), 0
        ms -= item.ms
        yield item
    yield Item(Cause.LAUNCHING, [], ms=ms)


def _joined(items: list[Item]) -> list[Item]:
    """One part for each cause that no line is blamed for. Computing comes first, and then the costliest."""
    joined: dict[object, Item] = {}
    for item in items:
        is_general = item.cause in (Cause.COMPUTING, Cause.LAUNCHING, Cause.OTHER)
        if (known := joined.setdefault(item.cause if is_general else item, item)) is not item:
            joined[item.cause] = replace(known, weights=known.weights + item.weights, ms=known.ms + item.ms)
    return sorted(joined.values(), key=lambda each: (each.cause is not Cause.COMPUTING, -each.ms))
