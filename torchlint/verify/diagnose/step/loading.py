"""The part of the step that waits for its batches: what more workers save, and what they leave."""

from __future__ import annotations

from statistics import median
from typing import NamedTuple

from torchlint.account import Cause
from torchlint.costs import CostlySample
from torchlint.results import Verdict
from torchlint.verify.diagnose.step.evidence import Evidence, Item
from torchlint.verify.runtime.collect.steps import NOTICEABLE_IDLING
from torchlint.verify.runtime.records import Origin, Pace, Sweep
from torchlint.verify.runtime.spans.profile import Place, Work

_MOST_OF_A_BATCH = 0.3
_HANDING_OVER_MS = 5
"""What taking any batch from a worker may cost, however cheap and small its samples are."""


class Loading(NamedTuple):
    items: list[Item]
    least: float
    """The usual step with these corrected too."""


def loading(evidence: Evidence, wait: float) -> Loading:
    """`wait` is the loader's part of the step as written."""
    origin = evidence.ledger.loader
    sweep, verdict = evidence.workers(origin) if origin else (None, None)
    written, best = _written_and_best(sweep)
    least, left = _with_the_best(evidence, best, is_better=best is not written)
    if origin is None:
        return Loading([], least)
    here = [(Place((origin.line,)), 1.0)]
    more = Item(Cause.LOADING, here, written.overall - best.overall if written and best else 0)
    more.steps, more.is_measured = verdict.steps if verdict else None, not (sweep and sweep.is_estimate)
    samples = Item(Cause.LOADING, here, left, min(wait, left) if more.gain else wait)
    more.ms = wait - samples.ms
    is_settled = sweep and sweep.is_complete and not sweep.is_timed_out and not sweep.problem
    if evidence.ledger.keeps_up and left < _HANDING_OVER_MS:
        samples.gain, samples.detail, least = 0, "handing batches over", least + left
    elif best and is_settled and (verdict is None or verdict.verdict is not Verdict.NOT_VERIFIED):
        _as_costly_sample(samples, origin, best.workers, evidence)
    return Loading([more, samples], least)


def _written_and_best(sweep: Sweep | None) -> tuple[Pace | None, Pace | None]:
    if sweep is None or not sweep.paces or not sweep.paces[0].steps:
        return None, None
    return sweep.paces[0], sweep.better or sweep.paces[0]


def _with_the_best(evidence: Evidence, best: Pace | None, *, is_better: bool) -> tuple[float, float]:
    """The corrected step if its batches came at once, and what it still waits for them."""
    ledger, stage = evidence.ledger, evidence.stage
    if evidence.is_estimate:
        if best is None or best.idle_share < NOTICEABLE_IDLING:
            return evidence.least, 0
        # The trials of a short epoch hold its start, which is a part of its own.
        starts = sum(each.ms for each in ledger.pauses if each.place.work is Work.EPOCH_START)
        return evidence.least, max(0, min(best.overall - evidence.least, median(best.waits)) - starts)
    if ledger.fed is None and best and is_better:  # the run ended before its last watch
        return best.overall, 0
    if ledger.fed is None and ledger.last:
        return evidence.least, 0
    fed = ledger.fed or evidence.written
    left = max(0, min(fed.step - stage.step, fed.wait)) if stage and ledger.is_repeated else 0
    return fed.step - left, left


def _as_costly_sample(item: Item, origin: Origin, workers: int, evidence: Evidence) -> None:
    """The dataset's lines are named where they take a good part of what a worker spends on a batch."""
    ledger, share = evidence.ledger, None
    weights = [(each.place, each.ms) for each in ledger.samples]
    total, rows = sum(ms for _, ms in weights), evidence.by_row(weights)
    spent = (item.gain + evidence.least) * workers or item.gain
    if rows and total >= _MOST_OF_A_BATCH * spent:
        item.weights, share = weights, rows[0][1] / total
    loader = evidence.context.row(origin.line)
    item.observe = lambda: evidence.cost(CostlySample, item, loader=loader, workers=workers, share=share)
