"""Observations of what a job's loaders deliver wrongly. Rules name them as text, as they do the costs."""

from __future__ import annotations

from dataclasses import dataclass

from torchlint.observations import Observation, Row


@dataclass(frozen=True, kw_only=True)
class BadData(Observation):
    """The site is the loader, unless the line that causes it is known."""

    loader: Row
    callee: str
    """What the loader's line calls."""

    @property
    def rows(self) -> tuple[Row, ...]:
        return self.site, self.loader


@dataclass(frozen=True, kw_only=True)
class RepeatedStream(BadData):
    copies: int
    is_in_order: bool


@dataclass(frozen=True, kw_only=True)
class ClonedGenerator(BadData):
    workers: int
    library: str | None
    """For a global generator."""


@dataclass(frozen=True, kw_only=True)
class SharedHandle(BadData):
    kind: str
    is_file: bool


@dataclass(frozen=True, kw_only=True)
class RepeatedOrder(BadData):
    was_epoch_set: bool


@dataclass(frozen=True, kw_only=True)
class LostChange(BadData):
    name: str


@dataclass(frozen=True, kw_only=True)
class SameShares(BadData):
    ranks: int
    is_in_order: bool
    is_stream: bool


@dataclass(frozen=True, kw_only=True)
class OverlappingShares(BadData):
    unseen: str
    """The share of the samples that an epoch misses, in words."""
