"""A source file's bytes, its text as the parsers see it, and positions in that text."""

from __future__ import annotations

import re
from functools import cached_property
from pathlib import Path
from typing import Literal, NamedTuple

from torchlint.source.lexing import without_prose

MAX_BYTES = 4_000_000

_UNDECODED = re.compile("[\ud800-\udfff]")
LINE_END = re.compile(r"\r\n|\r|\n")


class Position(NamedTuple):
    """Rows and columns start at 1, and columns count characters."""

    row: int
    column: int


class Span(NamedTuple):
    """`end` is the position just past the last character."""

    start: Position
    end: Position


class Location(NamedTuple):
    path: Path
    span: Span


class TimingMagic(NamedTuple):
    """`%time`, `%timeit` or their `%%` forms. The module has a `pass` where the span starts."""

    name: Literal["time", "timeit"]
    span: Span
    """The magic's word. In `y = %time f(x)` it includes the target."""
    last_row: int
    """The last row that it times."""
    is_cell: bool

    def lowered(self, rows: int) -> TimingMagic:
        span = Span(*(Position(each.row + rows, each.column) for each in self.span))
        return self._replace(span=span, last_row=self.last_row + rows)


class CellPlace(NamedTuple):
    number: int
    """From 1, counting cells of every kind."""
    rows_above: int
    """In the module that the notebook is read as."""
    first_file_row: int
    last_file_row: int
    """The lines of the notebook's JSON that hold the cell's source."""

    def within(self, span: Span) -> Span:
        return Span(*(Position(max(each.row - self.rows_above, 1), each.column) for each in span))


class SourceError(Exception):
    """A file that can't be read or parsed."""

    def __init__(self, reason: str, row: int = 1, column: int = 1) -> None:
        super().__init__(reason)
        self.reason = reason
        self.position = Position(max(row, 1), max(column, 1))


class SourceFile:
    timing_magics: tuple[TimingMagic, ...] = ()
    broken_cells: tuple[SourceError, ...] = ()

    def __init__(self, path: Path, raw: bytes, encoding: str, decoded: str) -> None:
        self.path = path
        self.raw = raw
        self.encoding = encoding
        self.decoded = decoded
        """Keeps the file's line ends and any undecodable bytes."""
        self.unparsed_bodies: dict[int, SourceError] = {}
        """By first row, the function bodies that were asked for and that libcst couldn't take."""

    @cached_property
    def digest(self) -> str:
        """Of the file as it was read."""
        return digest_of(self.raw)

    @cached_property
    def text(self) -> str:
        """What is parsed. Its rows and columns are those of `decoded`."""
        return parsable(self.decoded)

    @cached_property
    def lines(self) -> list[str]:
        # Not splitlines(): Python doesn't end a line at a form feed or U+2028.
        return self.text.split("\n")

    def rows(self, first: int, last: int) -> str:
        return "\n".join(self.lines[first - 1 : last])

    @cached_property
    def code(self) -> str:
        """The text without comments and docstrings, which must not change a finding. Only its rows are the text's."""
        return without_prose(self.text)

    @cached_property
    def _code_lines(self) -> list[str]:
        return self.code.split("\n")

    def code_rows(self, first: int, last: int) -> str:
        return "\n".join(self._code_lines[first - 1 : last])

    def excerpt(self, span: Span) -> str:
        lines = self.lines[span.start.row - 1 : span.end.row]
        lines[-1] = lines[-1][: span.end.column - 1]
        lines[0] = lines[0][span.start.column - 1 :]
        return "\n".join(lines)

    def written_lines(self, first: int, last: int) -> list[str]:
        """These rows as their author sees them."""
        return self.lines[first - 1 : last]

    def cell_place(self, row: int) -> CellPlace | None:
        return None

    def ends_cell(self, row: int) -> bool:
        """Whether `row` is in a notebook's cell, with no code after it there."""
        return False


def is_notebook(path: Path) -> bool:
    return path.suffix.lower() == ".ipynb"


def parsable(decoded: str) -> str:
    text = decoded.replace("\r\n", "\n").replace("\r", "\n")
    return text if text.isascii() else _UNDECODED.sub("\ufffd", text)


def digest_of(raw: bytes) -> str:
    import hashlib

    return hashlib.sha256(raw).hexdigest()


def too_large(what: str, limit: int) -> SourceError:
    return SourceError(f"{what} is larger than the limit of {limit // 1_000_000} MB")
