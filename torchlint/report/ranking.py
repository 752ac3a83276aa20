"""The order of findings in a report that a person reads."""

from __future__ import annotations

from torchlint.engine.diagnostic import Diagnostic
from torchlint.results import Verdict


def by_gain(diagnostics: list[Diagnostic]) -> list[Diagnostic]:
    """Crashes, then what the job's step gains most from. The rest keep their order."""
    return sorted(diagnostics, key=_gain)


def by_effect(diagnostics: list[Diagnostic]) -> list[Diagnostic]:
    """By verdict, and then the largest ratio first."""
    return sorted(diagnostics, key=_effect)


def _gain(diagnostic: Diagnostic) -> tuple[int, float]:
    result = diagnostic.verification
    if result and result.verdict is Verdict.CRASHES:
        return 0, 0
    return (1, -result.steps.gain_ms) if result and result.steps and result.upholds_finding else (2, 0)


def _effect(diagnostic: Diagnostic) -> tuple[int, float]:
    result = diagnostic.verification
    if result is None or result.verdict is Verdict.NOT_VERIFIED:
        return 3, -diagnostic.severity
    return {Verdict.CRASHES: 0, Verdict.CONFIRMED: 1}.get(result.verdict, 2), -(result.ratio or 0)
