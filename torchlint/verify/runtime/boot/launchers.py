"""Keeping the hooks and the redirect in a Python that the job starts with a `PYTHONPATH` of its own."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable
from typing import Any

from ..patching import after_import, wrap
from ..sandbox.guard import Guard, is_path
from ..storing import FOLDER_VARIABLE


def _is_new_script(word: Any, guard: Guard) -> bool:
    return is_path(word) and os.fsdecode(word).endswith((".py", ".sh")) and guard.is_changed(word)


def install(folder: str, guard: Guard) -> None:
    """A launcher may have just made its child's folder or script."""
    boot = os.path.join(folder, "boot")

    def with_boot(search: Any) -> str:
        entries = os.fsdecode(search).split(os.pathsep) if search else []
        return os.pathsep.join(entries if boot in entries else [boot, *entries])

    def putenv(original: Callable[..., None], name: Any, value: Any) -> None:
        original(name, with_boot(value) if os.fsdecode(name) == "PYTHONPATH" else value)

    def unsetenv(original: Callable[..., None], name: Any) -> None:
        if os.fsdecode(name) == "PYTHONPATH":
            os.putenv(name, "")
        else:
            original(name)

    def start(original: Callable[..., None], *args: Any, **kwargs: Any) -> None:
        if (given := kwargs.get("env")) is not None:
            kwargs["env"] = {**given, "PYTHONPATH": with_boot(given.get("PYTHONPATH")), FOLDER_VARIABLE: folder}
        if kwargs.get("cwd"):
            kwargs["cwd"] = guard.to_read(kwargs["cwd"])
        elif len(args) > 1 and isinstance(args[1], (list, tuple)):
            words = [guard.to_read(each) if _is_new_script(each, guard) else each for each in args[1]]
            args = (args[0], words, *args[2:])
        original(*args, **kwargs)

    wrap(os, "putenv", putenv)
    wrap(os, "unsetenv", unsetenv)
    after_import("subprocess", functools.partial(wrap, name="Popen.__init__", handler=start))
