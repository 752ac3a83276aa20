"""Observations of what a job's step spends in vain. Rules name them as text, which spares a plain check this import."""

from __future__ import annotations

from dataclasses import dataclass

from torchlint.observations import Observation, Row


@dataclass(frozen=True, kw_only=True)
class Cost(Observation):
    """Part of a job's step that a correction would save. The site is the line that holds most of it."""

    ms: float
    """For each step."""
    callers: tuple[Row, ...] = ()
    """Of the site, the innermost first."""
    others: tuple[Row, ...] = ()
    """The lines that hold the rest."""
    function: str = ""
    """The library's, where the time is in one."""
    period: int | None = None
    """In steps, for work that only some of them do."""


@dataclass(frozen=True, kw_only=True)
class HostWork(Cost):
    is_save: bool = False
    is_in_framework: bool = False
    """A library that runs the loop does it by itself."""
    makes_input: bool = False
    """The step has no loader, and uploads what the host has made."""


@dataclass(frozen=True, kw_only=True)
class Waits(Cost):
    count: int
    reads: bool
    uploads: bool
    synchronizes: bool
    """Which kinds there are. With none, they are operations whose result's size depends on the values."""


@dataclass(frozen=True, kw_only=True)
class SmallLaunches(Cost):
    rounds: int
    loop: Row | None = None
    batch: int | None = None
    """For a loop that calls the model."""


@dataclass(frozen=True, kw_only=True)
class SlowRank(Cost):
    rank: int


@dataclass(frozen=True, kw_only=True)
class BlockingUpload(Cost):
    size: int
    """In bytes, for each step."""
    is_pinned: bool
    loader: Row | None
    """The one that doesn't pin."""
    is_blocking: bool
    is_in_library: bool
    calls: tuple[Row, ...]
    """The line of each call in the project that uploads a tensor."""


@dataclass(frozen=True, kw_only=True)
class CostlySample(Cost):
    loader: Row | None
    workers: int
    share: float | None
    """The site's, of what a sample takes. None if the site is the loader."""


@dataclass(frozen=True, kw_only=True)
class RestartedWorkers(Cost):
    callee: str
    library: str | None
    is_remade: bool
    """The loader itself is made again for each epoch."""


@dataclass(frozen=True, kw_only=True)
class Padding(Cost):
    columns: int
    used: int
    is_tokenizer: bool


@dataclass(frozen=True, kw_only=True)
class Recompiles(Cost):
    count: int
    is_at_limit: bool
    reason: str


class EmptiedCache(Cost):
    """`empty_cache()` on every step."""


class Collection(Cost):
    """`gc.collect()` on every step."""


class AnomalyMode(Cost):
    """The site switches it on."""
