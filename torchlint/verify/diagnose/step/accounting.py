"""Putting the parts together, so that they add up to the step, and judging each by the job's gain."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from torchlint.account import Account, Cause, LineCost, Part
from torchlint.results import Measurement, Steps, Verdict, Verification, Wording
from torchlint.verify.diagnose.comparisons import NOISY
from torchlint.verify.diagnose.diagnosis import Accounted, Caveat, Conclusion, Observed, Share, Tried
from torchlint.verify.diagnose.step import estimated, paused, tried
from torchlint.verify.diagnose.step.evidence import Evidence, Item, weighed
from torchlint.verify.diagnose.step.loading import loading
from torchlint.verify.diagnose.sweeps import WITH_THE_OTHERS
from torchlint.verify.diagnose.verdicts import unjudged, with_conditions
from torchlint.verify.runtime.spans.estimates import NOTICEABLE, WORTH
from torchlint.verify.runtime.spans.profile import Work
from torchlint.verify.runtime.step.ledger import Remedy

_ON_THE_GPU = (Cause.PADDING, Cause.RECOMPILING)
_BOUND_BY_LAUNCHES = 0.4
_LEAST_LINE = 0.005
_LABELS = {
    Remedy.PINNING: "pinned, non-blocking",
    Remedy.TRIMMING: "without the padding",
    Remedy.DYNAMIC_SHAPES: "with dynamic shapes",
}


def conclusions(evidence: Evidence) -> Iterator[Conclusion]:
    ledger, written, first = evidence.ledger, evidence.written, evidence.first
    wait = max(0, min(written.wait, written.step - first.step)) if first and ledger.is_repeated else 0
    wait = wait if first else min(written.wait, written.step)
    trials, estimates, pauses = (list(each.items(evidence)) for each in (tried, estimated, paused))
    fed = loading(evidence, wait)
    left = written.step - wait
    last = ledger.last.step if ledger.last else left - sum(each.gain for each in trials)
    left -= _share_out(trials, min(left, left - last))
    left -= _share_out(estimates, min(left, evidence.stage.step - evidence.least) if evidence.stage else 0)
    shared = sum(each.ms - each.gain for each in pauses)
    step, least = written.step + sum(each.ms for each in pauses), fed.least + shared
    if cure := max(
        (each for each in (*fed.items, *trials) if each.is_measured), key=lambda each: each.gain, default=None
    ):
        saved = sum(each.saved for each in ledger.pauses)
        cure.ms, step = cure.ms + saved, step + saved
    pauses = [each for each in pauses if not _is_taken_in(each, estimates, evidence)]
    items = [*fed.items, *trials, *estimates, *pauses, *_the_rest(evidence, left)]

    def is_worth(item: Item) -> bool:
        return item.gain >= max(WORTH * (least + item.gain), 0 if item.is_measured else NOTICEABLE * step)

    shares = []
    for number, item in enumerate(_joined(items)):
        is_worth_it = is_worth(item)
        result = _verification(item, number, evidence, least, shared, is_worth_it=is_worth_it)
        if result and any(each is not item and is_worth(each) for each in items):
            result = replace(result, notes=[WITH_THE_OTHERS, *result.notes])
        if item.outcome and item.outcome.probe is not None:
            yield from [Tried(item.outcome.probe, result, ledger)] if result else []
        elif is_worth_it and result and item.observe:
            seen = item.observe()
            outside = (
                f"{item.cause} takes {item.gain / (least + item.gain):.0%} of the step, in a file that isn't checked"
            )
            yield Observed(seen, result) if seen else Caveat(outside)
        shares.append(Share(_part(item, evidence, step), item.gain, item.steps or (result.steps if result else None)))
    computing = sum(each.ms for each in items if each.cause is Cause.COMPUTING or each.cause in _ON_THE_GPU)
    notes = (*_notes(evidence, items, least), *(note for each in items for note in each.notes))
    gpu_ms = computing if evidence.as_written else None
    yield Accounted(
        Account(step, gpu_ms, ledger.steps, (ledger.device or "") if ledger.used_gpu else "the CPU", notes=notes),
        shares,
        least,
    )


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
    fetches = {at for at, each in enumerate(replay.spans) if each.place.work in (Work.FETCH, Work.EPOCH_START)}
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


def _part(item: Item, evidence: Evidence, step: float) -> Part:
    rows, total = evidence.by_row(item.weights), sum(weight for _, weight in item.weights) or 1
    lines = [LineCost(row.path, row.row, item.ms * weight / total) for row, weight in rows]
    kept = [each for at, each in enumerate(lines) if each.ms >= _LEAST_LINE * step or (item.gain and not at)]
    return Part(item.cause, item.ms, tuple(kept), item.detail, is_measured=item.is_measured)


def _verification(
    item: Item, number: int, evidence: Evidence, least: float, shared: float, *, is_worth_it: bool
) -> Verification | None:
    """`shared` is what rarer work adds to the step of a trial."""
    ledger, outcome = evidence.ledger, item.outcome
    found = replace(unjudged(ledger, evidence.recording), verdict=Verdict.CONFIRMED)
    if outcome and outcome.corrected and outcome.without:
        sides = (Measurement.of([each + shared for each in side]) for side in (outcome.without, outcome.corrected))
        steps = Steps(next(sides), next(sides), ledger.steps)
        found = replace(found, wording=Wording(corrected=_LABELS.get(outcome.remedy, "corrected")))
    elif outcome is None or outcome.most is not None:
        gain = item.gain if outcome is None else outcome.most or 0
        steps = Steps(
            Measurement(least + gain, 0, 1),
            Measurement(least, 0, 1),
            ledger.steps,
            None,
            not item.is_measured or bool(outcome),
        )
    else:
        return None
    found = replace(found, steps=replace(steps, part=number))
    if outcome and not is_worth_it:
        found = _without_gain(found, steps, outcome.most or 0, least, is_hidden=evidence.is_estimate)
    return with_conditions(found, ledger, evidence.recording)


def _without_gain(found: Verification, steps: Steps, most: float, least: float, *, is_hidden: bool) -> Verification:
    enough = WORTH / (1 - WORTH) * least
    if is_hidden and most >= enough:
        return replace(
            found, verdict=Verdict.NOT_VERIFIED, reason="no gain showed, but another mistake may hide this one"
        )
    if steps.is_estimate and most >= enough:
        return replace(found, verdict=Verdict.NOT_VERIFIED, reason="the step had too many corrections to try them all")
    if steps.gain_ms + steps.as_written.spread + steps.corrected.spread >= enough:
        return replace(found, verdict=Verdict.NOT_VERIFIED, reason=NOISY)
    is_slower = -steps.gain_ms >= WORTH * steps.corrected.median
    return replace(found, verdict=Verdict.FIX_IS_SLOWER if is_slower else Verdict.NO_DIFFERENCE)


def _notes(evidence: Evidence, items: list[Item], least: float) -> Iterator[str]:
    ledger, launching = evidence.ledger, sum(each.ms for each in items if each.cause is Cause.LAUNCHING)
    if launching >= _BOUND_BY_LAUNCHES * least:
        start = "After that, launching" if least < (1 - WORTH) * sum(each.ms for each in items) else "Launching"
        yield (
            f"{start} kernels bounds the step: the model is too small to fill the GPU, and no one line is to blame. "
            "A larger batch or CUDA graphs would help."
        )
    if not ledger.used_gpu:
        yield "No GPU was used, so only the loaders were judged, and the rest of the step wasn't."
    elif evidence.as_written is None:
        yield "The step's lines weren't timed, so it can't be called fine."
    elif ledger.activity:
        yield f"The run ended while torchlint was {ledger.activity}, so there may be more to find."
    passes = (each for each in ledger.pauses if each.place.work is Work.FETCH and each.loader == ledger.loader)
    if ledger.fed and sum(each.ms for each in passes if not each.saved) > NOTICEABLE * least:
        yield "Another pass over the step's loader was timed only with the corrections, and may take longer as written."
    if ledger.has_optimizer and not ledger.trains:
        yield "The job has an optimizer, but made no backward pass while it was watched."
    if ledger.ranks > 1:
        yield f"These are the times of rank {ledger.rank} of {ledger.ranks}."
