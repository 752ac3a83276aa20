"""Findings and fixes in the protocol's terms."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from lsprotocol import types
from pygls.workspace import PositionCodec

from torchlint.engine import registry
from torchlint.engine.diagnostic import Diagnostic, Excerpt
from torchlint.lsp.documents import Document, Part, range_of
from torchlint.rule import Severity
from torchlint.source.file import Position, Span
from torchlint.source.notebook import Notebook
from torchlint.source.placing import PlacedEdit
from torchlint.source.reading import decode_source

_SEVERITIES = {
    Severity.ERROR: types.DiagnosticSeverity.Error,
    Severity.WARNING: types.DiagnosticSeverity.Warning,
    Severity.NOTE: types.DiagnosticSeverity.Information,
}


class Checked(NamedTuple):
    """A document, with the findings for just that text."""

    document: Document
    diagnostics: list[Diagnostic]
    codec: PositionCodec

    def in_part(self, uri: str) -> list[Diagnostic]:
        return [each for each in self.diagnostics if self._location(each.site).uri == uri]

    def at(self, uri: str, wanted: types.Range) -> list[Diagnostic]:
        ranges = ((each, self._location(each.site).range) for each in self.in_part(uri))
        return [each for each, own in ranges if own.start <= wanted.end and wanted.start <= own.end]

    def shown(self, diagnostic: Diagnostic) -> types.Diagnostic:
        related = [
            types.DiagnosticRelatedInformation(self._location(each), each.message) for each in diagnostic.related
        ]
        return types.Diagnostic(
            self._location(diagnostic.site).range,
            f"{diagnostic.message}\nhelp: {diagnostic.help}",
            severity=_SEVERITIES[diagnostic.severity],
            code=diagnostic.code,
            source="torchlint",
            related_information=related or None,
        )

    def hover(self, diagnostics: list[Diagnostic]) -> types.Hover:
        codes = {each.code for each in diagnostics}
        pages = (
            f"# {each.code} {each.name}\n\n{each.page}" for each in registry.installed_rules() if each.code in codes
        )
        content = types.MarkupContent(types.MarkupKind.Markdown, "\n\n".join(pages))
        return types.Hover(content, self._location(diagnostics[0].site).range)

    def edit(self, edits: Iterable[PlacedEdit]) -> types.WorkspaceEdit:
        changes = defaultdict(list)
        for cell, (span, content) in sorted(edits, key=lambda each: each.edit.span):
            if part := self.document.part(cell):
                text = content.replace("\n", "\r\n") if "\r\n" in part.text else content
                changes[part.uri].append(types.TextEdit(range_of(span, part.lines, self.codec), text))
        return types.WorkspaceEdit(dict(changes))

    def replacement(self, content: bytes) -> types.WorkspaceEdit:
        source = decode_source(self.document.path, content)
        cells = {each.place.number: each.source for each in source.cells} if isinstance(source, Notebook) else {}
        changes = {}
        for part in self.document.parts:
            text = cells[part.cell] if part.cell else "\ufeff" * part.text.startswith("\ufeff") + source.decoded
            if text != part.text:
                changes[part.uri] = [types.TextEdit(self._whole(part), text)]
        return types.WorkspaceEdit(changes)

    def _whole(self, part: Part) -> types.Range:
        end = Position(len(part.lines), len(part.lines[-1]) + 1)
        return types.Range(types.Position(0, 0), range_of(Span(end, end), part.lines, self.codec).end)

    def _location(self, excerpt: Excerpt) -> types.Location:
        part = self.document.part(excerpt.cell_number) if excerpt.path == self.document.path else None
        if part is not None:
            return types.Location(part.uri, range_of(excerpt.shown, part.lines, self.codec))
        span = range_of(excerpt.shown, list(excerpt.lines), self.codec, excerpt.shown.start.row)
        return types.Location(excerpt.path.as_uri(), span)
