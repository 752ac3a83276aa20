"""An editor's open files and notebooks, as the engine reads them, and positions between the two."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from lsprotocol import types
from pygls import uris
from pygls.workspace import PositionCodec, TextDocument, Workspace

from torchlint.source.file import LINE_END, Position, Span
from torchlint.source.reading import encoding_for


def _lines_as_the_protocol_has_them(document: TextDocument) -> tuple[str, ...]:
    ends = [0, *(each.end() for each in LINE_END.finditer(document.source)), len(document.source)]
    return tuple(filter(None, (document.source[start:end] for start, end in pairwise(ends))))


# pygls also ends a line at a form feed or U+2028, and would then apply each later edit a line too early.
TextDocument.lines = property(_lines_as_the_protocol_has_them)  # type: ignore[method-assign, assignment]


class Part(NamedTuple):
    """A file's text, or a notebook's cell."""

    uri: str
    version: int | None
    text: str
    cell: int | None = None

    @property
    def lines(self) -> list[str]:
        return LINE_END.split(self.text)


class Document(NamedTuple):
    path: Path
    content: bytes
    parts: tuple[Part, ...]

    def part(self, cell: int | None) -> Part | None:
        """What concerns a whole notebook is shown in its first cell."""
        return next((each for each in self.parts if cell in (each.cell, None)), None)


def open_documents(workspace: Workspace, folder: Path) -> dict[Path, Document]:
    return {each.path: each for each in _documents(workspace, folder)}


def _documents(workspace: Workspace, folder: Path) -> Iterator[Document]:
    texts = dict(workspace.text_documents)
    by_uri = {each.uri: each for each in texts.values()}
    for notebook in workspace.notebook_documents.values():
        cells, parts = [], []
        for number, cell in enumerate(notebook.cells, 1):
            text = by_uri.pop(cell.document, None)
            is_python = text is not None and cell.kind == types.NotebookCellKind.Code and text.language_id == "python"
            cells.append({"cell_type": "code" if is_python else "raw", "source": text.source if text else ""})
            parts += [Part(text.uri, text.version, text.source, number)] if text and is_python else []
        content = json.dumps({"cells": cells}).encode()
        yield Document(path_of(notebook.uri, folder, ".ipynb").with_suffix(".ipynb"), content, tuple(parts))
    for text in by_uri.values():
        content = text.source.encode(encoding_for(text.source), "replace")
        yield Document(path_of(text.uri, folder, ".py"), content, (Part(text.uri, text.version, text.source),))


def path_of(uri: str, folder: Path, suffix: str = "") -> Path:
    """A document that was never saved counts as one in `folder`."""
    path = uris.to_fs_path(uri) if uri.startswith("file:") else None
    return Path(os.path.abspath(folder / (path or "".join(each if each.isalnum() else "_" for each in uri) + suffix)))


def range_of(span: Span, lines: list[str], codec: PositionCodec, first_row: int = 1) -> types.Range:
    """`lines` start at `first_row`."""

    def position(at: Position) -> types.Position:
        line = lines[at.row - first_row] if 0 <= at.row - first_row < len(lines) else ""
        has_mark = at.row == 1 and line.startswith("\ufeff")  # the engine doesn't count a byte-order mark
        return types.Position(at.row - 1, codec.client_num_units(line[: at.column - 1 + has_mark]))

    return types.Range(position(span.start), position(span.end))
