"""Reaching findings by the user's command."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from torchlint.display import counted
from torchlint.engine.outcome import Job
from torchlint.results import Verdict, Verification
from torchlint.verify.diagnose.diagnosis import Context, Diagnosis
from torchlint.verify.diagnose.summary import Summary
from torchlint.verify.diagnose.verdicts import Judged
from torchlint.verify.launch import ending
from torchlint.verify.launch.outcome import Run
from torchlint.verify.plan.targets import Attempt, Launch, Target
from torchlint.verify.recording import End
from torchlint.verify.runtime.plan import Kind
from torchlint.verify.runtime.records import Sweep
from torchlint.verify.runtime.step.ledger import Ledger, Remedy

_WELL_PAST = 1.2
"""A job's last steps before it fails aren't recorded."""


def reach(
    targets: list[Target], job: Job, diagnoses: list[Diagnosis], context: Context, launch: Launch, found: list[Summary]
) -> None:
    """What the run finds by itself is added to `found`, and `job` is told how it went, even if it is interrupted."""
    # With no rule that a run adds to, static findings are all there is to wait for.
    is_watched, title = bool(diagnoses) or not targets, f"`{job.command}`"
    attempt = Attempt(targets, title, list(context.command), Path.cwd(), is_watched=is_watched)
    run, at_fault = _run_past_trials(attempt, launch)
    found.append(summary := Summary(run, diagnoses, context))
    if run.end is End.DESERTED:
        summary.add(f"the job {run.ending}")
    elif tried := " and ".join(each.value for each in at_fault):
        summary.add(f"the job failed while torchlint tried {tried}, so it was run again without that")
    elif run.end is End.FAILED and (tried := " and ".join(each.value for each in _being_tried(run))):
        summary.add(f"torchlint was trying {tried} when the job failed, which may be unrelated")
    _take_step_verdicts(targets, summary)
    findings = [each for each in targets if not each.is_suspect]
    try:
        if run.end is End.INTERRUPTED:
            raise KeyboardInterrupt
        if is_watched:
            _sweep_what_is_left(attempt, run, launch)
    finally:
        is_measured = any(each.judged for each in findings) or summary.has_measurements
        job.trouble, job.is_unmeasured = ending.trouble(title, run, is_measured=is_measured), not is_measured
        summary.is_told = is_watched and run.imported_torch and (is_measured or run.has_ended_well)
        if unreached := sum(not run.of_probe(each.number) for each in findings):
            summary.add(f"{counted(unreached, 'finding')} {'was' if unreached == 1 else 'were'} not reached")


def _run_past_trials(attempt: Attempt, launch: Launch) -> tuple[Run, list[Remedy]]:
    """With the trials that the job fails under, such as shorter batches for a model that takes only one length."""
    run = launch(attempt)
    trying = _being_tried(run)
    if run.end is not End.FAILED or not trying or run.lacks_ranks:  # the other machines wouldn't start again
        return run, []
    likeliest = [Remedy.TRIMMING] if Remedy.TRIMMING in trying else trying
    fresh = [replace(each, judged=None, reasons=[]) for each in attempt.targets]
    again = launch(replace(attempt, targets=fresh, untried=[each.name for each in likeliest]))
    if again.end is End.FAILED or _steps(again) <= _WELL_PAST * _steps(run):  # so it may fail by itself
        return run, []
    for target, new in zip(attempt.targets, fresh, strict=True):
        vars(target).update(vars(new))
    return again, likeliest


def _being_tried(run: Run) -> list[Remedy]:
    return list(dict.fromkeys(remedy for ledger in run.of(Ledger) for remedy in ledger.trying))


def _steps(run: Run) -> int:
    return max((each.steps for each in run.of(Ledger)), default=0)


def _take_step_verdicts(targets: list[Target], summary: Summary) -> None:
    """The job's gain is the headline, and the expression's own times a detail."""
    tried = {each.probe: each for each in summary.tried}
    for target in targets:
        own = target.judged.result if target.judged else Verification(Verdict.NOT_VERIFIED)
        if each := tried.get(target.number):
            result = replace(each.verification, as_written=own.as_written, corrected=own.corrected)
            target.judged = Judged(result, each.record)


def _sweep_what_is_left(watched: Attempt, run: Run, launch: Launch) -> None:
    """A loop that is too short to try workers in leaves the loader to be timed alone."""
    title = watched.title
    unswept = [each for each in watched.targets if each.kind is Kind.WORKERS and each.was_reached and not each.judged]
    for target in unswept:
        if any(isinstance(each, Sweep) and each.is_timed_out for each in run.of_probe(target.number)):
            target.reasons = [f"the steps of {title} are so slow that the time ran out before workers were tried"]
            target.next_step = "raise `--verify-timeout`"
        elif run.end in (End.MEASURED, End.TIMED_OUT) or run.lacks_ranks:
            target.reasons = [f"{title} made the loader, but fetched too few batches from it while it was watched"]
            target.next_step = "name a command that gets to its loop sooner, or leave the command out"
        elif not target.was_refused:
            target.reasons.clear()
    launch(Attempt([each for each in unswept if not each.reasons], title, watched.command, watched.folder))
