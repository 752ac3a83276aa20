"""The entry point of a saved script."""

from __future__ import annotations

import argparse
import json
import os
import sys
from typing import Any, NamedTuple

from torchlint import display
from torchlint.results import Verdict, Verification
from torchlint.verify.diagnose.verdicts import judge_probe
from torchlint.verify.launch import gpus
from torchlint.verify.launch.kernel.protection import NO_CONSENT, Protection, user_agrees
from torchlint.verify.launch.supervise import supervise
from torchlint.verify.recording import End
from torchlint.verify.runtime.plan import Plan
from torchlint.verify.runtime.storing import loads

PROJECT = "{project}"
SAVED_RUN = "run.json"


class SavedRun(NamedTuple):
    plan: dict[str, Any]
    """As JSON has it, with `PROJECT` for that folder. It lacks the user's command, which may hold a secret."""
    sources: dict[str, str]
    findings: list[tuple[int, str]]


def located(value: Any, old: str, new: str) -> Any:
    """A plan's paths, moved from one project folder to another."""
    if isinstance(value, dict):
        return {located(key, old, new): located(each, old, new) for key, each in value.items()}
    if isinstance(value, list):
        return [located(each, old, new) for each in value]
    is_inside = isinstance(value, str) and (value == old or value.startswith(old + os.sep))
    return new + value[len(old) :] if is_inside else value


def main(folder: str, project: str) -> int:
    """`folder` holds what the archive did."""
    with open(os.path.join(folder, SAVED_RUN), encoding="utf-8") as file:
        saved = SavedRun(*json.load(file))
    parser = argparse.ArgumentParser()
    parser.add_argument("--project", default=project, metavar="FOLDER")
    parser.add_argument("--verify-unprotected", action="store_true")
    parser.add_argument("command", nargs=argparse.REMAINDER)
    arguments = parser.parse_args()
    project = os.path.realpath(arguments.project)
    plan: Plan = loads(json.dumps(located(saved.plan, PROJECT, project)))
    if bool(arguments.command) != plan.is_users_command:
        parser.error("this script takes no command" if arguments.command else "give the job's command as the arguments")
    if plan.is_users_command:
        plan.command = arguments.command[1:] if arguments.command[0] == "--" else arguments.command
    if absent := [name for name in saved.sources if not os.path.exists(os.path.join(project, name))]:
        parser.error(f"{absent[0]} isn't in {project}; name the project's folder with `--project`")
    protection = Protection.of_this_machine()
    if protection.gap and not (arguments.verify_unprotected or user_agrees(protection.gap)):
        parser.error(f"{NO_CONSENT}. {protection.gap}")
    plan.sources = {os.path.realpath(os.path.join(project, name)): text for name, text in saved.sources.items()}
    plan.gpu = gpus.ask(sys.executable, os.environ).gpu
    print(protection.promise(plan.writable, plan.network), file=sys.stderr)
    run = supervise(plan, sys.executable, protection)
    getattr(sys.stdout, "reconfigure", lambda **_: None)(errors="replace")
    if run.end is End.FAILED:
        print(*run.last_lines, sep="\n", file=sys.stderr)
    judged = [judge_probe(number, run) for number, _ in saved.findings]
    unmeasured = Verification(Verdict.NOT_VERIFIED, "\n".join([f"the run {run.ending or 'was stopped'}", *run.blame]))
    for (_, heading), each in zip(saved.findings, judged):
        print(heading)
        for line in display.lines(each.result if each else unmeasured):
            print("".join(text for text, _ in line).rstrip())
    return 0 if any(judged) else 2
