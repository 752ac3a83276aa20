"""`np.memmap`, whose default mode may write, though most programs only read a data set through it.

The real file is mapped copy-on-write. Only when the program writes is it copied, and the copy mapped in its place.
"""

from __future__ import annotations

import ctypes
import errno
import functools
import mmap
import os
import weakref
from collections.abc import Callable
from typing import Any

from ..patching import wrap
from .guard import Guard

_WRITING_METHODS = ("__setitem__", "__iadd__", "__isub__", "__imul__", "__itruediv__", "fill", "sort", "flush")
_MAP_FIXED = 0x10


def install(numpy: Any, guard: Guard) -> None:
    private: weakref.WeakKeyDictionary[mmap.mmap, tuple[str, int]] = weakref.WeakKeyDictionary()

    def make(
        original: Callable[..., Any],
        kind: type,
        filename: Any,
        dtype: Any = numpy.uint8,
        mode: str = "r+",
        *args: Any,
        **kwargs: Any,
    ) -> Any:
        mapped = functools.partial(original, kind, filename, dtype)
        if mode not in ("r+", "readwrite") or not guard.needs_copy(filename):
            return mapped(mode, *args, **kwargs)
        try:
            array = mapped("c", *args, **kwargs)
        except ValueError:  # the shape lengthens the file
            return mapped(mode, *args, **kwargs)
        except OSError as error:
            if error.errno != errno.ENOMEM:
                raise
            return mapped("r", *args, **kwargs)  # the kernel won't promise more private pages than it has memory
        if os.name == "posix":
            private[array._mmap] = os.path.abspath(filename), array.offset - array.offset % mmap.ALLOCATIONGRANULARITY
        return array

    def write(original: Callable[..., Any], array: Any, *args: Any, **kwargs: Any) -> Any:
        if private and array._mmap is not None and (place := private.pop(array._mmap, None)):
            _share(array._mmap, *place, is_first=guard.needs_copy(place[0]))
        return original(array, *args, **kwargs)

    wrap(numpy, "memmap.__new__", make)
    for name in _WRITING_METHODS:
        wrap(numpy, f"memmap.{name}", write)


def _share(mapping: mmap.mmap, path: str, start: int, *, is_first: bool) -> None:
    with open(path, "r+b") as copy:
        if is_first:  # what native code has written so far; a later process would undo the first one's writes
            copy.seek(start)
            copy.write(mapping)
            copy.flush()
        address = ctypes.addressof(ctypes.c_char.from_buffer(mapping))
        remap = ctypes.CDLL(None, use_errno=True).mmap
        remap.restype, remap.argtypes = ctypes.c_size_t, [ctypes.c_size_t] * 2 + [ctypes.c_int] * 3 + [ctypes.c_int64]
        access, flags = mmap.PROT_READ | mmap.PROT_WRITE, mmap.MAP_SHARED | _MAP_FIXED
        if remap(address, len(mapping), access, flags, copy.fileno(), start) != address:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), path)
