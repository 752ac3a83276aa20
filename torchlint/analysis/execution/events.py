"""What one operation can do to the GPU's queue."""

from __future__ import annotations

from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import TYPE_CHECKING

from torchlint.analysis.values.kinds import Device, Place
from torchlint.source.nodes import brief

if TYPE_CHECKING:
    from torchlint.analysis.values.frames import Frame, Ref


class Work(Enum):
    MODEL = auto()
    TRAINING = auto()
    """A backward pass or an optimizer's step."""
    STEP = auto()
    """What a framework runs between two hooks."""
    MODULE = auto()
    """What a module runs between two hooks."""
    KERNEL = auto()
    """A matrix product, a convolution or the like."""
    UNSEEN = auto()
    """Code out of sight that is taken for GPU work, though it may wait by itself."""
    LIGHT = auto()
    """An element-wise operation or a non-blocking copy."""


@dataclass(frozen=True)
class Launch:
    ref: Ref
    device: Device
    work: Work
    is_guessed: bool = False
    """Only its name or its use suggests that the callee is a model."""
    ends_unseen: bool = False
    """The callee's own code is followed, but ends in a layer that isn't."""

    @property
    def is_substantial(self) -> bool:
        return self.work is not Work.LIGHT

    @property
    def as_unseen(self) -> Launch:
        return replace(self, device=replace(self.device, place=min(self.device.place, Place.LIKELY)), work=Work.UNSEEN)

    @property
    def description(self) -> str:
        return {Work.STEP: "the step", Work.MODULE: "the module"}.get(self.work) or f"`{brief(self.ref.node)}`"


@dataclass(frozen=True)
class Wait:
    ref: Ref
    is_explicit: bool = False
    """A call whose purpose is to wait."""
    index: int | None = None
    """The one device that is waited for, where that is known."""
    is_sure: bool = True
    backend: str | None = None
    """The only one that is waited for."""
    is_known: bool = False
    """It isn't sure to wait first or to be given GPU data, but does wait for any that it is given."""

    @property
    def is_proof(self) -> bool:
        return self.is_sure or self.is_known or self.is_explicit


@dataclass(frozen=True)
class Opaque:
    """An unresolved call that is handed GPU data, and so may wait."""

    ref: Ref


@dataclass(frozen=True)
class Fetch:
    """A batch is fetched from a loader."""

    ref: Ref


@dataclass(frozen=True)
class Enter:
    """A call into the project. A model's call launches work even where its `forward` can't be followed."""

    ref: Ref
    frame: Frame
    at_least: Launch | None = None


Event = Launch | Wait | Opaque | Fetch | Enter
