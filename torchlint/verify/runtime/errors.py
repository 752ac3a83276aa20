"""An exception on one line."""

from __future__ import annotations

import re

_QUOTED = re.compile(r"^[\w.]*(?:Error|Exception): .*", re.MULTILINE)


def describe(error: BaseException) -> str:
    """A loader wraps a worker's error in a traceback, whose last line is the one to quote."""
    text = str(error).strip()
    inner = _QUOTED.findall(text) if "Traceback" in text else []
    first = text.splitlines()[0] if text else ""
    return str(inner[-1] if inner else f"{type(error).__name__}: {first}" if first else type(error).__name__)[:300]
