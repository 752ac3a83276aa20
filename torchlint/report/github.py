"""Workflow commands, which GitHub Actions shows as annotations."""

from __future__ import annotations

from torchlint.engine.diagnostic import Diagnostic
from torchlint.engine.outcome import Job
from torchlint.engine.places import shown_position
from torchlint.report import ending, hosted
from torchlint.report.text import printable
from torchlint.rule import Severity

_COMMANDS = {Severity.ERROR: "error", Severity.WARNING: "warning", Severity.NOTE: "notice"}
_DATA_ESCAPES = {ord("%"): "%25", ord("\r"): "%0D", ord("\n"): "%0A"}
_PROPERTY_ESCAPES = {**_DATA_ESCAPES, ord(":"): "%3A", ord(","): "%2C"}


def render(diagnostics: list[Diagnostic], job: Job | None = None) -> str:
    commands = list(map(_command, diagnostics))
    if job and job.trouble:
        data = printable(ending.sentence(job)).translate(_DATA_ESCAPES)
        commands.append(f"::{'error' if job.is_unmeasured else 'warning'} title=torchlint::{data}\n")
    return "".join(commands)


def _command(diagnostic: Diagnostic) -> str:
    site = diagnostic.site
    start, end = site.span
    properties = {
        "title": f"torchlint {diagnostic.code} ({diagnostic.name})",
        "file": hosted.repository_path(site.path),
        "line": site.file_row,
        "endLine": site.file_row if site.cell else end.row,
    }
    if start.row == end.row and not site.cell:  # GitHub takes columns only within one line
        properties |= {"col": start.column, "endColumn": end.column}
    verdict = f" [{diagnostic.verification.brief}]" if diagnostic.verification else ""
    lines = [
        f"{shown_position(site)}: {diagnostic.code} {diagnostic.message}{verdict}",  # the log shows no properties
        *(f"{shown_position(each)}: {each.message}" for each in diagnostic.related),
        f"help: {diagnostic.help}",
    ]
    listed = ",".join(f"{key}={printable(str(each).translate(_PROPERTY_ESCAPES))}" for key, each in properties.items())
    data = "\n".join(map(printable, lines)).translate(_DATA_ESCAPES)
    return f"::{_COMMANDS[hosted.severity(diagnostic)]} {listed}::{data}\n"
