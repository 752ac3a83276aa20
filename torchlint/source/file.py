"""A source file's bytes, its text as the parsers see it, and positions in that text."""

from __future__ import annotations

import codecs
import re
import stat
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

MAX_BYTES = 4_000_000

_CODING_LINE = re.compile(rb"^[ \t\f]*#.*?coding[:=][ \t]*([-\w.]+)")
_UNDECODED = re.compile("[\udc80-\udcff]")
LINE_END = re.compile(r"\r\n|\r|\n")


class Position(NamedTuple):
    """Rows and columns start at 1, and columns count characters."""

    row: int
    column: int


class Span(NamedTuple):
    """`end` is the position just past the last character."""

    start: Position
    end: Position


class Location(NamedTuple):
    path: Path
    span: Span


class SourceError(Exception):
    """A file that can't be read or parsed."""

    def __init__(self, reason: str, row: int = 1, column: int = 1) -> None:
        super().__init__(reason)
        self.reason = reason
        self.position = Position(max(row, 1), max(column, 1))


@dataclass(eq=False)
class SourceFile:
    path: Path
    raw: bytes
    encoding: str
    decoded: str
    """Encodes back to `raw`, so it keeps the file's line ends and any undecodable bytes."""

    @cached_property
    def text(self) -> str:
        """What is parsed. Its rows and columns are those of `decoded`."""
        text = self.decoded.replace("\r\n", "\n").replace("\r", "\n")
        return text if text.isascii() else _UNDECODED.sub("\ufffd", text)

    @cached_property
    def lines(self) -> list[str]:
        # Not splitlines(): Python doesn't end a line at a form feed or U+2028.
        return self.text.split("\n")

    def rows(self, first: int, last: int) -> str:
        return "\n".join(self.lines[first - 1 : last])

    def excerpt(self, span: Span) -> str:
        lines = self.lines[span.start.row - 1 : span.end.row]
        lines[-1] = lines[-1][: span.end.column - 1]
        lines[0] = lines[0][span.start.column - 1 :]
        return "\n".join(lines)


def read_source(path: Path) -> SourceFile:
    return decode_source(path, read_bytes(path))


def read_bytes(path: Path) -> bytes:
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise SourceError("not a regular file")
        if status.st_size > MAX_BYTES:
            raise SourceError(f"file is larger than the limit of {MAX_BYTES // 1_000_000} MB")
        return path.read_bytes()
    except OSError as error:
        dangling = isinstance(error, FileNotFoundError) and path.is_symlink()
        reason = "it links to a file that doesn't exist" if dangling else error.strerror
        raise SourceError(f"can't read the file: {reason}") from error


def decode_source(path: Path, raw: bytes) -> SourceFile:
    if raw.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        raise SourceError("file is UTF-32, which Python can't run; save it as UTF-8")
    if raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise SourceError("file is UTF-16, which Python can't run; save it as UTF-8")
    if b"\0" in raw:
        raise SourceError("file holds null bytes, so it is binary data or UTF-16, not Python source")
    encoding = "utf-8-sig" if raw.startswith(codecs.BOM_UTF8) else _declared_encoding(raw)
    try:
        return SourceFile(path, raw, encoding, raw.decode(encoding, "surrogateescape"))
    except (LookupError, UnicodeError) as error:
        raise SourceError(f"can't decode the file as `{encoding}`, which its coding line declares") from error


def _declared_encoding(raw: bytes) -> str:
    for line in raw[:1000].splitlines()[:2]:
        if match := _CODING_LINE.match(line):
            name = match[1].decode("ascii").lower().replace("_", "-")
            # Python accepts editors' suffixes, as in `utf-8-unix`.
            return next((base for base in ("utf-8", "latin-1") if name.startswith(f"{base}-")), name)
        if line.strip() and not line.lstrip().startswith(b"#"):
            break
    return "utf-8"
