"""An expression and its fix on the same live operands, interleaved."""

from __future__ import annotations

import threading
from collections.abc import Callable
from statistics import median
from typing import Any

from ..device import NOT_ON_GPU, is_in_loader_worker, now_ms, torch, uses_gpu, wait
from ..errors import describe
from ..missing import Missing
from ..records import Samples, State
from .experiment import Experiment, Fixable

_WARM_UP = 3
_PAIRS, _FEWEST_PAIRS, _BUDGET_MS = 40, 7, 2500
_SHORTEST_SAMPLE_MS = 1.0
_STEPS = 5
NOTICEABLE_MS = 0.1
"""A smaller gap may still be 1% of the enclosing step, so a few of those are timed too."""
_MOST_ELEMENTS = 4096

Work = Callable[[], Any]


class Expression(Fixable):
    _last_seen: float | None = None

    def compare(self, written: Work, corrected: Work, result: Any, is_random: bool, is_host_work: bool) -> None:
        if not self.is_active or self.belongs_to_another_thread():
            return
        self._thread = threading.current_thread()
        if self._last_seen is not None:
            self.record.steps.append(now_ms() - self._last_seen)
            self.save(State.DONE if len(self.record.steps) >= _STEPS else State.COMPLETE)
        elif isinstance(result, Missing):
            self.give_up(f"its input depends on {result.cause}")
        elif not (is_host_work or uses_gpu() or is_in_loader_worker()):
            self.give_up(NOT_ON_GPU)
        elif not torch().is_tensor(result):
            self.give_up(f"the value is a `{type(result).__name__}`, not a tensor")
        else:
            self.job.scheduler.disturb()
            self._measure(written, corrected, result, is_random)
        self._last_seen, self._thread = now_ms(), None

    def _measure(self, written: Work, corrected: Work, result: Any, is_random: bool) -> None:
        try:
            difference = _difference(result, corrected(), is_random)
        except Exception as error:
            self.give_up(f"the corrected form fails with {describe(error)}")
            return
        if difference:
            self.give_up(f"the corrected form gives {difference}: keep the code")
            return
        self.can_correct = True
        if self.probe in self.job.plan.suspects:
            self.save(State.DONE)
            return
        first, second = self.record.as_written, self.record.corrected = interleaved(
            written, corrected, self.job.share_ms()
        )
        self.save(State.COMPLETE if abs(median(first) - median(second)) < NOTICEABLE_MS else State.DONE)


class Elements(Experiment[Samples]):
    def watch(self, value: Any) -> None:
        if not self.is_active:
            return
        if not torch().is_tensor(value) or not value.dim():
            self.give_up(f"the value is a `{type(value).__name__}`, not a tensor of several elements")
        elif not uses_gpu():
            self.give_up(NOT_ON_GPU)
        else:
            self.job.scheduler.disturb()
            column = value.detach().reshape(len(value), -1)[:_MOST_ELEMENTS, 0]
            self.record.rows = len(column)
            self.record.as_written, self.record.corrected = interleaved(
                lambda: [each.item() for each in column],
                lambda: [each.item() for each in value.detach().cpu().reshape(len(value), -1)[:_MOST_ELEMENTS, 0]],
                self.job.share_ms(),
            )
            self.save(State.DONE)


def interleaved(first: Work, second: Work, share_ms: float) -> tuple[list[float], list[float]]:
    began = now_ms()
    quickest = min(timed(work) for _ in range(_WARM_UP) for work in (first, second))
    repeats = max(1, min(50, int(_SHORTEST_SAMPLE_MS / max(quickest, 1e-3))))
    samples: tuple[list[float], list[float]] = ([], [])
    for pair in range(_PAIRS):
        for side in (0, 1) if pair % 2 else (1, 0):
            samples[side].append(timed((first, second)[side], repeats))
        if pair + 1 >= _FEWEST_PAIRS and now_ms() - began > min(share_ms, _BUDGET_MS):
            break
    return samples


def timed(work: Work, repeats: int = 1) -> float:
    wait()
    began = now_ms()
    for _ in range(repeats):
        work()
    wait()
    return (now_ms() - began) / repeats


def _difference(expected: Any, actual: Any, is_random: bool) -> str | None:
    wait()
    for part in ("shape", "dtype", "device"):
        if getattr(expected, part) != getattr(actual, part):
            return f"another {part}, {getattr(actual, part)}"
    if is_random or torch().allclose(expected, actual, equal_nan=True):
        return None
    return "other values"
