"""The part of the step that waits for its batches: what more workers save, and what they leave."""

from __future__ import annotations

from statistics import median
from typing import NamedTuple

from torchlint.account import Cause
from torchlint.costs import CostlySample
from torchlint.verify.diagnose.step.evidence import Evidence, Item
from torchlint.verify.runtime.collect.steps import NOTICEABLE_IDLING
from torchlint.verify.runtime.records import Origin
from torchlint.verify.runtime.spans.profile import Place

_MOST_OF_A_BATCH = 0.3


class Loading(NamedTuple):
    items: list[Item]
    least: float
    """The usual step with these corrected too."""


def loading(evidence: Evidence, wait: float) -> Loading:
    """`wait` is the loader's part of the step as written."""
    ledger, origin, stage = evidence.ledger, evidence.ledger.loader, evidence.stage
    is_estimate = evidence.is_estimate
    fed = ledger.fed or (None if ledger.last or is_estimate else evidence.written)
    least = fed.step if fed and not is_estimate else evidence.least
    if origin is None:
        return Loading([], least)
    sweep, verdict = evidence.workers(origin)
    paces = [each for each in sweep.paces if each.steps] if sweep else []
    best = min(
        paces[:1] + ([sweep.paces[sweep.best]] if sweep and sweep.best else []),
        key=lambda each: each.overall,
        default=None,
    )
    left = 0.0
    if best and sweep and (sweep.is_estimate or (sweep.best and not ledger.fed)):
        left = min(best.overall - evidence.least, median(best.waits)) if best.idle_share >= NOTICEABLE_IDLING else 0
        least = evidence.least if sweep.is_estimate else best.overall - left
    elif fed and stage and ledger.is_repeated and not is_estimate:
        left = max(0, min(fed.step - stage.step, fed.wait))
        least = fed.step - left
    here = [(Place((origin.line,)), 1.0)]
    more = Item(Cause.LOADING, here, paces[0].overall - best.overall if best else 0)
    more.steps = verdict.steps if verdict else None
    more.is_measured = not (sweep and sweep.is_estimate)
    samples = Item(Cause.LOADING, here, max(0, left), min(wait, max(0, left)) if more.gain else wait)
    more.ms = wait - samples.ms
    if best and sweep and sweep.is_complete and not sweep.is_timed_out and not sweep.problem:
        _as_costly_sample(samples, origin, best.workers, evidence)
    return Loading([more, samples], least)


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
