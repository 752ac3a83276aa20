"""Taking edits from the module that the rules see to the text that the author wrote."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import NamedTuple

from torchlint.source.edits import Edit, insertion
from torchlint.source.file import Position, SourceFile, Span
from torchlint.source.notebook import Cell, Notebook, is_code
from torchlint.source.script import Script

_IMPORT = re.compile(r"(?:import|from) ")


class PlacedEdit(NamedTuple):
    cell: int | None
    """In a notebook, the cell's number. The edit's rows then count from the top of that cell."""
    edit: Edit


class _NoPlaceError(Exception):
    pass


def place(source: SourceFile, edits: Iterable[Edit]) -> tuple[PlacedEdit, ...] | None:
    """None if an edit would damage a magic, or can't be kept within one cell."""
    if not isinstance(source, Notebook):
        placed = tuple(PlacedEdit(None, edit) for edit in edits)
        is_clear = not isinstance(source, Script) or all(source.is_clear_of_magics(each.edit) for each in placed)
        return placed if is_clear else None
    try:
        return tuple(_place(source, edit) for edit in edits)
    except _NoPlaceError:
        return None


def moved(position: Position, edits: Iterable[Edit]) -> Position:
    """Where the character at `position` is after the edits."""
    for (start, end), content in sorted(edits, key=lambda each: each.span)[::-1]:
        if end <= position:
            *above, last = content.split("\n")
            column = (1 if above else start.column) + len(last) + position.column - end.column
            row = position.row + start.row + len(above) - end.row
            position = Position(row, column if position.row == end.row else position.column)
        elif start < position:
            position = start
    return position


def _place(notebook: Notebook, edit: Edit) -> PlacedEdit:
    start, end = edit.span
    if start == end and start.column == 1 and edit.content.endswith("\n"):
        return (_place_import if _IMPORT.match(edit.content) else _place_lines)(notebook, start.row, edit.content)
    cell = notebook.cell_at(end.row)
    first_row = cell.place.rows_above + 1
    if not edit.content and start == (first_row - 1, len(notebook.lines[first_row - 2]) + 1):
        # A whole line goes with the break before it. A cell's first line has none, so take the one after it.
        has_next = end.row < cell.last_row and end.column > len(notebook.lines[end.row - 1])
        start, end = Position(first_row, 1), Position(end.row + 1, 1) if has_next else end
    if cell.plain.is_blanked or start.row < first_row or end.row > cell.last_row:
        raise _NoPlaceError
    return _in_cell(cell, _around_magics(cell, Edit(cell.place.within(Span(start, end)), edit.content)))


def _in_cell(cell: Cell, edit: Edit) -> PlacedEdit:
    if "\n" in edit.content and (cell.plain.has_automagic or edit.span.start.row < cell.plain.header_rows):
        raise _NoPlaceError
    return PlacedEdit(cell.place.number, edit)


def _around_magics(cell: Cell, edit: Edit) -> Edit:
    start, end = edit.span
    masked = cell.plain.masked
    if start.row in masked and start.column > len(cell.plain.lines[start.row - 1]):
        follows_magic = edit.content.startswith("\n") if start == end else not edit.content
        if follows_magic and not cell.lines[start.row - 1].endswith("\\"):
            if masked.keys() & range(start.row + 1, end.row + 1):
                raise _NoPlaceError
            line_end = _end_of(cell, start.row)
            return Edit(Span(line_end, line_end if start == end else end), edit.content)
    for row in masked.keys() & range(start.row, end.row + 1):
        if (row, 1) == end and start < end:
            continue
        column = masked[row]
        if column is None or start < (row, column) or start.row != end.row or "\n" in edit.content:
            raise _NoPlaceError
    return edit


def _place_lines(notebook: Notebook, row: int, content: str) -> PlacedEdit:
    cell = notebook.cell_at(row)
    if cell.plain.is_blanked or row > cell.last_row:
        earlier = [each for each in notebook.cells if not each.plain.is_blanked and each.last_row < row]
        if not earlier:
            raise _NoPlaceError
        return _above(earlier[-1], len(earlier[-1].lines) + 1, content)
    return _above(cell, max(row - cell.place.rows_above, cell.plain.header_rows + 1), content)


def _place_import(notebook: Notebook, row: int, content: str) -> PlacedEdit:
    """With the imports above it, or else before the first Python statement, which may follow a `!pip install`."""
    last_row = notebook.cells[-1].last_row
    if row > 1 and _is_statement(notebook, row - 1):
        cell = notebook.cell_at(row - 1)
    else:
        row = next((each for each in range(row, last_row + 1) if _is_statement(notebook, each)), 0)
        cell = notebook.cell_at(row)
    # What a `%%timeit` cell imports is gone when it ends.
    is_local = any(each.is_cell and each.name == "timeit" for each in cell.plain.timing_magics)
    if not row or cell.is_indented or (is_local and any(map(is_code, notebook.lines[cell.last_row :]))):
        raise _NoPlaceError
    return _above(cell, row - cell.place.rows_above, content)


def _is_statement(notebook: Notebook, row: int) -> bool:
    cell = notebook.cell_at(row)
    own_row = row - cell.place.rows_above
    is_magic = own_row <= cell.plain.header_rows or cell.plain.masked.get(own_row, 1) is None
    return is_code(notebook.lines[row - 1]) and not is_magic


def _above(cell: Cell, row: int, lines: str) -> PlacedEdit:
    if row - 1 in cell.plain.masked and cell.lines[row - 2].endswith("\\"):
        raise _NoPlaceError
    if row <= len(cell.lines):
        return _in_cell(cell, insertion(Position(row, 1), lines))
    return _in_cell(cell, insertion(_end_of(cell, len(cell.lines)), f"\n{lines[:-1]}"))


def _end_of(cell: Cell, row: int) -> Position:
    return Position(row, len(cell.lines[row - 1]) + 1)
