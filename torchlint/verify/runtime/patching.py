"""Putting a handler in front of a library's function, once the job has imported it. Earlier could change its set-up."""

from __future__ import annotations

import functools
import importlib.util
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

Patch = Callable[[ModuleType], object]


class _Loader:
    def __init__(self, loader: Any, patches: list[Patch]) -> None:
        self._loader, self._patches = loader, patches

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        name = module.__name__
        self._loader.exec_module(module)
        for patch in self._patches:
            patch(sys.modules.get(name, module))


class _Finder:
    def __init__(self) -> None:
        self.patches: dict[str, list[Patch]] = {}

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        patches = self.patches.pop(name, None)
        if patches is None:
            return None
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self.patches[name] = patches  # this may be a mere look-up, with the import still to come
        if spec is not None and spec.loader is not None:
            spec.loader = _Loader(spec.loader, patches)  # type: ignore[assignment]
        return spec


_FINDER = _Finder()


def after_import(name: str, patch: Patch) -> None:
    if name in sys.modules:
        patch(sys.modules[name])
        return
    sys.meta_path[:] = [_FINDER, *(each for each in sys.meta_path if each is not _FINDER)]  # ahead of a later one too
    _FINDER.patches.setdefault(name, []).append(patch)


class Replacement:
    """Stands for a built-in function or class. Unlike a function, it doesn't bind when it is kept on a class."""

    def __init__(self, original: Any, handler: Callable[..., Any], module: str) -> None:
        functools.update_wrapper(self, original, updated=())
        self._original, self._handler, self._module = original, handler, module

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._handler(self._original, *args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._original, name)

    def __reduce__(self) -> Any:
        return _lookup, (self._module, self._original.__name__)

    def __instancecheck__(self, value: object) -> bool:
        return isinstance(value, self._original)

    def __mro_entries__(self, bases: object) -> tuple[Any]:
        return (self._original,)

    def __or__(self, other: object) -> Any:
        return self._original | other

    def __ror__(self, other: object) -> Any:
        return other | self._original


def _lookup(module: str, name: str) -> Any:
    return getattr(sys.modules[module], name)


def member(module: Any, parts: list[str]) -> Any:
    """None if this version of the library lacks it."""
    return functools.reduce(lambda outer, part: getattr(outer, part, None), parts, module)


def wrap(module: Any, name: str, handler: Callable[..., Any]) -> None:
    """The handler is given the original first. `name` may be dotted.

    What this version of the library lacks is passed over.
    """
    *parts, name = name.split(".")
    owner = member(module, parts)
    original = None if owner is None else getattr(owner, name, None)
    if isinstance(original, (type, Replacement)):
        setattr(owner, name, Replacement(original, handler, module.__name__))
    elif original is not None:
        wrapper = functools.wraps(original)(lambda *args, **kwargs: handler(original, *args, **kwargs))
        if owner is module:  # pickle looks a function up by these
            wrapper.__module__, wrapper.__qualname__ = module.__name__, name
        is_static = isinstance(vars(owner).get(name), staticmethod)
        setattr(owner, name, staticmethod(wrapper) if is_static else wrapper)
