"""Finding and ending every process of a run."""

from __future__ import annotations

import contextlib
import glob
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

from ..storing import FOLDER_VARIABLE

POLL_SECONDS = 0.05
GRACE_SECONDS = 5.0
"""How long a program has to close its files."""
_STRAGGLER_SECONDS = 1.0
_KILLING_SECONDS = 10.0


class Process(NamedTuple):
    pid: int
    parent: int
    group: int
    variables: bytes


def of_run(folder: str, group: int | None, keeper: int) -> dict[int, bool]:
    """The live ones, and whether each is in the group. `torchrun` puts its workers in sessions of their own."""
    mark, listed = os.fsencode(f"{FOLDER_VARIABLE}={folder}"), list(_listing())
    own = {*_below(keeper, listed), *(each.pid for each in listed if each.group == group or mark in each.variables)}
    return {each.pid: each.group == group for each in listed if each.pid in own}


def descendants() -> list[int]:
    return _below(os.getpid(), list(_listing()))


def addressed_by(target: int) -> list[int]:
    """As `kill` reads its argument: a process, or a group if it is negative."""
    return [each.pid for each in _listing() if target in (each.pid, -each.group)]


def _below(ancestor: int, listed: list[Process]) -> list[int]:
    family = [ancestor]
    for parent in family:
        family += [each.pid for each in listed if each.parent == parent]
    return family[1:]


def is_descendant(process: int) -> bool:
    """Of this process. A thread's number will do."""
    with contextlib.suppress(OSError, IndexError):
        while process:
            if (process := int(status_fields(process)[1])) == os.getpid():
                return True
    return False


def _listing() -> Iterator[Process]:
    if os.name == "posix" and not os.path.exists("/proc/self/environ"):
        command = ["ps", "-Eww", "-axo", "pid=,ppid=,pgid=,stat=,command="]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as lister:
            rows = [row.split(None, 4) for row in lister.communicate()[0].splitlines()]
        for words in (each for each in rows if len(each) == 5 and b"".join(each[:3]).isdigit()):
            if int(words[0]) != lister.pid and not words[3].startswith(b"Z"):
                yield Process(int(words[0]), int(words[1]), int(words[2]), words[4])
    for pid in (int(path[6:]) for path in glob.glob("/proc/[0-9]*")):
        with contextlib.suppress(OSError, IndexError):
            state, parent, group = status_fields(pid)[:3]
            if state != b"Z":
                yield Process(pid, int(parent), int(group), details(pid, "environ"))


def details(pid: int, name: str) -> bytes:
    with contextlib.suppress(OSError), open(f"/proc/{pid}/{name}", "rb") as file:
        return file.read()
    return b""


def status_fields(pid: int) -> list[bytes]:
    """Those of `/proc/PID/stat` from the state on."""
    with open(f"/proc/{pid}/stat", "rb") as file:
        return file.read().rpartition(b")")[2].split()


def stop(folder: str, group: int | None, keeper: int) -> None:
    """As Ctrl-C would, so that files are closed and launchers tell their workers. Then kill what is left."""

    def members() -> list[int]:
        return [pid for pid, is_member in of_run(folder, group, keeper).items() if is_member]

    try:
        _signal_and_wait(members, signal.SIGINT, GRACE_SECONDS)
        _signal_and_wait(lambda: list(of_run(folder, group, keeper)), signal.SIGINT, _STRAGGLER_SECONDS)
    finally:
        kill(folder, group, keeper)


def kill(folder: str, group: int | None, keeper: int) -> None:
    if sys.platform == "win32":
        subprocess.run(["taskkill", "/F", "/T", "/PID", str(group)], capture_output=True)
        return
    deadline = time.monotonic() + _KILLING_SECONDS
    while (left := list(of_run(folder, group, keeper))) and time.monotonic() < deadline:
        _send(left, signal.SIGKILL)
        time.sleep(POLL_SECONDS)


def _send(pids: list[int], number: int) -> None:
    for pid in pids:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.kill(pid, number)


def _signal_and_wait(find: Callable[[], list[int]], number: int, seconds: float) -> None:
    deadline = time.monotonic() + seconds
    _send(find(), number)
    while find() and time.monotonic() < deadline:
        time.sleep(POLL_SECONDS)
