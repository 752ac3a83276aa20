"""From the paths that the user names to the files that are checked."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from torchlint.engine.settings import Configuration
from torchlint.errors import UsageError
from torchlint.source.discovery import SKIPPED_FOLDERS, is_environment, python_files


def collect(
    paths: Iterable[Path], configuration: Configuration | None = None, *, force_exclude: bool = False
) -> list[Path]:
    """A file that is named is checked whatever it is called, and whatever excludes it, unless that is forced."""
    configuration = configuration or Configuration(is_isolated=True)
    found: dict[Path, None] = {}
    for given in paths:
        if not os.path.lexists(given):
            raise UsageError(f"`{given}` doesn't exist")
        path = Path(os.path.abspath(given))
        if not (force_exclude and is_excluded(path, configuration)):
            found |= dict.fromkeys(_files_in(path, configuration) if os.path.isdir(path) else [path])
    return list(found)


def is_excluded(path: Path, configuration: Configuration) -> bool:
    """Whether the settings exclude the path, or it is in a folder that a search from the working one would skip."""
    working_folder = configuration.working_folder
    for folder in reversed(path.parents):
        if working_folder in folder.parents:
            is_skipped = folder.name in SKIPPED_FOLDERS or is_environment(folder)
            if is_skipped or configuration.for_folder(folder.parent).excludes(folder, is_folder=True):
                return True
    return configuration.for_folder(path.parent).excludes(path, is_folder=os.path.isdir(path))


def _files_in(top: Path, configuration: Configuration) -> Iterator[Path]:
    def excludes(path: Path, is_folder: bool) -> bool:
        return configuration.for_folder(path.parent).excludes(path, is_folder=is_folder, named_folder=top)

    return python_files(top, is_excluded=excludes)
