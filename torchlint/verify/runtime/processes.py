"""Ending every process of a run, also when torchlint itself has been killed."""

from __future__ import annotations

import contextlib
import glob
import os
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator

from .plan import FOLDER_VARIABLE

POLL_SECONDS = 0.05
GRACE_SECONDS = 5.0
"""How long a program has to close its files."""
_STRAGGLER_SECONDS = 1.0
_KILLING_SECONDS = 10.0


def of_run(folder: str, group: int | None) -> dict[int, bool]:
    """The live ones, and whether each is in the group. `torchrun` puts its workers in sessions of their own."""
    mark = os.fsencode(f"{FOLDER_VARIABLE}={folder}")
    return {
        pid: its_group == group
        for pid, its_group, state, variables in _listing()
        if not state.startswith(b"Z") and (its_group == group or mark in variables)
    }


def _listing() -> Iterator[tuple[int, int, bytes, bytes]]:
    if not os.path.exists("/proc/self/environ"):
        rows = subprocess.run(["ps", "-Eww", "-axo", "pid=,pgid=,stat=,command="], capture_output=True).stdout
        for words in (row.split(None, 3) for row in rows.splitlines()):
            if len(words) == 4 and words[0].isdigit() and words[1].isdigit():
                yield int(words[0]), int(words[1]), words[2], words[3]
    for path in glob.glob("/proc/[0-9]*"):
        with contextlib.suppress(OSError, IndexError), open(f"{path}/environ", "rb") as variables:
            fields = status_fields(int(path[6:]))
            yield int(path[6:]), int(fields[2]), fields[0], variables.read()


def status_fields(pid: int) -> list[bytes]:
    """Those of `/proc/PID/stat` from the state on."""
    with open(f"/proc/{pid}/stat", "rb") as file:
        return file.read().rpartition(b")")[2].split()


def stop(folder: str, group: int | None) -> None:
    """As Ctrl-C would, so that files are closed and launchers tell their workers. Then kill what is left."""
    if sys.platform == "win32":
        subprocess.run(["taskkill", "/F", "/T", "/PID", str(group)], capture_output=True)
        return

    def in_group() -> list[int]:
        return [pid for pid, is_member in of_run(folder, group).items() if is_member]

    def everything() -> list[int]:
        return list(of_run(folder, group))

    try:
        _signal_and_wait(in_group, signal.SIGINT, GRACE_SECONDS)
        _signal_and_wait(everything, signal.SIGINT, _STRAGGLER_SECONDS)
    finally:
        deadline = time.monotonic() + _KILLING_SECONDS
        while everything() and time.monotonic() < deadline:
            _signal_and_wait(everything, signal.SIGKILL, POLL_SECONDS)


def _signal_and_wait(find: Callable[[], list[int]], number: int, seconds: float) -> None:
    deadline = time.monotonic() + seconds
    for pid in find():
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.kill(pid, number)
    while find() and time.monotonic() < deadline:
        time.sleep(POLL_SECONDS)


@contextlib.contextmanager
def watchdog(folder: str) -> Iterator[Callable[[int], None]]:
    """A process that clears up if this one dies, which closes its input. Yields a function that takes the group."""
    process = subprocess.Popen(
        [sys.executable, "-E", "-S", os.path.join(folder, "boot", "_torchlint_watchdog.py"), folder],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        cwd=os.path.dirname(folder),
        start_new_session=True,
        text=True,
    )
    with process:
        try:
            yield lambda group: print(group, file=process.stdin, flush=True)
        finally:
            process.kill()


def run_watchdog() -> None:
    folder, group = sys.argv[1], sys.stdin.read()
    stop(folder, int(group) if group else None)
    shutil.rmtree(folder, ignore_errors=True)
