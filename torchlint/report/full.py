"""Each finding with its source, its related lines and one line of help."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import groupby

from torchlint.display import Line
from torchlint.engine.diagnostic import Diagnostic, Excerpt
from torchlint.engine.places import shown_file
from torchlint.report.concise import STYLES, heading
from torchlint.report.text import printable, width
from torchlint.rule import Severity

_GUTTER = "blue"
_WIDEST = 160
_MOST_NOTES_IN_FULL = 5


def render(diagnostics: list[Diagnostic]) -> Iterator[Line]:
    notes = [each for each in diagnostics if each.severity is Severity.NOTE and not each.verification]
    is_narrowed = len({each.code for each in diagnostics}) == 1 and len({each.site.path for each in diagnostics}) == 1
    if len(notes) <= _MOST_NOTES_IN_FULL or is_narrowed:
        yield from _in_full(diagnostics)
        return
    brief = set(map(id, notes))
    yield from _in_full([each for each in diagnostics if id(each) not in brief])
    yield from map(heading, notes)
    yield [(f"To see a note in full, name its file and its rule, as in `--select {notes[0].code}`.", "dim")]
    yield []


def _in_full(diagnostics: list[Diagnostic]) -> Iterator[Line]:
    for diagnostic in diagnostics:
        yield heading(diagnostic)
        site = diagnostic.site
        marks = [each for each in (site, *diagnostic.related) if each.lines]
        marks.sort(key=lambda each: (shown_file(each) != shown_file(site), each.path, each.start))
        margin = " " * (max((len(str(each.shown.start.row)) for each in marks), default=1) + 1)
        for file, in_file in groupby(marks, key=shown_file):
            if file != shown_file(site):
                yield [(f"{margin}--> ", _GUTTER), (file, "bold")]
            yield from _source(list(in_file), diagnostic, margin)
        yield [(f"{margin} = ", _GUTTER), ("help: ", "bold"), (diagnostic.help, "")]
        if diagnostic.fix:
            label = "fix: " if diagnostic.fix.is_safe else "unsafe fix: "
            title = diagnostic.fix.title
            yield [(f"{margin} = ", _GUTTER), (label, "bold"), (title[:1].lower() + title[1:], "")]
        if diagnostic.verification:
            from torchlint import display

            yield from display.lines(diagnostic.verification)
        yield []


def _source(marks: list[Excerpt], diagnostic: Diagnostic, margin: str) -> Iterator[Line]:
    previous = None
    for mark in marks:
        row = mark.shown.start.row
        line, before, marked = _cut(mark)
        if previous is not None and row > previous + 1:
            yield [(f"{margin} :", _GUTTER)]
        if row != previous or len(mark.lines[0]) > _WIDEST:
            yield [(f"{row:>{len(margin)}} | ", _GUTTER), (line, "")]
        is_site = mark is diagnostic.site
        underline = ("^" if is_site else "-") * max(1, width(marked))
        style = STYLES[diagnostic.severity] if is_site else _GUTTER
        yield [(f"{margin} | ", _GUTTER), (" " * width(before), ""), (f"{underline} {mark.message}", style)]
        previous = row


def _cut(mark: Excerpt) -> tuple[str, str, str]:
    """The mark's first line as it is shown, what comes before the mark there, and the marked part."""
    line, start = mark.lines[0].rstrip(), mark.start.column - 1
    end = mark.span.end.column - 1 if mark.span.end.row == mark.start.row else len(line)
    skipped = start - _WIDEST // 4 if len(line) > _WIDEST and start > _WIDEST // 2 else 0
    limit = skipped + _WIDEST
    parts = ("..." * bool(skipped) + line[skipped:start], line[start : min(end, limit)], line[end:limit])
    before, marked, after = (printable(part.replace("\t", "    ")) for part in parts)
    return before + marked + after + "..." * (len(line) > limit), before, marked
