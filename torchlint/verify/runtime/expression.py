"""The expression probe: the code and its fix on the same live operands, interleaved."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .errors import describe
from .missing import Missing
from .plan import DONE, ENOUGH
from .probe import NOT_ON_GPU, Probe, Watcher, is_in_loader_worker, now_ms, torch, uses_gpu, wait
from .stats import LEAST_MS, Measurement

_WARM_UP = 3
_PAIRS = 40
_FEWEST_PAIRS = 7
_BUDGET_MS = 2500
_SHORTEST_SAMPLE_MS = 1.0
_STEPS = 5
_MOST_ELEMENTS = 4096


class ExpressionProbe(Probe):
    _last_seen: float | None = None

    def compare(
        self,
        written: Callable[..., Any],
        corrected: Callable[..., Any],
        operands: tuple[Any, ...],
        is_random: bool = False,
        is_host_work: bool = False,
    ) -> Any:
        result = written(*operands)
        if not self.is_active or self.belongs_to_another_thread():
            return result
        self.enter()
        if self._last_seen is not None:
            self._add_step(now_ms() - self._last_seen)
        elif isinstance(result, Missing):
            self.give_up(f"its input depends on {result.cause}")
        elif not (is_host_work or uses_gpu() or is_in_loader_worker()):
            self.give_up(NOT_ON_GPU)
        else:
            self.disturb()
            self._measure(lambda: written(*operands), lambda: corrected(*operands), result, is_random)
        self._last_seen = now_ms()
        self.leave()
        return result

    def _add_step(self, duration: float) -> None:
        steps = self.record.setdefault("steps", [])
        steps.append(duration)
        self.save(DONE if len(steps) >= _STEPS else ENOUGH)

    def _measure(self, written: Callable[[], Any], corrected: Callable[[], Any], result: Any, is_random: bool) -> None:
        if not torch().is_tensor(result):
            self.give_up(f"the value is a `{type(result).__name__}`, not a tensor")
            return
        try:
            difference = _difference(result, corrected(), is_random)
        except Exception as error:
            self.give_up(f"the corrected form fails with {describe(error)}")
            return
        if difference:
            self.give_up(f"the corrected form gives {difference}: keep the code")
            return
        first, second = interleaved(written, corrected, min(_BUDGET_MS, self.stage.share_ms()))
        self.record.update(as_written=first, corrected=second, is_warm=True, is_complete=True)
        # A gap too small to notice alone may still be 1% of the enclosing step, so time a few of those.
        self.save(ENOUGH if abs(Measurement.of(first).median - Measurement.of(second).median) < LEAST_MS else DONE)


class ElementsProbe(Watcher):
    def watch(self, subject: Any) -> Any:
        if not self.is_active:
            return subject
        if not torch().is_tensor(subject) or not subject.dim():
            self.give_up(f"the value is a `{type(subject).__name__}`, not a tensor of several elements")
        elif not uses_gpu():
            self.give_up(NOT_ON_GPU)
        else:
            self.disturb()
            column = subject.detach().reshape(len(subject), -1)[:_MOST_ELEMENTS, 0]
            sides = interleaved(
                lambda: [each.item() for each in column],
                lambda: [each.item() for each in subject.detach().cpu().reshape(len(subject), -1)[:_MOST_ELEMENTS, 0]],
                min(_BUDGET_MS, self.stage.share_ms()),
            )
            note = f"this reads one element for each of the tensor's first {len(column):,} rows"
            self.record.update(as_written=sides[0], corrected=sides[1], is_warm=True, notes=[note])
            self.save(DONE)
        return subject


def interleaved(
    first: Callable[[], Any], second: Callable[[], Any], budget_ms: float = _BUDGET_MS
) -> tuple[list[float], list[float]]:
    began = now_ms()
    quickest = min(_timed(work, 1) for _ in range(_WARM_UP) for work in (first, second))
    repeats = max(1, min(50, int(_SHORTEST_SAMPLE_MS / max(quickest, 1e-3))))
    samples: tuple[list[float], list[float]] = ([], [])
    for pair in range(_PAIRS):
        for side in (0, 1) if pair % 2 else (1, 0):
            samples[side].append(_timed((first, second)[side], repeats))
        if pair + 1 >= _FEWEST_PAIRS and now_ms() - began > budget_ms:
            break
    return samples


def _timed(work: Callable[[], Any], repeats: int) -> float:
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
