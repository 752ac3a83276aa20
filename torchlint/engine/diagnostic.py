"""A finding as it is reported: plain data that holds no syntax tree."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from torchlint.probes import Probe
from torchlint.rule import Fix, Severity
from torchlint.source.file import CellPlace, Location, Position, SourceFile, Span
from torchlint.source.lexing import without_comments

if TYPE_CHECKING:
    from torchlint.results import Verification
    from torchlint.source.placing import PlacedEdit

_MOST_LINES = 30
_LONGEST_ESSENCE = 200


@dataclass(frozen=True)
class Excerpt:
    """A place in a file, with its lines and what to say about it."""

    path: Path
    span: Span
    """In a notebook, rows are those of the module that it is read as. Reports use `shown`."""
    lines: tuple[str, ...]
    message: str = ""
    cell: CellPlace | None = None

    @classmethod
    def of(cls, source: SourceFile, span: Span, message: str = "") -> Excerpt:
        lines = source.written_lines(span.start.row, span.end.row)[:_MOST_LINES]
        return cls(source.path, span, tuple(lines), message, source.cell_place(span.start.row))

    @property
    def cell_number(self) -> int | None:
        return self.cell.number if self.cell else None

    @property
    def shown(self) -> Span:
        """The span as its author sees it: in a notebook, rows count from the top of the cell."""
        return self.cell.within(self.span) if self.cell else self.span

    @property
    def file_row(self) -> int:
        """The line of the file itself, which for a notebook is a line of its JSON."""
        if self.cell is None:
            return self.start.row
        return min(self.cell.first_file_row + self.shown.start.row - 1, self.cell.last_file_row)

    @property
    def essence(self) -> str:
        """The lines without what a formatter or a comment changes, to know them again after they move."""
        code = without_comments("\n".join(self.lines)).replace("'", '"')
        return "".join(code.split()).replace(",)", ")")[:_LONGEST_ESSENCE]

    @property
    def start(self) -> Position:
        return self.span.start

    @property
    def location(self) -> Location:
        return Location(self.path, self.span)


@dataclass(frozen=True)
class Diagnostic:
    code: str
    name: str
    severity: Severity
    site: Excerpt
    message: str
    help: str
    related: tuple[Excerpt, ...] = ()
    fix: Fix | None = None
    probe: Probe | None = None
    verification: Verification | None = None
    definition: str = ""
    """The dotted name of the function or class that holds the site."""
    edits: tuple[PlacedEdit, ...] = ()
    """The fix's edits, where they go in the text that the author wrote."""
    digest: str = ""
    """Of the content that the finding was made from."""
    former_places: tuple[tuple[Excerpt, str], ...] = ()
    """Where an earlier release reported it, each with its definition."""
    is_from_run: bool = False
    """Only `--verify -- COMMAND` finds it."""

    def is_fixable(self, *, allows_unsafe: bool = False) -> bool:
        return self.fix is not None and (self.fix.is_safe or allows_unsafe) and not self.is_cleared

    @property
    def identity(self) -> tuple[str, Span, str]:
        """What sorts findings, and makes two of them the same."""
        return self.site.path.as_posix(), self.site.span, self.code

    @property
    def is_cleared(self) -> bool:
        """Measuring showed that the finding doesn't matter here."""
        return self.verification is not None and self.verification.clears_finding
