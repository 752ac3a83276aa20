"""Patching a module once the user's code has imported it. Importing torch earlier could change its set-up."""

from __future__ import annotations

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
    if _FINDER not in sys.meta_path:
        sys.meta_path.insert(0, _FINDER)
    _FINDER.patches.setdefault(name, []).append(patch)
