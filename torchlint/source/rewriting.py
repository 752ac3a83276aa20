"""A file's new bytes after some edits, and saving them without losing anything."""

from __future__ import annotations

import ast
import codecs
import contextlib
import io
import os
import secrets
import warnings
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from torchlint.source.edits import apply_edits
from torchlint.source.file import SourceError, SourceFile
from torchlint.source.metadata import copy_metadata
from torchlint.source.notebook import Notebook, decode_document
from torchlint.source.notebook_json import with_sources
from torchlint.source.placing import PlacedEdit
from torchlint.source.reading import decode_source, read_bytes
from torchlint.source.syntax import PIECE_CHARACTERS, is_accepted_by_ast, syntax_problem

CHANGED_SINCE_READ = "it changed since it was read"


class RewriteError(Exception):
    """Why a file is left as it was."""


def rewritten(path: Path, raw: bytes, edits: Sequence[PlacedEdit]) -> bytes:
    source = decode_source(path, raw)
    try:
        result = _in_cells(source, raw, edits) if isinstance(source, Notebook) else _in_text(source, edits)
        edited = decode_source(path, result)
    except UnicodeEncodeError as error:
        raise RewriteError(f"the new text can't be written as {source.encoding}") from error
    except (SourceError, ValueError, IndexError) as error:
        raise RewriteError(f"the edits don't fit the file: {error}") from error
    if len(edited.broken_cells) > len(source.broken_cells) or _is_less_valid(edited.text, source.text):
        raise RewriteError("the result wouldn't be valid Python")
    return result


def _in_text(source: SourceFile, edits: Sequence[PlacedEdit]) -> bytes:
    # Some encodings have two spellings of one character.
    if source.decoded.encode(source.encoding, "surrogateescape") != source.raw:
        raise RewriteError(f"writing it back as {source.encoding} would change other bytes")
    if "\ufffd" not in source.decoded and any("\ufffd" in each.edit.content for each in edits):
        raise RewriteError(f"the code to be moved holds bytes that aren't {source.encoding}")
    return apply_edits(source.decoded, (each.edit for each in edits)).encode(source.encoding, "surrogateescape")


def _in_cells(notebook: Notebook, raw: bytes, edits: Sequence[PlacedEdit]) -> bytes:
    sources = {
        cell.place.number: apply_edits(cell.source, own)
        for cell in notebook.cells
        if (own := [each.edit for each in edits if each.cell == cell.place.number])
    }
    encoding = "utf-8-sig" if raw.startswith(codecs.BOM_UTF8) else "utf-8"
    return with_sources(decode_document(raw), sources).encode(encoding)


def _is_less_valid(new: str, old: str) -> bool:
    """The old text may itself be too new for this Python, or parse and yet not compile."""
    is_short = len(old) <= 5 * PIECE_CHARACTERS  # compiling can't be done in pieces
    for passes in (*[_compiles] * is_short, is_accepted_by_ast, _is_python):
        if passes(new):
            return False
        if passes(old):
            return True
    return True


def _is_python(text: str) -> bool:
    return syntax_problem(text) is None


def _compiles(text: str) -> bool:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            compile(text, "<fixed>", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            return False
    return True


def save_over(path: Path, before: bytes, after: bytes) -> None:
    """Replace the file's content, provided that it is still `before`."""
    try:
        current = read_bytes(path)
        if current == after:  # it was reached through another link too
            return
        if current != before:
            raise RewriteError(CHANGED_SINCE_READ)
        if not os.access(path, os.W_OK) or not path.stat().st_mode & 0o222:
            raise RewriteError("it is read-only")
        write_atomically(path, after)
    except SourceError as error:
        raise RewriteError(error.reason) from error
    except OSError as error:
        raise RewriteError(error.strerror or str(error)) from error


def write_atomically(path: Path, content: bytes) -> None:
    """A reader sees the old content or the new, unless only writing in place keeps the file's links and metadata."""
    target = Path(os.path.realpath(path))
    exists = target.exists()
    temporary = target.with_name(f".torchlint-{secrets.token_hex(6)}")
    try:
        with open(temporary, "xb", opener=partial(os.open, mode=0o600 if exists else 0o666)) as file:
            can_replace = not exists or (target.stat().st_nlink == 1 and copy_metadata(target, temporary))
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if can_replace:
            os.replace(temporary, target)
        else:
            _overwrite(target, content)
    finally:
        with contextlib.suppress(OSError):
            os.unlink(temporary)


def _overwrite(target: Path, content: bytes) -> None:
    """This isn't atomic, so a failure puts the old content back."""
    old = target.read_bytes()
    with open(target, "r+b", buffering=0) as file:
        try:
            _fill(file, content)
        except BaseException:
            _fill(file, old)
            raise


def _fill(file: io.FileIO, content: bytes) -> None:
    done = file.seek(0)
    while done < len(content):
        done += file.write(content[done:])
    file.truncate()
