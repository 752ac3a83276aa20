"""What checking gives."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from torchlint.engine.checked import Checked
from torchlint.engine.checker import RuleError
from torchlint.engine.diagnostic import Diagnostic

if TYPE_CHECKING:
    from torchlint.account import Account


@dataclass
class Job:
    """What `--verify` ran."""

    command: str
    """Only its program and script. Empty where it ran scripts and snippets."""
    machine: str
    script: str = ""
    """The command's, or else its program."""
    watched: str = ""
    """What it saw of the command, as a sentence."""
    trouble: str = ""
    """Why nothing was measured, or what went wrong afterwards."""
    is_unmeasured: bool = False
    faults: list[str] = field(default_factory=list)
    """Those of torchlint's own hooks, each as a sentence."""
    account: Account | None = None

    @property
    def is_whole(self) -> bool:
        """Whether a finding that the command didn't show can be taken as gone."""
        return bool(self.command) and not self.trouble and not self.faults


@dataclass
class Outcome:
    diagnostics: list[Diagnostic] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    """Internal errors and refused writes. Each names the file that it cost."""
    file_count: int = 0
    fixed_count: int = 0
    baselined_count: int = 0
    checked: list[Checked] | None = None
    """Every timer and loader, if they were asked for."""
    job: Job | None = None


FileResult = Sequence[Diagnostic | Checked] | str
"""A file's findings, or what went wrong."""


def describe_failure(path: Path, error: BaseException) -> str:
    import traceback

    rule, cause = (f" in {error}", error.__cause__ or error) if isinstance(error, RuleError) else ("", error)
    frame = traceback.extract_tb(cause.__traceback__)[-1]
    return f"internal error{rule} while checking {path}: {cause!r} at {Path(frame.filename).name}:{frame.lineno}"
