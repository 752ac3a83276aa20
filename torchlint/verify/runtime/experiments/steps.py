"""A loop as written and as corrected, in alternating blocks of steps."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ..device import NOT_ON_GPU, now_ms, uses_gpu, wait
from ..errors import describe
from ..records import State
from ..scheduler import Need
from .experiment import Fixable

_WARM_UP_BLOCKS = 2
_BLOCK_MS = 100
_SHORTEST_BLOCK, _LONGEST_BLOCK = 2, 20
_BLOCKS, _FEWEST_BLOCKS, _BUDGET_MS = 10, 3, 6000


class Steps(Fixable):
    can_correct = True
    _is_block_corrected = False
    _made: tuple[Any, ...] = ()
    _blocks = _steps_left = 0
    _size = _SHORTEST_BLOCK
    _began: float | None = None
    _spent = 0.0

    def swap(self, begins_step: bool, corrected: Callable[[Any], Any], set_up: Callable[[], Any]) -> list[Any] | None:
        """The corrected expression's value, on the steps that are to be corrected."""
        if begins_step:
            self._begin_step()
        if not self.is_corrected and not (self._is_block_corrected and self.is_active):
            return None
        try:
            self._made = self._made or (set_up(),)
            return [corrected(*self._made)]
        except Exception as error:
            self.record.corrected, self.is_corrected = [], False
            self.give_up(f"the corrected form fails with {describe(error)}")
            return None

    def _begin_step(self) -> None:
        scheduler = self.job.scheduler
        if scheduler.is_reserved:
            scheduler.release(self)
        if not scheduler.holds(self):
            self._is_block_corrected, self._began, self._steps_left = False, None, 0
        if self.is_active and not scheduler.is_reserved and scheduler.take(self, Need.STEPS):
            if not self._steps_left:
                self._next_block()
            self._steps_left -= 1

    def _next_block(self) -> None:
        wait()
        if self._began is not None:
            self._close_block(now_ms() - self._began)
        # In the order ABBA, so that a steady drift favours neither.
        self._is_block_corrected = self._blocks % 4 in (1, 2)
        self._steps_left, self._began = self._size, now_ms()

    def _close_block(self, duration: float) -> None:
        self._blocks += 1
        if self._blocks == _WARM_UP_BLOCKS:
            self._size = max(_SHORTEST_BLOCK, min(_LONGEST_BLOCK, int(_BLOCK_MS * self._size / max(duration, 0.1))))
        if self._blocks <= _WARM_UP_BLOCKS:
            return
        if not uses_gpu():
            self.give_up(NOT_ON_GPU)
            return
        self._spent += duration
        sides = self.record.as_written, self.record.corrected
        sides[self._is_block_corrected].append(duration / self._size)
        count = min(map(len, sides))
        is_done = count >= _BLOCKS or (count >= _FEWEST_BLOCKS and self._spent > _BUDGET_MS)
        self.save(State.DONE if is_done else State.ENOUGH if count else State.MEASURING)
