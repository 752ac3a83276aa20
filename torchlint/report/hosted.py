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
    """From the checkout's root, wherever a job has put it and whichever folder the job runs in."""
    workspace = os.environ.get("GITHUB_WORKSPACE") or os.environ.get("CI_PROJECT_DIR")
    root = workspace and _checkout(path, workspace)
    return path.relative_to(root).as_posix() if root else shown_path(path)


def _checkout(path: Path, workspace: str) -> Path | None:
    inside = [each for each in path.parents if Path(os.path.realpath(each)).is_relative_to(os.path.realpath(workspace))]
    # In the workspace the outermost counts, since a submodule has a `.git` too.
    checkouts = (each for each in inside[::-1] or path.parents if os.path.exists(each / ".git"))
    return next(checkouts, inside[-1] if inside else None)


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
