"""A JSON list, for other tools to read."""

from __future__ import annotations

import json
from collections.abc import Iterable
from typing import Any

from torchlint.engine.checked import Checked
from torchlint.engine.diagnostic import Diagnostic, Excerpt
from torchlint.engine.places import shown_path
from torchlint.report import checked
from torchlint.rule import Fix
from torchlint.source.placing import PlacedEdit


def render(diagnostics: list[Diagnostic]) -> str:
    return json.dumps([as_dict(each) for each in diagnostics], indent=2) + "\n"


def render_with_checked(diagnostics: list[Diagnostic], seen: list[Checked]) -> str:
    document = {
        "findings": [as_dict(each) for each in diagnostics],
        "checked": [checked.as_dict(each) for each in seen],
    }
    return json.dumps(document, indent=2) + "\n"


def as_dict(diagnostic: Diagnostic) -> dict[str, Any]:
    site = diagnostic.site
    return {
        "code": diagnostic.code,
        "name": diagnostic.name,
        "severity": str(diagnostic.severity),
        "filename": shown_path(site.path),
        "cell": site.cell_number,
        "location": site.shown.start._asdict(),
        "end_location": site.shown.end._asdict(),
        "message": diagnostic.message,
        "help": diagnostic.help,
        "related": [_related(each) for each in diagnostic.related],
        "fix": diagnostic.fix and _fix(diagnostic.fix, diagnostic.edits),
        "verification": diagnostic.verification and diagnostic.verification.as_dict(),
    }


def _related(place: Excerpt) -> dict[str, Any]:
    position = {**_cell(place.cell_number), **place.shown.start._asdict()}
    return {"filename": shown_path(place.path), **position, "message": place.message}


def _cell(number: int | None) -> dict[str, int]:
    return {} if number is None else {"cell": number}


def _fix(fix: Fix, edits: Iterable[PlacedEdit]) -> dict[str, Any]:
    return {
        "applicability": "safe" if fix.is_safe else "unsafe",
        "message": fix.title,
        "edits": [
            {**_cell(cell), "content": content, "location": start._asdict(), "end_location": end._asdict()}
            for cell, ((start, end), content) in sorted(edits, key=lambda each: (each.cell or 0, each.edit.span))
        ],
    }
