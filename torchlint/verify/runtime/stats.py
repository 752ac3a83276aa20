"""Samples as a median with its spread, and whether two sets of them differ."""

from __future__ import annotations

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

LEAST_RATIO = 1.10
LEAST_MS = 0.1
LEAST_SHARE_OF_STEP = 0.01
_NOISY = 0.25
_STANDARD_ERROR = 1.86  # of a median, in half inter-quartile ranges, for one sample


@dataclass(frozen=True)
class Measurement:
    median: float
    """In milliseconds."""
    spread: float
    """Half the inter-quartile range."""
    count: int

    @classmethod
    def of(cls, samples: Sequence[float]) -> Measurement:
        low, _, high = statistics.quantiles(samples, method="inclusive") if len(samples) > 1 else (0.0, 0.0, 0.0)
        return cls(statistics.median(samples), (high - low) / 2, len(samples))

    @property
    def is_noisy(self) -> bool:
        return self.spread > _NOISY * self.median

    @property
    def value_text(self) -> str:
        """Three digits at most, and none that the spread swamps."""
        return milliseconds(self.median, 2 if self.spread > self.median / 100 or self.count == 1 else 3)

    @property
    def spread_text(self) -> str:
        scale = 1000 if self.median >= 1000 else 1
        return f"±{significant(self.spread / scale, 1)}" if self.count > 1 else ""


def significant(value: float, digits: int) -> str:
    if value <= 0:
        return "0"
    decimals = digits - 1 - math.floor(math.log10(float(f"{value:.{digits}g}")))
    return f"{round(value, decimals):,.{max(0, decimals)}f}"


def milliseconds(value: float, digits: int = 2) -> str:
    return f"{significant(value / 1000, digits)} s" if value >= 1000 else f"{significant(value, digits)} ms"


def differ(one: Measurement, other: Measurement, step_ms: float | None = None) -> bool:
    """By more than the noise, by a tenth, and by enough to notice: 0.1 ms, or 1% of the enclosing step."""
    low, high = sorted((one.median, other.median))
    error = _STANDARD_ERROR * math.hypot(*(each.spread / math.sqrt(each.count) for each in (one, other)))
    noise = max(one.spread + other.spread, 3 * error)
    least = min(LEAST_MS, step_ms * LEAST_SHARE_OF_STEP) if step_ms else LEAST_MS
    return high - low > noise and high >= low * LEAST_RATIO and high - low >= least
