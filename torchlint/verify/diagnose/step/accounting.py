"""The step's account, and a verdict on each of its parts by the job's gain."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from torchlint.account import Account, Cause, LineCost, Part
from torchlint.results import Measurement, Steps, Verdict, Verification, Wording
from torchlint.verify.diagnose.comparisons import NOISY
from torchlint.verify.diagnose.diagnosis import Accounted, Caveat, Conclusion, Observed, Share, Tried
from torchlint.verify.diagnose.step.division import Division
from torchlint.verify.diagnose.step.evidence import Evidence, Item
from torchlint.verify.diagnose.sweeps import WITH_THE_OTHERS
from torchlint.verify.diagnose.verdicts import unjudged, with_conditions
from torchlint.verify.runtime.spans.estimates import NOTICEABLE, WORTH
from torchlint.verify.runtime.spans.profile import Work
from torchlint.verify.runtime.step.ledger import Remedy

_BOUND_BY_LAUNCHES = 0.4
_LEAST_LINE = 0.005
_HIDDEN = "no gain showed, but another mistake may hide this one"
_UNTRIED = "the step had too many corrections to try them all"
_LABELS = {
    Remedy.PINNING: "pinned, non-blocking",
    Remedy.TRIMMING: "without the padding",
    Remedy.DYNAMIC_SHAPES: "with dynamic shapes",
}


def conclusions(division: Division) -> Iterator[Conclusion]:
    evidence, ledger, shares = division.evidence, division.evidence.ledger, []
    for item in division.items:
        result = _verification(item, division, evidence)
        if result and item.outcome and item.outcome.probe is not None:
            yield Tried(item.outcome.probe, result, ledger)
        elif result and item.observe and division.is_worth(item):
            seen, share = item.observe(), item.gain / (division.least + item.gain)
            outside = Caveat(f"{item.cause} takes {share:.0%} of the step, in a file that isn't checked")
            yield Observed(seen, result) if seen else outside
        steps = item.steps or (result.steps if result else None)
        shares.append(Share(_part(item, evidence, division.step), item.gain, steps))
    gpu_ms = division.total(Cause.COMPUTING, Cause.PADDING, Cause.RECOMPILING) if evidence.as_written else None
    device, notes = ledger.device if ledger.used_gpu else None, tuple(_notes(evidence, division))
    yield Accounted(
        Account(division.step, gpu_ms, ledger.steps, device or "the CPU", notes=notes), shares, division.least
    )


def _part(item: Item, evidence: Evidence, step: float) -> Part:
    rows, total = evidence.by_row(item.weights), sum(weight for _, weight in item.weights) or 1
    lines = [LineCost(row.path, row.row, item.ms * weight / total) for row, weight in rows]
    kept = [each for at, each in enumerate(lines) if each.ms >= _LEAST_LINE * step or (item.gain and not at)]
    return Part(item.cause, item.ms, tuple(kept), item.detail, is_measured=item.is_measured)


def _steps(item: Item, division: Division, count: int) -> Steps | None:
    outcome, number = item.outcome, division.items.index(item)
    if outcome and outcome.corrected and outcome.without:
        without, corrected = ([ms + division.shared for ms in side] for side in (outcome.without, outcome.corrected))
        return Steps(Measurement.of(without), Measurement.of(corrected), count, part=number)
    if (gain := outcome.most if outcome else item.gain) is None:
        return None
    sides = Measurement(division.least + gain, 0, 1), Measurement(division.least, 0, 1)
    return Steps(*sides, count, is_estimate=outcome is not None or not item.is_measured, part=number)


def _verification(item: Item, division: Division, evidence: Evidence) -> Verification | None:
    ledger, outcome = evidence.ledger, item.outcome
    if (steps := _steps(item, division, ledger.steps)) is None:
        return None
    verdict, reason = Verdict.CONFIRMED, None
    if outcome and not division.is_worth(item):
        verdict, reason = _without_gain(steps, outcome.most or 0, division.least, has_others=evidence.is_estimate)
    label = _LABELS.get(outcome.remedy) if outcome else None
    notes = [WITH_THE_OTHERS] * any(each is not item and division.is_worth(each) for each in division.items)
    found = replace(unjudged(ledger, evidence.recording), verdict=verdict, reason=reason, steps=steps, notes=notes)
    return with_conditions(replace(found, wording=Wording(corrected=label or "corrected")), ledger, evidence.recording)


def _without_gain(steps: Steps, most: float, least: float, *, has_others: bool) -> tuple[Verdict, str | None]:
    """`has_others` says that mistakes which can't be tried were still there."""
    enough = WORTH / (1 - WORTH) * least
    if most >= enough and (has_others or steps.is_estimate):
        return Verdict.NOT_VERIFIED, _HIDDEN if has_others else _UNTRIED
    if steps.gain_ms + steps.as_written.spread + steps.corrected.spread >= enough:
        return Verdict.NOT_VERIFIED, NOISY
    return Verdict.FIX_IS_SLOWER if -steps.gain_ms >= WORTH * steps.corrected.median else Verdict.NO_DIFFERENCE, None


def _notes(evidence: Evidence, division: Division) -> Iterator[str]:
    ledger, least = evidence.ledger, division.least
    if division.total(Cause.LAUNCHING) >= _BOUND_BY_LAUNCHES * least:
        start = "After that, launching" if least < (1 - WORTH) * division.step else "Launching"
        yield (
            f"{start} kernels bounds the step: the model is too small to fill the GPU, and no one line is to blame. "
            "A larger batch or CUDA graphs would help."
        )
    if not ledger.used_gpu:
        yield "No GPU was used, so only loaders, data and ranks were judged, and the rest of the step wasn't."
    elif evidence.as_written is None and ledger.is_shared:
        yield "Several threads call models, so the step may hold their work too, and its lines weren't judged."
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
    if evidence.recording.lacks_ranks:
        yield "They hold its waits for the other machines, whose ranks weren't compared. No correction was tried."
    yield from (note for each in division.items for note in each.notes)
