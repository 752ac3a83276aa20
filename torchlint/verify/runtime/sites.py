"""Which of the running frames are the project's."""

from __future__ import annotations

import os
import zlib
from collections.abc import Iterator
from types import FrameType

from .plan import Plan, is_project_file


class Sites:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._paths: dict[str, str | None] = {}

    def path_of(self, frame: FrameType) -> str | None:
        name = frame.f_code.co_filename
        if name not in self._paths:
            real = os.path.realpath(name)
            self._paths[name] = real if os.path.isfile(real) and is_project_file(real, self._plan) else None
        return self._paths[name]

    def row_of(self, frame: FrameType) -> tuple[str, int]:
        return self.path_of(frame) or "", frame.f_lineno or 1

    def in_project(self, frame: FrameType | None) -> Iterator[FrameType]:
        return (each for each in outwards(frame) if self.path_of(each))


def outwards(frame: FrameType | None) -> Iterator[FrameType]:
    while frame is not None:
        yield frame
        frame = frame.f_back


def record_name(kind: str, identity: object) -> str:
    """The same in every process of the job."""
    return f"{kind}-{zlib.crc32(repr(identity).encode()):08x}"
