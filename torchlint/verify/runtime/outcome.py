"""What came of one run."""

from __future__ import annotations

import enum
import re
import signal
from dataclasses import dataclass, field

from .denials import Denial
from .plan import Record

_LAST_LINES = 15


class End(enum.Enum):
    MEASURED = enum.auto()
    FINISHED = enum.auto()
    FAILED = enum.auto()
    TIMED_OUT = enum.auto()
    OUT_OF_SPACE = enum.auto()
    INTERRUPTED = enum.auto()
    NOT_STARTED = enum.auto()


@dataclass
class Run:
    end: End = End.MEASURED
    ending: str = ""
    """How it ended, as the predicate of a sentence; empty if it was stopped because it had been measured."""
    records: dict[str, Record] = field(default_factory=dict)
    error: Record | None = None
    """What stopped the program, as `failures` recorded it."""
    child_error: str | None = None
    """How one of its other processes failed, while the program went on."""
    has_asked: bool = False
    """It asked its user a question, which nobody answers."""
    stand_ins: list[str] = field(default_factory=list)
    lacking: list[str] = field(default_factory=list)
    """The variables whose set-up failed, and that a `given` comment could supply."""
    busy: list[str] = field(default_factory=list)
    """`GPU` and `CPU`, where other work kept them busy."""
    redirected: list[str] = field(default_factory=list)
    """Existing files and folders that the program changed or deleted in the overlay, and that are as they were."""
    changed: list[str] = field(default_factory=list)
    """Those that something changed for real."""
    denials: list[Denial] = field(default_factory=list)
    blame: list[str] = field(default_factory=list)
    """What the sandbox did that may have stopped it, each with the option that opens it."""
    fails_for_a_write: bool = False
    was_instrumented: bool = True
    """Whether any Python process loaded the probes."""
    imported_torch: bool = False
    output: str = ""
    errors: str = ""
    """The ends of its two streams. Like `messages`, they are for the terminal alone."""
    messages: list[str] = field(default_factory=list)
    """Those of the errors that the probes met."""

    @property
    def was_refused_by_script(self) -> bool:
        return self.has_asked or bool(self.error and self.error["is_refusal"])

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
        return bool(self.error and self.error["lacked_file"])


def describe_exit(status: int, error: Record | None, stderr: str) -> str:
    if status < 0:
        names = {each.value: each.name for each in signal.Signals}
        return f"was killed by {names.get(-status, f'signal {-status}')}"
    if error:
        return str(error["ending"])
    if status == 0:
        return "ended"
    if lacking := re.search(r": error: the following arguments are required: ([-\w, /]+)$", stderr, re.MULTILINE):
        return f"lacks the arguments {lacking[1].strip()}"
    return f"exited with status {status}"
