"""Linux's Landlock, with which the kernel refuses every write outside a few folders. It needs no privileges."""

from __future__ import annotations

import ctypes
import os
import struct
import sys
from collections.abc import Callable
from typing import Any, TypeVar

MOVES_FILES = 2
"""Before this version, no file can be renamed into another folder, even where it may be written."""
REFUSES_TRUNCATION = 3

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_ASK_VERSION = _PATH_BENEATH = 1
_SET_NO_NEW_PRIVS = 38
_WRITE_FILE, _REFER, _TRUNCATE = 1 << 1, 1 << 13, 1 << 14
_REMOVE_AND_MAKE = sum(1 << bit for bit in range(4, 13))

T = TypeVar("T")


def _call(function: str, *arguments: Any) -> int:
    words = (ctypes.c_long(each) if isinstance(each, int) else each for each in arguments)
    result: int = getattr(ctypes.CDLL(None, use_errno=True), function)(*words)
    if result < 0:
        raise OSError(ctypes.get_errno(), f"Landlock failed: {os.strerror(ctypes.get_errno())}")
    return result


def version() -> int:
    """0 where the kernel lacks it, has it switched off, or hides it from a container."""
    try:
        return _call("syscall", _CREATE_RULESET, None, 0, _ASK_VERSION) if sys.platform == "linux" else 0
    except OSError:
        return 0


def confined(start: Callable[[], T], writable: list[str]) -> T:
    """Call `start` so that the processes it starts can write only there. The limit binds a thread for good."""
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(1) as thread:
        thread.submit(_restrict_thread, writable).result()
        return thread.submit(start).result()


def _restrict_thread(writable: list[str]) -> None:
    of_files = _WRITE_FILE | _TRUNCATE * (version() >= REFUSES_TRUNCATION)
    of_folders = of_files | _REMOVE_AND_MAKE | _REFER * (version() >= MOVES_FILES)
    ruleset = _call("syscall", _CREATE_RULESET, struct.pack("Q", of_folders), 8, 0)
    try:
        for path in filter(os.path.exists, writable):
            handle = os.open(path, os.O_PATH)
            try:
                rule = struct.pack("=Qi", of_folders if os.path.isdir(path) else of_files, handle)
                _call("syscall", _ADD_RULE, ruleset, _PATH_BENEATH, rule, 0)
            finally:
                os.close(handle)
        _call("prctl", _SET_NO_NEW_PRIVS, 1, 0, 0, 0)
        _call("syscall", _RESTRICT_SELF, ruleset, 0)
    finally:
        os.close(ruleset)
