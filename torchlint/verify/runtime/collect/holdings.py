"""What a loader's workers get a copy of: its dataset and functions, and all that those lead to. None of it is run."""

from __future__ import annotations

import contextlib
import dis
import functools
import gc
import logging
import sys
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import islice
from types import BuiltinFunctionType, CodeType, FunctionType, ModuleType, WrapperDescriptorType
from typing import Any, NamedTuple

from ..device import now_ms, torch
from ..sites import Sites
from .fingerprints import PLAIN, checksum, fingerprint, is_array, is_tensor

_MOST_VALUES, _ITEMS, _POINTS = 1500, 24, 64
_PAUSE = 50
_SEQUENCES = (list, tuple, deque)
_ASKS_FOR_THE_RANK = frozenset({"get_rank", "environ", "getenv"})


class Link(NamedTuple):
    owner: Any
    """An object, or for a global variable its module."""
    name: str


class Held(NamedTuple):
    value: Any
    path: tuple[object, ...]
    links: tuple[Link, ...]
    """The attributes on the way to it."""
    is_item: bool = False


class Holdings:
    """The nearest values come first. Of a long list, only the first are seen."""

    def __init__(self, roots: Iterable[Any], sites: Sites) -> None:
        self._sites = sites
        self.held = [Held(each, (at,), ()) for at, each in enumerate(roots)]
        opened = set()
        for held in self.held:  # which grows
            if type(held.value) not in PLAIN and id(held.value) not in opened and len(self.held) < _MOST_VALUES:
                opened.add(id(held.value))
                with contextlib.suppress(RuntimeError):  # another thread has changed a container
                    self.held += list(self._parts(held))

    @classmethod
    def of(cls, loader: Any, sites: Sites) -> Holdings:
        return cls([loader.dataset, loader.collate_fn, loader.worker_init_fn], sites)

    def _parts(self, held: Held) -> Iterator[Held]:
        for link, value in self._attributes(held.value):
            yield Held(value, (*held.path, link.name), (*held.links, link))
        for key, value in islice(_items(held.value), _ITEMS):
            yield Held(value, (*held.path, (key,)), held.links, is_item=True)

    def _attributes(self, value: Any) -> Iterator[tuple[Link, Any]]:
        kind = type(value)
        if kind is FunctionType:
            yield from self._globals(value)
        elif not _is_a_leaf(value):
            found: dict[str, Any] = {}
            for each in reversed(value.__mro__ if issubclass(kind, type) else kind.__mro__):
                found.update(vars(each) if self.file_of(each) else {})
            found.update({} if issubclass(kind, type) else _own_attributes(value))
            wanted = (name for name in found if name != "__init__" and type(name) is str)
            yield from ((Link(value, name), found[name]) for name in wanted if not _is_machinery(name, found[name]))

    def _globals(self, function: FunctionType) -> Iterator[tuple[Link, Any]]:
        module = sys.modules.get(function.__globals__.get("__name__", ""))
        if not self._sites.path_of(function.__code__.co_filename):
            return
        names = _names(function.__code__)
        for name in filter(function.__globals__.__contains__, _names(function.__code__, "LOAD_GLOBAL")):
            yield Link(module, name), (value := function.__globals__[name])
            if type(value) is ModuleType and self.file_of(value):
                yield from ((Link(value, each), vars(value)[each]) for each in names if each in vars(value))

    def file_of(self, owner: Any) -> str | None:
        """Of a class or a module of the project."""
        module = owner if type(owner) is ModuleType else sys.modules.get(owner.__module__)
        return self._sites.path_of(getattr(module, "__dict__", {}).get("__file__") or "")

    def state(self) -> dict[tuple[object, ...], object]:
        """By their paths, all that a worker's copy would miss a change of."""
        return {each.path: _state(each.value) for each in self.held}

    def digest(self) -> int | None:
        """The same in ranks that hold the same data. None if some can't be read, or may depend on the rank."""
        parts: list[object] = []
        for value in (each.value for each in self.held):
            if type(value) in PLAIN or is_tensor(value) or is_array(value):
                parts.append(_contents(value))
            elif issubclass(type(value), (*_SEQUENCES, dict, set, frozenset)):
                parts.append(len(value))
            elif type(value) is FunctionType and self._sites.path_of(value.__code__.co_filename):
                parts.append(0 if _ASKS_FOR_THE_RANK.isdisjoint(_names(value.__code__)) else None)
            elif type(getattr(type(value), "__len__", None)) is WrapperDescriptorType:  # it holds data natively
                parts.append(fingerprint(value))
        return None if None in parts else checksum(parts)


def next_look(began: float) -> float:
    """When to compare again, so that it takes a fiftieth of the job's time at most."""
    return began + _PAUSE * (now_ms() - began)


@functools.lru_cache(maxsize=1024)
def _names(code: CodeType, operation: str = "") -> list[str]:
    """Of the attributes and global variables that it uses, or that it uses in this way."""
    own = (
        [each.argval for each in dis.get_instructions(code) if each.opname == operation] if operation else code.co_names
    )
    inner = (name for each in code.co_consts if isinstance(each, CodeType) for name in _names(each, operation))
    return list(dict.fromkeys([*own, *inner]))


def _is_a_leaf(value: Any) -> bool:
    return is_tensor(value) or is_array(value) or issubclass(type(value), (ModuleType, logging.Logger))


def _is_machinery(name: str, value: Any) -> bool:
    return name.startswith("__") and name.endswith("__") and type(value) is not FunctionType


def _own_attributes(value: Any) -> dict[str, Any]:
    try:
        return dict(object.__getattribute__(value, "__dict__"))
    except (AttributeError, TypeError):
        return {}


def _items(value: Any) -> Iterator[tuple[object, Any]]:
    kind = type(value)
    if issubclass(kind, dict):
        return ((key if type(key) in PLAIN else at, each) for at, (key, each) in enumerate(dict.items(value)))
    if sequence := next((each for each in _SEQUENCES if issubclass(kind, each)), None):
        return enumerate(sequence.__iter__(value))
    if kind is FunctionType:
        cells = (inner for each in value.__closure__ or () for inner in gc.get_referents(each))
        return enumerate([*cells, *(value.__defaults__ or ())])
    if _is_a_leaf(value) or issubclass(kind, (type, set, frozenset, BuiltinFunctionType)) or _own_attributes(value):
        return iter(())
    return enumerate(each for each in gc.get_referents(value) if each is not kind)  # slots, methods, `partial`...


def _contents(value: Any) -> int | None:
    if is_array(value) and value.dtype.hasobject:
        return fingerprint([each if type(each) in (str, int, float) else None for each in value.flat[:_POINTS]])
    return fingerprint(value, _POINTS)


def _state(value: Any) -> object:
    if is_tensor(value):
        if value.requires_grad or value.is_inference():  # a collator may hold the model, which workers don't use
            return "weights"
        is_shared = value.layout is torch().strided and value.is_shared()
        return id(value) if is_shared else (value._version, _contents(value))
    if is_array(value):
        return _contents(value) if _owns_its_memory(value) else id(value)
    if type(value) in PLAIN:
        return None if value is None else _contents(value)
    is_sized = issubclass(type(value), (*_SEQUENCES, set))  # a dict that grows is a cache
    return value.__code__ if type(value) is FunctionType else (type(value), is_sized and len(value))


def _owns_its_memory(array: Any) -> bool:
    """As against a view of a file or of shared memory, which workers see change."""
    while is_array(array) and array.base is not None:
        array = array.base
    return is_array(array) or (is_tensor(array) and not array.is_shared())
