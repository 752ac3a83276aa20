"""A GitLab Code Quality report."""

from __future__ import annotations

import json

from torchlint.engine.diagnostic import Diagnostic
from torchlint.report import hosted
from torchlint.rule import Severity

_SEVERITIES = {Severity.ERROR: "critical", Severity.WARNING: "major", Severity.NOTE: "minor"}


def render(diagnostics: list[Diagnostic]) -> str:
    issues = [
        {
            "description": f"{each.code} {hosted.message(each)}; {each.help}",
            "check_name": each.name,
            "fingerprint": fingerprint,
            "severity": _SEVERITIES[hosted.severity(each)],
            "location": {"path": hosted.repository_path(each.site.path), "lines": {"begin": each.site.file_row}},
        }
        for each, fingerprint in zip(diagnostics, hosted.fingerprints(diagnostics), strict=True)
    ]
    return json.dumps(issues, indent=2) + "\n"
