"""Choosing the devices and caches that a run may write to."""

from __future__ import annotations

import contextlib
import glob
import os
import tempfile
from collections.abc import Iterable, Mapping
from itertools import islice

from torchlint.verify.runtime.sandbox import caches
from torchlint.verify.runtime.sandbox.permissions import SHARED_MEMORY, Permissions, is_within

_DEVICES = "null zero full random urandom tty ptmx pts nvidia* dri kfd dxg accel infiniband gdrdrv cxi* hfi1*"
"""Terminals, GPUs and their interconnects, but no disk or serial port."""
_MOST_ENTRIES = 2000
"""A larger folder holds data."""


def _real(path: str) -> str:
    return os.path.realpath(os.path.expanduser(path))


def for_run(
    folder: str, projects: list[str], allowed: list[str], usable: Iterable[str], has_seccomp: bool
) -> Permissions:
    devices = [path for name in _DEVICES.split() for path in glob.glob(f"/dev/{name}")]
    old = os.listdir(SHARED_MEMORY) if os.path.isdir(SHARED_MEMORY) else []
    began = os.stat(folder).st_ctime_ns
    return Permissions(projects, [folder, *allowed], devices, list(usable), old, began, has_seccomp)


def usable_caches(projects: list[str], environment: Mapping[str, str]) -> dict[str, str]:
    """By their variables. A folder that also holds the user's own files, or lies among them, is no mere cache."""
    named = (environment.get(each) for each in ("XDG_CACHE_HOME", "HF_HOME", "TORCH_HOME"))
    general = map(_real, filter(None, ("~/.cache", tempfile.gettempdir(), SHARED_MEMORY, *named)))
    own = [*projects, *_linked_folders(projects)]
    kept = [*own, *general]

    def is_usable(place: str) -> bool:
        is_in_project = any(is_within(place, each) for each in own if each != os.path.dirname(each))
        return os.access(place, os.W_OK) and not is_in_project and not any(is_within(each, place) for each in kept)

    return {name: place for name, place in caches.places(environment).items() if is_usable(place)}


def _linked_folders(projects: list[str]) -> list[str]:
    """Where the links near a project's top lead, as `checkpoints` often does to a larger disk."""
    top = [entry for project in projects for entry in _entries(project)]
    below = [entry for folder in top if folder.is_dir(follow_symlinks=False) for entry in _entries(folder.path)]
    targets = (_real(each.path) for each in (*top, *below) if each.is_symlink() and os.path.isdir(each.path))
    return [each for each in targets if not is_within(_real("~"), each)]


def _entries(folder: str) -> list[os.DirEntry[str]]:
    with contextlib.suppress(OSError), os.scandir(folder) as scan:
        return list(islice(scan, _MOST_ENTRIES))
    return []
