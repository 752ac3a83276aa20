"""What a report may say of the user's command. Any of its arguments may be a token or a password."""

from __future__ import annotations

import os
import re
import shlex
from itertools import pairwise

_SCRIPTS = (".py", ".sh", ".bash", ".ipynb")
_RUNS_MODULES = re.compile(r"(python[\d.]*|torchrun|accelerate|deepspeed)(\.exe)?")
_MODULE = re.compile(r"[A-Za-z_][\w.]*")


def script_of(command: list[str]) -> str | None:
    return next((word for word in command if word.endswith(_SCRIPTS) and os.path.isfile(word)), None)


def shown_command(command: list[str]) -> str:
    """The program and its script or module."""
    script, kept = script_of(command), command[:1]
    before = command[: command.index(script)] if script else command
    for at, (word, name) in enumerate(pairwise(before), 1):
        is_for_python = any(_RUNS_MODULES.fullmatch(os.path.basename(each)) for each in before[:at])
        if word in ("-m", "--module") and is_for_python and _MODULE.fullmatch(name):
            kept += [word, name]
            break
        if word == "-c":  # what follows is for the code
            break
    if script and script != command[0]:
        kept.append(script)
    return shlex.join(kept) + (" ..." if len(kept) < len(command) else "")
