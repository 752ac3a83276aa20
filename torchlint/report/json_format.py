"""A JSON list, for other tools to read."""

from __future__ import annotations

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from torchlint.engine.checked import Checked
from torchlint.engine.diagnostic import Diagnostic, Excerpt
from torchlint.engine.outcome import Job
from torchlint.engine.places import shown_path
from torchlint.report import checked, ending
from torchlint.results import Verdict, Verification, rounded
from torchlint.rule import Fix, Severity
from torchlint.source.file import Position, Span
from torchlint.source.placing import PlacedEdit


def render(diagnostics: list[Diagnostic], job: Job | None = None) -> str:
    """A list has no place for the run, so its trouble is a note on each finding, or else an entry of its own."""
    findings = [as_dict(each) for each in diagnostics]
    if trouble := ending.sentence(job):
        for verification in filter(None, (each["verification"] for each in findings)):
            verification["notes"] = [*verification["notes"], trouble]
    if job and job.is_unmeasured and not findings:
        findings.append(_unmeasured(job))
    return json.dumps(findings, indent=2) + "\n"


def render_with_checked(diagnostics: list[Diagnostic], seen: list[Checked], job: Job | None = None) -> str:
    document: dict[str, Any] = {
        "findings": [as_dict(each) for each in diagnostics],
        "checked": [checked.as_dict(each) for each in seen],
    }
    if job is not None:
        document["job"] = _job(job)
    return json.dumps(document, indent=2) + "\n"


def _job(job: Job) -> dict[str, Any]:
    from torchlint.report import step

    account = job.account
    return {
        "command": job.command or None,
        "trouble": ending.sentence(job) or None,
        "step_ms": account and rounded(account.step_ms),
        "gpu_ms": account and rounded(account.gpu_ms),
        "corrected_step_ms": account and rounded(account.corrected_ms),
        "is_measured": account and account.is_measured,
        "steps": account and account.steps,
        "lines": [
            {"filename": shown_path(line.path), "row": line.row, "cause": str(part.cause), "ms": rounded(line.ms)}
            for line, part in (step.costs(account) if account else ())
        ],
    }


def _unmeasured(job: Job) -> dict[str, Any]:
    top = Position(1, 1)
    site = Excerpt(Path(job.script).absolute(), Span(top, top), ())
    result = Verification(Verdict.NOT_VERIFIED, job.trouble, "command")
    advice = "run it again once that is put right"
    return as_dict(
        Diagnostic(ending.CODE, ending.NAME, Severity.ERROR, site, ending.sentence(job), advice, verification=result)
    )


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
