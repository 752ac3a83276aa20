"""What was made of each timer and loader, so that silence can be told from not having seen it."""

from __future__ import annotations

from enum import IntEnum
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from torchlint.analysis.semantic.scopes import Site

RUN_IT = "run `torchlint --verify . -- COMMAND`"


class Status(IntEnum):
    FINE = 1
    UNKNOWN = 2
    FLAGGED = 3

    def __str__(self) -> str:
        return self.name.lower()


class Verdict(NamedTuple):
    status: Status
    reason: str
    next_step: str | None = None
    """What would settle an unknown."""


class Seen(NamedTuple):
    kind: str
    """`timer` or `loader`."""
    site: Site
    verdict: Verdict
    start: Site | None = None


AT_A_LIMIT = Verdict(Status.UNKNOWN, "following it reached a limit of the analysis", RUN_IT)


def fine(reason: str) -> Verdict:
    return Verdict(Status.FINE, reason)


def unknown(reason: str, next_step: str | None = None) -> Verdict:
    return Verdict(Status.UNKNOWN, reason, f"{next_step}, or {RUN_IT}" if next_step else RUN_IT)
