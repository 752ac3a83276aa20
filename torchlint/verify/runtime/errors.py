"""An exception on one line, fit for a report. Its message is the job's output, and may hold a secret."""

from __future__ import annotations

import os
import re
import traceback

from .storing import FOLDER_VARIABLE, add_note

PREDICTED_CRASH = re.compile(
    r"(?:Cannot )?re-initialize CUDA(?: in forked subprocess)?"
    r"|cannot pin(?: '[\w.]+' only dense CPU tensors can be pinned)?"
    r"|CUDA (?:error: )?initialization error|CUDA driver initialization(?: failed)?"
)
UNREADABLE_EVENTS = re.compile(
    r"(?:Both events )?must be completed(?: before calculating elapsed time)?|(?:device )?not ready"
    r"|(?:Both events must be created with argument ')?enable_timing(?:=True')?|invalid resource handle"
)
LOST_PEER = re.compile(
    r"Connection (?:closed|reset) by peer|remote process exit|ncclRemoteError|Connection was likely closed|Broken pipe"
)
_HARMLESS = re.compile(
    rf"{PREDICTED_CRASH.pattern}|{UNREADABLE_EVENTS.pattern}|{LOST_PEER.pattern}|out of memory|No module named '[\w.]+'"
    r"|name '\w+' is not defined|[Cc]an(?:'t|not) (?:pickle|get local object)|No such file or directory"
)
"""The words of PyTorch and Python that are quoted."""
_IN_A_WORKER = re.compile(r"^([\w.]*(?:Error|Exception)): (.*)", re.MULTILINE)
_LONGEST_MESSAGE = 300


def describe(error: BaseException) -> str:
    """The whole message is kept for the terminal. A loader wraps a worker's error in a traceback."""
    text = str(error).strip()
    inner = _IN_A_WORKER.findall(text) if "Traceback" in text else []
    name, message = inner[-1] if inner else (type(error).__name__, text.partition("\n")[0])
    if message and (folder := os.environ.get(FOLDER_VARIABLE)):
        add_note(folder, "messages", f"{name}: {message}"[:_LONGEST_MESSAGE])
    quoted = [*(each[0] for each in [_HARMLESS.search(message)] if each), *_path_in_the_source(error)]
    return ": ".join([name, *quoted])


def _path_in_the_source(error: BaseException) -> list[str]:
    path = getattr(error, "filename", None)
    lines = (each.line or "" for each in traceback.extract_tb(error.__traceback__))
    is_spelled_out = isinstance(path, str) and any(f'"{path}"' in each.replace("'", '"') for each in lines)
    return [repr(path)] if is_spelled_out else []
