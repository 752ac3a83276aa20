"""SARIF 2.1.0, for code scanning services."""

from __future__ import annotations

import json
import os
import re
from pathlib import Path
from typing import Any
from urllib.parse import quote

from torchlint import __version__
from torchlint.engine import registry
from torchlint.engine.diagnostic import Diagnostic, Excerpt
from torchlint.engine.outcome import Outcome
from torchlint.report import ending, hosted
from torchlint.rule import Rule
from torchlint.source.file import Span

_SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
Json = dict[str, Any]


def render(outcome: Outcome) -> str:
    diagnostics = outcome.diagnostics
    codes = {each.code for each in diagnostics}
    rules = [_rule(each) for each in registry.installed_rules() if each.code in codes]
    failures = [{"level": "error", "message": _message(each)} for each in outcome.failures]
    is_unmeasured = bool(outcome.job and outcome.job.is_unmeasured)
    is_successful = not failures and not is_unmeasured
    if trouble := ending.sentence(outcome.job):
        failures.append({"level": "error" if is_unmeasured else "warning", "message": _message(trouble)})
    run = {
        "tool": {"driver": {"name": "torchlint", "version": __version__, "rules": rules}},
        "columnKind": "unicodeCodePoints",
        "invocations": [{"executionSuccessful": is_successful, "toolExecutionNotifications": failures}],
        "results": list(map(_result, diagnostics, hosted.fingerprints(diagnostics))),
    }
    return json.dumps({"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}, indent=2) + "\n"


def _rule(rule: Rule) -> Json:
    return {
        "id": rule.code,
        "name": rule.name,
        "shortDescription": {"text": rule.summary or rule.name},
        "fullDescription": {"text": rule.summary or rule.name},
        "help": {"text": rule.page or rule.name, "markdown": rule.page or rule.name},
        "defaultConfiguration": {"level": str(rule.severity)},
    }


def _result(diagnostic: Diagnostic, fingerprint: str) -> Json:
    site = diagnostic.site
    result: Json = {
        "ruleId": diagnostic.code,
        "level": str(hosted.severity(diagnostic)),
        "message": _message(f"{hosted.message(diagnostic)}; {diagnostic.help}"),
        "locations": [_location(site)],
        "relatedLocations": [
            {"id": number, **_location(each), "message": _message(hosted.cell_prefix(each) + each.message)}
            for number, each in enumerate(diagnostic.related, 1)
        ],
        "partialFingerprints": {"torchlint/v1": fingerprint},
    }
    if diagnostic.fix and diagnostic.fix.is_safe and not site.cell:
        edits = sorted(diagnostic.fix.edits, key=lambda each: each.span)
        replacements = [{"deletedRegion": _region(e.span), "insertedContent": {"text": e.content}} for e in edits]
        change = {"artifactLocation": _artifact(site.path), "replacements": replacements}
        result["fixes"] = [{"description": _message(diagnostic.fix.title), "artifactChanges": [change]}]
    return result


def _message(text: str) -> Json:
    """SARIF reads `{0}` as a placeholder and `[text](1)` as a link."""
    if "](" in text:
        text = re.sub(r"[][\\]", r"\\\g<0>", text)
    return {"text": text.replace("{", "{{").replace("}", "}}")}


def _location(site: Excerpt) -> Json:
    region = {"startLine": site.file_row} if site.cell else _region(site.span)
    return {"physicalLocation": {"artifactLocation": _artifact(site.path), "region": region}}


def _artifact(path: Path) -> Json:
    relative = hosted.repository_path(path)
    return {"uri": path.as_uri() if os.path.isabs(relative) else quote(os.fsencode(relative))}


def _region(span: Span) -> Json:
    start, end = span
    return {"startLine": start.row, "startColumn": start.column, "endLine": end.row, "endColumn": end.column}
