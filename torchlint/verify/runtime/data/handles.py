"""The open files and connections that a forked worker inherits with its dataset."""

from __future__ import annotations

import io
import os
import stat
from typing import Any

from ..collect.holdings import Held, Holdings

_UNSAFE_ACROSS_A_FORK = {
    "h5py": ("File", "Group", "Dataset"),
    "lmdb": ("Environment", "Transaction", "Cursor"),
    "cv2": ("VideoCapture",),
    "socket": ("socket",),
}
_FILES = (io.FileIO, io.BufferedReader, io.BufferedRandom, io.TextIOWrapper)


class Inherited:
    def __init__(self, held: Held, kind: str, offset: int | None = None) -> None:
        self.held, self.kind, self._offset = held, kind, offset
        self.is_used = False

    @property
    def is_file(self) -> bool:
        return self._offset is not None

    def note_call(self) -> None:
        """A file may be back at its first offset by the end of a batch."""
        self.is_used |= not self.is_file
        self.look()

    def look(self) -> None:
        """A positional read, a memory map and a read from the buffer leave the offset alone, and are safe."""
        self.is_used |= self.is_file and _offset(self.held.value) not in (None, self._offset)


def inherited(holdings: Holdings) -> list[Inherited]:
    """To be called just before the fork."""
    found: dict[object, Inherited] = {}
    has_lock = any(type(each.value).__module__ == "multiprocessing.synchronize" for each in holdings.held)
    for held in holdings.held:
        value = held.value
        if issubclass(type(value), _FILES) and (offset := _offset(value)) is not None:
            if not (has_lock and type(value) is io.FileIO):  # a buffer would go stale in spite of a lock
                found.setdefault(value.fileno(), Inherited(held, "file", offset))
        elif kind := _unsafe_kind(type(value)):
            found.setdefault((id(value),), Inherited(held, kind))
    return list(found.values())


def _unsafe_kind(kind: type) -> str | None:
    # lmdb's native classes claim to be built in.
    packages = (
        ["lmdb"] if kind.__module__ == "builtins" else [each.__module__.partition(".")[0] for each in kind.__mro__]
    )
    known = ((package, each.__name__) for package, each in zip(packages, kind.__mro__))
    return next(
        (f"{package}.{name}" for package, name in known if name in _UNSAFE_ACROSS_A_FORK.get(package, ())), None
    )


def _offset(file: Any) -> int | None:
    """None unless it is an open regular file that can be read, and is no log that is appended to."""
    try:
        is_regular = (
            file.readable()
            and "a" not in str(getattr(file, "mode", ""))
            and stat.S_ISREG(os.fstat(file.fileno()).st_mode)
        )
        return os.lseek(file.fileno(), 0, os.SEEK_CUR) if is_regular else None
    except (OSError, ValueError, AttributeError):
        return None
