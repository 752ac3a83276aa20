"""Which file a dotted name means under a folder. On plain strings, since every import of a project asks."""

from __future__ import annotations

import os
from pathlib import Path


class Modules:
    def __init__(self) -> None:
        self._found: dict[tuple[str, str], Path | None] = {}
        self._listings: dict[str, frozenset[str]] = {}
        self._paths: dict[str, Path] = {}

    def under(self, folder: str, name: str) -> Path | None:
        """A package's `__init__.py`, a module, or a folder of modules. An empty name means the folder itself."""
        key = folder, name
        if key not in self._found:
            is_possible = not name or name.partition(".")[0] in self._names_in(folder)
            self._found[key] = (
                self._at(os.path.join(folder, *name.split(".")) if name else folder) if is_possible else None
            )
        return self._found[key]

    def folders_listed(self) -> list[Path]:
        return list(map(Path, self._listings))

    def _at(self, stem: str) -> Path | None:
        for candidate in (os.path.join(stem, "__init__.py"), f"{stem}.py"):
            if os.path.isfile(candidate):
                return self.path(candidate)
        return self.path(stem) if any(each.endswith(".py") for each in _listing(stem)) else None

    def path(self, text: str) -> Path:
        """One object for each, which is hashed once and compared by identity."""
        if text not in self._paths:
            self._paths[text] = Path(text)
        return self._paths[text]

    def _names_in(self, folder: str) -> frozenset[str]:
        if folder not in self._listings:
            self._listings[folder] = frozenset(each.removesuffix(".py") for each in _listing(folder))
        return self._listings[folder]


def _listing(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except (OSError, ValueError):
        return []
