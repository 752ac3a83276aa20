"""From a path, or from unsaved text that stands for it, to a source file."""

from __future__ import annotations

import codecs
import re
import stat
import tokenize
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from torchlint.source.file import MAX_BYTES, SourceError, SourceFile, is_notebook, too_large

_MAGICS = re.compile("![^=]"), re.compile("%[A-Za-z%]")
_UNSAVED: ContextVar[Mapping[Path, bytes]] = ContextVar("unsaved")


@contextmanager
def unsaved(contents: Mapping[Path, bytes]) -> Iterator[None]:
    """Have every reader see these contents in place of what is on disk."""
    token = _UNSAVED.set({**unsaved_contents(), **contents})
    try:
        yield
    finally:
        _UNSAVED.reset(token)


def unsaved_contents() -> Mapping[Path, bytes]:
    return _UNSAVED.get({})


def read_source(path: Path) -> SourceFile:
    return decode_source(path, read_bytes(path))


def read_bytes(path: Path, *, limit: int = MAX_BYTES) -> bytes:
    if (content := unsaved_contents().get(path)) is not None:
        return content
    try:
        status = path.stat()
        if stat.S_ISDIR(status.st_mode) and not path.is_symlink():
            raise SourceError("can't list the folder")
        if not stat.S_ISREG(status.st_mode):
            raise SourceError("not a regular file")
        if status.st_size > limit and not is_notebook(path):
            raise too_large("file", MAX_BYTES)
        return path.read_bytes()
    except OSError as error:
        dangling = isinstance(error, FileNotFoundError) and path.is_symlink()
        reason = "it links to a file that doesn't exist" if dangling else error.strerror
        raise SourceError(f"can't read the file: {reason}") from error


def decode_source(path: Path, raw: bytes) -> SourceFile:
    if is_notebook(path):
        from torchlint.source.notebook import Notebook

        return Notebook(path, raw)
    if len(raw) > MAX_BYTES:
        raise too_large("file", MAX_BYTES)
    if raw.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        raise SourceError("file is UTF-32, which Python can't run; save it as UTF-8")
    if raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise SourceError("file is UTF-16, which Python can't run; save it as UTF-8")
    if b"\0" in raw:
        raise SourceError("file holds null bytes, so it is binary data or UTF-16, not Python source")
    encoding = "utf-8-sig" if raw.startswith(codecs.BOM_UTF8) else _declared_encoding(raw)
    try:
        source = SourceFile(path, raw, encoding, raw.decode(encoding, "surrogateescape"))
    except (LookupError, UnicodeError) as error:
        raise _undecodable(encoding) from error
    if _may_have_magics(source.text):
        from torchlint.source.script import as_script

        return as_script(source)
    return source


def _may_have_magics(text: str) -> bool:
    """At the start of a line, or as what is assigned. In `"loss=%f"` it is within a string."""
    signs = (each.start() for pattern in _MAGICS for each in pattern.finditer(text))
    starts = (text[text.rfind("\n", 0, at) + 1 : at].strip() for at in signs)
    return any(not each or (each.endswith("=") and not each.count('"') % 2 + each.count("'") % 2) for each in starts)


def encoding_for(text: str) -> str:
    """What a file with this text is saved as: what its coding line declares, if that can hold it."""
    try:
        declared = _declared_encoding(text[:1000].encode("utf-8", "replace"))
        text.encode(declared, "surrogateescape")
    except (SourceError, LookupError, UnicodeError):
        return "utf-8"
    return declared


def _declared_encoding(raw: bytes) -> str:
    # Only ASCII can declare it. Python itself would refuse a comment there that isn't UTF-8.
    lines = raw[:1000].decode("ascii", "replace").encode("ascii", "replace").splitlines(keepends=True)
    try:
        return tokenize.detect_encoding(iter(lines).__next__)[0]
    except SyntaxError as error:
        raise _undecodable(error.msg.rpartition(" ")[2]) from error


def _undecodable(encoding: str) -> SourceError:
    return SourceError(f"can't decode the file as `{encoding}`, which its coding line declares")
