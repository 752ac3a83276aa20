"""Calls into Linux that the standard library doesn't offer."""

from __future__ import annotations

import ctypes
import os
import struct
from typing import Any

_SET_CHILD_SUBREAPER, _SET_NO_NEW_PRIVS = 36, 38
_CAPABILITY_VERSION = 0x20080522
_CHOWN, _DAC_OVERRIDE, _DAC_READ_SEARCH, _FOWNER, _FSETID, _KILL, _SETGID, _SETUID = range(8)
_NET_BIND_SERVICE, _IPC_LOCK, _SYS_NICE, _SYS_RESOURCE = 10, 14, 23, 24
_JOB_CAPABILITIES = (
    _CHOWN, _DAC_OVERRIDE, _DAC_READ_SEARCH, _FOWNER, _FSETID, _KILL, _SETGID, _SETUID,
    _NET_BIND_SERVICE, _IPC_LOCK, _SYS_NICE, _SYS_RESOURCE,
)  # fmt: skip
"""What root needs to read its files, pin memory and run its own processes, but not to administer the machine."""


def call(function: str, *arguments: Any) -> int:
    words = (ctypes.c_long(each) if isinstance(each, int) else each for each in arguments)
    result: int = getattr(ctypes.CDLL(None, use_errno=True), function)(*words)
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def adopt_orphans() -> None:
    """Every process that this one's children start then stays its descendant."""
    call("prctl", _SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def drop_privileges(kept: tuple[int, ...] = _JOB_CAPABILITIES) -> None:
    """For this thread and whatever it starts, for good."""
    call("prctl", _SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    header, held = struct.pack("Ii", _CAPABILITY_VERSION, 0), ctypes.create_string_buffer(24)
    call("capget", header, held)
    mask = sum(1 << each for each in kept)
    call("capset", header, struct.pack("3I12x", *(each & mask for each in struct.unpack_from("3I", held))))
