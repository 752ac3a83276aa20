"""What is recorded of a benchmark's timer. Times are in milliseconds, for the whole interval."""

from __future__ import annotations

from dataclasses import dataclass, field

from ..records import Line, Record
from ..storing import Stored


@dataclass
class Reading(Stored):
    ms: float
    host: float
    """From the start to the stop, on the host's clock."""
    rounds: int = 1
    """Of the loop in it."""
    warm: float | None = None
    """Without the compilation or the first call that it holds."""
    has_compiled: bool = False
    elsewhere: float | None = None
    """The work on another stream that was still running at its stop."""
    queued: float | None = None
    """With its kernels back to back."""
    is_as_written: bool = True
    """Otherwise only `queued` counts."""
    has_only_kernels: bool = False
    """It is no model's, and no part of a model's step."""


@dataclass
class Benchmark(Record):
    start: Line
    stop: Line
    """For events, where the time is read."""
    uses_events: bool
    readings: list[Reading] = field(default_factory=list)
    is_followed: bool = False
    """By another timer that holds no start-up, as one that times a warm-up on purpose is."""
