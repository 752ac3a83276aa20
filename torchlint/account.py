"""Where a job's step goes, as plain data. Times are in milliseconds a step."""

from __future__ import annotations

import enum
from dataclasses import dataclass
from pathlib import Path


class Cause(enum.Enum):
    COMPUTING = "computing"
    LAUNCHING = "launching"
    """The GPU waits for the model's next kernel, and no one line is to blame."""
    HOST_WORK = "host work"
    READS = "reads"
    WAITS = "waits"
    UPLOADS = "uploads"
    SMALL_LAUNCHES = "small launches"
    SLOW_RANK = "a slow rank"
    LOADING = "loading"
    EPOCH_START = "epoch starts"
    PADDING = "padding"
    RECOMPILING = "recompiling"
    DEBUGGING = "debugging"
    OTHER = "not judged"

    def __str__(self) -> str:
        return self.value


@dataclass(frozen=True)
class LineCost:
    path: Path
    row: int
    ms: float


@dataclass(frozen=True)
class Part:
    cause: Cause
    ms: float
    lines: tuple[LineCost, ...] = ()
    """Those of the checked files that hold it, the costliest first."""
    detail: str = ""
    """Such as "322 a step", "every 50 steps" or a library's function."""
    codes: tuple[str, ...] = ()
    """Of the findings that correct it."""
    is_measured: bool = True
    """Whether their gain was measured, and not estimated."""


@dataclass(frozen=True)
class Account:
    step_ms: float
    gpu_ms: float | None
    """None where no GPU was used, or the run ended too soon to tell."""
    steps: int
    """How many were seen."""
    device: str
    parts: tuple[Part, ...] = ()
    """They add up to the step. Computing comes first, and then the costliest."""
    corrected_ms: float | None = None
    """With every finding corrected."""
    notes: tuple[str, ...] = ()
    """Sentences, such as what bounds the step and what wasn't judged."""

    @property
    def is_measured(self) -> bool:
        return all(each.is_measured for each in self.parts if each.codes)
