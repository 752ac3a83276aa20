"""Where one of several ranks spends its steps, to compare it with the others."""

from __future__ import annotations

from types import FrameType

from ..spans.profile import Place, Work
from .ledger import Stay

_MAY_WAIT_FOR_RANKS = ("torch.distributed", "torch.nn.parallel", "torch.autograd")
_MOST_PLACES = 24
_MEAN_GAP_MS = 10
_GOLDEN = 0.618034


class Whereabouts:
    def __init__(self) -> None:
        self._stays: dict[Place | None, Stay] = {}
        self._steps: dict[Place | None, int] = {}
        self._looks = 0

    def add(self, frame: FrameType, place: Place, ms: float, step: int, *, is_idle: bool) -> None:
        """A GPU that waits for a collective is busy, and host work behind a busy GPU holds nobody up."""
        if place.work is Work.OWN:
            return
        may_wait = not is_idle or str(frame.f_globals.get("__name__")).startswith(_MAY_WAIT_FOR_RANKS)
        key = None if may_wait and not place.work.is_loading else place
        stay = self._stays.setdefault(key, Stay(key))
        stay.ms, stay.steps = stay.ms + ms, stay.steps + (self._steps.get(key) != step)
        self._steps[key] = step

    def next_gap(self) -> float:
        """Uneven, or it could fall in with the step."""
        self._looks += 1
        return _MEAN_GAP_MS * (0.5 + self._looks * _GOLDEN % 1)

    def stays(self) -> list[Stay]:
        """The places that don't fit are summed as one without lines."""
        longest = sorted(self._stays.copy().values(), key=lambda each: (each.place is not None, -each.ms))
        rest = Stay(Place(()), sum(each.ms for each in longest[_MOST_PLACES:]))
        return [*longest[:_MOST_PLACES], rest] if longest else []
