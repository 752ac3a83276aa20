"""What is recorded of the step. Times are in milliseconds."""

from __future__ import annotations

import enum
from dataclasses import dataclass, field
from statistics import fmean

from ..records import Line, Origin, Record
from ..spans.profile import Place, Stage
from ..storing import Stored


@dataclass
class Stretch(Stored):
    """Steps that followed each other untouched, without what only some of them do."""

    rounds: list[float] = field(default_factory=list)
    """The mean steps of its equal parts."""
    wait: float = 0
    """How long the host waited for a step's batches."""
    count: int = 0

    @property
    def step(self) -> float:
        return fmean(self.rounds)


@dataclass
class Pause(Stored):
    """Work that only some steps do."""

    place: Place
    ms: float
    """Shared out over all steps."""
    idle_share: float
    count: int
    period: float
    """In steps."""
    is_regular: bool
    calls: int = 0
    batch: int | None = None
    """Of the model's calls in it."""
    loader: Origin | None = None
    last: int = 0
    """The number of its latest step."""
    saved: float = 0
    """What it took beyond `ms` before the step's corrections, which it shares in."""


def idle_ms(pauses: list[Pause]) -> float:
    """The part of a step for which they leave the GPU idle."""
    return sum(each.ms * each.idle_share for each in pauses)


@dataclass
class Stay(Stored):
    """How long one of several ranks was seen at a place, with its GPU idle."""

    place: Place | None
    """None for all the time in which it may have waited for another rank."""
    ms: float = 0
    steps: int = 0


class Remedy(Stored, enum.Enum):
    """The values complete "while torchlint tried ..."."""

    FIX = "the fix of a finding"
    KEPT_CACHE = "to leave out `empty_cache()`"
    NO_COLLECTION = "to leave out `gc.collect()`"
    NO_DEBUGGING = "to switch anomaly detection off"
    PINNING = "pinned and non-blocking uploads"
    TRIMMING = "batches without their padding"
    DYNAMIC_SHAPES = "dynamic shapes"
    PERSISTENCE = "persistent workers"
    REPEATING = "to feed the same batches again"
    TRACING = "to time each line"


@dataclass
class Outcome(Stored):
    """Of one correction, with the others on."""

    remedy: Remedy
    line: Line | None
    probe: int | None = None
    without: list[float] = field(default_factory=list)
    corrected: list[float] = field(default_factory=list)
    most: float | None = None
    """What it could gain, if that was too little to try it."""
    is_kept: bool = False
    loader: Origin | None = None
    figures: list[int] = field(default_factory=list)
    """For padding, the columns that there are and that are used; for a compiled model, its compilations."""
    reason: str = ""
    """Dynamo's."""
    is_unsafe: bool = False
    """The dataset changes between epochs."""
    is_remade: bool = False
    """The loader is made again for each epoch."""


@dataclass
class SampleCost(Stored):
    place: Place
    ms: float
    """For a batch."""


@dataclass
class SideLoader(Stored):
    """One that doesn't feed the step, such as an evaluation's. Its figures are shared out over the steps."""

    origin: Origin
    wait: float
    batches: float


@dataclass
class Ledger(Record):
    place: Place
    """The call of the model that marks each step."""
    batch: int | None = None
    trains: bool = False
    has_optimizer: bool = False
    steps: int = 0
    loader: Origin | None = None
    written: Stretch | None = None
    fed: Stretch | None = None
    """With the corrections that were kept, and the best count of workers."""
    is_repeated: bool = False
    """Whether the stages and the trials were fed the same batches again and again."""
    first: Stage | None = None
    last: Stage | None = None
    """With the corrections that were kept."""
    pauses: list[Pause] = field(default_factory=list)
    stays: list[Stay] = field(default_factory=list)
    outcomes: list[Outcome] = field(default_factory=list)
    side_loaders: list[SideLoader] = field(default_factory=list)
    scouted: str | None = None
    """The profile of a step with rarer work."""
    keeps_up: bool = False
    """In the last watch, the workers nearly always had their batches ready."""
    samples: list[SampleCost] = field(default_factory=list)
    trying: list[Remedy] = field(default_factory=list)
    """What the job runs with just now, should it fail."""

    @property
    def whole_step(self) -> float:
        """With the corrections that were kept, and with its share of rarer work."""
        stretch = self.fed or self.written
        return (stretch.step if stretch else 0) + sum(each.ms for each in self.pauses)
