"""The things an expression can be. An expression's result is a tuple of alternatives. Needs no libcst."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from enum import IntEnum
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from torchlint.analysis import limits

if TYPE_CHECKING:
    from torchlint.analysis.semantic.scopes import ClassScope, FunctionScope
    from torchlint.analysis.values.frames import Arguments, Frame, Ref
    from torchlint.project.tables import Entry, Table

SOME_INDEX = -1
CORES = "the number of cores"
"""The label of the one setting that the machine decides."""


class Place(IntEnum):
    CPU = 0
    UNKNOWN = 1
    LIKELY = 2
    """Sent to something that is only known to be a device."""
    GPU = 3


class Value:
    __slots__ = ()


Values = tuple[Value, ...]
T = TypeVar("T")
V = TypeVar("V", bound=Value)


def hashed_once(kind: type[T]) -> type[T]:
    """Values nest deeply, and are the keys of most queries."""
    compute = kind.__hash__

    def cached(self: Any) -> int:
        held = self.__dict__
        if "_hash" not in held:
            held["_hash"] = compute(self)
        found: int = held["_hash"]
        return found

    kind.__hash__ = cached  # type: ignore[method-assign]
    return kind


class View(NamedTuple):
    """A variable through which a function sets a value's attributes or items."""

    path: str
    frame: Frame


@dataclass(frozen=True)
class Mutable(Value):
    views: tuple[View, ...] = field(default=(), kw_only=True)


@dataclass(frozen=True)
class Unknown(Mutable):
    pass


@dataclass(frozen=True)
class CutOff(Unknown):
    """Unknown only because the search for it was limited, so a name is no evidence of what it is."""


@dataclass(frozen=True)
class Picked(Unknown):
    """Something that the program looks up by name as it runs, or what calling that gave."""

    module: Path | None = None
    keys: tuple[Ref, ...] = ()
    """The expressions that name it, from the outside in."""
    call: Ref | None = None
    is_evaluated: bool = False


@dataclass(frozen=True)
class Dropped(CutOff):
    """Instances among too many alternatives. Moving one doesn't make it any model at all."""


class Shape(NamedTuple):
    """What a table looks like that sets a default: it has its key, among others of the same class or parser."""

    key: str
    owner: str
    siblings: frozenset[str]


@hashed_once
@dataclass(frozen=True)
class Config(Unknown):
    """A table within the settings that configuration files give."""

    origin: Ref
    root: Table | None
    """All of the settings. None where the command line picks the file."""
    keys: tuple[str, ...] = ()
    default: Values = ()
    """What holds if the picked file doesn't set it."""


class Setting(NamedTuple):
    """Where a default comes from. The user can override it, so it decides no branch."""

    label: str
    origin: Ref
    is_flag: bool = False
    shape: Shape | None = None
    """For a default that one of the project's configuration files may override."""
    entry: Entry | None = None
    """For a value that such a file gives."""


@dataclass(frozen=True)
class Const(Value):
    value: object
    setting: Setting | None = None


@dataclass(frozen=True)
class Host(Value):
    """A number, a string or an array: something that is not on the GPU, with no known value."""

    is_array: bool = False
    dtype: str | None = None


@dataclass(frozen=True)
class Device(Value):
    place: Place
    index: int | None = None
    """None for the current device; SOME_INDEX for one chosen at run time."""
    is_assumed: bool = False
    """A CPU that rests on operands which weren't all resolved."""
    is_borrowed: bool = False
    """Read off a tensor, as in `x.device`."""
    origin: Ref | None = field(default=None, compare=False)
    backends: frozenset[str] = frozenset()
    """Those that the code names for it. It may name none."""
    is_replicated: bool = False
    """Of a model: every rank trains a copy."""

    @property
    def is_gpu(self) -> bool:
        return self.place >= Place.LIKELY

    @property
    def is_host(self) -> bool:
        return self.place is Place.CPU and not self.is_assumed


@dataclass(frozen=True)
class DType(Value):
    name: str | None


@dataclass(frozen=True)
class Tensor(Value):
    device: Device
    dtype: str | None = None
    rank: int | None = None
    is_certain: bool = True
    """If not, it may be a module, or a structure that holds tensors."""


@dataclass(frozen=True)
class Symbol(Value):
    """A name from outside the project, such as `torch.nn.Linear`."""

    name: str


@hashed_once
@dataclass(frozen=True)
class Object(Mutable):
    """What a call to a library returned."""

    name: str
    call: Ref | None
    arguments: Arguments
    device: Device
    is_network: bool = False

    @property
    def short_name(self) -> str:
        return self.name.rpartition(".")[2]


@dataclass(frozen=True)
class Method(Value):
    """An attribute of something whose code the project doesn't hold, about to be called."""

    receiver: Value
    name: str


@hashed_once
@dataclass(frozen=True)
class Function(Value):
    scope: FunctionScope
    closure: Frame
    receiver: Value | None = None


@dataclass(frozen=True)
class Class(Value):
    scope: ClassScope
    closure: Frame


@hashed_once
@dataclass(frozen=True)
class Instance(Mutable):
    cls: Class
    call: Ref | None
    arguments: Arguments | None
    """None when the construction isn't known, as for `self` in a method looked at alone."""
    device: Device


@dataclass(frozen=True)
class Super(Value):
    receiver: Value
    after: ClassScope


@dataclass(frozen=True)
class Partial(Value):
    callee: Ref
    arguments: Arguments


@dataclass(frozen=True)
class ProjectModule(Mutable):
    path: Path


@hashed_once
@dataclass(frozen=True)
class Sequence(Mutable):
    items: tuple[Ref, ...]
    is_exact: bool = True
    """Whether the items are all there, each at its position."""
    producer: Frame | Ref | None = None
    """For a generator: its function's frame, or the call that makes each item."""


@hashed_once
@dataclass(frozen=True)
class Mapping(Mutable):
    entries: tuple[tuple[object, Ref], ...]
    """An entry whose key isn't known has ANY_KEY."""
    is_exact: bool = True


ANY_KEY = object()
UNKNOWN: Values = (Unknown(),)
CUT_OFF: Values = (CutOff(),)
NUMBER: Values = (Host(),)
CPU = Device(Place.CPU)
GPU = Device(Place.GPU)
CUDA = Device(Place.GPU, backends=frozenset({"cuda"}))
SOMEWHERE = Device(Place.UNKNOWN)


def union(groups: Iterable[Iterable[Value]]) -> Values:
    every: list[Value] = []
    for group in groups:
        every += group
    if len(every) < 2:
        return tuple(every)
    found = tuple(dict.fromkeys(every))
    if len(found) <= limits.ALTERNATIVES:
        return found
    # Keep what is on the GPU, and admit that the rest isn't all there.
    ranked = sorted(found, key=lambda value: not (device_of(value) or CPU).is_gpu)
    kept, rest = ranked[: limits.ALTERNATIVES - 1], ranked[limits.ALTERNATIVES - 1 :]
    return (*kept, in_place_of(rest))


def in_place_of(values: Iterable[Value]) -> CutOff:
    return Dropped() if any(isinstance(each, (Instance, Class, Dropped)) for each in values) else CutOff()


def of_kind(values: Iterable[Value], kind: type[V]) -> list[V]:
    return [value for value in values if isinstance(value, kind)]


def is_unknown(values: Values) -> bool:
    return all(isinstance(value, Unknown) for value in values)


def says_nothing(values: Values) -> bool:
    """Unknown, with no setting or limit behind it."""
    return bool(values) and all(value in UNKNOWN or isinstance(value, Picked) for value in values)


def without_none(values: Values) -> Values:
    return tuple(value for value in values if not (isinstance(value, Const) and value.value is None))


def device_of(value: Value) -> Device | None:
    return value.device if isinstance(value, (Tensor, Object, Instance)) else None


def strongest(devices: Iterable[Device]) -> Device | None:
    """Among alternatives the GPU wins, since the question is what happens on a GPU machine."""
    every = list(devices)
    if len(every) < 2:
        return every[0] if every else None
    best = max(every, key=lambda device: (device.place, device.is_assumed))
    backends = best.backends.union(*(each.backends for each in every if each.place is best.place))
    is_replicated = any(each.is_replicated for each in every)
    is_same = backends == best.backends and is_replicated == best.is_replicated
    return best if is_same else replace(best, backends=backends, is_replicated=is_replicated)


def placed(value: Value, device: Device) -> Value:
    if isinstance(value, (Tensor, Object, Instance)):
        return replace(value, device=device)
    return value if isinstance(value, Dropped) else Tensor(device, is_certain=False)
