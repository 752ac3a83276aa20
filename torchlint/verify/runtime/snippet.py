"""The entry point of a saved snippet."""

from __future__ import annotations

import argparse
import os
import sys
from typing import Any

from . import display, gpus
from .outcome import End
from .plan import Plan
from .protection import NO_CONSENT, Protection, user_agrees
from .supervise import supervise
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
    """`plan` has no command where the user gave it, since that may hold a secret."""
    parser = argparse.ArgumentParser()
    parser.add_argument("--project", default=project, metavar="FOLDER")
    parser.add_argument("--verify-unprotected", action="store_true")
    if "command" not in plan:
        parser.add_argument("command", nargs=argparse.REMAINDER)
    arguments = parser.parse_args()
    project = os.path.realpath(arguments.project)
    plan = located(plan, PROJECT, project)
    if "command" not in plan:
        plan["command"] = arguments.command[1:] if arguments.command[:1] == ["--"] else arguments.command
        if not plan["command"]:
            parser.error("give the job's command as the arguments")
    if absent := [name for name in sources if not os.path.exists(os.path.join(project, name))]:
        parser.error(f"{absent[0]} isn't in {project}; name the project's folder with `--project`")
    protection = Protection.of_this_machine()
    if protection.gap and not (arguments.verify_unprotected or user_agrees(protection.gap)):
        parser.error(f"{NO_CONSENT}. {protection.gap}")
    texts = {os.path.realpath(os.path.join(project, name)): text for name, text in sources.items()}
    gpu = gpus.ask(sys.executable, os.environ).get("gpu")
    print(protection.promise(plan["writable"], plan["network"]), file=sys.stderr)
    run = supervise(Plan(**{**plan, "gpu": gpu}, sources=texts), sys.executable, protection)
    getattr(sys.stdout, "reconfigure", lambda **_: None)(errors="replace")
    if run.end is End.FAILED:
        print(*run.last_lines, sep="\n", file=sys.stderr)
    results = {number: judge(record, "snippet", run) for number, record in run.records.items() if number in findings}
    unmeasured = Verification(NOT_VERIFIED, "\n".join([f"the run {run.ending or 'was stopped'}", *run.blame]))
    for number, heading in findings.items():
        print(heading)
        for line in display.lines(results.get(number) or unmeasured):
            print("".join(text for text, _ in line).rstrip())
    return 0 if any(results.values()) else 2
