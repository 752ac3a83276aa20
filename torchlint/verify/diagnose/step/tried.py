"""The parts of the step whose correction was tried on the job."""

from __future__ import annotations

from collections.abc import Iterator
from statistics import median

from torchlint.account import Cause
from torchlint.costs import AnomalyMode, BlockingUpload, Collection, EmptiedCache, Padding, Recompiles
from torchlint.verify.diagnose.step.evidence import Evidence, Item, weighed
from torchlint.verify.runtime.spans.profile import Place, Work
from torchlint.verify.runtime.spans.replay import Replay
from torchlint.verify.runtime.step.ledger import Outcome, Remedy

_HABITS = {
    Remedy.KEPT_CACHE: (Cause.HOST_WORK, EmptiedCache),
    Remedy.NO_COLLECTION: (Cause.HOST_WORK, Collection),
    Remedy.NO_DEBUGGING: (Cause.DEBUGGING, AnomalyMode),
}


def items(evidence: Evidence) -> Iterator[Item]:
    for outcome in evidence.ledger.outcomes:
        if outcome.remedy is not Remedy.PERSISTENCE:
            yield _item(outcome, evidence)


def _gain_of(outcome: Outcome) -> float:
    return median(outcome.without) - median(outcome.corrected) if outcome.corrected and outcome.without else 0


def _item(outcome: Outcome, evidence: Evidence) -> Item:
    line = outcome.line or (outcome.loader and outcome.loader.line)
    gain = max(0, _gain_of(outcome)) if outcome.is_kept else 0
    item = Item(Cause.HOST_WORK, [(Place((line,)), 1)] if line else [], gain, outcome=outcome, is_measured=True)
    if outcome.remedy in _HABITS:
        item.cause, kind = _HABITS[outcome.remedy]
        item.observe = lambda: evidence.cost(kind, item)
    elif outcome.remedy is Remedy.PINNING and (replay := evidence.as_written):
        _as_uploads(item, outcome, replay, evidence)
    elif outcome.remedy is Remedy.TRIMMING:
        columns, used = outcome.figures
        is_tokenizer = evidence.context.row(outcome.line) is not None
        if outcome.loader:  # as the line that holds the rest
            item.weights.append((Place((outcome.loader.line,)), 0))
        item.cause, item.detail = Cause.PADDING, f"{used:,} of {columns:,} columns used"
        figures = {"columns": columns, "used": used, "is_tokenizer": is_tokenizer}
        item.observe = lambda: evidence.cost(Padding, item, **figures)
    elif outcome.remedy is Remedy.DYNAMIC_SHAPES:
        _as_recompiling(item, outcome, evidence)
    return item


def _as_uploads(item: Item, outcome: Outcome, replay: Replay, evidence: Evidence) -> None:
    spans = {at: each for at, each in enumerate(replay.spans) if each.place.work is Work.UPLOAD}
    largest = max(spans.values(), key=lambda each: each.size)
    origin = outcome.loader if largest.is_of_batch else None
    loader, is_in_library = evidence.context.row(origin.line) if origin else None, bool(largest.place.function)
    item.cause, item.weights = Cause.UPLOADS, weighed(replay, spans)
    if is_in_library and origin and loader:  # the choice was the loader's
        item.weights = [(Place((origin.line,)), 1)]
    item.observe = lambda: evidence.cost(
        BlockingUpload,
        item,
        size=round(sum(each.size * replay.runs[at] for at, each in spans.items())),
        is_pinned=largest.is_pinned,
        is_blocking=any(each.is_blocking for each in spans.values()),
        loader=loader,
        is_in_library=is_in_library,
        calls=tuple(row for each in spans.values() if not each.place.function for row in evidence.rows(each.place)[:1]),
    )


def _as_recompiling(item: Item, outcome: Outcome, evidence: Evidence) -> None:
    count, limit = outcome.figures
    is_at_limit = count > limit
    item.cause, item.detail = Cause.RECOMPILING, "past its limit" if is_at_limit else f"{count} times"
    facts = {"count": min(count, limit), "is_at_limit": is_at_limit, "reason": outcome.reason}
    item.observe = lambda: evidence.cost(Recompiles, item, **facts)
    if is_at_limit and not outcome.is_kept:
        item.notes.append(
            f"`torch.compile` has reached its limit of recompilations, and dynamic shapes don't help: {outcome.reason}."
        )
