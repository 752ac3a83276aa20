"""Reaching findings by the user's command."""

from __future__ import annotations

from torchlint.verify.launch.outcome import Run
from torchlint.verify.plan.targets import Attempt, Launch
from torchlint.verify.recording import End
from torchlint.verify.runtime.plan import Kind
from torchlint.verify.runtime.records import Sweep


def sweep_what_is_left(watched: Attempt, run: Run, launch: Launch) -> None:
    """A loop that is too short to try workers in leaves the loader to be timed alone."""
    title = watched.title
    unswept = [each for each in watched.targets if each.kind is Kind.WORKERS and each.was_reached and not each.judged]
    for target in unswept:
        if any(isinstance(each, Sweep) and each.is_timed_out for each in run.of_probe(target.number)):
            target.reasons = [f"the steps of {title} are so slow that the time ran out before workers were tried"]
            target.next_step = "raise `--verify-timeout`"
        elif run.end in (End.MEASURED, End.TIMED_OUT):
            target.reasons = [f"{title} made the loader, but fetched too few batches from it while it was watched"]
            target.next_step = "name a command that gets to its loop sooner, or leave the command out"
        elif not target.was_refused:
            target.reasons.clear()
    launch(Attempt([each for each in unswept if not each.reasons], title, watched.command, watched.folder))
