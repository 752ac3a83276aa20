"""Saving a run as a short script and an archive, which need only torch and the project."""

from __future__ import annotations

import json
import os
import re
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import torchlint
from torchlint.verify.launch.saved import PROJECT, SAVED_RUN, SavedRun, located
from torchlint.verify.runtime.plan import HOOKS_NAME, Plan
from torchlint.verify.runtime.step.conductor import Account
from torchlint.verify.runtime.storing import dumps

_MODULES = ("__init__.py", "results.py", "display.py", "verify/__init__.py", "verify/recording.py")
_PACKAGES = ("verify/diagnose", "verify/launch", "verify/runtime")
_MOST_LISTED = 60
_TEMPLATE = '''\
"""Measures the findings below on this machine's GPU. Needs torch, the project and {archive}, but not torchlint.

Usage: python {name} [--project FOLDER] [--verify-unprotected]{command}
"""

{findings}
#
# The archive has the code as it is run, where these lines hold the probes. The files on disk are not changed.
{lines}

import os
import sys
import tempfile
import zipfile

HERE = os.path.dirname(os.path.abspath(__file__))
ARCHIVE = os.path.join(HERE, {archive!r})
PROJECT = os.path.join(HERE, {project!r})

if __name__ == "__main__":
    if not zipfile.is_zipfile(ARCHIVE):
        sys.exit(f"{{ARCHIVE}} is missing or damaged; copy it along with this script")
    with tempfile.TemporaryDirectory() as folder, zipfile.ZipFile(ARCHIVE) as archive:
        archive.extractall(folder)
        sys.path[0] = folder
        from torchlint.verify.launch import saved

        sys.exit(saved.main(folder, PROJECT))
'''


def save_script(folder: Path, stem: str, plan: Plan, findings: dict[int, str], command: str) -> Path:
    """`command` is what may be shown of the user's, if they gave one. The script then takes it as its arguments."""
    path = folder / f"verify_{re.sub(r'[^0-9A-Za-z]+', '_', stem)}.py"
    sources = {os.path.relpath(name, plan.project): text for name, text in plan.sources.items()}
    environment = {key: value for key, value in plan.environment.items() if key == "PYTHONPATH"}
    kept = [] if plan.is_users_command else plan.command
    # The script has no rules to make findings of the step, so each probe takes its own measurement.
    hooks = [each for each in plan.hooks if each != Account.name()]
    shared = replace(plan, hooks=hooks, command=kept, sources={}, environment=environment, other_projects=[], clocks=[])
    saved = SavedRun(located(json.loads(dumps(shared)), plan.project, PROJECT), sources, list(findings.items()))
    folder.mkdir(parents=True, exist_ok=True)
    package = Path(torchlint.__path__[0])
    modules = [
        *map(package.joinpath, _MODULES),
        *(each for name in _PACKAGES for each in (package / name).rglob("*.py")),
    ]
    with zipfile.ZipFile(path.with_suffix(".zip"), "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        archive.writestr(SAVED_RUN, json.dumps(saved))
        for each in sorted(modules):
            archive.write(each, each.relative_to(package.parent))
    text = _TEMPLATE.format(
        name=path.name,
        archive=path.with_suffix(".zip").name,
        command=command and " " + command.replace("\\", "/").replace('"', "'"),
        project=os.path.relpath(plan.project, folder.resolve()),
        findings=_as_comment(list(findings.values())),
        lines=_as_comment(list(_probed_lines(sources))),
    )
    path.write_text(text, "utf-8", "backslashreplace")
    return path


def _probed_lines(sources: dict[str, str]) -> Iterator[str]:
    for name, text in sources.items():
        for row, line in enumerate(text.split("\n"), 1):
            if re.search(rf"{HOOKS_NAME}\.(?!clock|later)", line):
                yield f"{name}:{row}: {line}"


def _as_comment(lines: list[str]) -> str:
    more = [f"and {len(lines) - _MOST_LISTED:,} more"] if len(lines) > _MOST_LISTED else []
    return "\n".join(f"# {' '.join(each.splitlines())}" for each in [*lines[:_MOST_LISTED], *more])
