"""How a file and a place in it are named to the user."""

from __future__ import annotations

from pathlib import Path

from torchlint.engine.diagnostic import Excerpt


def shown_path(path: Path) -> str:
    working_folder = Path.cwd()
    return (path.relative_to(working_folder) if path.is_relative_to(working_folder) else path).as_posix()


def shown_file(site: Excerpt) -> str:
    path = shown_path(site.path)
    # GitHub's runner would take a line that starts with `::` for a command.
    return "./" * path.lstrip().startswith("::") + path + (f":cell {site.cell.number}" if site.cell else "")


def shown_position(site: Excerpt) -> str:
    return f"{shown_file(site)}:{site.shown.start.row}:{site.shown.start.column}"
