"""What the formats for code hosts share."""

from __future__ import annotations

import hashlib
import json
import os
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from torchlint.engine.diagnostic import Diagnostic, Excerpt
from torchlint.engine.places import shown_path
from torchlint.rule import Severity


def repository_path(path: Path) -> str:
    """From the checkout's root, also where a job runs in one of its folders."""
    root = os.environ.get("GITHUB_WORKSPACE") or os.environ.get("CI_PROJECT_DIR")
    return path.relative_to(root).as_posix() if root and path.is_relative_to(root) else shown_path(path)


def severity(diagnostic: Diagnostic) -> Severity:
    return Severity.NOTE if diagnostic.is_cleared else diagnostic.severity


def cell_prefix(site: Excerpt) -> str:
    """A host shows the line of a notebook's JSON, so the message names the cell."""
    return f"cell {site.cell.number}:{site.shown.start.row}:{site.shown.start.column}: " if site.cell else ""


def message(diagnostic: Diagnostic) -> str:
    verdict = f" [{diagnostic.verification.brief}]" if diagnostic.verification else ""
    return f"{cell_prefix(diagnostic.site)}{diagnostic.message}{verdict}"


def fingerprints(diagnostics: Iterable[Diagnostic]) -> list[str]:
    """Each is unique in the report, and stays the same when lines move."""
    seen: Counter[str] = Counter()
    found = []
    for each in diagnostics:
        key = json.dumps([repository_path(each.site.path), each.code, each.definition, each.site.essence])
        seen[key] += 1
        found.append(hashlib.sha256(f"{key}{seen[key]}".encode()).hexdigest()[:32])
    return found
