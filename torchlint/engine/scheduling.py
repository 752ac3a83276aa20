"""How many processes a run is worth, and which files each of them starts with."""

from __future__ import annotations

import os
import sys
from collections import deque
from pathlib import Path

from torchlint.source.file import is_notebook

BYTES_FOR_A_WORKER = 400_000
"""Less source than this is checked in about the time that another process takes to import libcst."""
_MOST_BY_DEFAULT = 8
_NOTEBOOK_CODE_BYTES = 20_000
CAN_FORK = sys.platform == "linux"


def default_jobs() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, _MOST_BY_DEFAULT)


def shares(paths: list[Path], jobs: int) -> list[deque[Path]]:
    """Runs of neighbouring files, which import the same modules, of about equal size."""
    sizes = [_size(path) for path in paths]
    total = sum(sizes)
    count = max(1, min(jobs, total // BYTES_FOR_A_WORKER))
    found: list[deque[Path]] = [deque() for _ in range(count)]
    done = 0
    for path, size in zip(paths, sizes, strict=True):
        found[(done + size // 2) * count // (total + 1)].append(path)
        done += size
    return [each for each in found if each]


def _size(path: Path) -> int:
    try:
        size = path.stat().st_size
    except OSError:
        return 0
    return min(size, _NOTEBOOK_CODE_BYTES) if is_notebook(path) else size
