"""Following one thread through the project's lines and its calls of libraries. `sys.settrace` does in every Python."""

from __future__ import annotations

import sys
from collections import Counter
from types import CodeType, FrameType
from typing import Any

from ..compiling import Builtin, skip_frames
from ..device import now_ms
from ..sites import outwards
from ..source_loops import SourceLoops
from .places import Places, Role
from .profile import Place, Span, Work

_TIMED_CALLS = 300
_MOST_RUNS = 400
"""Of one span in a step. The rest of a longer loop is one span, since stopping at each line would swamp its time."""


class Meter:
    """Times the spans between a tracer's stops."""

    def stop(self) -> None: ...
    def start(self, span: int, frame: FrameType) -> None: ...

    def called(self, frame: FrameType) -> None:
        """A wrapper was entered, within the span."""

    def failed(self, error: Exception) -> None: ...


class Tracer(Builtin):
    def __init__(self, places: Places, loops: SourceLoops | None = None) -> None:
        self._loops = loops
        self._places, self._roles = places, places.roles
        self.spans: list[Span] = []
        """By their numbers, and without their times."""
        self.calls = 0
        """Of Python functions, each of which tracing slows down."""
        self.until: CodeType | None = None
        """Where a place's lines end."""
        self._numbers: dict[object, int] = {}
        self._runs: Counter[tuple[int, int, str]] = Counter()
        self._meter: Meter | None = None
        self._opaque: FrameType | None = None
        self._theirs: dict[int, Any] = {}
        """What a debugger or a coverage tool had on the open frames."""
        self._is_in_rest = False
        self.never_compile("_cross", "_role")

    def begin(self, meter: Meter, frame: FrameType | None) -> None:
        """The frames from this one outwards are followed too. The first span starts when a hook among them returns."""
        self.end()
        self._meter, self._earlier, self._is_in_rest = meter, sys.gettrace(), False
        self._runs.clear()
        self._theirs.clear()
        for each in outwards(frame):
            role, self._theirs[id(each)] = self._role(each), each.f_trace
            each.f_trace, each.f_trace_lines = self._within, role in (Role.PROJECT, Role.FRAMEWORK)
            if role is Work.OWN:
                self._opaque = each
        sys.settrace(self._entered)

    def end(self) -> None:
        if self._meter is None:
            return
        sys.settrace(self._earlier)
        self._meter = self._opaque = None
        for each in outwards(sys._getframe()):
            if each.f_trace == self._within:
                each.f_trace, each.f_trace_lines = self._theirs.get(id(each)), True

    def cost_of_a_call(self) -> float:
        """In milliseconds, for one that it lets pass."""

        def timed() -> float:
            began = now_ms()
            for _ in range(_TIMED_CALLS):
                _nothing()
            return (now_ms() - began) / _TIMED_CALLS

        plain, earlier = min(timed() for _ in range(3)), sys.gettrace()
        sys.settrace(self._entered)
        traced = min(timed() for _ in range(3))
        sys.settrace(earlier)
        return max(0.0, traced - plain)

    def _role(self, frame: FrameType) -> Role | Work:
        return self._places.role(frame)

    @skip_frames
    def _entered(self, frame: FrameType, event: str, argument: Any) -> Any:
        """It runs for every call, so it is kept short."""
        self.calls += 1
        if self._opaque is not None:
            return None
        role = self._roles.get(id(frame.f_code)) or self._role(frame)
        if role is Role.LIBRARY or role is Role.WRAPPER:
            caller = frame.f_back
            if caller is None or caller.f_trace is None or self._roles.get(id(caller.f_code)) is Role.LIBRARY:
                return None
        frame.f_trace_lines = role is Role.PROJECT or role is Role.FRAMEWORK
        if isinstance(role, Work):
            self._opaque = frame
        if role is Role.WRAPPER:
            if self._meter is not None:
                self._meter.called(frame)
        elif not frame.f_trace_lines:
            self._reach(frame, event)
        return self._within

    @skip_frames
    def _within(self, frame: FrameType, event: str, argument: Any) -> Any:
        if event == "return" and frame is self._opaque:
            self._opaque = None
        if self._opaque is None and self._meter is not None:
            if event == "line":
                self._reach(frame, event)
            elif event == "return" and frame.f_back and self._roles.get(id(frame.f_code)) is not Role.WRAPPER:
                self._reach(frame.f_back, event)
        return self._within

    @skip_frames
    def _reach(self, frame: FrameType, event: str) -> None:
        """A span is known by the instruction that makes its call, however many wrappers that goes through."""
        position = frame.f_back or frame if event == "call" else frame
        while position.f_back is not None and self._roles.get(id(position.f_code)) is Role.WRAPPER:
            position = position.f_back
        at = id(position.f_code), position.f_lasti, event
        self._runs[at] += self._roles.get(at[0]) is not Role.LIBRARY  # a library's are reached from many lines
        is_rest = self._runs[at] > _MOST_RUNS and frame is not self._opaque
        if not (is_rest and self._is_in_rest):
            self._is_in_rest = is_rest
            self._cross(frame, at)

    def _cross(self, frame: FrameType, at: tuple[int, int, str]) -> None:
        meter = self._meter
        if meter is None:
            return
        try:
            meter.stop()
            place = self._places.of(frame, self.until)
            number = self._numbers.setdefault((place, at, self._is_in_rest), len(self.spans))
            if number == len(self.spans):
                self.spans.append(
                    Span(place, self._loops_of(place, frame), at[2] == "line" and self._role(frame) is Role.PROJECT)
                )
            if place.work is not Work.OWN and self._meter is not None:
                meter.start(number, frame)
        except Exception as error:  # or it would be raised in the job's line
            self.end()
            meter.failed(error)

    def _loops_of(self, place: Place, frame: FrameType) -> list[list[int]]:
        if self._loops is None:
            return []
        frames = [each for each in outwards(frame) if self._role(each) is Role.PROJECT]
        pairs = zip(reversed(place.lines), reversed(frames))
        return [[row for row, _ in self._loops.around(line.path, each)] for line, each in pairs][::-1]


def _nothing() -> None: ...
