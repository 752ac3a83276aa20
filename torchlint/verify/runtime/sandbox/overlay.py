"""A scratch layer over the file system. Writes land in it, reads look there first, and deletions only hide."""

from __future__ import annotations

import errno
import json
import os
import shutil
import stat
import threading

from .denials import Denial, Denied, Journal
from .permissions import Permissions, is_within

# The real functions, taken before `guard` replaces them.
_open, _lstat, _stat, _listdir, _mkdir, _readlink = open, os.lstat, os.stat, os.listdir, os.mkdir, os.readlink
_unlink, _rmdir, _symlink, _getcwd, _replace, _chmod = os.unlink, os.rmdir, os.symlink, os.getcwd, os.replace, os.chmod

_MAX_LINKS = 40
_LARGEST_SHARE = 1 / 3
"""Of the free disk, for one copy."""


def _journal(path: str) -> list[tuple[str, str, list[int] | None]]:
    """Each action, its path, and the real file's fingerprint at that time."""
    try:
        with _open(path, encoding="utf-8") as file:
            return [tuple(json.loads(line)) for line in file if line.endswith("\n")]
    except FileNotFoundError:
        return []


def _fingerprint(path: str) -> list[int] | None:
    try:
        found = _lstat(path)
    except (OSError, ValueError):
        return None
    return [found.st_ino, found.st_size, found.st_mtime_ns]


def _mode(path: str) -> int:
    try:
        return _lstat(path).st_mode
    except (OSError, ValueError):
        return 0


def failure(code: int, path: str) -> OSError:
    return OSError(code, os.strerror(code), path)


class Overlay:
    """All processes of a run share the layer, and learn of each other's deletions through a journal."""

    def __init__(self, folder: str, permissions: Permissions) -> None:
        self._folder = folder
        self._layer = os.path.join(folder, "scratch")
        self._journal = os.path.join(folder, "journal")
        self.protects = permissions.protects
        self._hidden: set[str] = set()
        self._journal_size = 0

    def is_untouched(self) -> bool:
        try:
            size = _stat(self._journal).st_size
        except FileNotFoundError:
            return True
        if size != self._journal_size:
            self._journal_size = size
            self._hidden = {path for action, path, _ in _journal(self._journal) if action == "hide"}
        return False

    def _note(self, action: str, path: str) -> None:
        with _open(self._journal, "a", encoding="utf-8") as file:
            file.write(json.dumps([action, path, _fingerprint(path)]) + "\n")

    def redirected(self) -> tuple[list[str], list[str]]:
        """The existing files that were written or deleted here: those that are as they were, and those that aren't."""
        first: dict[str, list[int] | None] = {}
        for _, path, fingerprint in _journal(self._journal):
            first.setdefault(path, fingerprint)
        changed = [path for path, fingerprint in first.items() if fingerprint != _fingerprint(path)]
        return [path for path, fingerprint in first.items() if fingerprint and path not in changed], changed

    def new_paths(self) -> list[str]:
        """What exists only here, in the order in which it was made."""
        made = dict.fromkeys(path for action, path, _ in _journal(self._journal) if action == "write")
        return [path for path in made if self.mode(path) and not _mode(path)]

    def upper(self, path: str) -> str:
        drive, rest = os.path.splitdrive(path)
        return self._layer + os.sep * bool(drive) + drive.replace(":", "") + rest

    def as_seen(self, path: str) -> str:
        return path[len(self._layer) :] or os.sep if is_within(path, self._layer) else path

    def resolve(self, path: str, *, follow: bool = True, is_real: bool = False) -> str:
        """The absolute path, with links resolved as the program sees them, or as the system does."""
        self.is_untouched()
        as_seen, actual = (str, str) if is_real else (self.as_seen, self.actual)
        absolute = path if os.path.isabs(path) else os.path.join(_getcwd(), path)
        drive, rest = os.path.splitdrive(as_seen(absolute).replace(os.altsep or os.sep, os.sep))
        pending, done, links = rest.split(os.sep)[::-1], drive + os.sep, 0
        while pending:
            part = pending.pop()
            step = os.path.dirname(done) if part == ".." else done if part in ("", ".") else os.path.join(done, part)
            is_special = is_within(step, "/proc") or (is_within(step, "/dev") and not is_within(done, "/dev/shm"))
            if (pending or follow) and not is_special and links < _MAX_LINKS and stat.S_ISLNK(_mode(actual(step))):
                target = _readlink(actual(step))
                pending += target.split(os.sep)[::-1]
                done, links = drive + os.sep if os.path.isabs(target) else done, links + 1
            else:
                done = step
        return as_seen(done)

    def _is_hidden(self, path: str) -> bool:
        return any(is_within(path, each) for each in self._hidden)

    def actual(self, path: str) -> str:
        """Where a resolved path's content is. A hidden one leads to a place that doesn't exist."""
        if not self._journal_size:
            return path
        upper = self.upper(path)
        mode = _mode(upper)
        if self._is_hidden(path):
            return upper
        return upper if mode and not (stat.S_ISDIR(mode) and _mode(path)) else path

    def mode(self, path: str) -> int:
        self.is_untouched()
        return _mode(self.actual(path))

    def is_merged(self, path: str) -> bool:
        return bool(_mode(self.upper(path))) or any(
            path == os.path.dirname(h) or is_within(path, h) for h in self._hidden
        )

    def names_in(self, path: str) -> list[str]:
        names = _listdir(self.actual(path))
        if stat.S_ISDIR(_mode(self.upper(path))):
            names += _listdir(self.upper(path))
        return [name for name in dict.fromkeys(names) if self.mode(os.path.join(path, name))]

    def writable(self, path: str, *, keep_content: bool) -> str:
        """Where to write `path`."""
        if not self.protects(path):
            return path
        if not stat.S_ISDIR(self.mode(os.path.dirname(path))):
            raise failure(errno.ENOENT, path)
        upper, mode = self.upper(path), self.mode(path)
        if mode and not _mode(upper) and stat.S_IFMT(mode) not in (stat.S_IFDIR, stat.S_IFLNK, stat.S_IFREG):
            return path  # a device or a pipe has no copy, so it is left to be refused
        if not _mode(upper):
            self._make_folders(os.path.dirname(upper))
            self._note("write", path)
            if stat.S_ISDIR(mode):
                _mkdir(upper)
            elif stat.S_ISLNK(mode):
                _symlink(_readlink(path), upper)
            elif stat.S_ISREG(mode):
                self._copy(path, upper, keep_content)
        return upper

    def _make_folders(self, path: str) -> None:
        if not _mode(path):
            self._make_folders(os.path.dirname(path))
            try:
                _mkdir(path)
            except FileExistsError:
                return

    def remove(self, path: str) -> None:
        """Take away a file or a whole folder."""
        protected = self.protects(path)
        if protected and _mode(path) and not self._is_hidden(path):
            self._note("hide", path)
        self._erase(self.upper(path) if protected else path)

    def _erase(self, path: str) -> None:
        mode = _mode(path)
        if self.protects(path):  # a folder that passes through may hold the project
            self.remove(path)
        elif stat.S_ISDIR(mode):
            for name in _listdir(path):
                self._erase(os.path.join(path, name))
            if not _listdir(path):
                _rmdir(path)
        elif mode:
            _unlink(path)

    def move(self, source: str, target: str) -> None:
        if self.mode(target):
            self.remove(target)
        is_new = not _mode(source) or self._is_hidden(source) or not stat.S_ISDIR(self.mode(source))
        if is_new and is_within(self.actual(source), self._folder) and self.protects(target):
            _replace(self.actual(source), self.writable(target, keep_content=False))  # it may still be open
        else:
            self._clone(source, target)
        self.remove(source)

    def _clone(self, source: str, target: str) -> None:
        mode, destination = self.mode(source), self.writable(target, keep_content=False)
        if stat.S_ISDIR(mode):
            _mkdir(destination)
            for name in self.names_in(source):
                self._clone(os.path.join(source, name), os.path.join(target, name))
        elif stat.S_ISLNK(mode):
            _symlink(_readlink(self.actual(source)), destination)
        else:
            self._copy(self.actual(source), destination, keep_content=True)

    def _copy(self, source: str, target: str, keep_content: bool) -> None:
        """In one step, since a worker may be opening the same file."""
        found = _stat(source)
        if keep_content and found.st_size > shutil.disk_usage(self._folder).free * _LARGEST_SHARE:
            Journal(self._folder).add(Denial(Denied.WRITE, source))
            raise failure(errno.EACCES, source)
        partial = f"{target}.{os.getpid()}.{threading.get_ident()}"
        with _open(partial, "wb") as copy:
            if keep_content:
                with _open(source, "rb") as original:
                    shutil.copyfileobj(original, copy)
        _chmod(partial, stat.S_IMODE(found.st_mode))
        _replace(partial, target)
