"""Where a run may really write: its scratch folder, what the user allows, a few devices, and some new files."""

from __future__ import annotations

import functools
import os
import stat
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from ..storing import Stored
from . import caches

SHARED_MEMORY = os.path.realpath("/dev/shm")
_OWN_FILES = ("/proc", "/dev/fd", "/dev/stdin", "/dev/stdout", "/dev/stderr")

_lstat = os.lstat  # the real one, taken before `guard` replaces it


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(os.path.join(folder, ""))


def any_folder(folders: Iterable[str]) -> Callable[[str], bool]:
    """A quick `is_within` for several."""
    prefixes = tuple(os.path.join(each, "") for each in folders)
    return lambda path: (path + os.sep).startswith(prefixes)


@dataclass(frozen=True)
class Permissions(Stored):
    projects: list[str]
    writable: list[str]
    devices: list[str]
    caches: list[str]
    """Compilers' caches, to which the job may add."""
    old_shared_memory: list[str]
    began_ns: int
    has_seccomp: bool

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
