"""The verdict on a loader that was timed under several settings."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from torchlint.display import counted
from torchlint.results import Measurement, Steps, Trial, Verdict, Verification, Wording
from torchlint.verify.diagnose.comparisons import compared, differ
from torchlint.verify.recording import Recording
from torchlint.verify.runtime.collect.loops import Loop
from torchlint.verify.runtime.collect.steps import NOTICEABLE_IDLING
from torchlint.verify.runtime.errors import PREDICTED_CRASH
from torchlint.verify.runtime.plan import Kind
from torchlint.verify.runtime.records import Origin, Pace, Sweep
from torchlint.verify.runtime.step.ledger import Ledger, SideLoader

WITH_THE_OTHERS = "both figures are with the other mistakes corrected"


def judge_sweep(found: Verification, sweep: Sweep, recording: Recording) -> Verification | None:
    if len(sweep.paces) < 2:
        return None
    written = sweep.paces[0]
    if sweep.best is None:
        return replace(found, reason=f"the corrected loader fails: {sweep.paces[1].error}")
    best, is_cut_short = sweep.paces[sweep.best], sweep.is_timed_out or not sweep.is_complete
    winner = None if is_cut_short else written if written.steps and written.overall <= best.overall else best
    paces = sorted(sweep.paces, key=lambda each: each.workers) if sweep.kind is Kind.WORKERS else sweep.paces
    idle_share = _idle_share(sweep, recording)
    found = replace(
        found,
        corrected=_overall(best),
        trials=[_trial(each, sweep, is_best=each is winner) for each in paces],
        notes=list(_notes(sweep, best, idle_share)),
        is_cut_short=is_cut_short,
        workers=best.workers if sweep.kind is Kind.WORKERS else None,
    )
    if written.error and PREDICTED_CRASH.search(written.error):
        return replace(found, verdict=Verdict.CRASHES, reason=written.error)
    if written.error:
        return replace(found, reason=f"as written, the loader fails in another way: {written.error}")
    found = compared(found, _overall(written), _overall(best))
    if sweep.is_in_job:
        count = sum(each.count for each in sweep.paces)
        steps = Steps(Measurement.of(written.steps), Measurement.of(best.steps), count, idle_share, sweep.is_estimate)
        if sweep.is_estimate:  # a stand-in's steps have no spread to speak of
            steps = replace(
                steps,
                as_written=Measurement(steps.as_written.median, 0, 1),
                corrected=Measurement(steps.corrected.median, 0, 1),
            )
        wording = Wording(corrected=f"with {counted(best.workers, 'worker')}")
        if side := side_loader(sweep.origin, recording):
            found, steps = _for_the_job(found, steps, *side)
        return replace(found, as_written=_alone(written), corrected=_alone(best), steps=steps, wording=wording)
    if is_cut_short and sweep.kind is Kind.WORKERS:
        found = replace(found, wording=found.wording._replace(corrected="with workers"))
    is_hidden = idle_share is not None and idle_share < NOTICEABLE_IDLING and not found.clears_finding
    return replace(found, verdict=Verdict.NO_DIFFERENCE, reason=None) if is_hidden else found


def side_loader(origin: Origin | None, recording: Recording) -> tuple[SideLoader, float] | None:
    """With the job's step, on the rank that waits longest for it."""
    sides = ((side, each.whole_step) for each in recording.of(Ledger) for side in each.side_loaders)
    return max((each for each in sides if each[0].origin == origin), key=lambda each: each[0].wait, default=None)


def _for_the_job(found: Verification, own: Steps, side: SideLoader, step: float) -> tuple[Verification, Steps]:
    """An evaluation that is several times faster may still save the job next to nothing."""
    gain = min(side.wait, own.gain_ms * side.batches)
    written, corrected = (replace(own.as_written, median=each, spread=0) for each in (step, step - gain))
    is_small = found.verdict is not Verdict.NOT_VERIFIED and not differ(written, corrected)
    note = f"its own loop takes {own.as_written.value_text} a batch, and {own.corrected.value_text} at best"
    found = replace(found, verdict=Verdict.NO_DIFFERENCE if is_small else found.verdict, notes=[*found.notes, note])
    return found, Steps(written, corrected, own.count, side.wait / step)


def _idle_share(sweep: Sweep, recording: Recording) -> float | None:
    """Of the job's own loop over this loader, on the rank that idles most."""
    if sweep.is_in_job:
        return sweep.paces[0].idle_share if sweep.is_in_main_thread else None
    origins = {each.origin for each in recording.of(Sweep) if each.is_in_job and each.probe == sweep.probe}
    loops = (each for each in recording.of(Loop) if each.origin in origins and sweep.probe is not None)
    return max((each.pace.idle_share for each in loops if each.pace), default=None)


def _overall(pace: Pace) -> Measurement:
    return replace(Measurement.of(pace.steps), median=pace.overall)


def _alone(pace: Pace) -> Measurement | None:
    return Measurement.of(pace.alone) if pace.alone else None


def _trial(pace: Pace, sweep: Sweep, *, is_best: bool) -> Trial:
    step = Measurement.of(pace.steps) if sweep.is_in_job else None
    return Trial(pace.workers, pace.is_pinned, pace.first_batch, _alone(pace), pace.error, is_best, step)


def _notes(sweep: Sweep, best: Pace, idle_share: float | None) -> Iterator[str]:
    if sweep.is_revisit:
        yield WITH_THE_OTHERS
    if sweep.problem:
        yield sweep.problem
    if sweep.kind is Kind.PINNING:
        yield "this leaves out your model, whose work a pinned upload can overlap"
    elif sweep.kind is Kind.WORKERS and not sweep.is_in_job:
        unknown = "less, or nothing if its GPU is busy meanwhile"
        bound = unknown if idle_share is None else f"at most the {idle_share:.0%} that it waits"
        yield f"this is the loader alone; the job gains {bound}"
    if sweep.is_forked_instead and any(each.workers for each in sweep.paces):
        yield "these workers were forked; yours start anew, so they need a main guard and a picklable dataset"
    if sweep.is_timed_out:
        yield "the sweep ran out of time; raise `--verify-timeout`"
    elif not sweep.is_complete:
        yield "the run ended before every promising setting was tried"
    if sweep.is_in_job and best.start_up > (best.overall - best.start_up) / 10:
        yield "starting the workers takes a tenth of an epoch or more; `persistent_workers=True` keeps them"
