"""`--add-ignore`: a suppression comment for each finding."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

from torchlint.engine import registry, suppression, unused_suppression
from torchlint.engine.diagnostic import Diagnostic
from torchlint.engine.outcome import Outcome
from torchlint.rule import Fix
from torchlint.source.edits import Edit, insertion
from torchlint.source.file import Position, SourceError, SourceFile
from torchlint.source.placing import place
from torchlint.source.reading import read_source

_NOT_IGNORABLE = (registry.UNREADABLE_FILE.code, unused_suppression.RULE.code)


def with_comments_as_fixes(outcome: Outcome) -> Outcome:
    """Each finding's fix is replaced by one that suppresses it."""
    by_file = defaultdict(list)
    for each in outcome.diagnostics:
        by_file[each.site.path].append(replace(each, fix=None, edits=()))
    found: list[Diagnostic] = []
    for path, diagnostics in by_file.items():
        try:
            found += _in_file(read_source(path), diagnostics)
        except SourceError:
            found += diagnostics
    return replace(outcome, diagnostics=found)


def _in_file(source: SourceFile, diagnostics: list[Diagnostic]) -> Iterable[Diagnostic]:
    line_at = {row: line for line in suppression.logical_lines(source.text) if line.open_rows for row in line.rows}
    by_line: dict[range, list[Diagnostic]] = defaultdict(list)
    for each in diagnostics:
        if each.code not in _NOT_IGNORABLE and each.site.start.row in line_at:
            by_line[line_at[each.site.start.row].rows].append(each)
    extensible = {each.rows: each for each in suppression.directives(source) if each.form == "ignore"}
    fixed: dict[object, Diagnostic] = {}
    for rows, group in by_line.items():
        row = next(each for each in line_at[rows[0]].open_rows if each >= group[0].site.start.row)
        edit = _edit(source, row, extensible.get(rows), sorted({each.code for each in group}))
        if edits := place(source, [edit]):
            fix = Fix("Add a suppression comment", (edit,), is_safe=True)
            fixed |= {each.identity: replace(each, fix=fix, edits=edits) for each in group}
    return (fixed.get(each.identity, each) for each in diagnostics)


def _edit(source: SourceFile, row: int, existing: suppression.Directive | None, codes: list[str]) -> Edit:
    if existing is not None and existing.selectors_span is not None:
        return Edit(existing.selectors_span, ", ".join([*(existing.selectors or ()), *codes]))
    line, comment = source.lines[row - 1], f"# torchlint: ignore[{', '.join(codes)}]"
    is_cell_magic = any(each.is_cell and each.span.start.row == row for each in source.timing_magics)
    return insertion(Position(row, len(line) + 1), f"\n{comment}" if is_cell_magic else f"  {comment}")
