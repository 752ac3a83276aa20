"""`# torchlint: ignore[TL101]` and `# noqa` on any line of a statement, and `# torchlint: ignore-file`."""

from __future__ import annotations

import contextlib
import io
import re
import tokenize
from collections.abc import Iterator
from typing import NamedTuple

from torchlint.rule import Rule
from torchlint.source.file import Position, SourceFile, Span

_DIRECTIVE = (
    r"#\s*torchlint\s*:\s*(?P<form>ignore(?:-file)?)(?![\w-])(?:\s*\[(?P<listed>[^\]#]*)\]?)?"
    r"|#\s*(?i:noqa)(?![\w-])(?:\s*:\s*(?P<codes>(?:[A-Za-z]+\d+(?:[\s,]+[A-Za-z]+\d+)*)?))?"
)


class Directive(NamedTuple):
    form: str
    """`ignore`, `ignore-file` or `noqa`."""
    rows: range
    """The rows that it covers: a statement, a compound statement's header, or the file."""
    selectors: tuple[str, ...] | None
    """As they are written. None for every rule."""
    span: Span
    selectors_span: Span | None

    def covers(self, rule: Rule, row: int) -> bool:
        return row in self.rows and (self.selectors is None or any(names(each, rule) for each in self.selectors))


class LogicalLine(NamedTuple):
    rows: range
    comments: list[tuple[Position, str]]
    open_rows: list[int]
    """The rows that can end in a comment, since they end in neither a string nor a backslash."""


def names(selector: str, rule: Rule) -> bool:
    return selector.upper() in (rule.code, rule.name.upper())


def directives(source: SourceFile) -> list[Directive]:
    if not re.search("torchlint|(?i:noqa)", source.text):
        return []
    found = []
    for line in logical_lines(source.text):
        for start, comment in line.comments:
            for match in re.finditer(_DIRECTIVE, comment):
                form, group = match["form"] or "noqa", "listed" if match["form"] else "codes"
                rows = range(1, len(source.lines) + 1) if form == "ignore-file" else _covered_rows(line, source)
                selectors = None if match[group] is None else tuple(re.findall(r"[^\s,\"']+", match[group]))
                listed = None if selectors is None else _span(start, *match.span(group))
                found.append(Directive(form, rows, selectors, _span(start, *match.span()), listed))
    return found


def _covered_rows(line: LogicalLine, source: SourceFile) -> range:
    """IPython allows no comment after `%%time`, so one that stands alone under it covers that line."""
    first = line.rows[0]
    is_under_magic = any(each.is_cell and each.span.start.row == first - 1 for each in source.timing_magics)
    return range(first - 1, first) if is_under_magic and not line.open_rows else line.rows


def _span(comment: Position, start: int, end: int) -> Span:
    return Span(Position(comment.row, comment.column + start), Position(comment.row, comment.column + end))


def comments(text: str) -> Iterator[tuple[str, range]]:
    """Each comment, with the rows of the logical line that it is on."""
    return ((comment, line.rows) for line in logical_lines(text) for _, comment in line.comments)


def logical_lines(text: str) -> Iterator[LogicalLine]:
    """Statements, headers, and comments that stand alone."""
    first: int | None = None
    held: list[tuple[Position, str]] = []
    open_rows: list[int] = []
    # Newer syntax can stop this Python's tokenizer. The comments before that point still count.
    with contextlib.suppress(tokenize.TokenError, SyntaxError, UnicodeError, SystemError):
        for token in tokenize.generate_tokens(io.StringIO(text).readline):
            row, offset = token.start
            if token.type == tokenize.COMMENT:
                comment = (Position(row, offset + 1), token.string)
                if first is None:
                    yield LogicalLine(range(row, row + 1), [comment], [])
                else:
                    held.append(comment)
            elif token.type == tokenize.NEWLINE:
                yield LogicalLine(range(first or row, row + 1), held, [*open_rows, row])
                first, held, open_rows = None, [], []
            elif token.type == tokenize.NL:
                open_rows += [row] * (first is not None)
            elif first is None and token.type not in (tokenize.INDENT, tokenize.DEDENT):
                first = row
