"""The entry point of a saved snippet."""

from __future__ import annotations

import os
import sys
from typing import Any

from . import display, gpus
from .plan import Plan
from .supervise import protection, supervise
from .verdicts import NOT_VERIFIED, Verification, judge

PROJECT = "{project}"


def located(value: Any, old: str, new: str) -> Any:
    """A plan's paths, moved from one project folder to another."""
    if isinstance(value, dict):
        return {located(key, old, new): located(each, old, new) for key, each in value.items()}
    if isinstance(value, list):
        return [located(each, old, new) for each in value]
    is_inside = isinstance(value, str) and (value == old or value.startswith(old + os.sep))
    return new + value[len(old) :] if is_inside else value


def main(plan: dict[str, Any], sources: dict[str, str], findings: dict[str, str], project: str) -> int:
    project = os.path.realpath(sys.argv[1] if len(sys.argv) > 1 else project)
    absent = [name for name in sources if not os.path.exists(os.path.join(project, name))]
    if absent:
        print(f"{absent[0]} isn't in {project}; pass the project's folder as the argument", file=sys.stderr)
        return 2
    texts = {os.path.realpath(os.path.join(project, name)): text for name, text in sources.items()}
    gpu = gpus.ask(sys.executable, os.environ).get("gpu")
    print(protection(plan["writable"]), file=sys.stderr)
    run = supervise(Plan(**{**located(plan, PROJECT, project), "gpu": gpu}, sources=texts), sys.executable)
    getattr(sys.stdout, "reconfigure", lambda **_: None)(errors="replace")
    for number, heading in findings.items():
        result = judge(run.records[number], "snippet", run) if number in run.records else None
        print(heading)
        for line in display.lines(result or Verification(NOT_VERIFIED, f"the run {run.ending}")):
            print("".join(text for text, _ in line).rstrip())
    return 0
