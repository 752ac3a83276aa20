"""Taking turns, so that no measurement holds what another one adds to the job."""

from __future__ import annotations

import enum
from collections import Counter
from dataclasses import dataclass, field

from .device import now_ms


class Need(enum.IntEnum):
    """What a turn is for, the most urgent first. A short loop should give everything some verdict."""

    FIRST_SAMPLES = enum.auto()
    STEPS = enum.auto()
    LOADER = enum.auto()
    SERIES = enum.auto()
    MORE_SAMPLES = enum.auto()
    WATCH = enum.auto()


_PATIENCE = {Need.STEPS: 50, Need.LOADER: 50}
"""How often a turn is refused to another while its holder stays away, and may have left its loop. Otherwise once."""


@dataclass
class _Turn:
    need: Need
    samples: int
    is_quiet: bool
    refusals: Counter[object] = field(default_factory=Counter)


class Scheduler:
    """A measurement is good if its owner still holds the turn at its end. Quiet ones add nothing, and share turns."""

    def __init__(self) -> None:
        self._turns: dict[object, _Turn] = {}
        self.disturbances = 0
        """For a collector that takes no turns: it changes whenever something is added to the job."""
        self.reserved_until = 0.0
        """The step's account comes before the trials that it could hide, or be hidden by, unless its loop has ended."""
        self.released: set[str] = set()
        """The keys of the loaders whose trials may go ahead all the same."""
        self.is_corrected = False
        """Whether the job runs with a correction, and so no longer as it is written."""

    @property
    def is_reserved(self) -> bool:
        return now_ms() < self.reserved_until

    def take(self, owner: object, need: Need, *, samples: int = 0, is_quiet: bool = False) -> bool:
        """Begin or renew a turn. It ends those that are less urgent, or as urgent with more samples."""
        self._turns.pop(owner, None)
        rivals = {other: turn for other, turn in self._turns.copy().items() if not (is_quiet and turn.is_quiet)}
        ahead = [turn for turn in rivals.values() if (turn.need, turn.samples) <= (need, samples)]
        for turn in ahead:
            turn.refusals[owner] += 1
        if any(turn.refusals[owner] <= _PATIENCE.get(turn.need, 1) for turn in ahead):
            return False
        for other in rivals:
            self._turns.pop(other, None)
        self._turns[owner] = _Turn(need, samples, is_quiet)
        self.disturbances += not is_quiet
        return True

    def holds(self, owner: object) -> bool:
        return owner in self._turns

    def release(self, owner: object) -> None:
        self._turns.pop(owner, None)

    def disturb(self) -> None:
        """For an experiment that can't wait for a turn. It ends all others."""
        self._turns.clear()
        self.disturbances += 1
