"""Linux's Landlock, with which the kernel refuses every write outside a few folders. It needs no privileges."""

from __future__ import annotations

import os
import struct
import sys

from torchlint.verify.launch.kernel.libc import call

_MOVES_FILES = 2
"""Before this version, no file can be renamed into another folder, even where it may be written."""
_REFUSES_TRUNCATION = 3

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_ASK_VERSION = _PATH_BENEATH = 1
_WRITE_FILE, _REFER, _TRUNCATE = 1 << 1, 1 << 13, 1 << 14
_REMOVE_AND_MAKE = sum(1 << bit for bit in range(4, 13))


def version() -> int:
    """0 where the kernel lacks it, has it switched off, or hides it from a container."""
    try:
        return call("syscall", _CREATE_RULESET, None, 0, _ASK_VERSION) if sys.platform == "linux" else 0
    except OSError:
        return 0


def restrict_thread(version: int, writable: list[str], devices: list[str]) -> None:
    """For good, with the processes that it starts. Devices can be written, but not made or removed."""
    of_files = _WRITE_FILE | (_TRUNCATE if version >= _REFUSES_TRUNCATION else 0)
    of_folders = of_files | _REMOVE_AND_MAKE | (_REFER if version >= _MOVES_FILES else 0)
    ruleset = call("syscall", _CREATE_RULESET, struct.pack("Q", of_folders), 8, 0)
    try:
        for path in filter(os.path.exists, (*writable, *devices)):
            handle = os.open(path, os.O_PATH)
            try:
                rights = of_folders if path in writable and os.path.isdir(path) else of_files
                call("syscall", _ADD_RULE, ruleset, _PATH_BENEATH, struct.pack("=Qi", rights, handle), 0)
            finally:
                os.close(handle)
        call("syscall", _RESTRICT_SELF, ruleset, 0)
    finally:
        os.close(ruleset)
