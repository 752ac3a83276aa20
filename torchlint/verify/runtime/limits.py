"""A run's time limits."""

from __future__ import annotations

import time

from .plan import Plan, is_claimed, read_record, write_record

_HANG_SECONDS = 5.0


class TimeLimit:
    def __init__(self, plan: Plan, folder: str) -> None:
        self._plan, self._folder = plan, folder
        self._is_starting_up = plan.start_up_timeout is not None
        self._deadline = time.monotonic() + (plan.start_up_timeout or 0)
        if not self._is_starting_up:
            self._begin()

    def _begin(self) -> None:
        self._is_starting_up, self._deadline = False, time.monotonic() + self._plan.timeout
        write_record(self._folder, "deadline", {"at": time.time() + self._plan.timeout})

    def is_over(self, *, has_measured: bool) -> bool:
        if self._is_starting_up and (has_measured or is_claimed(self._folder, "step")):
            self._begin()
        return time.monotonic() > self._deadline

    def ending(self) -> str:
        seconds = self._plan.start_up_timeout if self._is_starting_up else self._plan.timeout
        text, beat = f"hit the time limit of {seconds:g} s (`--verify-timeout`)", read_record(self._folder, "beat")
        if beat is None or not is_claimed(self._folder, "step"):
            return f"{text} before a step was seen" if self._plan.watched else text
        silence = time.time() - beat["at"]
        return f"{text}, with no step in its last {silence:.0f} s" if silence > _HANG_SECONDS else text
