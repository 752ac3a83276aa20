"""Splicing replacements into a file's own text, so that every other byte stays as it was."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from torchlint.source.file import LINE_END, Location, Position, SourceFile, Span


class Edit(NamedTuple):
    span: Span
    content: str


class Rewrite(NamedTuple):
    """An expression as it is written and as a fix leaves it. Both call its operands `_0`, `_1` and so on."""

    site: Location
    operands: tuple[str, ...]
    written: str
    corrected: str
    is_random: bool = False


def insertion(at: Position, content: str) -> Edit:
    return Edit(Span(at, at), content)


def apply_edits(text: str, edits: Iterable[Edit]) -> str:
    """Apply edits that don't overlap. Insertions at one position keep their order; new lines end as their row does."""
    ends = list(LINE_END.finditer(text))
    starts = [0, *(end.end() for end in ends), len(text)]

    def offset(at: Position) -> int:
        return starts[at.row - 1] + at.column - 1

    pieces = []
    done = 0
    for edit in sorted(edits, key=lambda each: each.span):
        if offset(edit.span.start) < done:
            raise ValueError(f"edits overlap at row {edit.span.start.row}")
        newline = ends[min(edit.span.start.row, len(ends)) - 1][0] if ends else "\n"
        pieces += [text[done : offset(edit.span.start)], edit.content.replace("\n", newline)]
        done = offset(edit.span.end)
    return "".join([*pieces, text[done:]])


def apply_within(source: SourceFile, span: Span, edits: Iterable[Edit]) -> str:
    """The text of `span` after edits that lie inside it."""
    pieces = []
    done = span.start
    for edit in sorted(edits, key=lambda each: each.span):
        pieces += [source.excerpt(Span(done, edit.span.start)), edit.content]
        done = edit.span.end
    return "".join([*pieces, source.excerpt(Span(done, span.end))])
