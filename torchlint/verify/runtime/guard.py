"""Python's file functions, and a few libraries' own, redirected through the overlay. This is no sandbox."""

from __future__ import annotations

import builtins
import errno
import functools
import io
import os
import stat
import sys
from collections.abc import Callable, Iterator
from typing import Any

from .importing import after_import
from .overlay import Overlay, failure

_WRITE_FLAGS = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC | os.O_APPEND
_NATIVE_WRITERS = (
    ("torch", "save", 1, "f"), ("torch.serialization", "save", 1, "f"), ("torch.jit", "save", 1, "f"),
    ("torch", "_C.ScriptModule.save", 1, "filename"), ("torch", "ScriptFunction.save", 1, "filename"),
    ("torch", "_C.ScriptModule._save_for_mobile", 1, "filename"),
    ("torch", "PyTorchFileWriter.__init__", 1, "file_name"),  # under `torch.export` and `torch.package`
    ("torch.autograd.profiler", "profile.export_chrome_trace", 1, "path"),
    ("cv2", "imwrite", 0, "filename"), ("safetensors.torch", "save_file", 1, "filename"),
)  # fmt: skip
_NATIVE_READERS = (
    ("torch", "load", 0, "f"), ("torch.jit", "load", 0, "f"), ("cv2", "imread", 0, "filename"),
    ("torch", "PyTorchFileReader.__init__", 1, "name"), ("safetensors.torch", "load_file", 0, "filename"),
)  # fmt: skip


class _Replacement:
    """Like the built-in that it replaces, and unlike a function, this doesn't bind when it is kept on a class."""

    def __init__(self, original: Callable[..., Any], handler: Callable[..., Any]) -> None:
        functools.update_wrapper(self, original)
        self._original, self._handler = original, handler

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._handler(self._original, *args, **kwargs)

    def __reduce__(self) -> Any:
        return _lookup, ("builtins" if self._original.__module__ in ("io", "_io") else "os", self._original.__name__)


def _lookup(module: str, name: str) -> Any:
    return getattr(sys.modules[module], name)


class _Entry:
    """A `DirEntry` for a folder that the overlay has changed."""

    def __init__(self, folder: Any, name: Any) -> None:
        self.name, self.path = name, os.path.join(folder, name)

    def __fspath__(self) -> Any:
        return self.path

    def stat(self, *, follow_symlinks: bool = True) -> os.stat_result:
        return os.stat(self.path, follow_symlinks=follow_symlinks)

    def inode(self) -> int:
        return os.lstat(self.path).st_ino

    def is_symlink(self) -> bool:
        return os.path.islink(self.path)

    def is_junction(self) -> bool:
        return False

    def is_dir(self, *, follow_symlinks: bool = True) -> bool:
        return os.path.isdir(self.path) and (follow_symlinks or not self.is_symlink())

    def is_file(self, *, follow_symlinks: bool = True) -> bool:
        return os.path.isfile(self.path) and (follow_symlinks or not self.is_symlink())


class _Scan:
    def __init__(self, entries: list[_Entry]) -> None:
        self._entries = iter(entries)

    def __iter__(self) -> Iterator[_Entry]:
        return self

    def __next__(self) -> _Entry:
        return next(self._entries)

    def __enter__(self) -> _Scan:
        return self

    def __exit__(self, *details: object) -> None:
        self.close()

    def close(self) -> None:
        self._entries = iter(())


def _is_path(value: object) -> bool:
    return isinstance(value, (str, bytes, os.PathLike)) and bool(os.fspath(value))


class Guard:
    def __init__(self, overlay: Overlay) -> None:
        self.overlay = overlay
        self._readlink = os.readlink

    def _resolved(self, path: Any, folder_fd: int | None = None, *, follow: bool = True) -> str:
        text = os.fsdecode(path)
        if folder_fd is not None and not os.path.isabs(text):
            text = os.path.join(self._readlink(f"/proc/self/fd/{folder_fd}"), text)
        return self.overlay.resolve(text, follow=follow)

    def to_read(self, path: Any, folder_fd: int | None = None, *, follow: bool = True) -> Any:
        if not _is_path(path) or self.overlay.is_untouched():
            return path
        resolved = self._resolved(path, folder_fd, follow=follow)
        actual = self.overlay.actual(resolved)
        return path if actual == resolved and os.path.isabs(path) and resolved == os.fspath(path) else actual

    def to_write(self, path: Any, folder_fd: int | None = None, *, keep_content: bool, follow: bool = True) -> Any:
        if not _is_path(path):
            return path
        resolved = self._resolved(path, folder_fd, follow=follow)
        return self.overlay.writable(resolved, keep_content=keep_content) if self.overlay.protects(resolved) else path

    def open(self, original: Callable[..., Any], file: Any, mode: str = "r", *args: Any, **kwargs: Any) -> Any:
        if kwargs.get("opener"):  # it is given the name, and calls `os.open` itself
            return original(file, mode, *args, **kwargs)
        writes = any(letter in mode for letter in "wax+")
        return original(
            self.to_write(file, keep_content="w" not in mode) if writes else self.to_read(file), mode, *args, **kwargs
        )

    def os_open(self, original: Callable[..., Any], path: Any, flags: int, *args: Any, **kwargs: Any) -> Any:
        folder_fd = kwargs.get("dir_fd")
        if flags & _WRITE_FLAGS:
            return original(self.to_write(path, folder_fd, keep_content=not flags & os.O_TRUNC), flags, *args, **kwargs)
        return original(self.to_read(path, folder_fd), flags, *args, **kwargs)

    def inspect(self, original: Callable[..., Any], path: Any, *args: Any, **kwargs: Any) -> Any:
        follow = kwargs.get("follow_symlinks", original.__name__ not in ("lstat", "readlink"))
        return original(self.to_read(path, kwargs.get("dir_fd"), follow=follow), *args, **kwargs)

    def alter(self, original: Callable[..., Any], path: Any, *args: Any, **kwargs: Any) -> Any:
        follow = kwargs.get("follow_symlinks", True)
        return original(self.to_write(path, kwargs.get("dir_fd"), keep_content=True, follow=follow), *args, **kwargs)

    def _new(self, path: Any, folder_fd: int | None) -> Any:
        if _is_path(path) and self.overlay.mode(self._resolved(path, folder_fd, follow=False)):
            raise failure(errno.EEXIST, os.fsdecode(path))
        return self.to_write(path, folder_fd, keep_content=False, follow=False)

    def create(self, original: Callable[..., Any], path: Any, *args: Any, **kwargs: Any) -> Any:
        return original(self._new(path, kwargs.get("dir_fd")), *args, **kwargs)

    def symlink(self, original: Callable[..., Any], src: Any, dst: Any, *args: Any, **kwargs: Any) -> Any:
        return original(src, self._new(dst, kwargs.get("dir_fd")), *args, **kwargs)

    def link(self, original: Callable[..., Any], src: Any, dst: Any, **kwargs: Any) -> Any:
        """A hard link to the real file would let a later write through."""
        source = self.to_write(src, kwargs.get("src_dir_fd"), keep_content=True)
        return original(source, self._new(dst, kwargs.get("dst_dir_fd")), **kwargs)

    def remove(self, original: Callable[..., Any], path: Any, *, dir_fd: int | None = None) -> None:
        resolved = self._resolved(path, dir_fd, follow=False)
        if not self.overlay.protects(resolved):
            original(path, dir_fd=dir_fd)
            return
        mode, wants_folder = self.overlay.mode(resolved), original.__name__ == "rmdir"
        if not mode or stat.S_ISDIR(mode) != wants_folder:
            raise failure(
                errno.ENOENT if not mode else errno.ENOTDIR if wants_folder else errno.EISDIR, os.fsdecode(path)
            )
        if wants_folder and self.overlay.names_in(resolved):
            raise failure(errno.ENOTEMPTY, os.fsdecode(path))
        self.overlay.remove(resolved)

    def remove_tree(self, original: Callable[..., Any], path: Any, *args: Any, **kwargs: Any) -> None:
        resolved = self._resolved(path, kwargs.get("dir_fd"), follow=False)
        if stat.S_ISDIR(self.overlay.mode(resolved)):
            self.overlay.remove(resolved)
        else:
            original(path, *args, **kwargs)

    def rename(self, original: Callable[..., Any], src: Any, dst: Any, **kwargs: Any) -> None:
        source = self._resolved(src, kwargs.get("src_dir_fd"), follow=False)
        target = self._resolved(dst, kwargs.get("dst_dir_fd"), follow=False)
        overlay = self.overlay
        if not overlay.protects(source) and not overlay.protects(target):
            original(src, dst, **kwargs)
        elif not overlay.mode(source):
            raise failure(errno.ENOENT, os.fsdecode(src))
        elif stat.S_ISDIR(overlay.mode(target)) and overlay.names_in(target):
            raise failure(errno.ENOTEMPTY, os.fsdecode(dst))
        elif source != target:
            overlay.move(source, target)

    def _merged_names(self, path: Any) -> list[Any] | None:
        if not _is_path(path) or self.overlay.is_untouched():
            return None
        resolved = self._resolved(path)
        names = self.overlay.names_in(resolved) if self.overlay.is_merged(resolved) else None
        return [*map(os.fsencode, names)] if names and isinstance(os.fspath(path), bytes) else names

    def listdir(self, original: Callable[..., Any], path: Any = ".") -> Any:
        names = self._merged_names(path)
        return original(self.to_read(path)) if names is None else names

    def scandir(self, original: Callable[..., Any], path: Any = ".") -> Any:
        names = self._merged_names(path)
        return original(path) if names is None else _Scan([_Entry(os.fspath(path), name) for name in names])

    def getcwd(self, original: Callable[[], str]) -> str:
        return self.overlay.as_seen(original())


def install(folder: str, projects: list[str]) -> None:
    guard = Guard(Overlay(folder, projects))
    handlers: dict[str, Callable[..., Any]] = {
        "open": guard.os_open,
        **dict.fromkeys(("stat", "lstat", "access", "readlink", "chdir", "listxattr", "getxattr"), guard.inspect),
        **dict.fromkeys(("chmod", "chown", "utime", "truncate", "setxattr"), guard.alter),
        **dict.fromkeys(("mkdir", "mkfifo"), guard.create),
        **dict.fromkeys(("remove", "unlink", "rmdir"), guard.remove),
        **dict.fromkeys(("rename", "replace"), guard.rename),
        **{name: getattr(guard, name) for name in ("symlink", "link", "listdir", "scandir", "getcwd")},
    }
    accessor = getattr(sys.modules.get("pathlib"), "_NormalAccessor", None)  # before 3.11, it keeps its own references
    replaced = {io.open: _Replacement(io.open, guard.open)}
    builtins.open = io.open = replaced[io.open]
    for name, handler in handlers.items():
        if original := getattr(os, name, None):
            replaced[original] = _Replacement(original, handler)
            setattr(os, name, replaced[original])
            for supported in (os.supports_follow_symlinks, os.supports_fd, os.supports_effective_ids):
                supported.update([replaced[original]] if original in supported else [])
    for name, value in list(vars(accessor).items()) if accessor else ():
        if callable(value) and value in replaced:
            setattr(accessor, name, replaced[value])
    after_import("shutil", lambda shutil: _wrap(shutil, "rmtree", guard.remove_tree))
    for table, redirect in (
        (_NATIVE_WRITERS, functools.partial(guard.to_write, keep_content=False)),
        (_NATIVE_READERS, guard.to_read),
    ):
        for module, function, position, keyword in table:
            handler = functools.partial(_with_path_redirected, redirect, position, keyword)
            after_import(module, functools.partial(_wrap, name=function, handler=handler))


def _wrap(module: Any, name: str, handler: Callable[..., Any]) -> None:
    *parts, name = name.split(".")
    owner = functools.reduce(lambda outer, part: getattr(outer, part, None), parts, module)
    original = None if owner is None else getattr(owner, name, None)
    if original is not None:
        setattr(owner, name, functools.wraps(original)(lambda *args, **kwargs: handler(original, *args, **kwargs)))


def _with_path_redirected(
    redirect: Callable[[Any], Any], position: int, keyword: str, original: Callable[..., Any], *args: Any, **kwargs: Any
) -> Any:
    if position < len(args):
        args = (*args[:position], redirect(args[position]), *args[position + 1 :])
    elif keyword in kwargs:
        kwargs[keyword] = redirect(kwargs[keyword])
    return original(*args, **kwargs)
