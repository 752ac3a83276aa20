"""Saving a run as one script that needs only torch and the project."""

from __future__ import annotations

import os
import pprint
import re
from dataclasses import asdict
from pathlib import Path

from torchlint.verify import runtime
from torchlint.verify.runtime.plan import Plan
from torchlint.verify.runtime.snippet import PROJECT, located
from torchlint.verify.runtime.supervise import PACKAGE

_TEMPLATE = '''\
"""Measures the findings below on this machine's GPU. Needs torch and the project, but not torchlint.

Usage: python {name} [--project FOLDER] [--verify-unprotected]{command}

SOURCES is the project's code as it is run, with a `_torchlint_` call at each probe. The files on disk are not changed.
"""

import importlib
import os
import sys
import tempfile

PROJECT = os.path.join(os.path.dirname(os.path.abspath(__file__)), {project!r})

FINDINGS = {findings}

SOURCES = {sources}

PLAN = {plan}

# The probes. They are unpacked into a temporary folder.
RUNTIME = {runtime}

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.mkdir(os.path.join(folder, {package!r}))
        for name, text in RUNTIME.items():
            with open(os.path.join(folder, {package!r}, name), "w", encoding="utf-8") as file:
                file.write(text)
        sys.path[0] = folder
        sys.exit(importlib.import_module("{package}.snippet").main(PLAN, SOURCES, FINDINGS, PROJECT))
'''


def save_snippet(folder: Path, stem: str, plan: Plan, findings: dict[str, str], command: str) -> Path:
    """`command` is what may be shown of the user's, if they gave one. The script then takes it as its arguments."""
    path = folder / f"verify_{re.sub(r'[^0-9A-Za-z]+', '_', stem)}.py"
    details = asdict(plan)
    sources = {os.path.relpath(name, plan.project): text for name, text in details.pop("sources").items()}
    details["environment"] = {key: value for key, value in plan.environment.items() if key == "PYTHONPATH"}
    details["other_projects"] = []
    if command:
        del details["command"]
    own = {each.name: each.read_text("utf-8") for each in sorted(Path(runtime.__file__).parent.glob("*.py"))}
    text = _TEMPLATE.format(
        name=path.name,
        command=command and " " + command.replace("\\", "/").replace('"', "'"),
        project=os.path.relpath(plan.project, folder.resolve()),
        findings=pprint.pformat(findings, width=160),
        sources=_as_literal(sources),
        plan=pprint.pformat(located(details, plan.project, PROJECT), sort_dicts=False),
        runtime=_as_literal(own),
        package=PACKAGE,
    )
    path.write_text(text, "utf-8")
    return path


def _as_literal(texts: dict[str, str]) -> str:
    def quoted(text: str) -> str:
        return "'''\\\n" + (text.rstrip("\n") + "\n").replace("\\", "\\\\").replace("'''", "\\'\\'\\'") + "'''"

    return "{\n" + "".join(f"    {name!r}: {quoted(text)},\n" for name, text in texts.items()) + "}"
