"""A JSON list, for other tools to read."""

from __future__ import annotations

import json
from typing import Any

from torchlint.diagnostic import Diagnostic
from torchlint.report.text import shown_path
from torchlint.rule import Fix


def render(diagnostics: list[Diagnostic]) -> str:
    return json.dumps([as_dict(each) for each in diagnostics], indent=2) + "\n"


def as_dict(diagnostic: Diagnostic) -> dict[str, Any]:
    site = diagnostic.site
    return {
        "code": diagnostic.code,
        "name": diagnostic.name,
        "severity": str(diagnostic.severity),
        "filename": shown_path(site.path),
        "cell": None,
        "location": site.start._asdict(),
        "end_location": site.span.end._asdict(),
        "message": diagnostic.message,
        "help": diagnostic.help,
        "related": [
            {"filename": shown_path(each.path), **each.start._asdict(), "message": each.message}
            for each in diagnostic.related
        ],
        "fix": diagnostic.fix and _fix(diagnostic.fix),
        "verification": diagnostic.verification and diagnostic.verification.as_dict(),
    }


def _fix(fix: Fix) -> dict[str, Any]:
    return {
        "applicability": "safe" if fix.is_safe else "unsafe",
        "message": fix.title,
        "edits": [
            {"content": edit.content, "location": edit.span.start._asdict(), "end_location": edit.span.end._asdict()}
            for edit in sorted(fix.edits, key=lambda edit: edit.span)
        ],
    }
