"""Bounding a run's scratch folder, and removing it."""

from __future__ import annotations

import contextlib
import errno
import glob
import os
import shutil
import stat
import time
from collections.abc import Callable, Iterator

from torchlint.verify.launch.kernel.seccomp import ALLOW, Call, Rule
from torchlint.verify.runtime.sandbox.denials import Denial, Denied
from torchlint.verify.runtime.sandbox.permissions import is_within

ASKING_SHARE, KILLING_SHARE = 0.35, 0.42
"""Of the disk that was free. Both leave room for what is written before the job has ended, so half is never passed."""
_FASTEST_BYTES_A_SECOND = 2e10
_SHORTEST_SECONDS, _LONGEST_SECONDS = 0.0005, 0.2


class Quota:
    def __init__(self, folder: str, job: Callable[[], list[int]], deny: Callable[[Denial], None]) -> None:
        self._folder, self._job, self._deny = folder, job, deny
        self.disk = self._free()
        self._last_look = 0, self.disk
        """An upper bound on what the folder held, and what was free."""

    def _free(self) -> int:
        return shutil.disk_usage(self._folder).free

    def _room(self, share: float, needed: int = 0) -> float:
        """The folder is counted only when the disk has lost enough, since others write to it too."""
        held, was_free = self._last_look
        free = self._free()
        held += max(was_free - free, 0)  # what others delete must not hide what the job writes
        if held + needed >= share * self.disk:
            held = self._held()
        self._last_look = held, free
        return share * self.disk - held - needed

    def _held(self) -> int:
        return sum({each.st_ino: _size(each) for each in self._files()}.values())

    def _files(self) -> Iterator[os.stat_result]:
        for top, folders, files in os.walk(self._folder):
            for name in folders + files:
                with contextlib.suppress(OSError):
                    yield os.lstat(os.path.join(top, name))
        for link in (each for process in self._job() for each in glob.glob(f"/proc/{process}/fd/*")):
            with contextlib.suppress(OSError):  # a temporary file has no name
                yield from [os.stat(link)] if is_within(os.readlink(link), self._folder) else []

    def wait_until(self, share: float) -> None:
        while (room := self._room(share)) > 0:
            time.sleep(min(max(room / _FASTEST_BYTES_A_SECOND, _SHORTEST_SECONDS), _LONGEST_SECONDS))

    def rules(self) -> dict[str, Rule]:
        return {"fallocate": Rule(self._allocate)}

    def _allocate(self, call: Call) -> int:
        """This takes any amount at once."""
        path = os.readlink(f"/proc/{call.thread}/fd/{call.integer(0)}")
        if not is_within(path, self._folder) or self._room(ASKING_SHARE, call.arguments[3]) > 0:
            return ALLOW
        self._deny(Denial(Denied.SPACE, ""))
        return errno.ENOSPC


def _size(found: os.stat_result) -> int:
    return found.st_size if os.name == "nt" else found.st_blocks * 512


def remove(folder: str) -> None:
    """With the read-only folders that the job has copied there."""
    pending = [folder]
    while pending:
        with contextlib.suppress(OSError):
            os.chmod(top := pending.pop(), stat.S_IRWXU)
            for entry in list(os.scandir(top)):
                if entry.is_dir(follow_symlinks=False):
                    pending.append(entry.path)
                elif os.name == "nt" and not entry.is_symlink():  # there, a file's own mode keeps it
                    os.chmod(entry.path, stat.S_IWRITE)
    shutil.rmtree(folder, ignore_errors=True)
