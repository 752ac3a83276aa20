"""What a diagnosis is. Any module of this package that defines `DIAGNOSIS` is found."""

from __future__ import annotations

import importlib
import pkgutil
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from torchlint.account import Account, Part
from torchlint.engine.places import shown_path
from torchlint.observations import Observation, Row
from torchlint.results import Steps, Verification
from torchlint.verify import diagnose
from torchlint.verify.recording import Recording
from torchlint.verify.runtime.job import Hook
from torchlint.verify.runtime.records import Line, Record


@dataclass(frozen=True)
class Context:
    checked: Mapping[str, Path]
    """The checked files, by their real paths."""
    command: tuple[str, ...] = ()
    flagged: frozenset[Row] = frozenset()
    """Where the static findings are."""

    def row(self, line: Line | None) -> Row | None:
        """None outside the checked files, where nothing is reported."""
        return Row(self.checked[line.path], line.row) if line and line.path in self.checked else None

    def any_row(self, line: Line) -> Row:
        return self.row(line) or Row(Path(line.path), line.row)


def name_of(subject: str, site: Row) -> str:
    return f"the {subject} at {shown_path(site.path)}:{site.row}"


class Observed(NamedTuple):
    observation: Observation
    verification: Verification


class Fine(NamedTuple):
    """One of the diagnosis's subjects was measured, and it found nothing wrong with it on any rank."""

    site: Row
    reason: str
    start: Row | None = None
    """Of a timer."""


class Caveat(NamedTuple):
    """Why a subject that gave no finding can't be called fine."""

    text: str
    about: tuple[str, Row] | None = None
    """The subject, and its site."""


class Tried(NamedTuple):
    """A static finding's fix, judged by what the whole step gains."""

    probe: int
    verification: Verification
    record: Record


class Share(NamedTuple):
    part: Part
    gain: float
    steps: Steps | None
    """As in the verdict of the finding that corrects it."""


class Accounted(NamedTuple):
    """An account that lacks its parts' codes, since it is the rules that make findings."""

    account: Account
    shares: list[Share]
    least_ms: float
    """The step with every share's gain."""


Conclusion = Observed | Fine | Caveat | Tried | Accounted


@dataclass(frozen=True)
class Diagnosis:
    kind: type[Observation]
    """It runs if a selected rule makes findings of this, or of a kind of it."""
    hooks: tuple[type[Hook], ...]
    diagnose: Callable[[Recording, Context], Iterable[Conclusion]]
    subject: str = ""
    """What the summary calls the things that it judges."""
    has_run: Callable[[Recording], bool] = lambda recording: True
    """Whether the job had any of them."""
    needs_gpu: bool = False
    helpers: tuple[type[Hook], ...] = ()
    """Hooks of other modules that its own start. After a fault in any of them, nothing is called fine."""


def diagnoses() -> list[Diagnosis]:
    modules = (
        importlib.import_module(f"{diagnose.__name__}.{each.name}") for each in pkgutil.iter_modules(diagnose.__path__)
    )
    return [each.DIAGNOSIS for each in modules if hasattr(each, "DIAGNOSIS")]
