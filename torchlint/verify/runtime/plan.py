"""What one run executes and measures, and the folder through which its processes report."""

from __future__ import annotations

import json
import os
import threading
import traceback
from dataclasses import asdict, dataclass, field
from typing import Any

FOLDER_VARIABLE = "TORCHLINT_RUN"
HOOKS_NAME = "_torchlint_"
NOTEBOOK_NAMES = ("display", "get_ipython")
"""IPython's own built-ins, which do nothing when a notebook is run as a script."""

MEASURING, ENOUGH, DONE = "measuring", "enough", "done"
"""A probe that has `ENOUGH` would still learn something from a little more of the run."""

TIMERS, SLOW_LOADERS, GPU_BATCHES = "timers", "slow loaders", "GPU batches"

Record = dict[str, Any]


@dataclass
class Plan:
    command: list[str]
    """Empty when `isolation` says what to run. `{python}` is the interpreter; `{script}` runs a script or module."""
    working_folder: str
    project: str
    sources: dict[str, str]
    """The instrumented text of each file, by its real path."""
    probes: dict[str, str]
    """Each probe's kind, by its number."""
    timeout: float
    """For the whole run, or from the first step on where start-up has a limit of its own."""
    isolation: Record | None = None
    """For a function run without its script: see `isolated.py`."""
    wants_series: bool = True
    """A loop of only a few calls is better spent on samples."""
    environment: dict[str, str] = field(default_factory=dict)
    other_projects: list[str] = field(default_factory=list)
    """More folders with the user's code, which no cache may open to writes."""
    writable: list[str] = field(default_factory=list)
    """What the user lets the program write to."""
    network: list[str] = field(default_factory=list)
    """What the user lets it connect to."""
    start_up_timeout: float | None = None
    gpu: str | None = None
    """Its name. A probe can't ask before the program has set CUDA up."""

    watched: list[str] = field(default_factory=list)
    """What the run looks for by itself, anywhere in the project."""

    def save(self, folder: str) -> None:
        write_record(folder, "plan", asdict(self))

    @classmethod
    def load(cls, folder: str) -> Plan:
        return cls(**(read_record(folder, "plan") or {}))


def is_project_file(real_path: str, plan: Plan) -> bool:
    roots = tuple(each + os.sep for each in (plan.project, *plan.other_projects))
    return real_path.startswith(roots) and "site-packages" not in real_path


def project_frames(error: BaseException, plan: Plan) -> list[traceback.FrameSummary]:
    frames = (each for each in traceback.extract_tb(error.__traceback__) if os.path.isfile(each.filename))
    return [each for each in frames if is_project_file(os.path.realpath(each.filename), plan)]


def write_record(folder: str, name: str, record: Record) -> None:
    """Atomically, since the process may be killed at any moment."""
    partial = os.path.join(folder, f"{name}.{os.getpid()}.{threading.get_ident()}.partial")
    with open(partial, "w", encoding="utf-8") as file:
        file.write(json.dumps(record))  # in one go, since another thread may add to it
    os.replace(partial, os.path.join(folder, f"{name}.json"))


def read_record(folder: str, name: str) -> Record | None:
    try:
        with open(os.path.join(folder, f"{name}.json"), encoding="utf-8") as file:
            record: Record = json.load(file)
    except FileNotFoundError:
        return None
    return record


def add_note(folder: str, name: str, note: object) -> None:
    """To a list that all processes share."""
    with open(os.path.join(folder, f"{name}.notes"), "a", encoding="utf-8") as file:
        file.write(json.dumps(note) + "\n")


def read_notes(folder: str, name: str) -> list[Any]:
    try:
        with open(os.path.join(folder, f"{name}.notes"), encoding="utf-8") as file:
            return [json.loads(line) for line in file if line.endswith("\n")]
    except FileNotFoundError:
        return []


def claim(folder: str, name: str) -> bool:
    """Whether this is the first process to ask."""
    try:
        os.close(os.open(os.path.join(folder, f"{name}.claim"), os.O_CREAT | os.O_EXCL))
    except FileExistsError:
        return False
    return True


def is_claimed(folder: str, name: str) -> bool:
    return os.path.exists(os.path.join(folder, f"{name}.claim"))
