"""Deciding a job's system calls that change files. Landlock can't tell old files from new, nor see modes and times."""

from __future__ import annotations

import errno
import functools
import os
from collections.abc import Callable
from typing import NamedTuple

from torchlint.verify.launch.kernel.seccomp import ALLOW, AnyBit, Call, Fails, OneOf, Rule
from torchlint.verify.runtime.sandbox import caches, processes
from torchlint.verify.runtime.sandbox.denials import Denial, Denied
from torchlint.verify.runtime.sandbox.permissions import SHARED_MEMORY, Permissions, any_folder

_WRITES = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_WORKING_FOLDER, _NO_FOLLOW, _FOLLOW, _EMPTY_PATH, _EXCHANGE = -100, 0x100, 0x400, 0x1000, 2
_SET_FILE_FLAGS = (0x40086602, 0x401C5820)
_MOST_LINKS = 40


class Place(NamedTuple):
    """The positions of the arguments that name a file."""

    folder: int | None
    path: int | None


_FIRST, _SECOND, _DESCRIPTOR = Place(None, 0), Place(None, 1), Place(0, None)
_FIRST_AT, _SECOND_AT = Place(0, 1), Place(2, 3)


def resolved(thread: int, path: str, *, follow: bool) -> str:
    """As `realpath` would in that thread. A pipe or a deleted file stays a path in `/proc`."""
    pending = (path if path.startswith("/") else f"/proc/{thread}/cwd/{path}").split("/")[::-1]
    done, links = "", 0
    while pending:
        part = pending.pop()
        step = done.rpartition("/")[0] if part == ".." else done if part in ("", ".") else f"{done}/{part}"
        if step in ("/proc/self", "/proc/thread-self"):
            step = f"/proc/{thread}"
        elif step != done and (pending or follow) and links < _MOST_LINKS and (target := _link_target(step)):
            pending += target.split("/")[::-1]
            step, links = "" if target.startswith("/") else done, links + 1
        done = step
    return done or "/"


def _link_target(path: str) -> str | None:
    try:
        target = os.readlink(path)
        is_nameless = path.startswith("/proc/") and not (target.startswith("/") and os.stat(path).st_nlink)
    except OSError:
        return None
    return None if is_nameless else target


def _named(call: Call, place: Place, *, follow: bool = False, flags: int = 0) -> str:
    is_descriptor = place.path is None or not call.arguments[place.path]
    path = "" if place.path is None else call.text(place.path)
    if not (path or is_descriptor or flags & _EMPTY_PATH):
        raise Fails(errno.ENOENT)  # CUDA unlinks an abstract socket's empty name, and accepts no other error
    folder = _WORKING_FOLDER if place.folder is None else call.integer(place.folder)
    if folder != _WORKING_FOLDER and not path.startswith("/"):
        path = f"/proc/{call.thread}/fd/{folder}/{path}"
    return resolved(call.thread, path, follow=follow)


def _exists(path: str) -> bool:
    return os.access(path, os.F_OK, follow_symlinks=False)


class FileCalls:
    """In shared memory and in compilers' caches, the job may add files, and change only those."""

    def __init__(self, permissions: Permissions, deny: Callable[[Denial], None]) -> None:
        self._deny = deny
        self.is_writable = any_folder(permissions.writable)
        self._is_device = any_folder(permissions.devices)
        self._is_in_cache = any_folder(permissions.caches)
        self.made: dict[str, bool] = {}
        """What the job has added to those folders, and whether it was renamed into place."""

    def rules(self) -> dict[str, Rule]:
        table = [
            ("creat", self._create, _FIRST),
            ("mkdir", self._make_folder, _FIRST), ("mkdirat", self._make_folder, _FIRST_AT),
            ("mknod", self._make, _FIRST), ("mknodat", self._make, _FIRST_AT),
            ("symlink", self._make, _SECOND), ("symlinkat", self._make, Place(1, 2)),
            ("unlink rmdir", self._remove, _FIRST), ("unlinkat", self._remove, _FIRST_AT),
            ("truncate chmod chown utime utimes setxattr removexattr", self._alter, _FIRST),
            ("lchown lsetxattr lremovexattr", self._alter_link, _FIRST),
            ("fchmod fchown fsetxattr fremovexattr", self._alter, _DESCRIPTOR),
            ("fchmodat futimesat", self._alter, _FIRST_AT),
        ]  # fmt: skip
        flags_at = {
            "setxattrat": 2,
            "removexattrat": 2,
            "fchmodat2": 3,
            "utimensat": 3,
            "fchownat": 4,
            "file_setattr": 4,
        }
        bind = functools.partial
        return {
            **{name: Rule(bind(decide, place)) for names, decide, place in table for name in names.split()},
            **{name: Rule(bind(self._alter_by_flags, at)) for name, at in flags_at.items()},
            "ioctl": Rule(bind(self._alter, _DESCRIPTOR), OneOf(1, _SET_FILE_FLAGS)),
            "open": Rule(bind(self._open, _FIRST, 1), AnyBit(1, _WRITES)),
            "openat": Rule(bind(self._open, _FIRST_AT, 2), AnyBit(2, _WRITES)),
            "link": Rule(bind(self._link, _FIRST, _SECOND, None)),
            "linkat": Rule(bind(self._link, _FIRST_AT, _SECOND_AT, 4)),
            "rename": Rule(bind(self._rename, _FIRST, _SECOND, None)),
            "renameat": Rule(bind(self._rename, _FIRST_AT, _SECOND_AT, None)),
            "renameat2": Rule(bind(self._rename, _FIRST_AT, _SECOND_AT, 4)),
        }

    def _may_change(self, path: str) -> bool:
        if path in self.made or self.is_writable(path):
            return True
        if path.startswith("/proc/"):
            process = path.split("/")[2]
            return process.isdecimal() and processes.is_descendant(int(process))
        return self._is_in_cache(path) and caches.is_rebuilt_in_place(path)

    def _refuse(self, path: str, error: int = errno.EACCES, *, is_folder: bool = False) -> int:
        self._deny(Denial(Denied.WRITE if error == errno.EACCES else Denied.ABSENT, path, is_folder))
        return error

    def _decide_change(self, path: str) -> int:
        if self._may_change(path):
            return ALLOW
        return self._refuse(path, errno.EACCES if _exists(path) else errno.ENOENT, is_folder=os.path.isdir(path))

    def decide_new(self, path: str, *, is_folder: bool = False) -> int:
        if self.is_writable(path):
            return ALLOW
        if _exists(path):
            return errno.EEXIST
        folder = path.rpartition("/")[0] or "/"
        if not _exists(folder):
            return self._refuse(path, errno.ENOENT, is_folder=is_folder)
        if folder == SHARED_MEMORY or folder in self.made or self._is_in_cache(folder):
            self.made[path] = False
            return ALLOW
        return self._refuse(path, is_folder=is_folder)

    def _open(self, place: Place, flags_at: int, call: Call) -> int:
        flags = call.arguments[flags_at]
        is_exclusive = bool(flags & os.O_CREAT and flags & os.O_EXCL)
        path = _named(call, place, follow=not is_exclusive and not flags & os.O_NOFOLLOW)
        if flags & os.O_TMPFILE == os.O_TMPFILE:  # it has no name, so nothing can be left
            return ALLOW if path == SHARED_MEMORY or self._is_in_cache(path) else self._decide_change(path)
        return self.decide_new(path) if is_exclusive else self._decide_write(path, flags)

    def _create(self, place: Place, call: Call) -> int:
        return self._decide_write(_named(call, place, follow=True), _WRITES)

    def _decide_write(self, path: str, flags: int) -> int:
        if flags & os.O_CREAT and (decision := self.decide_new(path)) != errno.EEXIST:
            return decision
        is_only_read = flags & _WRITES == os.O_CREAT  # as `flock` opens its file
        return ALLOW if is_only_read or self._is_device(path) else self._decide_change(path)

    def _make(self, place: Place, call: Call) -> int:
        return self.decide_new(_named(call, place))

    def _make_folder(self, place: Place, call: Call) -> int:
        return self.decide_new(_named(call, place), is_folder=True)

    def _remove(self, place: Place, call: Call) -> int:
        path = _named(call, place)
        is_empty_entry = self._is_in_cache(os.path.dirname(path)) and os.path.isdir(path) and not os.listdir(path)
        decision = ALLOW if is_empty_entry else self._decide_change(path)
        if path in self.made and (os.path.islink(path) or not os.path.isdir(path) or not os.listdir(path)):
            del self.made[path]
        return decision

    def _alter(self, place: Place, call: Call) -> int:
        return self._decide_change(_named(call, place, follow=True))

    def _alter_link(self, place: Place, call: Call) -> int:
        return self._decide_change(_named(call, place))

    def _alter_by_flags(self, flags_at: int, call: Call) -> int:
        flags = call.arguments[flags_at]
        return self._decide_change(_named(call, _FIRST_AT, follow=not flags & _NO_FOLLOW, flags=flags))

    def _link(self, old: Place, new: Place, flags_at: int | None, call: Call) -> int:
        """A second name for an old file would make it the job's own."""
        flags = 0 if flags_at is None else call.arguments[flags_at]
        source = _named(call, old, follow=bool(flags & _FOLLOW), flags=flags)
        if _exists(source) and not self._may_change(source):
            return errno.EXDEV  # programs then copy
        return self.decide_new(_named(call, new))

    def _rename(self, old: Place, new: Place, flags_at: int | None, call: Call) -> int:
        source, target = _named(call, old), _named(call, new)
        decision = self._decide_change(source)
        decision = decision or (self._decide_change(target) if _exists(target) else self.decide_new(target))
        if decision != ALLOW or (flags_at is not None and call.arguments[flags_at] & _EXCHANGE):
            return decision
        if target in self.made:
            inside = (os.path.join(top, each) for top, folders, files in os.walk(source) for each in folders + files)
            for path in (source, *inside):
                self.made[target + path[len(source) :]] = True
        return ALLOW
