"""Compilers' caches, which a run adds to so that the next one needn't compile again."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Mapping

_BUILD_FILE, _BUILD_LOCK = "build.ninja", "lock"
_ALWAYS_NEW = ("PYTORCH_KERNEL_CACHE_PATH", "MIOPEN_CUSTOM_CACHE_DIR", "WARP_CACHE_PATH", "FLASHINFER_WORKSPACE_BASE")
"""These write their entries in place, so one that was cut short couldn't be told from a whole one."""
DRIVER_CACHE, INDUCTOR_CACHE = "CUDA_CACHE_PATH", "TORCHINDUCTOR_CACHE_DIR"
_KEPT = (INDUCTOR_CACHE, "TRITON_CACHE_DIR", "TORCH_EXTENSIONS_DIR", "CUPY_CACHE_DIR", DRIVER_CACHE)
VARIABLES = (*_KEPT, *_ALWAYS_NEW)


def places(environment: Mapping[str, str]) -> dict[str, str]:
    """Where each cache that is worth keeping lies outside a run, by its variable."""
    import getpass
    import tempfile

    home = environment.get("HOME") or os.path.expanduser("~")
    usual = {
        "TRITON_CACHE_DIR": os.path.join(environment.get("TRITON_HOME") or home, ".triton", "cache"),
        "TORCH_EXTENSIONS_DIR": os.path.join(
            environment.get("XDG_CACHE_HOME") or os.path.join(home, ".cache"), "torch_extensions"
        ),
        "CUPY_CACHE_DIR": os.path.join(home, ".cupy", "kernel_cache"),
        DRIVER_CACHE: os.path.join(home, ".nv", "ComputeCache"),
    }
    with contextlib.suppress(KeyError, OSError):  # a container's user may have no name
        usual[INDUCTOR_CACHE] = os.path.join(tempfile.gettempdir(), f"torchinductor_{getpass.getuser()}")
    return {name: os.path.realpath(place) for name in _KEPT if (place := environment.get(name) or usual.get(name))}


def in_scratch(folder: str, variable: str) -> str:
    path = os.path.join(folder, variable.lower())
    os.makedirs(path, exist_ok=True)
    return path


def is_rebuilt_in_place(path: str) -> bool:
    """Ninja overwrites what is out of date, and its log tells it what an earlier build left undone."""
    return os.path.exists(os.path.join(os.path.dirname(path), _BUILD_FILE))


def unfinished(made: Mapping[str, bool]) -> list[str]:
    """Of what a job added: compilers rename a whole entry into place, so the rest is a lock or may be half written."""

    def is_built(path: str) -> bool:
        return is_rebuilt_in_place(path) and not os.path.exists(os.path.join(os.path.dirname(path), _BUILD_LOCK))

    return [path for path, was_renamed in made.items() if not was_renamed and not is_built(path)]
