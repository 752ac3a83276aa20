"""A file's libcst tree, parsed one function body at a time."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate

import libcst as cst

from torchlint.source.file import Position, SourceError, SourceFile, Span
from torchlint.source.limits import LimitError
from torchlint.source.outline import Body, Outline
from torchlint.source.parsing import parse_lines
from torchlint.source.positions import Printed

_PLACEHOLDER = "__torchlint_body_"
Spare = dict[tuple[str, ...], tuple[str, cst.Module]]
"""What some lines were parsed as. It holds no rows, so it still serves when they have moved."""
_INK = re.compile(r"[^\s\\]")


class Chunk:
    """Some of a file's lines, parsed together."""

    def __init__(
        self, source: SourceFile, lines: Sequence[str], rows: Sequence[int], parsed: tuple[str, cst.Module]
    ) -> None:
        self._source = source
        self._lines = lines
        self._rows = rows
        self.text, self.module = parsed

    def span(self, node: cst.CSTNode) -> Span:
        start, end = self._printed.range_of(node)
        return Span(self._position(*start, is_end=False), self._position(*end, is_end=True))

    @cached_property
    def _printed(self) -> Printed:
        return Printed(self.module)

    @cached_property
    def _ink_above(self) -> tuple[list[int], list[int]]:
        return _running_counts(self._printed.lines), _running_counts(self._lines)

    def _position(self, index: int, column: int, *, is_end: bool) -> Position:
        is_in_step = len(self._printed.lines) == len(self._lines) + 1
        if not is_in_step or index == len(self._lines) or self._printed.lines[index] != self._lines[index]:
            index, column = self._realign(index, column, is_end=is_end)
        row = self._rows[index]
        return Position(row, min(column, len(self._source.lines[row - 1])) + 1)

    def _realign(self, index: int, column: int, *, is_end: bool) -> tuple[int, int]:
        """libcst's positions count what it prints, and it drops some spaces and line continuations (`except E :`)."""
        printed, written = self._ink_above
        number = printed[index] + len(_INK.findall(self._printed.lines[index], 0, column)) - is_end
        number = max(min(number, written[-1] - 1), 0)
        index = min(bisect_right(written, number), len(self._lines)) - 1
        columns = [each.start() for each in _INK.finditer(self._lines[index])]
        return index, columns[number - written[index]] + is_end if columns else 0


class Tree:
    """The module with its outermost definitions' bodies left out, each to be parsed when it is first asked for."""

    def __init__(self, source: SourceFile, outline: Outline, spare: Spare | None = None) -> None:
        self.source = source
        self.parsed: Spare = {}
        self._spare = spare or {}
        self._bodies = sorted([*outline.bodies, *outline.classes], key=lambda each: (each.first, -each.last))
        try:
            lines, rows = self._without_bodies(1, len(source.lines), 0)
            self.skeleton = self._chunk(lines, rows, is_valid=outline.rejection is None)
        except SourceError as error:
            if outline.rejection and not isinstance(error, LimitError):
                raise outline.rejection from None
            raise

    def _chunk(self, lines: list[str], rows: list[int], *, is_valid: bool = True) -> Chunk:
        key = tuple(lines)
        try:
            # Each is used once, since two bodies with one text must not share their nodes.
            parsed = (self._spare.pop(key, None) if is_valid else None) or parse_lines(lines, is_valid=is_valid)
        except SourceError as error:
            raise type(error)(error.reason, rows[min(error.position.row, len(rows)) - 1]) from error
        self.parsed[key] = parsed
        return Chunk(self.source, key, rows, parsed)

    def _without_bodies(self, first: int, last: int, number: int) -> tuple[list[str], list[int]]:
        """These lines and their rows, with a placeholder for each outermost body from the `number`th on."""
        written = self.source.lines
        lines: list[str] = []
        rows: list[int] = []
        done = first - 1
        while number < len(self._bodies) and (body := self._bodies[number]).first <= last:
            if body.first > done:
                opening = written[body.first - 1]
                lines += written[done : body.first - 1]
                lines.append(f"{opening[: len(opening) - len(opening.lstrip())]}{_PLACEHOLDER}{number}")
                rows += range(done + 1, body.first + 1)
                done = body.last
            number += 1
        return lines + written[done:last], [*rows, *range(done + 1, last + 1)]

    def deferred_body(self, definition: cst.FunctionDef | cst.ClassDef) -> Body | None:
        """The rows of a definition's body, if a placeholder stands for it."""
        line = definition.body.body[0]
        if type(line) is cst.SimpleStatementLine and type(line.body[0]) is cst.Expr:
            value = line.body[0].value
            if type(value) is cst.Name and value.value.startswith(_PLACEHOLDER):
                return self._bodies[int(value.value.removeprefix(_PLACEHOLDER))]
        return None

    def parse_body(self, body: Body, kind: str) -> tuple[Chunk, cst.BaseSuite]:
        lines, rows = self._without_bodies(*body, bisect_right(self._bodies, body.first, key=lambda each: each.first))
        try:
            chunk = self._chunk(["if 1:", *lines], [body.first - 1, *rows])
        except SourceError as error:
            row = max(error.position.row, body.first)
            self.source.unparsed_bodies[body.first] = SourceError(f"{kind} wasn't checked: {error.reason}", row)
            raise
        return chunk, cst.ensure_type(chunk.module.body[0], cst.If).body


def _running_counts(lines: Sequence[str]) -> list[int]:
    return list(accumulate((len(_INK.findall(line)) for line in lines), initial=0))
