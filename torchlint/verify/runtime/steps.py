"""The step probe: a loop as written and as corrected, in alternating blocks of steps."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .plan import DONE, ENOUGH, MEASURING
from .probe import NOT_ON_GPU, Probe, Stage, now_ms, uses_gpu, wait

_WARM_UP_BLOCKS = 2
_BLOCK_MS = 100
_SHORTEST_BLOCK, _LONGEST_BLOCK = 2, 20
_BLOCKS, _FEWEST_BLOCKS = 10, 3
_BUDGET_MS = 6000
_PATIENCE_STEPS = 50


class StepProbe(Probe):
    def __init__(self, stage: Stage, number: int, kind: str) -> None:
        super().__init__(stage, number, kind)
        self.is_corrected = False
        self._made: list[Any] = []
        self._samples: tuple[list[float], list[float]] = ([], [])
        self._blocks = self._steps_left = self._disturbances = self._steps_waited = 0
        self._size = _SHORTEST_BLOCK
        self._began: float | None = None
        self._spent = 0.0

    def once(self, make: Callable[[], Any]) -> Any:
        self._made = self._made or [make()]
        return self._made[0]

    def step(self) -> bool:
        """Called on each step; says whether this one is to be corrected."""
        if self.is_active and self._has_its_turn():
            if not self._steps_left:
                self._next_block()
            self._steps_left -= 1
            if self.is_corrected:  # for the other probes, this isn't the program as written
                self.disturb()
                self._disturbances += 1
        else:
            self.is_corrected, self._began, self._steps_left = False, None, 0
        return self.is_corrected

    def _has_its_turn(self) -> bool:
        """One step probe at a time, unless the other one's loop has ended."""
        other = self.stage.stepper
        if other is self:
            for each in self.stage.probes.values():
                if isinstance(each, StepProbe):
                    each._steps_waited = 0
        elif other is None or not other.is_active or self._steps_waited > _PATIENCE_STEPS:
            self.stage.stepper = self
        self._steps_waited += 1
        return self.stage.stepper is self

    def _next_block(self) -> None:
        wait()
        if self._began is not None and self._disturbances == self.stage.disturbances:
            self._close_block(now_ms() - self._began)
        # In the order ABBA, so that a steady drift favours neither.
        self.is_corrected = self.is_active and self._blocks % 4 in (1, 2)
        self.disturb()
        self._steps_left, self._disturbances, self._began = self._size, self.stage.disturbances, now_ms()

    def _close_block(self, duration: float) -> None:
        self._blocks += 1
        if self._blocks <= _WARM_UP_BLOCKS:
            if self._blocks == _WARM_UP_BLOCKS:
                self._size = max(_SHORTEST_BLOCK, min(_LONGEST_BLOCK, int(_BLOCK_MS * self._size / max(duration, 0.1))))
            return
        if not uses_gpu():
            self.give_up(NOT_ON_GPU)
            return
        self._spent += duration
        self._samples[self.is_corrected].append(duration / self._size)
        self.record.update(as_written=self._samples[0], corrected=self._samples[1], is_warm=True)
        count = min(map(len, self._samples))
        is_done = count >= _BLOCKS or (count >= _FEWEST_BLOCKS and self._spent > _BUDGET_MS)
        self.save(DONE if is_done else ENOUGH if count else MEASURING)
