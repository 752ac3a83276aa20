"""Where a run may really write: its scratch folder, devices, caches, and what the user allows."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import islice

_SYSTEM = ("/dev", "/dev/shm", "/proc")
"""CUDA writes to its devices and names its threads, and loader workers share memory."""
_CACHES = ("~/.cache", "~/.triton", "~/.nv", "~/Library/Caches")
_DOWNLOAD_VARIABLES = ("XDG_CACHE_HOME", "TORCH_HOME", "HF_HOME", "HF_HUB_CACHE", "HF_DATASETS_CACHE")
_COMPILER_CACHES = {
    "TORCHINDUCTOR_CACHE_DIR": None,
    "TRITON_CACHE_DIR": "~/.triton",
    "TORCH_EXTENSIONS_DIR": "~/.cache",
    "CUDA_CACHE_PATH": "~/.nv",
    "CUPY_CACHE_DIR": "~/.cupy",
}
"""Each variable, with the folder that is used without it. Compilers write natively, so no redirect helps them."""
_MOST_ENTRIES = 2000
"""A larger folder holds data."""


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(os.path.join(folder, ""))


def _real(path: str) -> str:
    return os.path.realpath(os.path.expanduser(path))


@dataclass(frozen=True)
class Permissions:
    projects: list[str]
    writable: list[str]
    is_enforced: bool
    """By the kernel."""

    def protects(self, path: str) -> bool:
        """The innermost folder decides, so that allowing a whole project still redirects Python's writes."""
        project, writable = (
            max((len(each) for each in group if is_within(path, each)), default=0)
            for group in (self.projects, self.writable)
        )
        return not writable or project >= writable


def default_folders(projects: list[str], environment: Mapping[str, str]) -> list[str]:
    """The system's and the caches. None holds a project or the home folder, and no cache lies in a project."""

    def holds_any(folder: str) -> bool:
        return any(is_within(each, folder) for each in (*projects, _real("~")))

    def around_projects(folders: tuple[str, ...]) -> Iterator[str]:
        for folder in map(_real, folders):
            yield from (e.path for e in _entries(folder) if not e.is_symlink()) if holds_any(folder) else [folder]

    named = [_real(environment[name]) for name in (*_DOWNLOAD_VARIABLES, *_COMPILER_CACHES) if environment.get(name)]
    caches = [
        each
        for each in (*around_projects(_CACHES), *named, *map(_real, filter(None, _COMPILER_CACHES.values())))
        if not any(is_within(each, project) for project in projects if project != os.path.dirname(project))
    ]
    folders = [each for each in dict.fromkeys((*around_projects(_SYSTEM), *caches)) if not holds_any(each)]
    for folder in {*named, _real("~/.cache")}.intersection(folders):  # only what exists can be allowed
        with contextlib.suppress(OSError):
            os.makedirs(folder, exist_ok=True)
    return [each for each in folders if os.path.exists(each)]


def linked_folders(projects: list[str]) -> list[str]:
    """Where the links near a project's top lead, as `checkpoints` often does to a larger disk."""
    top = [entry for project in projects for entry in _entries(project)]
    below = [entry for folder in top if folder.is_dir(follow_symlinks=False) for entry in _entries(folder.path)]
    targets = (_real(each.path) for each in (*top, *below) if each.is_symlink() and os.path.isdir(each.path))
    return [each for each in targets if not is_within(_real("~"), each) and each not in map(_real, _SYSTEM)]


def _entries(folder: str) -> list[os.DirEntry[str]]:
    with contextlib.suppress(OSError), os.scandir(folder) as scan:
        return list(islice(scan, _MOST_ENTRIES))
    return []


def inductor_cache() -> dict[str, str]:
    """By default it lies in the temporary folder, so a run with a new one would compile everything again."""
    import getpass
    import tempfile

    with contextlib.suppress(KeyError, OSError):  # a container's user may have no name
        usual = os.path.join(tempfile.gettempdir(), f"torchinductor_{getpass.getuser()}")
        return {"TORCHINDUCTOR_CACHE_DIR": usual} if os.path.isdir(usual) else {}
    return {}


def compiler_caches(permissions: Permissions, environment: Mapping[str, str], scratch: str) -> dict[str, str]:
    """A place in the scratch folder for each compiler that can't write to its own."""
    places = {name: environment.get(name) or default for name, default in _COMPILER_CACHES.items()}
    refused = (name for name, place in places.items() if place and permissions.protects(_real(place)))
    return {name: os.path.join(scratch, name.lower()) for name in refused}
