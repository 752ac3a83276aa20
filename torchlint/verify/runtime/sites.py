"""Which of the running frames are the project's."""

from __future__ import annotations

import os
import traceback
import zlib
from collections.abc import Iterator
from types import FrameType

from .plan import Plan
from .records import Line

RUNTIME = os.path.dirname(__file__)
"""The folder of torchlint's own code in the job."""


class Sites:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._paths: dict[str, str | None] = {}

    def path_of(self, name: str) -> str | None:
        """The real one, if it is a file of the project."""
        if name not in self._paths:
            real = os.path.realpath(name)
            self._paths[name] = real if os.path.isfile(real) and self._plan.is_project_file(real) else None
        return self._paths[name]

    def line_of(self, frame: FrameType) -> Line | None:
        path = self.path_of(frame.f_code.co_filename)
        return Line(path, frame.f_lineno or 1) if path else None

    def calling_frame(self, frame: FrameType | None) -> FrameType | None:
        """The innermost of the project, from this frame outwards."""
        while frame and not self.path_of(frame.f_code.co_filename):
            frame = frame.f_back
        return frame

    def calling_line(self, frame: FrameType) -> Line | None:
        return self.line_of(found) if (found := self.calling_frame(frame)) else None

    def raised_at(self, error: BaseException) -> Line | None:
        """The innermost line of the project in a traceback."""
        rows = ((self.path_of(frame.f_code.co_filename), row) for frame, row in traceback.walk_tb(error.__traceback__))
        return [None, *(Line(path, row) for path, row in rows if path)][-1]


def outwards(frame: FrameType | None) -> Iterator[FrameType]:
    while frame is not None:
        yield frame
        frame = frame.f_back


def key_for(kind: str, identity: object) -> str:
    """A record's key, which is the same in every process of the job."""
    return f"{kind}-{zlib.crc32(repr(identity).encode()):08x}"
