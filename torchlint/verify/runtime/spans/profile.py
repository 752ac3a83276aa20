"""What is recorded of a step's spans. Times are in milliseconds."""

from __future__ import annotations

import enum
from dataclasses import dataclass

from ..records import Line
from ..storing import Stored


class Work(Stored, enum.Enum):
    PLAIN = enum.auto()
    MODEL = enum.auto()
    READ = enum.auto()
    UPLOAD = enum.auto()
    SYNCHRONIZE = enum.auto()
    SAVE = enum.auto()
    FETCH = enum.auto()
    EPOCH_START = enum.auto()
    OWN = enum.auto()
    """torchlint's."""

    @property
    def is_loading(self) -> bool:
        return self in (Work.FETCH, Work.EPOCH_START)


@dataclass(frozen=True)
class Place(Stored):
    lines: tuple[Line, ...]
    """The project's lines that are running, the innermost first."""
    function: str = ""
    """The library's, if that is where the time goes."""
    work: Work = Work.PLAIN
    is_in_framework: bool = False
    """A library that runs the loop does this by itself."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "lines", tuple(self.lines))  # JSON has only lists


@dataclass
class Span(Stored):
    """A piece of a line, up to or within one call of a library. Its times are those of one run of it."""

    place: Place
    loops: list[list[int]]
    """For each of the place's lines, the first rows of the loops that hold it, the outermost first."""
    starts_line: bool
    host: float = 0
    """From an empty queue."""
    drain: float = 0
    """How long the GPU went on after that."""
    gpu: float = 0
    waits: bool = False
    is_python: bool = False
    """Much of its time goes to calls of Python functions."""
    modules: int = 0
    """How many different ones it calls."""
    size: int = 0
    """Of an upload, in bytes."""
    is_pinned: bool = False
    is_of_batch: bool = True
    is_blocking: bool = True
    runs: int = 0
    """For one of rarer work, which has no order."""


@dataclass
class Profile(Stored):
    """It is large, so it is saved once, apart from the ledger."""

    rank: int
    name: str
    spans: list[Span]
    order: list[int]
    """The spans as they ran."""
    steps: int


@dataclass
class Stage(Stored):
    """A profile, and what the step takes in that state when nothing traces it."""

    profile: str | None
    step: float
    wait: float
