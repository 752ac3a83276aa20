"""Verdicts and measurements, as plain data. Saved scripts hold this module, so it needs only Python 3.9."""

from __future__ import annotations

import enum
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

_NOISY = 0.25


class Verdict(enum.Enum):
    CONFIRMED = "confirmed"
    CRASHES = "crashes"
    NO_DIFFERENCE = "no-difference"
    FIX_IS_SLOWER = "fix-is-slower"
    NOT_VERIFIED = "not-verified"

    def __str__(self) -> str:
        return self.value


class Wording(NamedTuple):
    """What a report calls the two measurements, and the second against the first."""

    as_written: str = "as written"
    corrected: str = "corrected"
    gain: str = "faster"


_PLAIN = Wording()


@dataclass(frozen=True)
class Measurement:
    median: float
    """In milliseconds."""
    spread: float
    """Half the inter-quartile range."""
    count: int

    @classmethod
    def of(cls, samples: Sequence[float]) -> Measurement:
        import statistics  # a run that measures nothing starts sooner without it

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


def factor(ratio: float) -> str:
    return f"{significant(ratio, 2)}\N{MULTIPLICATION SIGN}"


def rounded(value: float | None) -> float | None:
    """For JSON."""
    return None if value is None else float(f"{value:.4g}")


@dataclass(frozen=True)
class Trial:
    """A loader under one setting."""

    workers: int
    is_pinned: bool
    first_batch_ms: float | None
    steady: Measurement | None
    error: str | None = None
    is_best: bool = False
    step: Measurement | None = None
    """The job's, with this setting."""


@dataclass(frozen=True)
class Steps:
    """The job's step with and without one mistake, as the other corrections leave it."""

    as_written: Measurement
    corrected: Measurement
    count: int
    idle_share: float | None = None
    """How much of a step as written the GPU, or without one the loop, spends waiting for the batch."""
    is_estimate: bool = False
    """The cost was measured, and the corrected step is the least that could be left."""
    part: int | None = None
    """Its number in the step's account, which tells two equal gains apart."""

    @property
    def gain_ms(self) -> float:
        return self.as_written.median - self.corrected.median


@dataclass(frozen=True)
class Verification:
    verdict: Verdict
    reason: str | None = None
    """With a line for each attempt, and one for the next step."""
    reached_by: str | None = None
    wording: Wording = _PLAIN
    as_written: Measurement | None = None
    corrected: Measurement | None = None
    device: str | None = None
    torch_version: str | None = None
    stand_ins: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    series: list[float] = field(default_factory=list)
    """What a timer reads, call by call, when nothing is added."""
    is_true_duration: bool = False
    """Whether `corrected` is what each reading of the series should have been."""
    trials: list[Trial] = field(default_factory=list)
    checked: int = 0
    """For a probe of values: how many it compared. `reason` then says what it found."""
    is_cut_short: bool = False
    """For a sweep: an untried setting may be better, so the gain is a lower bound and none is the best."""
    workers: int | None = None
    """For a sweep: the fewest that are as good as any that were tried."""
    steps: Steps | None = None

    @property
    def headline(self) -> tuple[Measurement | None, Measurement | None]:
        """The job's gain, where it is known."""
        return (self.steps.as_written, self.steps.corrected) if self.steps else (self.as_written, self.corrected)

    @property
    def is_estimate(self) -> bool:
        return self.steps is not None and self.steps.is_estimate

    @property
    def upholds_finding(self) -> bool:
        return self.verdict in (Verdict.CONFIRMED, Verdict.CRASHES)

    @property
    def clears_finding(self) -> bool:
        return self.verdict in (Verdict.NO_DIFFERENCE, Verdict.FIX_IS_SLOWER)

    @property
    def samples(self) -> int:
        if self.steps and self.steps.is_estimate:
            return self.steps.count
        return min((each.count for each in self.headline if each), default=self.checked)

    @property
    def ratio(self) -> float | None:
        written, corrected = self.headline
        if written is None or corrected is None:
            return None
        low, high = sorted((written.median, corrected.median))
        return high / low if low > 0 else None

    @property
    def effect(self) -> str:
        """The headline's ratio in words, where the verdict rests on it. An estimate always says that it is one."""
        label = "(estimated)" if self.is_estimate else ""
        if self.ratio is None or self.verdict not in (Verdict.CONFIRMED, Verdict.FIX_IS_SLOWER):
            return label
        bound = "at most" if self.is_estimate else "at least" if self.is_cut_short else ""
        gain = "slower" if self.verdict is Verdict.FIX_IS_SLOWER else self.wording.gain
        return f"{bound} {factor(self.ratio)} {gain} {label}".strip()

    @property
    def reason_on_one_line(self) -> str | None:
        return self.reason and self.reason.replace("\n", "; ")

    @property
    def brief(self) -> str:
        written, corrected = self.headline
        if self.verdict is Verdict.NOT_VERIFIED or written is None or corrected is None:
            return f"{self.verdict}: {self.reason_on_one_line}"
        times = f"{self.verdict}: {written.value_text} against {corrected.value_text}"
        return f"{times}, {self.effect}" if self.is_estimate else times

    def as_dict(self) -> dict[str, Any]:
        return {
            "verdict": str(self.verdict),
            "reached_by": self.reached_by,
            "as_written_ms": self.as_written and rounded(self.as_written.median),
            "corrected_ms": self.corrected and rounded(self.corrected.median),
            "samples": self.samples,
            "device": self.device,
            "stand_ins": self.stand_ins,
            "reason": self.reason_on_one_line,
            "as_written_spread_ms": self.as_written and rounded(self.as_written.spread),
            "corrected_spread_ms": self.corrected and rounded(self.corrected.spread),
            "step_as_written_ms": self.steps and rounded(self.steps.as_written.median),
            "step_corrected_ms": self.steps and rounded(self.steps.corrected.median),
            "is_estimate": self.is_estimate,
            "workers": self.workers,
            "torch": self.torch_version,
            "notes": self.notes,
            "series_ms": [rounded(each) for each in self.series],
            "loaders": [
                {
                    "workers": each.workers,
                    "pin_memory": each.is_pinned,
                    "first_batch_ms": rounded(each.first_batch_ms),
                    "steady_ms": each.steady and rounded(each.steady.median),
                    "step_ms": each.step and rounded(each.step.median),
                    "error": each.error,
                    "best": each.is_best,
                }
                for each in self.trials
            ],
        }
