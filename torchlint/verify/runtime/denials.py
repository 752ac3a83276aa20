"""Finding, in what a program printed, the write that was refused."""

from __future__ import annotations

import os
import re
from typing import NamedTuple

from .overlay import Overlay

_DENIED = re.compile(r"Permission denied|os error 13\b")
_ABSENT = re.compile(r"No such file or directory|os error 2\b|non-existent directory")
_QUOTED = re.compile(r"""['"<\u2018]([^'"<>\u2018\u2019]+)['">\u2019]""")
_IN_SHELL = re.compile(r"^[^:]+: (?:line \d+: |\d+: )?(?:cannot create )?([^:]+): (?:Permission denied|No such file)")
_EXCEPTION = re.compile(r"[\w.]*(Error|Exception)\b")


class RefusedWrite(NamedTuple):
    path: str
    is_folder: bool


def refused_write(output: str, working_folder: str, overlay: Overlay) -> RefusedWrite | None:
    """The last one. A native writer also fails in a folder that the program made, which exists only in scratch."""
    for line in reversed(output.splitlines()):
        for name in _names_in(line) if _DENIED.search(line) or _ABSENT.search(line) else ():
            path = overlay.resolve(os.path.join(working_folder, name))
            folder = os.path.dirname(path)
            is_in_scratch = bool(overlay.mode(folder)) and not os.path.exists(folder) and not overlay.mode(path)
            was_refused = _user_may_write(path) if _DENIED.search(line) else is_in_scratch and "[Errno 2]" not in line
            if was_refused and overlay.protects(path):
                return RefusedWrite(path, line.startswith("mkdir:") or os.path.isdir(path))
    return None


def _names_in(line: str) -> list[str]:
    return _QUOTED.findall(line) or ([] if _EXCEPTION.match(line) else _IN_SHELL.findall(line))


def _user_may_write(path: str) -> bool:
    while not os.path.exists(path):
        path = os.path.dirname(path)
    return os.access(path, os.W_OK)
