"""Where the project that holds a file begins."""

from __future__ import annotations

from pathlib import Path


def find_root(path: Path, working_folder: Path, settings_folder: Path | None = None) -> Path:
    """The nearest folder with settings or `.git`, else the working folder, else the path's top package or folder."""
    for folder in path.parents:
        if folder == settings_folder or (folder / ".git").exists():
            return folder
    if path.is_relative_to(working_folder) and working_folder.parent != working_folder:
        return working_folder
    folder = path.parent
    while (folder / "__init__.py").exists() and (folder.parent / "__init__.py").exists() and folder.parent != folder:
        folder = folder.parent
    return folder
