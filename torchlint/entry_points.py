"""Finding the packages that offer rules. `importlib.metadata` alone would take a quarter of a short run."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

GROUP = "torchlint.rules"


def references() -> list[str]:
    """The group's entry points, each as `module` or `module:attribute`."""
    found = [each for text in _entry_point_files() for each in _references_in(text)]
    if not found:  # installed some other way than in folders, such as in a zip file
        from importlib.metadata import entry_points

        found = [each.value for each in entry_points(group=GROUP)]
    return list(dict.fromkeys(found))


def _entry_point_files() -> Iterator[str]:
    """As in `importlib.metadata`, the first distribution of each name on the path is the one that counts."""
    seen = set()
    for folder in sys.path:
        try:
            entries = sorted(each for each in os.listdir(folder or ".") if each.endswith((".dist-info", ".egg-info")))
        except OSError:
            continue
        for entry in entries:
            name = re.sub(r"[_.]+", "_", entry.rpartition(".")[0].partition("-")[0]).lower()
            if name not in seen:
                seen.add(name)
                try:
                    yield Path(folder, entry, "entry_points.txt").read_text("utf-8", "replace")
                except OSError:
                    continue


def _references_in(text: str) -> Iterator[str]:
    section = ""
    for line in map(str.strip, text.splitlines() if GROUP in text else ()):
        if line.startswith("["):
            section = line.strip("[]")
        elif section == GROUP and "=" in line and not line.startswith("#"):
            yield line.partition("=")[2].partition("[")[0].replace(" ", "")
