"""Which files to check, and which make up the project around them."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from pathlib import Path

from torchlint.source.ignores import Ignores

SUFFIXES = (".py", ".ipynb")
SKIPPED_FOLDERS = frozenset({
    ".bzr", ".direnv", ".eggs", ".git", ".hg", ".ipynb_checkpoints", ".mypy_cache", ".nox", ".pixi", ".pytest_cache",
    ".ruff_cache", ".svn", ".tox", ".venv", "__pycache__", "__pypackages__", "node_modules", "site-packages",
})  # fmt: skip
_ENVIRONMENT_MARKS = frozenset({"pyvenv.cfg", "conda-meta"})
_DATA_FOLDER_ENTRIES = 2000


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
    pending = [(str(top), Ignores.above(top))]
    while pending:
        folder, ignores = pending.pop()
        entries = _entries(folder, skip_data)
        if entries is None:
            yield from () if skip_data else [Path(folder)]
            continue
        names = {entry.name for entry in entries}
        if folder != str(top) and names & _ENVIRONMENT_MARKS:
            continue
        ignores = ignores.within(folder, names)
        below = []
        for entry in sorted(entries, key=lambda each: each.name):
            is_folder = entry.is_dir(follow_symlinks=False)
            if entry.name in SKIPPED_FOLDERS if is_folder else not entry.name.lower().endswith(suffixes):
                continue
            is_ignored = ignores.match(entry.path, is_folder=is_folder)
            if is_ignored and not ignores.is_tracked(entry.path):
                continue
            if is_excluded and is_excluded(Path(entry.path), is_folder):
                continue
            if is_folder:
                below.append((entry.path, ignores.for_everything() if is_ignored else ignores))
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
