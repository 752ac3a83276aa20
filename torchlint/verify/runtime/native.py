"""Libraries that open files in native code, redirected through the overlay. Any other is refused by the kernel."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from . import memmaps
from .guard import Guard, is_path
from .importing import after_import
from .patching import wrap

# The module, the function, and the position and keyword of its path.
_WRITERS = (
    ("torch", "save", 1, "f"), ("torch.serialization", "save", 1, "f"), ("torch.jit", "save", 1, "f"),
    ("torch", "_C.ScriptModule.save", 1, "filename"), ("torch", "ScriptFunction.save", 1, "filename"),
    ("torch", "_C.ScriptModule._save_for_mobile", 1, "filename"),
    ("torch", "PyTorchFileWriter.__init__", 1, "file_name"),  # under `torch.export` and `torch.package`
    ("torch.autograd.profiler", "profile.export_chrome_trace", 1, "path"),
    ("cv2", "imwrite", 0, "filename"), ("cv2", "imwritemulti", 0, "filename"), ("cv2", "VideoWriter", 0, "filename"),
    ("safetensors", "serialize_file", 1, "filename"), ("pyarrow.parquet", "ParquetWriter.__init__", 1, "where"),
)  # fmt: skip
_READERS = (
    ("torch", "load", 0, "f"), ("torch.jit", "load", 0, "f"), ("torch", "PyTorchFileReader.__init__", 1, "name"),
    ("cv2", "imread", 0, "filename"), ("cv2", "imreadmulti", 0, "filename"), ("cv2", "VideoCapture", 0, "filename"),
    ("safetensors", "safe_open", 0, "filename"), ("pyarrow.parquet", "read_table", 0, "source"),
)  # fmt: skip
LARGEST_COPY = 256 << 20
"""Programs open whole data sets for updating and only read them. A larger file is opened read-only, not copied."""


def install(guard: Guard) -> None:
    def to_read(path: Any) -> Any:
        """What names no file, such as a stream's address, stays as it is."""
        return guard.to_read(path) if guard.is_changed(path) or (is_path(path) and os.path.exists(path)) else path

    for table, redirect in ((_WRITERS, functools.partial(guard.to_write, keep_content=False)), (_READERS, to_read)):
        for module, function, position, keyword in table:
            handler = functools.partial(_with_path_redirected, redirect, position, keyword)
            after_import(module, functools.partial(wrap, name=function, handler=handler))
    after_import("h5py", lambda h5py: wrap(h5py, "File.__init__", functools.partial(_open_hdf5, guard)))
    after_import("pyarrow", lambda arrow: wrap(arrow, "OSFile", functools.partial(_open_arrow, guard)))
    after_import("sqlite3.dbapi2", lambda sqlite: wrap(sqlite, "connect", functools.partial(_connect, guard)))
    after_import("numpy", lambda numpy: memmaps.install(numpy, guard))


def _with_path_redirected(
    redirect: Callable[[Any], Any], position: int, keyword: str, original: Callable[..., Any], *args: Any, **kwargs: Any
) -> Any:
    if position < len(args):
        args = (*args[:position], redirect(args[position]), *args[position + 1 :])
    elif keyword in kwargs:
        kwargs[keyword] = redirect(kwargs[keyword])
    return original(*args, **kwargs)


def _is_too_large(guard: Guard, path: Any) -> bool:
    return guard.needs_copy(path) and os.path.getsize(path) > LARGEST_COPY


def _open_hdf5(
    guard: Guard, original: Callable[..., None], file: Any, name: Any, mode: Any = "r", *args: Any, **kwargs: Any
) -> None:
    if mode in ("r+", "a") and _is_too_large(guard, name):
        mode = "r"
    if mode in ("r", None):
        name = guard.to_read(name) if is_path(name) and "://" not in os.fsdecode(name) else name
    else:
        name = guard.to_create(name) if mode in ("x", "w-") else guard.to_write(name, keep_content=mode != "w")
    original(file, name, mode, *args, **kwargs)


def _open_arrow(
    guard: Guard, original: Callable[..., Any], path: Any, mode: str = "r", *args: Any, **kwargs: Any
) -> Any:
    return guard.open(original, path, mode, *args, **kwargs)


def _connect(guard: Guard, original: Callable[..., Any], database: Any, *args: Any, **kwargs: Any) -> Any:
    if database == ":memory:" or (kwargs.get("uri") and os.fsdecode(database).startswith("file:")):
        return original(database, *args, **kwargs)
    if _is_too_large(guard, database):
        address = Path(os.fsdecode(guard.to_read(database))).absolute().as_uri()
        return original(f"{address}?mode=ro", *args, **{**kwargs, "uri": True})
    return original(guard.to_write(database, keep_content=True), *args, **kwargs)
