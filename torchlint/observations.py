"""What a run of the user's job has shown. A rule makes a finding of it. The observations know no rules."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from torchlint.source.file import Location


class Row(NamedTuple):
    """A running frame knows its line, and not its column."""

    path: Path
    row: int


@dataclass(frozen=True)
class Observation:
    site: Row

    @property
    def rows(self) -> tuple[Row, ...]:
        """No timer or loader on these is called fine."""
        return (self.site,)


@dataclass(frozen=True)
class EarlyStop(Observation):
    """A timer that stops with its work still queued. For a timer helper, the site is its use."""

    start: Location
    stop: Location


@dataclass(frozen=True)
class WrongFigure(Observation):
    """A timer that waits for its work, and still reads something else."""

    start: Row
    stop: Row
    """For events, where the time is read."""

    @property
    def rows(self) -> tuple[Row, ...]:
        return (self.stop,)


@dataclass(frozen=True)
class ColdStart(WrongFigure):
    has_compiled: bool
    rounds: int
    may_be_a_total: bool
    """Such as of a warm-up or a training run. Then only an averaged figure is a benchmark's."""


class OtherStream(WrongFigure):
    """Its events don't wait for the stream that has the work."""


class LaunchGaps(WrongFigure):
    """The GPU idles between its kernels."""


@dataclass(frozen=True)
class GpuBatches(Observation):
    """A loader whose batches are on the GPU. The site is the move."""

    loader: Row
    is_from_collate: bool
    has_workers: bool
    is_pinned: bool

    @property
    def rows(self) -> tuple[Row, ...]:
        return self.site, self.loader


@dataclass(frozen=True)
class SlowLoader(Observation):
    """A loader with which more workers are faster."""

    callee: str
    """What the site calls: the loader's class, or a library's function."""
    library: str | None
    workers: int
    best: int
    idle_share: float | None
    is_on_gpu: bool
    command: tuple[str, ...] = ()


@dataclass(frozen=True)
class Suspicion(Observation):
    """Asks a rule for what it can't be sure of in the site's file. A run reports those whose fix the step gains by."""
