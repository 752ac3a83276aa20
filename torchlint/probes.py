"""What a finding asks `--verify` to measure. The probes know no rules."""

from __future__ import annotations

from dataclasses import dataclass

from torchlint.source.file import Location


@dataclass(frozen=True)
class IntervalProbe:
    """What a timer reads, against what it would read with a wait at each end."""

    form: str
    """`reads`, `with`, `decorator` or `call`."""
    start: Location
    stop: Location
    card: str | None
    """The expression that the fix passes to `synchronize`."""
    inherited: bool = False
    """Compare the reading with and without the work that was queued before the start."""
    use: Location | None = None
    """For a helper that times what it is handed: the call to it. The start and stop are then inside the helper."""


@dataclass(frozen=True)
class ExpressionProbe:
    """Two spellings of one expression, on the same operands, which they call `_0`, `_1` and so on."""

    site: Location
    operands: tuple[str, ...]
    written: str
    corrected: str
    is_random: bool = False


@dataclass(frozen=True)
class WorkerSweep:
    """A loader under several worker counts."""

    site: Location


@dataclass(frozen=True)
class CollateProbe:
    """A loader as written, against collating on the CPU and uploading in the loop."""

    site: Location


@dataclass(frozen=True)
class Unmeasurable:
    reason: str


Measurable = IntervalProbe | ExpressionProbe | WorkerSweep | CollateProbe
Probe = Measurable | Unmeasurable
