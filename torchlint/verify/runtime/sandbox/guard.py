"""Python's file functions, redirected through the overlay, so that a program runs although it can't write."""

from __future__ import annotations

import builtins
import errno
import io
import os
import stat
import sys
import types
from collections.abc import Callable, Iterator
from importlib.machinery import ModuleSpec, PathFinder
from typing import Any

from ..patching import Replacement, after_import, wrap
from .overlay import Overlay, failure

WRITE_FLAGS = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC | os.O_APPEND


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


def is_path(value: object) -> bool:
    return isinstance(value, (str, bytes, os.PathLike)) and bool(os.fspath(value))


class Guard:
    def __init__(self, overlay: Overlay) -> None:
        self.overlay = overlay
        self._readlink = os.readlink
        self.left_to_opener: Any = None

    def _joined(self, path: Any, folder_fd: int | None) -> str:
        text = os.fsdecode(path)
        if folder_fd is None or os.path.isabs(text):
            return text
        return os.path.join(self._readlink(f"/proc/self/fd/{folder_fd}"), text)

    def _resolved(self, path: Any, folder_fd: int | None = None, *, follow: bool = True) -> str:
        return self.overlay.resolve(self._joined(path, folder_fd), follow=follow)

    def to_read(self, path: Any, folder_fd: int | None = None, *, follow: bool = True) -> Any:
        if not is_path(path) or self.overlay.is_untouched():
            return path
        resolved = self._resolved(path, folder_fd, follow=follow)
        actual = self.overlay.actual(resolved)
        return path if actual == resolved and os.path.isabs(path) and resolved == os.fspath(path) else actual

    def to_write(self, path: Any, folder_fd: int | None = None, *, keep_content: bool, follow: bool = True) -> Any:
        if not is_path(path):
            return path
        resolved = self._resolved(path, folder_fd, follow=follow)
        return self.overlay.writable(resolved, keep_content=keep_content) if self.overlay.protects(resolved) else path

    def is_changed(self, path: Any) -> bool:
        """Whether the program sees something else there than another program would."""
        if not is_path(path) or self.overlay.is_untouched():
            return False
        resolved = self._resolved(path)
        return self.overlay.actual(resolved) != resolved

    def needs_copy(self, path: Any) -> bool:
        """Whether this is one of the user's files, which would have to be copied to be updated."""
        is_file = is_path(path) and os.path.isfile(path)
        return is_file and self.overlay.protects(self._resolved(path)) and not self.is_changed(path)

    def really_resolved(self, path: Any, folder_fd: int | None, *, follow: bool) -> str:
        """For a path that goes to the system as it is."""
        return self.overlay.resolve(self._joined(path, folder_fd), follow=follow, is_real=True)

    def open(self, original: Callable[..., Any], file: Any, mode: str = "r", *args: Any, **kwargs: Any) -> Any:
        if kwargs.get("opener"):  # it is given the name, and calls `os.open` itself
            self.left_to_opener = file
            return original(file, mode, *args, **kwargs)
        writes = any(letter in mode for letter in "wax+")
        return original(
            self.to_write(file, keep_content="w" not in mode) if writes else self.to_read(file), mode, *args, **kwargs
        )

    def os_open(self, original: Callable[..., Any], path: Any, flags: int, *args: Any, **kwargs: Any) -> Any:
        folder_fd = kwargs.get("dir_fd")
        if flags & WRITE_FLAGS:
            return original(self.to_write(path, folder_fd, keep_content=not flags & os.O_TRUNC), flags, *args, **kwargs)
        return original(self.to_read(path, folder_fd), flags, *args, **kwargs)

    def inspect(self, original: Callable[..., Any], path: Any, *args: Any, **kwargs: Any) -> Any:
        follow = kwargs.get("follow_symlinks", original.__name__ not in ("lstat", "readlink"))
        return original(self.to_read(path, kwargs.get("dir_fd"), follow=follow), *args, **kwargs)

    def alter(self, original: Callable[..., Any], path: Any, *args: Any, **kwargs: Any) -> Any:
        follow = kwargs.get("follow_symlinks", True)
        return original(self.to_write(path, kwargs.get("dir_fd"), keep_content=True, follow=follow), *args, **kwargs)

    def to_create(self, path: Any, folder_fd: int | None = None) -> Any:
        if is_path(path) and self.overlay.mode(self._resolved(path, folder_fd, follow=False)):
            raise failure(errno.EEXIST, os.fsdecode(path))
        return self.to_write(path, folder_fd, keep_content=False, follow=False)

    def create(self, original: Callable[..., Any], path: Any, *args: Any, **kwargs: Any) -> Any:
        return original(self.to_create(path, kwargs.get("dir_fd")), *args, **kwargs)

    def symlink(self, original: Callable[..., Any], src: Any, dst: Any, *args: Any, **kwargs: Any) -> Any:
        return original(src, self.to_create(dst, kwargs.get("dir_fd")), *args, **kwargs)

    def link(self, original: Callable[..., Any], src: Any, dst: Any, **kwargs: Any) -> Any:
        """A hard link to the real file would let a later write through."""
        source = self.to_write(src, kwargs.get("src_dir_fd"), keep_content=True)
        return original(source, self.to_create(dst, kwargs.get("dst_dir_fd")), **kwargs)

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
            try:
                original(src, dst, **kwargs)
            except OSError as error:  # the first Landlock refuses this between folders, as if they were two disks
                if error.errno != errno.EXDEV:
                    raise
                overlay.move(source, target)
        elif not overlay.mode(source):
            raise failure(errno.ENOENT, os.fsdecode(src))
        elif stat.S_ISDIR(overlay.mode(target)) and overlay.names_in(target):
            raise failure(errno.ENOTEMPTY, os.fsdecode(dst))
        elif source != target:
            overlay.move(source, target)

    def _merged_names(self, path: Any) -> list[Any] | None:
        if not is_path(path) or self.overlay.is_untouched():
            return None
        resolved = self._resolved(path)
        names = self.overlay.names_in(resolved) if self.overlay.is_merged(resolved) else None
        return [*map(os.fsencode, names)] if names and isinstance(os.fspath(path), bytes) else names

    def listdir(self, original: Callable[..., Any], path: Any = ".") -> Any:
        names = self._merged_names(path)
        return original(self.to_read(path)) if names is None else names

    def scandir(self, original: Callable[..., Any], path: Any = ".") -> Any:
        names = self._merged_names(path)
        if names is None and self._is_elsewhere(path):
            names = os.listdir(path)
        return original(path) if names is None else _Scan([_Entry(os.fspath(path), name) for name in names])

    def _is_elsewhere(self, path: Any) -> bool:
        """Whether the way there leads through a folder or a link that exists only in the overlay."""
        if not is_path(path) or self.overlay.is_untouched():
            return False
        return self._resolved(path) != self.overlay.resolve(os.fsdecode(path), is_real=True)

    def getcwd(self, original: Callable[[], str]) -> str:
        return self.overlay.as_seen(original())


class _NewModuleFinder:
    """The last resort of an import: a module that the program has just written."""

    def __init__(self, guard: Guard) -> None:
        self._overlay = guard.overlay

    def find_spec(self, name: str, path: Any = None, target: object = None) -> ModuleSpec | None:
        if self._overlay.is_untouched():
            return None
        folders = [
            self._overlay.upper(self._overlay.resolve(each)) for each in path or sys.path if isinstance(each, str)
        ]
        for each in folders:
            sys.path_importer_cache.pop(each, None)
        found = PathFinder.find_spec(name, folders)
        return found if found and found.origin else None


def install(guard: Guard) -> None:
    handlers: dict[str, Callable[..., Any]] = {
        "open": guard.os_open,
        **dict.fromkeys(
            ("stat", "lstat", "access", "readlink", "chdir", "statvfs", "listxattr", "getxattr"), guard.inspect
        ),
        **dict.fromkeys(("chmod", "chown", "utime", "truncate", "setxattr", "removexattr"), guard.alter),
        **dict.fromkeys(("mkdir", "mkfifo"), guard.create),
        **dict.fromkeys(("remove", "unlink", "rmdir"), guard.remove),
        **dict.fromkeys(("rename", "replace"), guard.rename),
        **{name: getattr(guard, name) for name in ("symlink", "link", "listdir", "scandir", "getcwd")},
    }
    replaced = {id(io.open): Replacement(io.open, guard.open, "builtins")}
    builtins.open = replaced[id(io.open)]
    for name, handler in handlers.items():
        if original := getattr(os, name, None):
            replaced[id(original)] = Replacement(original, handler, "os")
            for supported in (os.supports_follow_symlinks, os.supports_fd, os.supports_effective_ids):
                supported.update([replaced[id(original)]] if original in supported else [])
    for holder in _holders():
        for name, value in list(vars(holder).items()):
            function = value.__func__ if type(value) is staticmethod else value
            if id(function) in replaced:
                setattr(holder, name, replaced[id(function)])
    io.FileIO = _redirected_file_class(guard)  # type: ignore[misc, assignment]
    sys.meta_path.append(_NewModuleFinder(guard))
    after_import("shutil", lambda shutil: wrap(shutil, "rmtree", guard.remove_tree))


def _holders() -> Iterator[object]:
    """What is already imported may have its own references to the functions, as `bz2` and `pathlib`'s classes do."""
    for name, module in list(sys.modules.items()):
        is_python = isinstance(module, types.ModuleType) and name not in sys.builtin_module_names
        if is_python and not name.startswith(f"{__package__}."):
            yield module
            yield from (each for each in list(vars(module).values()) if type(each) is type and each.__module__ == name)


def _redirected_file_class(guard: Guard) -> type:
    original = io.FileIO

    class Kind(type):
        def __instancecheck__(cls, value: object) -> bool:
            """`open` still makes the original class."""
            return isinstance(value, original) if cls is FileIO else super().__instancecheck__(value)

    class FileIO(io.FileIO, metaclass=Kind):  # type: ignore[metaclass]
        def __init__(self, file: Any, mode: str = "r", *args: Any, **kwargs: Any) -> None:
            guard.open(super().__init__, file, mode, *args, **kwargs)

    return FileIO
