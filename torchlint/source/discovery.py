"""Which files to check, and which make up the project around them."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

SUFFIXES = (".py", ".ipynb")
SKIPPED_FOLDERS = frozenset({
    ".bzr", ".direnv", ".eggs", ".git", ".hg", ".ipynb_checkpoints", ".mypy_cache", ".nox", ".pixi", ".pytest_cache",
    ".ruff_cache", ".svn", ".tox", ".venv", "__pycache__", "__pypackages__", "node_modules", "site-packages",
})  # fmt: skip
_ENVIRONMENT_MARKS = frozenset({"pyvenv.cfg", "conda-meta"})
_DATA_FOLDER_ENTRIES = 2000

_Ignores = tuple[tuple[str, "GitIgnoreSpec"], ...]


def python_files(
    top: Path,
    *,
    is_excluded: Callable[[Path, bool], bool] | None = None,
    skip_data: bool = False,
    suffixes: tuple[str, ...] = SUFFIXES,
) -> Iterator[Path]:
    """The source files under `top`, in a fixed order, without what git ignores and without environments.

    Links to folders are not followed. With `skip_data`, a huge folder with no source at its start is left unread.
    Without it, a folder that can't be listed is given as if it were a file, so that it is reported.
    """
    pending = [(str(top), _ignores_above(top))]
    while pending:
        folder, ignores = pending.pop()
        entries = _entries(folder, skip_data)
        if entries is None:
            yield from () if skip_data else [Path(folder)]
            continue
        names = {entry.name for entry in entries}
        if folder != str(top) and names & _ENVIRONMENT_MARKS:
            continue
        if ".gitignore" in names:
            ignores += _read_ignores(Path(folder))
        below = []
        for entry in sorted(entries, key=lambda each: each.name):
            is_folder = entry.is_dir(follow_symlinks=False)
            if entry.name in SKIPPED_FOLDERS if is_folder else not entry.name.lower().endswith(suffixes):
                continue
            if _is_ignored(entry.path + "/" * is_folder, ignores) or (
                is_excluded and is_excluded(Path(entry.path), is_folder)
            ):
                continue
            if is_folder:
                below.append((entry.path, ignores))
            else:
                yield Path(entry.path)
        pending.extend(reversed(below))


def project_files(root: Path, suffixes: tuple[str, ...]) -> Iterator[Path]:
    return python_files(root, skip_data=True, suffixes=suffixes)


def is_environment(folder: Path) -> bool:
    return any(os.path.lexists(folder / mark) for mark in _ENVIRONMENT_MARKS)


def _entries(folder: str, skip_data: bool) -> list[os.DirEntry[str]] | None:
    entries: list[os.DirEntry[str]] = []
    try:
        with os.scandir(folder) as scan:
            for entry in scan:
                entries.append(entry)
                full = skip_data and len(entries) == _DATA_FOLDER_ENTRIES
                if full and not any(each.name.endswith(SUFFIXES) for each in entries):
                    return []
    except OSError:
        return None
    return entries


def _ignores_above(top: Path) -> _Ignores:
    """The ignore files between the repository's root and `top`. A folder that was named is never itself ignored."""
    found: _Ignores = ()
    if (top / ".git").exists():
        return found
    for folder in top.parents:
        found = _read_ignores(folder) + found
        if (folder / ".git").exists():
            return () if _is_ignored(f"{top}/", found) else found
    return ()


def _read_ignores(folder: Path) -> _Ignores:
    file = folder / ".gitignore"
    try:
        lines = file.read_text("utf-8-sig", "replace").splitlines() if file.is_file() else []
    except OSError:
        return ()
    if not lines:
        return ()
    from pathspec import GitIgnoreSpec

    def is_valid(line: str) -> bool:
        try:
            GitIgnoreSpec.from_lines([line])
        except (ValueError, re.error):
            return False
        return True

    try:
        spec = GitIgnoreSpec.from_lines(lines)
    except (ValueError, re.error):  # git skips a malformed pattern
        spec = GitIgnoreSpec.from_lines(filter(is_valid, lines))
    return ((os.path.join(folder, ""), spec),)


def _is_ignored(path: str, ignores: _Ignores) -> bool:
    for prefix, spec in reversed(ignores):
        verdict = spec.check_file(path.removeprefix(prefix)).include
        if verdict is not None:
            return verdict
    return False
