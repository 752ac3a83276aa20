"""What a finding asks `--verify` to measure. The probes know no rules."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum, auto
from typing import ClassVar

from torchlint.source.edits import Rewrite
from torchlint.source.file import Location


class TimerForm(Enum):
    READS = auto()
    WITH = auto()
    DECORATOR = auto()
    CALL = auto()
    MAGIC = auto()
    """Its stop is all the code that it times."""


@dataclass(frozen=True)
class IntervalProbe:
    """What a timer reads, against what it would read with a wait at each end."""

    form: TimerForm
    start: Location
    stop: Location
    device: str | None = None
    """The expression that the fix passes to `synchronize`."""
    use: Location | None = None
    """For a helper that times what it is handed: the call to it. The start and stop are then inside the helper."""
    queued: Location | None = None
    """Work that is queued before the start. The reading is then compared with and without it."""

    @property
    def kind(self) -> str:
        return "inherited" if self.queued else "interval"


@dataclass(frozen=True)
class ExpressionProbe:
    """Two spellings of one expression, on the same operands."""

    rewrite: Rewrite
    is_host_work: bool = False
    """Whether it can be measured before the program has used the GPU."""
    kind: ClassVar[str] = "expression"

    @property
    def site(self) -> Location:
        return self.rewrite.site


@dataclass(frozen=True)
class LoaderProbe:
    site: Location
    kind: ClassVar[str]


class WorkerSweep(LoaderProbe):
    """A loader under several worker counts."""

    kind = "workers"


class CollateProbe(LoaderProbe):
    """A loader as written, against collating on the CPU and uploading in the loop."""

    kind = "collate"


class HostLoadingProbe(LoaderProbe):
    """A loader as written, against making its samples on the CPU and uploading in the loop."""

    kind = "host"


class PinningProbe(LoaderProbe):
    """Loading and uploading, with and without pinned memory."""

    kind = "pinning"


class RepeatsProbe(LoaderProbe):
    """Whether a loader's workers deliver the same batches as each other."""

    kind = "repeats"


class ClonesProbe(LoaderProbe):
    """Whether a loader's workers make the same random draws as each other."""

    kind = "clones"


class SharesProbe(LoaderProbe):
    """How much of the data set one rank's loader delivers, against its share."""

    kind = "shares"


class AgreementProbe(LoaderProbe):
    """Whether a loader's workers deliver what the main process would."""

    kind = "agreement"


@dataclass(frozen=True)
class StepProbe:
    """A loop with these expressions as written and as corrected, in alternating blocks of steps."""

    swaps: tuple[tuple[Location, str], ...]
    set_up: str = "None"
    """Evaluated once, as if before the loop. The corrected expressions call its value `_0`."""
    kind: ClassVar[str] = "step"

    @property
    def site(self) -> Location:
        return self.swaps[0][0]


@dataclass(frozen=True)
class DriftProbe:
    """What a timer reads on each iteration, against what it would read if it were started again each time."""

    start: Location
    site: Location
    """The stopping read, or where the end event is recorded."""
    loop: Location
    """What a `for` iterates over, or a `while` tests."""
    is_while: bool
    uses_events: bool
    kind: ClassVar[str] = "drift"


@dataclass(frozen=True)
class WatchProbe:
    """One expression's value, which `kind` says what to do with."""

    site: Location
    kind: ClassVar[str]


class FirstCallProbe(WatchProbe):
    """The first time that a call is made, against the following ones."""

    kind = "first-call"


@dataclass(frozen=True)
class EventProbe(WatchProbe):
    """`start.elapsed_time(end)` as written, against timed events that are waited for."""

    start: Location | None = None
    """Where the start event is recorded."""
    kind = "events"


class DownloadProbe(WatchProbe):
    """Host tensors as they are read, against what they hold after a wait."""

    kind = "download"


@dataclass(frozen=True)
class MoveProbe(WatchProbe):
    """A conversion's result, against the tensor that the code goes on with."""

    tensor: Location
    kind = "move"


class ElementsProbe(WatchProbe):
    """Reading a tensor's elements one by one, against downloading it first."""

    kind = "elements"


class OrderProbe(WatchProbe):
    """A sampler's order in one epoch, against the next."""

    kind = "order"


class ReplayProbe(WatchProbe):
    """An endless stream of batches: whether it hands out the same ones again, and how much it keeps."""

    kind = "replay"


class StreamsProbe(WatchProbe):
    """What a pair of events reads, against the work on the other streams."""

    kind = "streams"


@dataclass(frozen=True)
class Unmeasurable:
    reason: str


Measurable = IntervalProbe | ExpressionProbe | LoaderProbe | StepProbe | DriftProbe | WatchProbe
Probe = Measurable | Unmeasurable
