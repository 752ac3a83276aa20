"""What one run executes and measures."""

from __future__ import annotations

import enum
import os
from dataclasses import dataclass, field

from .storing import Stored

HOOKS_NAME = "_torchlint_"
NOTEBOOK_NAMES = ("display", "get_ipython")
"""IPython's own built-ins, which do nothing when a notebook is run as a script."""


class Kind(Stored, enum.Enum):
    """An experiment. The values are the kinds in `torchlint.probes`, which says what each compares."""

    INTERVAL, INHERITED, DRIFT, FIRST_CALL, EVENTS = "interval", "inherited", "drift", "first-call", "events"
    STREAMS = "streams"
    EXPRESSION, ELEMENTS, STEP, DOWNLOAD, MOVE = "expression", "elements", "step", "download", "move"
    WORKERS, COLLATE, HOST, PINNING = "workers", "collate", "host", "pinning"
    REPEATS, CLONES, SHARES, AGREEMENT, ORDER, REPLAY = "repeats", "clones", "shares", "agreement", "order", "replay"


@dataclass
class Leniency(Stored):
    """What a file on the way to flagged code may skip."""

    route: list[int] = field(default_factory=list)
    """Rows that must be reached."""
    flagged: list[tuple[int, int, int | None]] = field(default_factory=list)
    """Ranges of rows to leave alone, each with the probe to repeat it for, if nothing else repeats it."""
    functions: list[int] = field(default_factory=list)
    """The first rows of the functions whose bodies are set-up too."""


@dataclass
class Alone(Stored):
    """How to run flagged code without its script."""

    path: str
    module: str
    search: list[str]
    """The folders to put on `sys.path`."""
    function: str | None
    """The dotted name to call, unless importing the file is enough."""
    flagged_in: tuple[str, str]
    """The file and the function where inputs can be given."""
    given: str
    given_names: list[str]
    given_row: int | None
    """The row to run `given` before, if it is for module-level code."""
    imports: dict[str, str]
    """What a pasted fragment means by the names that it never imports."""
    files: dict[str, Leniency]


@dataclass
class Clock(Stored):
    """A call in the source that may read a clock, with its rows and columns."""

    path: str
    start: tuple[int, int]
    end: tuple[int, int]


@dataclass
class Plan(Stored):
    command: list[str]
    """Empty when `alone` says what to run. `{python}` is the interpreter; `{script}` runs a script or module."""
    working_folder: str
    project: str
    sources: dict[str, str]
    """The instrumented text of each file, by its real path."""
    probes: dict[int, Kind]
    timeout: float
    """For the whole run, or from the first step on where start-up has a limit of its own."""
    alone: Alone | None = None
    is_users_command: bool = False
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
    """Its name. A hook can't ask before the program has set CUDA up."""
    hooks: list[str] = field(default_factory=list)
    """Those that watch the whole project, and not one probe's site."""
    clocks: list[Clock] = field(default_factory=list)
    suspects: list[int] = field(default_factory=list)
    """The probes that belong to no finding, unless the step turns out to gain by their fix."""
    untried: list[str] = field(default_factory=list)
    """The remedies that an earlier run failed with."""

    def __post_init__(self) -> None:
        self.probes = {int(number): kind for number, kind in self.probes.items()}  # JSON's keys are text

    @property
    def wanted(self) -> set[int]:
        """The probes that the run waits for."""
        return self.probes.keys() - self.suspects

    def is_project_file(self, real_path: str) -> bool:
        roots = tuple(each + os.sep for each in (self.project, *self.other_projects))
        return real_path in self.sources or (real_path.startswith(roots) and "site-packages" not in real_path)
