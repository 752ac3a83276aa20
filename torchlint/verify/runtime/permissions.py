"""Where a run may really write: its scratch folder, what the user allows, a few devices, and some new files."""

from __future__ import annotations

import contextlib
import functools
import glob
import os
import stat
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from itertools import islice

from . import caches

SHARED_MEMORY = os.path.realpath("/dev/shm")
_DEVICES = "null zero full random urandom tty ptmx pts nvidia* dri kfd dxg accel infiniband gdrdrv cxi* hfi1*"
"""Terminals, GPUs and their interconnects, but no disk or serial port."""
_OWN_FILES = ("/proc", "/dev/fd", "/dev/stdin", "/dev/stdout", "/dev/stderr")
_MOST_ENTRIES = 2000
"""A larger folder holds data."""

_lstat = os.lstat  # the real one, taken before `guard` replaces it


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(os.path.join(folder, ""))


def any_folder(folders: Iterable[str]) -> Callable[[str], bool]:
    """A quick `is_within` for several."""
    prefixes = tuple(os.path.join(each, "") for each in folders)
    return lambda path: (path + os.sep).startswith(prefixes)


def _real(path: str) -> str:
    return os.path.realpath(os.path.expanduser(path))


@dataclass(frozen=True)
class Permissions:
    projects: list[str]
    writable: list[str]
    devices: list[str]
    caches: list[str]
    """Compilers' caches, to which the job may add."""
    old_shared_memory: list[str]
    began_ns: int

    def protects(self, path: str) -> bool:
        """The innermost folder decides, so that allowing a whole project still redirects Python's writes."""
        project, writable = (
            max((len(each) for each in group if is_within(path, each)), default=0)
            for group in (self.projects, self.writable)
        )
        if writable > project or self._is_stream(path):
            return False
        if is_within(path, SHARED_MEMORY) and not self._is_in_cache(path):
            return path[len(SHARED_MEMORY) + 1 :].partition(os.sep)[0] in self._old_names
        return self._is_old_entry(path) if self._is_in_cache(path) else True

    @functools.cached_property
    def _is_stream(self) -> Callable[[str], bool]:
        return any_folder((*self.devices, *_OWN_FILES))

    @functools.cached_property
    def _is_in_cache(self) -> Callable[[str], bool]:
        return any_folder(self.caches)

    @functools.cached_property
    def _old_names(self) -> frozenset[str]:
        return frozenset(self.old_shared_memory)

    def _is_old_entry(self, path: str) -> bool:
        try:
            found = _lstat(path)
        except OSError:
            return False
        is_old = not stat.S_ISDIR(found.st_mode) and found.st_ctime_ns < self.began_ns
        return is_old and not caches.is_rebuilt_in_place(path)


def for_run(folder: str, projects: list[str], allowed: list[str], usable_caches: Iterable[str]) -> Permissions:
    devices = [path for name in _DEVICES.split() for path in glob.glob(f"/dev/{name}")]
    old = os.listdir(SHARED_MEMORY) if os.path.isdir(SHARED_MEMORY) else []
    return Permissions(projects, [folder, *allowed], devices, list(usable_caches), old, os.stat(folder).st_ctime_ns)


def usable_caches(projects: list[str], environment: Mapping[str, str]) -> dict[str, str]:
    """By their variables. A folder that also holds the user's own files, or lies among them, is no mere cache."""
    import tempfile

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
