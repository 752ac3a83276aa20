"""Patterns for paths in settings and flags, written as in `.gitignore`."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec


class Patterns(NamedTuple):
    folder: Path
    """What a pattern with a slash in it is relative to."""
    lines: tuple[str, ...]

    @classmethod
    def of(cls, folder: Path, written: Iterable[str]) -> Patterns:
        """Raises ValueError for a malformed pattern."""
        patterns = cls(folder, tuple(_anchored(line, folder) for line in written))
        if patterns.lines:
            _compiled(patterns.lines)
        return patterns

    def match(self, path: Path, *, is_folder: bool = False) -> bool:
        """Whether the path, or a folder that it is in, matches."""
        if not self.lines or path == self.folder:
            return False
        spec, parts = _compiled(self.lines), _relative(path, self.folder).split("/")
        if (verdict := spec.check_file("/".join(parts) + "/" * is_folder).include) is not None:
            return verdict
        return any(spec.match_file("/".join(parts[:depth]) + "/") for depth in range(1, len(parts)))

    def sparing(self, folder: Path) -> Patterns:
        """Without the patterns that match `folder` itself."""
        return _sparing(self, folder)


@cache
def _sparing(patterns: Patterns, folder: Path) -> Patterns:
    kept = (line for line in patterns.lines if not Patterns(patterns.folder, (line,)).match(folder, is_folder=True))
    return Patterns(patterns.folder, tuple(kept))


def _relative(path: Path | str, folder: Path) -> str:
    try:
        return Path(os.path.relpath(path, folder)).as_posix()
    except ValueError:  # on another drive
        return Path(path).as_posix()


def _anchored(line: str, folder: Path) -> str:
    if Path(line).is_absolute() and os.path.lexists(line) and not os.path.lexists(folder / line.lstrip("/")):
        return f"/{_relative(line, folder)}"
    return line[1:] if line.startswith("./") else line


@cache
def _compiled(lines: tuple[str, ...]) -> GitIgnoreSpec:
    from pathspec import GitIgnoreSpec

    try:
        return GitIgnoreSpec.from_lines(lines)
    except re.error as error:
        raise ValueError(str(error)) from error
