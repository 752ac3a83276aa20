"""What is recorded of a loader's data. Lists of fingerprints are details, since they are too long for a record."""

from __future__ import annotations

from dataclasses import dataclass, field

from ..records import Line, Origin, Record
from ..storing import Stored

FEWEST_STEPS = 2
FEWEST_INDICES = 8


@dataclass
class Pass(Stored):
    """One epoch."""

    run: int
    """A sweep trains several models, which may all begin with one order."""
    head: list[int] = field(default_factory=list)
    """Its first indices."""
    steps: int = 0
    """The backward passes that followed its batches, up to `FEWEST_STEPS`."""
    is_finished: bool = False

    @property
    def trains(self) -> bool:
        """Unlike an evaluation, a look at one batch, or a pass that gathers statistics."""
        return self.steps >= FEWEST_STEPS

    def has_order_of(self, other: Pass) -> bool:
        return all(one == another for one, another in zip(self.head, other.head))


@dataclass
class Change(Stored):
    """Of what persistent workers have an older copy of."""

    name: str
    key: str | None
    """In a dict."""
    line: Line | None


@dataclass
class Delivery(Record):
    origin: Origin
    workers: int
    sampler: Line | None = None
    """Where it is made."""
    is_shuffled_by_epoch: bool = False
    """Its sampler shuffles, and has a `set_epoch`."""
    was_epoch_set: bool = False
    """Since its first epoch began."""
    passes: list[Pass] = field(default_factory=list)
    is_persistent: bool = False
    epochs: int = 0
    changes: list[Change] = field(default_factory=list)
    awaited: int = 0
    """Counts up while another epoch is waited for, which keeps the run going."""

    @property
    def trains(self) -> bool:
        return any(each.trains for each in self.passes)

    @property
    def ordered(self) -> list[Pass]:
        return [each for each in self.passes if each.trains and len(each.head) >= FEWEST_INDICES]

    @property
    def of_last_run(self) -> list[Pass]:
        passes = self.ordered
        return [each for each in passes if each.run == passes[-1].run]

    @property
    def repeats_its_order(self) -> bool | None:
        """None until it shows. Two equal epochs may be a warm-up's, or those of a `set_epoch` that comes last."""
        passes = self.ordered
        if not all(each.has_order_of(passes[0]) and each.head != sorted(each.head) for each in passes):
            return False
        passes = self.of_last_run
        is_sure = len(passes) > 2 or (len(passes) == 2 and passes[0].is_finished and not self.was_epoch_set)
        return is_sure or None

    @property
    def lacks_order(self) -> bool:
        return self.is_shuffled_by_epoch and self.trains and self.repeats_its_order is None

    @property
    def lacks_second_epoch(self) -> bool:
        return self.is_persistent and self.epochs < 2 and self.trains


@dataclass
class Detail(Stored):
    """A later one of the same epoch replaces an earlier one."""

    key: str
    rank: int
    epoch: int


@dataclass
class Draws(Stored):
    """A generator that a worker has drawn from."""

    name: str
    """Its path from the dataset, or the library whose global one it is."""
    is_global: bool
    line: Line | None
    states: list[int]
    """Before the worker's first batch, and after each."""
    goes_on: bool
    """Its later states follow from the first by draws alone, so it wasn't seeded again."""


@dataclass
class Handle(Stored):
    """One from before the fork, which a worker has used."""

    name: str
    kind: str
    line: Line | None
    is_file: bool


@dataclass
class WorkerReport(Detail):
    worker: int
    samples: list[int | None] = field(default_factory=list)
    """Of a stream."""
    fields: list[list[int | None]] = field(default_factory=list)
    """Of its first samples. Text is left out, since a name such as `sample 7` hides that it only counts."""
    draws: list[Draws] = field(default_factory=list)
    handles: list[Handle] = field(default_factory=list)
    reads: list[str] = field(default_factory=list)
    """The attributes and keys that a persistent worker's code names, and doesn't keep up itself."""


@dataclass
class Share(Detail):
    """What one of several ranks draws in an epoch."""

    size: int = 0
    """Of the dataset."""
    length: int = 0
    """Of the epoch, in samples."""
    head: list[int] = field(default_factory=list)
    drawn: int = 0
    stride: int = 1
    kept: list[int] = field(default_factory=list)
    """Those of the drawn indices that are multiples of the stride."""
    is_whole: bool = False
    digest: int | None = None
    """Of the dataset."""
    orders: list[int] = field(default_factory=list)
    members: int | None = None
    """Of the dataset's own lists of samples: the start of each, and all that they hold in any order."""
    arrays: int | None = None
    """Of its other columns."""
    ignores_indices: bool = False
    is_split: bool = False
    """Its sampler has a count of replicas."""
    shuffle_seed: int | None = None
    """If its sampler is one of torch's plain shuffles."""
    batches: list[list[int | None]] = field(default_factory=list)
    """The fields of the first ones."""
    group: list[int] = field(default_factory=list)
    """The ranks that train copies of the model which it feeds."""
    is_cut_up: bool = False
    """The model gets only a part of each batch, as for context parallelism."""
