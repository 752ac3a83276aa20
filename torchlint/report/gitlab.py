"""A GitLab Code Quality report."""

from __future__ import annotations

import json
import os
from pathlib import Path

from torchlint.engine.diagnostic import Diagnostic
from torchlint.engine.outcome import Job
from torchlint.report import ending, hosted
from torchlint.rule import Severity

_SEVERITIES = {Severity.ERROR: "critical", Severity.WARNING: "major", Severity.NOTE: "minor"}


def render(diagnostics: list[Diagnostic], job: Job | None = None) -> str:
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
    if job and job.command and job.trouble:
        script = Path(os.path.abspath(job.script))
        issues.append(
            {
                "description": f"{ending.CODE} {ending.sentence(job)}",
                "check_name": ending.NAME,
                "fingerprint": ending.NAME,
                "severity": "critical" if job.is_unmeasured else "info",
                "location": {"path": hosted.repository_path(script), "lines": {"begin": 1}},
            }
        )
    return json.dumps(issues, indent=2) + "\n"
