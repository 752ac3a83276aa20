"""Outlines and import scans on disk. Each depends on one file's content alone, so none can go stale.

A project has one log, which processes append to without a lock. Every line has a checksum, so one that is torn or
altered is only a miss. So is every failure to read or write.
"""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import sys
import zlib
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from torchlint import __version__
from torchlint.source.file import SourceFile, parsable
from torchlint.source.outline import Body, Definition, Import, Outline, outline, scan_imports
from torchlint.source.reading import unsaved_contents

LOG_BYTES = 32_000_000
"""A full log starts again. A million lines of code take about a quarter of this."""
FOLDER_BYTES = 200_000_000
MOST_LOGS = 100

_DIGITS = 32
_LOGS = f"{'[0-9a-f]' * _DIGITS}.outlines"
_MAKERS = ("cache", "file", "lexing", "limits", "outline", "syntax")
"""The modules that decide what an entry holds. A checkout's code changes while its version stays."""
_MARKS = {".gitignore": "*\n", "CACHEDIR.TAG": "Signature: 8a477f597d28d172789f06886806bc55\n"}


def default_folder() -> Path | None:
    """None for a user with no home."""
    import platformdirs

    try:
        folder = platformdirs.user_cache_path("torchlint", appauthor=False)
    except RuntimeError:
        return None
    return folder if folder.is_absolute() else None


class Cache:
    def __init__(self, folder: Path | None, root: Path) -> None:
        """With no folder, nothing is read or written."""
        self._folder = folder
        self._root = root
        self._new_lines: list[bytes] = []
        self._has_made_room = False

    def outline(self, source: SourceFile) -> Outline:
        if not self._keeps(source.path):
            return outline(source)
        key = _digest(b"outline", source.text.encode("utf-8", "surrogatepass"))
        if (data := self._get(key)) is not None:
            return _outline_from(*data)
        found = outline(source)
        if found.rejection is None:  # a rejection may come from a lack of memory
            self._put(key, (found.imports, found.definitions, found.bodies, found.classes))
        return found

    def imports(self, path: Path, content: bytes) -> list[Import]:
        key = _digest(b"imports", content) if self._keeps(path) else None
        if key and (data := self._get(key)) is not None:
            return list(map(Import._make, data))
        found = scan_imports(parsable(content.decode("utf-8-sig", "replace")))
        if key:
            self._put(key, found)
        return found

    def save(self) -> None:
        lines, self._new_lines = b"".join(self._new_lines), []
        if not lines or self._log is None:
            return
        with contextlib.suppress(OSError):
            if not self._has_made_room:
                self._has_made_room = True
                _make_room(self._log)
            with open(self._log, "ab", buffering=0, opener=lambda path, flags: os.open(path, flags, 0o600)) as log:
                log.write(lines[: max(LOG_BYTES - log.tell(), 0)])

    def _keeps(self, path: Path) -> bool:
        """An editor has a new text for each keystroke."""
        return self._log is not None and path not in unsaved_contents()

    def _get(self, key: bytes) -> Any:
        line = self._lines.get(key, b"")
        text = line.split(b" ", 2)[-1]
        return json.loads(text) if line == _line(key, text) else None

    def _put(self, key: bytes, data: object) -> None:
        self._lines[key] = _line(key, json.dumps(data, separators=(",", ":")).encode())
        self._new_lines += (b"\n", self._lines[key])  # the line before may be torn

    @cached_property
    def _log(self) -> Path | None:
        with contextlib.suppress(OSError):
            if self._folder is not None:
                name = _digest(os.fsencode(self._root), _version())
                log = self._folder / f"{name.decode()}.outlines"
                return log if log.is_file() or not os.path.lexists(log) else None
        return None

    @cached_property
    def _lines(self) -> dict[bytes, bytes]:
        """By key. A later one replaces a damaged one."""
        assert self._log is not None
        content = b""
        with contextlib.suppress(OSError), self._log.open("rb") as log:
            content = log.read(LOG_BYTES)
            os.utime(self._log)  # the logs that were used longest ago go first
        return {line[:_DIGITS]: line for line in content.split(b"\n")}


@cache
def _version() -> bytes:
    """Taken once, since a language server goes on with its old code after an upgrade."""
    makers = (Path(__file__).with_name(f"{each}.py").read_bytes() for each in _MAKERS)
    return _digest(f"{__version__} {sys.version}".encode(), *makers)


def _digest(*parts: bytes) -> bytes:
    digest = hashlib.sha256()
    for each in parts:
        digest.update(each)
    return digest.hexdigest()[:_DIGITS].encode()


def _line(key: bytes, text: bytes) -> bytes:
    return b"%s %08x %s" % (key, zlib.crc32(text, zlib.crc32(key)), text)


def _make_room(own: Path) -> None:
    """A folder that was there already may be the user's own, so only logs are touched."""
    with contextlib.suppress(FileExistsError):
        own.parent.mkdir(0o700, parents=True)
        for name, text in _MARKS.items():
            (own.parent / name).write_text(text)
    logs = {}
    for path in own.parent.glob(_LOGS):
        with contextlib.suppress(FileNotFoundError):  # another run removed it
            logs[path] = path.lstat()
    if own in logs and logs.pop(own).st_size >= LOG_BYTES:
        own.unlink(missing_ok=True)
    total = LOG_BYTES
    for count, path in enumerate(sorted(logs, key=lambda each: -logs[each].st_mtime), 2):
        total += logs[path].st_size
        if total > FOLDER_BYTES or count > MOST_LOGS:
            with contextlib.suppress(OSError):
                path.unlink()


def _outline_from(imports: Any, definitions: Any, *rows: Any) -> Outline:
    bodies, classes = (list(map(Body._make, each)) for each in rows)
    return Outline(list(map(Import._make, imports)), list(map(_definition_from, definitions)), bodies, classes)


def _definition_from(data: Any) -> Definition:
    name, first, last, is_class, methods, decorators, bases, has_parameters = data
    inner = tuple(map(_definition_from, methods))
    return Definition(name, first, last, is_class, inner, tuple(decorators), tuple(bases), has_parameters)
