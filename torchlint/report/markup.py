"""Text that stays text in HTML."""

from __future__ import annotations

from html import escape

from torchlint.report.text import printable


def plain(text: str) -> str:
    return escape(printable(text))


def prose(text: str) -> str:
    """What stands between backticks is set as code."""
    return "".join(f"<code>{plain(part)}</code>" if at % 2 else plain(part) for at, part in enumerate(text.split("`")))
