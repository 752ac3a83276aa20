"""Parsing with libcst, within the limits."""

from __future__ import annotations

import re
from collections.abc import Sequence

import libcst as cst

from torchlint.source.file import SourceError
from torchlint.source.limits import check_limits
from torchlint.source.tuning import import_libcst, unvalidated

import_libcst()

_INDENTATION = re.compile(r"^[ \t]+", re.MULTILINE)


def is_accepted_by_libcst(text: str) -> bool:
    try:
        parse(joined(["pass", *text.split("\n")]))  # at the very start, libcst would skip a stray BOM
    except SourceError:
        return False
    return True


def parse(text: str) -> cst.Module:
    check_limits(text)
    try:
        with unvalidated():
            return cst.parse_module(text)
    except cst.ParserSyntaxError as error:
        raise SourceError(f"libcst can't parse this: {error.message.splitlines()[0]}", error.raw_line) from error
    except (cst.CSTValidationError, cst.CSTLogicError, SyntaxError) as error:
        raise SourceError(f"libcst can't parse this: {error}") from error


def parse_lines(lines: Sequence[str], *, is_valid: bool) -> tuple[str, cst.Module]:
    """With the text that was parsed. Python lets a block indent by tabs within one of spaces, and libcst doesn't."""
    text = joined(lines)
    try:
        return text, parse(text)
    except SourceError:
        if not is_valid or (spaced := _INDENTATION.sub(lambda found: found[0].expandtabs(), text)) == text:
            raise
        return spaced, parse(spaced)


def joined(lines: Sequence[str]) -> str:
    # A form feed resets the indentation, and libcst misplaces what follows one.
    return "\n".join(_without_leading_form_feed(line) if "\f" in line else line for line in lines) + "\n"


def _without_leading_form_feed(line: str) -> str:
    code = line.lstrip(" \t\f")
    return line[: len(line) - len(code)].rpartition("\f")[2] + code
