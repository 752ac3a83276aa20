"""Parsing with `ast` in bounded memory, and saying why a text isn't Python."""

from __future__ import annotations

import ast
import re
import warnings
from collections.abc import Iterator

from torchlint.source.file import SourceError
from torchlint.source.limits import MAX_TOKENS, LimitError, check_limits

PIECE_CHARACTERS = 100_000
"""`ast` takes up to 400 bytes for each character, so a longer text is parsed in pieces."""

_MERGE_MARKER = r"(?m)^(<{7}|>{7})( |$)"
_STATEMENT_START = r"\n(?=[\w@])(?!(?:else|elif|except|finally)\b)"


def top_level_blocks(text: str) -> Iterator[list[ast.stmt]]:
    """The module's statements, some at a time. Raises SyntaxError, or LimitError."""
    start, size = 0, PIECE_CHARACTERS
    while start < len(text):
        cut = re.compile(_STATEMENT_START).search(text, start + size) if start + size < len(text) else None
        end = cut.end() if cut else len(text)
        try:
            block = _parse("\n" * text.count("\n", 0, start) + text[start:end]).body
        except SyntaxError:
            if end == len(text):
                raise
            size = 2 * (end - start)  # the cut may have been inside a string or brackets
        else:
            yield block
            start, size = end, PIECE_CHARACTERS


def _parse(text: str) -> ast.Module:
    if len(text) > MAX_TOKENS:
        check_limits(text)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            return ast.parse(text)
        except (RecursionError, MemoryError) as error:
            check_limits(text)
            raise LimitError("code is nested too deeply for Python to parse") from error
        except ValueError as error:  # how older Pythons refuse a null character
            raise SyntaxError(str(error)) from error


def is_accepted_by_ast(text: str) -> bool:
    try:
        for _ in top_level_blocks(text):
            pass
    except (SyntaxError, LimitError):
        return False
    return True


def syntax_problem(text: str) -> SourceError | None:
    """Why `text` isn't Python of any version, if it isn't."""
    try:
        for _ in top_level_blocks(text):
            pass
    except LimitError as error:
        return error
    except SyntaxError as error:
        from torchlint.source.parsing import is_accepted_by_libcst

        return None if not text.endswith("\\") and is_accepted_by_libcst(text) else explain(error, text)
    return None


def merge_conflict(text: str) -> SourceError | None:
    marker = re.search(_MERGE_MARKER, text)
    return marker and SourceError("unresolved merge conflict", text.count("\n", 0, marker.start()) + 1)


def explain(error: SyntaxError, text: str) -> SourceError:
    if conflict := merge_conflict(text):
        return conflict
    reason = error.msg
    if reason.startswith("Missing parentheses in call to"):
        reason = f"this is Python 2 ({reason.partition('.')[0].lower()})"
    return SourceError(f"syntax error: {reason}", error.lineno or 1, error.offset or 1)
