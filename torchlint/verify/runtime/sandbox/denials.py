"""What the sandbox refused, as a run's processes note it."""

from __future__ import annotations

import enum
from typing import NamedTuple

from ..storing import add_note, read_notes

_MOST_NOTED = 10_000


class Denied(str, enum.Enum):
    WRITE = "write"
    ABSENT = "absent"
    """A write to what isn't there, which is the sandbox's doing if the job has made it in the scratch folder."""
    CONNECTION = "connection"
    VISITOR = "visitor"
    """A connection from outside."""
    PROCESS = "process"
    SPACE = "space"


class Denial(NamedTuple):
    kind: Denied
    target: str
    is_folder: bool = False


class Journal:
    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._noted: set[Denial] = set()

    def add(self, denial: Denial) -> None:
        is_bytecode = "__pycache__" in denial.target  # Python does without it
        if denial not in self._noted and not is_bytecode and len(self._noted) < _MOST_NOTED:
            self._noted.add(denial)
            add_note(self._folder, "denials", denial)

    def read(self) -> list[Denial]:
        noted = (Denial(Denied(kind), *rest) for kind, *rest in read_notes(self._folder, "denials"))
        return list(dict.fromkeys(noted))
