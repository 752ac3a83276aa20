"""Errors that are the user's to put right."""

from __future__ import annotations

from collections.abc import Iterable


class UsageError(Exception):
    """Bad usage, bad settings or a missing path. The message names the cause."""


def nearest(word: str, known: Iterable[str], likeness: float) -> str | None:
    import difflib

    return next(iter(difflib.get_close_matches(word, known, 1, likeness)), None)
