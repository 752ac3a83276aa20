"""What every format says of a job's step."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from torchlint.account import Account, Cause, LineCost, Part
from torchlint.display import counted
from torchlint.engine.places import shown_path
from torchlint.results import factor, milliseconds

MOST_NAMED = 3
_LEAST_SHARE = 0.01


class Cost(NamedTuple):
    line: LineCost
    part: Part


def duration(ms: float) -> str:
    """Two digits would round 164 ms so far that the parts no longer seem to add up."""
    return milliseconds(ms, 3 if ms >= 100 else 2)


def headline(account: Account) -> str:
    gpu = "" if account.gpu_ms is None else f", and the GPU computes for {duration(account.gpu_ms)} of it"
    device = account.device and f" on {account.device}"
    return f"Your step takes {duration(account.step_ms)}{gpu} ({counted(account.steps, 'step')}{device})"


def share(ms: float, account: Account) -> float:
    return min(max(ms / account.step_ms, 0), 1) if account.step_ms > 0 else 0


def is_noticeable(ms: float, account: Account) -> bool:
    return share(ms, account) >= _LEAST_SHARE


def shown_parts(account: Account) -> list[Part]:
    return [each for each in account.parts if each.codes or is_noticeable(each.ms, account)]


def costs(account: Account) -> list[Cost]:
    """The costliest first. A line that has two causes comes twice."""
    found = (Cost(line, part) for part in account.parts for line in part.lines)
    return sorted(found, key=lambda each: -each.line.ms)


def places(part: Part, most: int = MOST_NAMED) -> str:
    """Its costliest lines, as in `job.py:27, :30 +2`."""
    rows: dict[str, list[int]] = {}
    for line in part.lines[:most]:
        rows.setdefault(shown_path(line.path), []).append(line.row)
    named = ", ".join(path + ", ".join(f":{row}" for row in sorted(each)) for path, each in rows.items())
    return f"{named} +{len(part.lines) - most}" if len(part.lines) > most else named


def detail(part: Part) -> str:
    """A mistake may cost nothing until another is corrected."""
    return ", ".join(filter(None, (part.detail, "hidden by the others" * (part.ms <= 0))))


def outlook(account: Account) -> str:
    """The step with every finding corrected. Empty where that isn't known."""
    if account.corrected_ms is None:
        return ""
    faulty = [each for each in account.parts if each.codes]
    figures = ", ".join(filter(None, (duration(account.corrected_ms), _gain(account, account.corrected_ms))))
    return f"With {_subject(faulty)} corrected: {figures} ({_basis(faulty)})"


def _subject(faulty: list[Part]) -> str:
    if len(faulty) == 1:
        return str(faulty[0].cause)
    return {0: "every finding", 2: "both"}.get(len(faulty), f"all {len(faulty)}")


def _gain(account: Account, corrected_ms: float) -> str:
    if corrected_ms >= account.step_ms:
        return "no faster"
    if corrected_ms <= 0:
        return ""
    return f"{'' if account.is_measured else 'at most '}{factor(account.step_ms / corrected_ms)} faster"


def _basis(faulty: list[Part]) -> str:
    estimated = [each.cause for each in faulty if not each.is_measured]
    measured = [each.cause for each in faulty if each.cause not in estimated]
    if measured and estimated:
        return f"{_listed(measured)} measured, {_listed(estimated)} estimated"
    return "estimated" if estimated else "measured"


def _listed(causes: Iterable[Cause]) -> str:
    *others, last = map(str, dict.fromkeys(causes))
    return f"{', '.join(others)} and {last}" if others else last
