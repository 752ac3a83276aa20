"""Libraries that open files in native code, redirected through the overlay. Any other is refused by the kernel."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ..patching import after_import, wrap
from . import caches, memmaps
from .guard import Guard, is_path

# The module, the function, and the position and keyword of its path.
_WRITERS = (
    ("torch", "save", 1, "f"), ("torch.serialization", "save", 1, "f"), ("torch.jit", "save", 1, "f"),
    ("torch", "_C.ScriptModule.save", 1, "filename"), ("torch", "ScriptFunction.save", 1, "filename"),
    ("torch", "_C.ScriptModule._save_for_mobile", 1, "filename"),
    ("torch", "PyTorchFileWriter.__init__", 1, "file_name"),  # under `torch.export` and `torch.package`
    ("torch.autograd.profiler", "profile.export_chrome_trace", 1, "path"),
    ("cv2", "imwrite", 0, "filename"), ("cv2", "imwritemulti", 0, "filename"), ("cv2", "VideoWriter", 0, "filename"),
    ("safetensors", "serialize_file", 1, "filename"), ("tokenizers", "Tokenizer.save", 1, "path"),
    ("pyarrow", "output_stream", 0, "source"), ("pyarrow", "create_memory_map", 0, "path"),
    ("pyarrow.ipc", "RecordBatchStreamWriter.__init__", 1, "sink"),
    ("pyarrow.ipc", "RecordBatchFileWriter.__init__", 1, "sink"),
    ("pyarrow.parquet", "ParquetWriter.__init__", 1, "where"), ("pyarrow.feather", "write_feather", 1, "dest"),
    ("pyarrow.csv", "write_csv", 1, "output_file"),
    ("torchvision.io.image", "write_file", 0, "filename"), ("faiss", "write_index", 1, "fname"),
)  # fmt: skip
_READERS = (
    ("torch", "load", 0, "f"), ("torch.jit", "load", 0, "f"), ("torch", "PyTorchFileReader.__init__", 1, "name"),
    ("cv2", "imread", 0, "filename"), ("cv2", "imreadmulti", 0, "filename"), ("cv2", "VideoCapture", 0, "filename"),
    ("safetensors", "safe_open", 0, "filename"), ("tokenizers", "Tokenizer.from_file", 0, "path"),
    ("pyarrow", "input_stream", 0, "source"), ("pyarrow.ipc", "RecordBatchStreamReader.__init__", 1, "source"),
    ("pyarrow.ipc", "RecordBatchFileReader.__init__", 1, "source"),
    ("pyarrow.parquet", "read_table", 0, "source"), ("pyarrow.parquet", "ParquetFile.__init__", 1, "source"),
    ("pyarrow.feather", "read_table", 0, "source"), ("pyarrow.csv", "read_csv", 0, "input_file"),
    ("pyarrow.json", "read_json", 0, "input_file"), ("pyarrow.dataset", "dataset", 0, "source"),
    ("sentencepiece", "SentencePieceProcessor.LoadFromFile", 1, "arg"),
    ("onnxruntime", "InferenceSession.__init__", 1, "path_or_bytes"), ("faiss", "read_index", 0, "fname"),
    ("torchvision.io.image", "read_file", 0, "path"),
)  # fmt: skip
_STORES = (("torch.distributed", "FileStore.__init__", 1, "file_name"),)
_OPENERS = (("pyarrow", "OSFile"), ("pyarrow", "memory_map"))
"""These take a path and a mode, as `open` does."""
_LONGEST_PATH = 4096
LARGEST_COPY = 256 << 20
"""Programs open whole data sets for updating and only read them. A larger file is opened read-only, not copied."""


def install(guard: Guard) -> None:
    def to_read(path: Any) -> Any:
        """What names no file, such as a stream's address, stays as it is."""
        if not is_path(path) or len(os.fspath(path)) > _LONGEST_PATH:
            return path
        return guard.to_read(path) if guard.is_changed(path) or os.path.exists(path) else path

    def to_write(path: Any) -> Any:
        return path if is_path(path) and "://" in os.fsdecode(path) else guard.to_write(path, keep_content=False)

    def to_meet_at(path: Any) -> Any:
        """Real ranks may be meeting in an old file, and the job's must not read their keys."""
        return guard.to_write(path, keep_content=False)

    for table, redirect in ((_WRITERS, to_write), (_READERS, to_read), (_STORES, to_meet_at)):
        for module, function, position, keyword in table:
            handler = functools.partial(_with_path_redirected, redirect, position, keyword)
            after_import(module, functools.partial(wrap, name=function, handler=handler))
    after_import("h5py", lambda h5py: wrap(h5py, "File.__init__", functools.partial(_open_hdf5, guard)))
    for module, function in _OPENERS:
        after_import(module, functools.partial(wrap, name=function, handler=functools.partial(_open_by_mode, guard)))
    after_import("soundfile", lambda sound: wrap(sound, "SoundFile._open", functools.partial(_open_sound, guard)))
    after_import("tokenizers", lambda rust: wrap(rust, "models.Model.save", functools.partial(_save_into, guard)))
    after_import("lmdb", lambda lmdb: wrap(lmdb, "open", functools.partial(_open_lmdb, guard)))
    after_import("sqlite3.dbapi2", lambda sqlite: wrap(sqlite, "connect", functools.partial(_connect, guard)))
    after_import("numpy", lambda numpy: memmaps.install(numpy, guard))


def move_compiler_caches(folder: str, guard: Guard) -> None:
    """The job may choose a compiler's cache itself."""

    def set_variable(original: Callable[..., None], variables: Any, name: Any, value: Any) -> None:
        if name in caches.VARIABLES and guard.overlay.protects(guard.overlay.resolve(os.fsdecode(value))):
            value = caches.in_scratch(folder, name)
        original(variables, name, value)

    wrap(os, "_Environ.__setitem__", set_variable)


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


def _open_by_mode(
    guard: Guard, original: Callable[..., Any], path: Any, mode: str = "r", *args: Any, **kwargs: Any
) -> Any:
    return guard.open(original, path, mode, *args, **kwargs)


def _open_sound(guard: Guard, original: Callable[..., Any], sound: Any, file: Any, *args: Any, **kwargs: Any) -> Any:
    return guard.open(lambda path, _: original(sound, path, *args, **kwargs), file, sound.mode)


def _save_into(guard: Guard, original: Callable[..., Any], model: Any, folder: Any, *args: Any, **kwargs: Any) -> Any:
    written = original(model, guard.to_write(folder, keep_content=True), *args, **kwargs)
    return [os.path.join(folder, os.path.basename(each)) for each in written]


def _open_lmdb(guard: Guard, original: Callable[..., Any], path: Any = None, *args: Any, **kwargs: Any) -> Any:
    """Even a reader writes the lock file, unless it is told not to."""
    data = os.path.join(os.fsdecode(path), "data.mdb") if kwargs.get("subdir", True) else path
    if guard.needs_copy(data) and (kwargs.get("readonly") or _is_too_large(guard, data)):
        return original(path, *args, **{**kwargs, "readonly": True, "lock": False})
    if not kwargs.get("readonly") and data is not path:
        os.makedirs(path, exist_ok=True)
    actual = guard.to_read(data) if kwargs.get("readonly") else guard.to_write(data, keep_content=True)
    return original(actual if data is path else os.path.dirname(actual), *args, **kwargs)


def _connect(guard: Guard, original: Callable[..., Any], database: Any, *args: Any, **kwargs: Any) -> Any:
    if database == ":memory:" or (kwargs.get("uri") and os.fsdecode(database).startswith("file:")):
        return original(database, *args, **kwargs)
    if _is_too_large(guard, database):
        address = Path(os.fsdecode(guard.to_read(database))).absolute().as_uri()
        return original(f"{address}?mode=ro", *args, **{**kwargs, "uri": True})
    return original(guard.to_write(database, keep_content=True), *args, **kwargs)
