"""What a job's processes record for the parent to judge. Times are in milliseconds."""

from __future__ import annotations

import enum
import os
import statistics
from dataclasses import dataclass, field
from typing import NamedTuple

from .plan import Kind
from .storing import SUFFIX, Stored, load

LEAST_RATIO = 1.1
"""Of two times that differ."""


class State(Stored, enum.Enum):
    MEASURING = enum.auto()
    ENOUGH = enum.auto()
    """There is something to judge, and more samples are wanted."""
    COMPLETE = enum.auto()
    """No more is needed, though the rest of the run may add to it."""
    DONE = enum.auto()


@dataclass(frozen=True)
class Line(Stored):
    path: str
    row: int


@dataclass
class Record(Stored):
    """A recorder fills these fields in."""

    key: str = field(default="", init=False)
    """What it is about. Each rank has a record of its own with the same key."""
    rank: int = field(default=0, init=False)
    ranks: int = field(default=1, init=False)
    process: int = field(default=0, init=False)
    step: int = field(default=0, init=False)
    """How many the job had taken when this was last saved."""
    state: State = field(default=State.MEASURING, init=False)
    probe: int | None = field(default=None, init=False)
    """The number of the finding that asked for it."""
    problem: str | None = field(default=None, init=False)
    """Why it has no more to show."""
    activity: str = field(default="", init=False)
    is_shared: bool = field(default=False, init=False)
    """Other threads ran the same code."""
    used_gpu: bool = field(default=False, init=False)
    device: str | None = field(default=None, init=False)
    torch: str | None = field(default=None, init=False)

    @property
    def name(self) -> str:
        return f"record.{self.key}.{self.rank}"

    @property
    def is_complete(self) -> bool:
        return self.state in (State.COMPLETE, State.DONE)


def load_records(folder: str, key: str = "") -> list[Record]:
    """Those of every rank, and by default of every key."""
    prefix = f"record.{key}." if key else "record."
    names = (
        each.removesuffix(SUFFIX)
        for each in sorted(os.listdir(folder))
        if each.startswith(prefix) and each.endswith(SUFFIX)
    )
    return sorted(filter(None, (load(folder, Record, each) for each in names)), key=lambda each: each.rank)


@dataclass
class Samples(Record):
    """Times as written and corrected. For a timer, they are its readings and the true durations."""

    kind: Kind
    as_written: list[float] = field(default_factory=list)
    corrected: list[float] = field(default_factory=list)
    series: list[float] = field(default_factory=list)
    """A timer's readings, call by call, with nothing added."""
    steps: list[float] = field(default_factory=list)
    """Of the loop around an expression."""
    rows: int = 0
    """Of a tensor whose elements were read."""


@dataclass
class EventReads(Record):
    kind: Kind
    awaited: list[float] = field(default_factory=list)
    """What timed events gave after a wait."""
    error: str | None = None
    negative: float | None = None


@dataclass
class Tally(Record):
    """For an experiment on values: `count` of the `total` showed what it looks for."""

    kind: Kind
    count: int = 0
    total: int = 0
    details: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Origin(Stored):
    """The innermost line of the project that made a loader, or that called the library which did."""

    key: str
    line: Line
    callee: str
    library: str | None


@dataclass
class Pace(Stored):
    """A loop's steps under one setting of its loader. Each sample is the mean of a round of steps."""

    workers: int
    is_pinned: bool
    steps: list[float] = field(default_factory=list)
    waits: list[float] = field(default_factory=list)
    """How long the host waited for the batch."""
    idle_share: float = 0
    """How much of a step the GPU, or without one the loop, idled for it."""
    count: int = 0
    first_batch: float | None = None
    start_up: float = 0
    """The workers' start, shared out over an epoch."""
    alone: list[float] = field(default_factory=list)
    """What a batch takes the loader by itself."""
    error: str | None = None

    @property
    def overall(self) -> float:
        return statistics.median(self.steps) + self.start_up


@dataclass
class Sweep(Record):
    """A loader under several settings, the first as it is written."""

    kind: Kind
    paces: list[Pace] = field(default_factory=list)
    best: int | None = None
    """The index of the best of the others."""
    is_timed_out: bool = False
    is_forked_instead: bool = False
    origin: Origin | None = None
    is_in_job: bool = False
    """Whether they fed the job's own loop, and not an empty one."""
    is_in_main_thread: bool = True
    move: Line | None = None
    """What puts its batches on the GPU, where the run found that by itself."""
    is_revisit: bool = False
    """The step's other mistakes were corrected first."""
    is_estimate: bool = False
    """They fed a stand-in for the job's loop, at the pace that is estimated for it once it is corrected."""

    @property
    def better(self) -> Pace | None:
        """The best, if it gains enough for a finding."""
        best = self.paces[self.best] if self.best and self.paces[0].steps else None
        return best if best and LEAST_RATIO * best.overall <= self.paces[0].overall else None


class Outlook(NamedTuple):
    """The estimate of a step with its other mistakes corrected, if its batches come at once."""

    step: float
    host: float
    """The part in which the host can't load a batch."""


@dataclass
class Heartbeat(Stored):
    at: float
    used_gpu: bool


@dataclass
class Deadline(Stored):
    at: float


@dataclass
class Started(Stored):
    group: int
    keeper: int


@dataclass
class Failure(Stored):
    """What stopped one of the job's processes, as the predicate of a sentence."""

    ending: str
    is_refusal: bool = False
    lacked_file: bool = False


@dataclass
class Fault(Stored):
    """An exception in a hook, which is torchlint's and not the job's."""

    hook: str
    probe: int | None
    error: str
