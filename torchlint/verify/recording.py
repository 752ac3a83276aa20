"""What a run recorded. It holds nothing of the job's arguments or output, so it can be shared."""

from __future__ import annotations

import enum
from collections import defaultdict
from dataclasses import dataclass, field
from typing import TypeVar

from torchlint.verify.runtime.plan import Clock
from torchlint.verify.runtime.records import Fault, Record
from torchlint.verify.runtime.storing import Stored

R = TypeVar("R", bound=Record)


class End(Stored, enum.Enum):
    MEASURED = enum.auto()
    FINISHED = enum.auto()
    FAILED = enum.auto()
    TIMED_OUT = enum.auto()
    OUT_OF_SPACE = enum.auto()
    INTERRUPTED = enum.auto()
    NOT_STARTED = enum.auto()
    DESERTED = enum.auto()
    """Another of the job's machines stopped."""


def lacks_ranks(records: list[Record]) -> bool:
    """Whether the job has ranks that this torchlint doesn't watch, as on other machines."""
    return max((each.ranks for each in records), default=0) > len({each.rank for each in records})


@dataclass
class Recording(Stored):
    end: End = End.MEASURED
    ending: str = ""
    """How it ended, as the predicate of a sentence; empty if it was stopped because it had been measured."""
    records: list[Record] = field(default_factory=list)
    faults: list[Fault] = field(default_factory=list)
    clocks: list[Clock] = field(default_factory=list)
    stand_ins: list[str] = field(default_factory=list)
    is_users_command: bool = False
    has_gpu: bool = False
    was_gpu_busy: bool = False
    was_cpu_busy: bool = False
    """With other work."""
    details: list[Stored] = field(default_factory=list)
    """What is too large for a record, which is read again and again while the job runs."""

    @property
    def has_ended_well(self) -> bool:
        return self.end in (End.MEASURED, End.FINISHED)

    @property
    def lacks_ranks(self) -> bool:
        return lacks_ranks(self.records)

    def of(self, kind: type[R]) -> list[R]:
        return [each for each in self.records if isinstance(each, kind)]

    def by_key(self, kind: type[R]) -> list[list[R]]:
        """The records of this type, with those that the ranks made of the same thing together."""
        groups = defaultdict(list)
        for each in self.of(kind):
            groups[each.key].append(each)
        return list(groups.values())

    def of_probe(self, number: int) -> list[Record]:
        return [each for each in self.records if each.probe == number]
