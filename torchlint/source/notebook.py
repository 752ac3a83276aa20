"""A Jupyter notebook, read as one module that holds all of its code cells."""

from __future__ import annotations

import json
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torchlint.source import magics, notebook_json
from torchlint.source.file import (
    MAX_BYTES,
    CellPlace,
    SourceError,
    SourceFile,
    digest_of,
    parsable,
    too_large,
)
from torchlint.source.limits import LimitError, check_limits
from torchlint.source.syntax import merge_conflict, syntax_problem

_INDENTED_CELL_OPENER = "if 1:"
"""IPython runs a cell whose first line is indented. This row, which is in no cell, lets Python read it as it is."""


@dataclass
class Cell:
    place: CellPlace
    source: str
    lines: list[str]
    """As they were written."""
    plain: magics.PlainCell
    is_indented: bool

    @property
    def last_row(self) -> int:
        return self.place.rows_above + len(self.lines)


class Notebook(SourceFile):
    """Its `raw` and `decoded` are the module's, so that the outputs are neither searched nor kept in memory."""

    def __init__(self, path: Path, raw: bytes) -> None:
        self.cells: list[Cell] = []
        self.digest = digest_of(raw)
        lines: list[str] = []
        problems = []
        for number, source, is_python, file_rows in _code_cells(decode_document(raw)):
            written = parsable(source).split("\n")
            plain = magics.plain_cell("\n".join(written)) if is_python else magics.blanked(len(written))
            first = next((line for line in plain.lines if is_code(line)), "")
            opener = [_INDENTED_CELL_OPENER] * first.startswith((" ", "\t"))
            if problem := _problem_in("\n".join([*opener, *plain.lines])):
                row = min(max(problem.position.row - len(opener), 1), len(written))
                problems.append(SourceError(problem.reason, len(lines) + row, problem.position.column))
                plain, opener = magics.blanked(len(written)), []
            lines += opener
            self.cells.append(Cell(CellPlace(number, len(lines), *file_rows), source, written, plain, bool(opener)))
            lines += plain.lines
        text = "".join(f"{line}\n" for line in lines)
        super().__init__(path, text.encode(), "utf-8", text)
        self.broken_cells = tuple(problems)
        self.timing_magics = tuple(
            magic.lowered(cell.place.rows_above) for cell in self.cells for magic in cell.plain.timing_magics
        )
        self._first_rows = [cell.place.rows_above + 1 - cell.is_indented for cell in self.cells]

    def cell_at(self, row: int) -> Cell:
        return self.cells[max(bisect_right(self._first_rows, row) - 1, 0)]

    def cell_place(self, row: int) -> CellPlace | None:
        return self.cell_at(row).place if self.cells else None

    def ends_cell(self, row: int) -> bool:
        return not any(map(is_code, self.lines[row : self.cell_at(row).last_row]))

    def written_lines(self, first: int, last: int) -> list[str]:
        if not self.cells:
            return []
        cell = self.cell_at(first)
        return cell.lines[max(first - cell.place.rows_above - 1, 0) : last - cell.place.rows_above]


def decode_document(raw: bytes) -> str:
    try:
        return raw.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise SourceError("broken notebook: it isn't saved as UTF-8") from error


def _problem_in(code: str) -> SourceError | None:
    try:
        check_limits(code)
    except LimitError as error:
        return error
    return syntax_problem(code)


def is_code(line: str) -> bool:
    return line.strip()[:1] not in ("", "#")


def _code_cells(document: str) -> Iterator[tuple[int, str, bool, tuple[int, int]]]:
    """Each one's number, source, whether it is Python, and the first and last line of its source in the file."""
    cells, language = _cells_and_language(document)
    size, line, counted = 0, 1, 0
    for number, (cell, value) in enumerate(zip(cells, notebook_json.source_values(document), strict=True), 1):
        if cell.get("cell_type") != "code":
            continue
        parts = cell.get("source")
        parts = [parts] if isinstance(parts, str) else parts
        if value is None or not isinstance(parts, list) or not all(isinstance(part, str) for part in parts):
            raise SourceError(f"broken notebook: the `source` of cell {number} isn't text")
        source = "".join(parts)
        if (size := size + len(source)) > MAX_BYTES:
            raise too_large("the notebook's code", MAX_BYTES)
        line, counted = line + document.count("\n", counted, value.start), value.start
        breaks = document.count("\n", value.start, value.end)
        file_rows = (line + 1, line + breaks - 1) if breaks > 1 else (line, line)
        own_language = _text_at(cell, "metadata", "vscode", "languageId") or language
        yield number, source, language == own_language == "python", file_rows


def _cells_and_language(document: str) -> tuple[list[dict[str, Any]], str]:
    if not document.strip():  # as an editor makes a new one
        return [], "python"
    try:
        notebook = json.loads(document, object_hook=_without_outputs)
    except json.JSONDecodeError as error:
        if document.startswith("version https://git-lfs"):
            raise SourceError("broken notebook: it is a Git LFS pointer; run `git lfs pull`") from error
        invalid = SourceError(f"broken notebook: invalid JSON ({error.msg})", error.lineno, error.colno)
        raise merge_conflict(document) or invalid from error
    except (RecursionError, ValueError) as error:
        raise SourceError("broken notebook: its JSON nests too deeply, or holds a number that is too long") from error
    if isinstance(notebook, dict) and "worksheets" in notebook:
        raise SourceError("notebook is in format 3 or older; open and save it in Jupyter")
    cells = notebook.get("cells") if isinstance(notebook, dict) else None
    if not isinstance(cells, list) or not all(isinstance(cell, dict) for cell in cells):
        raise SourceError("broken notebook: it has no list of `cells`")
    language = _text_at(notebook, "metadata", "language_info", "name")
    language = language or _text_at(notebook, "metadata", "kernelspec", "language") or "python"
    return cells, "python" if "python" in language or "pyspark" in language else language


def _without_outputs(members: dict[str, Any]) -> dict[str, Any]:
    members.pop("outputs", None)
    return members


def _text_at(value: object, *keys: str) -> str:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value.lower() if isinstance(value, str) else ""
