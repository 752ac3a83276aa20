"""What came of one run."""

from __future__ import annotations

import re
import signal
from dataclasses import dataclass, field, fields

from torchlint.verify.launch.kernel.keeper import Exit
from torchlint.verify.recording import End, Recording
from torchlint.verify.runtime.plan import Plan
from torchlint.verify.runtime.records import Failure, load_records
from torchlint.verify.runtime.sandbox.denials import Denial, Journal
from torchlint.verify.runtime.storing import is_claimed, load, read_notes

_LAST_LINES = 15


@dataclass
class Run(Recording):
    """With what the terminal is told, and what decides on the next run."""

    failure: Failure | None = None
    child_error: str | None = None
    """How one of its other processes failed, while the program went on."""
    has_asked: bool = False
    """It asked its user a question, which nobody answers."""
    lacking: list[str] = field(default_factory=list)
    """The variables whose set-up failed, and that a `given` comment could supply."""
    redirected: list[str] = field(default_factory=list)
    """Existing files and folders that the program changed or deleted in the overlay, and that are as they were."""
    changed: list[str] = field(default_factory=list)
    """Those that something changed for real."""
    denials: list[Denial] = field(default_factory=list)
    blame: list[str] = field(default_factory=list)
    """What the sandbox did that may have stopped it, each with the option that opens it."""
    fails_for_a_write: bool = False
    was_instrumented: bool = True
    """Whether any Python process loaded the hooks."""
    imported_torch: bool = False
    output: str = ""
    errors: str = ""
    """The ends of its two streams. Like `messages`, they are for the terminal alone."""
    messages: list[str] = field(default_factory=list)
    """Those of the errors that the hooks met."""

    @property
    def recording(self) -> Recording:
        return Recording(**{each.name: getattr(self, each.name) for each in fields(Recording)})

    @property
    def was_refused_by_script(self) -> bool:
        return self.has_asked or bool(self.failure and self.failure.is_refusal)

    @property
    def last_lines(self) -> list[str]:
        """A progress bar's earlier states are left out, as in a terminal."""
        output, errors = (
            [shown for line in text.split("\n") if (shown := line.rstrip().rpartition("\r")[2])]
            for text in (self.output, self.errors)
        )
        return [*output[-_LAST_LINES // 3 :], *errors[-_LAST_LINES:]]

    @property
    def lacked_file(self) -> bool:
        return bool(self.failure and self.failure.lacked_file)


def read_run(folder: str, plan: Plan, end: End) -> Run:
    """What the job's processes have left in the folder so far."""
    run = Run(end, "", load_records(folder), read_notes(folder, "faults"), plan.clocks, read_notes(folder, "stand-ins"))
    run.details = read_notes(folder, "details")
    run.is_users_command, run.has_gpu = plan.is_users_command, bool(plan.gpu)
    run.failure, run.denials = load(folder, Failure), Journal(folder).read()
    run.lacking, run.messages = read_notes(folder, "lacking"), read_notes(folder, "messages")
    run.was_instrumented, run.imported_torch = is_claimed(folder, "python"), is_claimed(folder, "torch")
    return run


def describe_end(run: Run, folder: str) -> None:
    exited, questions = load(folder, Exit), read_notes(folder, "questions")
    failure, run.failure, run.has_asked = run.failure, None, bool(questions)
    if exited and run.end in (End.FAILED, End.FINISHED):
        run.failure = failure if failure and (exited.status or failure.is_refusal) else None
        run.ending = _describe_exit(exited.status, run.failure, run.errors)
    elif exited and run.end is End.NOT_STARTED:
        run.ending = f"can't be started: {exited.start_failure}"
    elif run.end is End.INTERRUPTED:
        run.ending = "was interrupted"
    elif run.end is End.OUT_OF_SPACE:
        run.ending = "was stopped"
    if questions and not run.records and run.end in (End.FAILED, End.FINISHED, End.TIMED_OUT):
        run.ending = f"asks a question{questions[0]}, which torchlint doesn't answer"
    run.child_error = failure.ending if failure and not run.failure else None


def _describe_exit(status: int, failure: Failure | None, stderr: str) -> str:
    if status < 0:
        names = {each.value: each.name for each in signal.Signals}
        return f"was killed by {names.get(-status, f'signal {-status}')}"
    if failure:
        return failure.ending
    if status == 0:
        return "ended"
    if lacking := re.search(r": error: the following arguments are required: ([-\w, /]+)$", stderr, re.MULTILINE):
        return f"lacks the arguments {lacking[1].strip()}"
    return f"exited with status {status}"
