"""Without Landlock: an audit hook that refuses the Python-level writes which the redirect missed."""

from __future__ import annotations

import errno
import os
import re
import shlex
import sys
from typing import Any

from .guard import WRITE_FLAGS, Guard, is_path
from .overlay import failure

# For each event, the positions of each path that it changes and of that path's folder descriptor.
_CHANGES: dict[str, tuple[tuple[int, int | None], ...]] = {
    "os.remove": ((0, 1),), "os.rmdir": ((0, 1),), "os.mkdir": ((0, 2),), "os.rename": ((0, 2), (1, 3)),
    "os.link": ((0, 2), (1, 3)), "os.symlink": ((1, 2),), "os.truncate": ((0, None),), "os.chmod": ((0, 2),),
    "os.chown": ((0, 3),), "os.utime": ((0, 3),), "os.setxattr": ((0, None),), "os.removexattr": ((0, None),),
}  # fmt: skip
_FOLLOWS_LINKS = frozenset({"open", "os.truncate", "os.chmod", "os.chown", "os.utime", "os.setxattr"})
_COMMANDS = {"os.system": 0, "subprocess.Popen": 1, "os.exec": 1, "os.posix_spawn": 1}
_PYTHON = re.compile(r"python[\d.]*(\.exe)?")


def install(guard: Guard) -> None:
    def refuse(event: str, path: Any, folder_fd: Any = None) -> None:
        if is_path(path) and guard.really_protects(path, folder_fd, follow=event in _FOLLOWS_LINKS):
            raise failure(errno.EACCES, os.fsdecode(path))

    def check(event: str, args: tuple[Any, ...]) -> None:
        if event == "open":
            if guard.left_to_opener is not None and args[1] is not None:
                guard.left_to_opener = None
            elif args[2] & WRITE_FLAGS:
                refuse(event, args[0])
        elif event in _CHANGES:
            for path, folder in _CHANGES[event]:
                refuse(event, args[path], None if folder is None or args[folder] == -1 else args[folder])
        elif event == "sqlite3.connect":
            address = re.fullmatch(r"file:(?://)?([^?]*)(.*)", os.fsdecode(args[0]))
            if address and not re.search(r":memory:|mode=(ro|memory)|immutable=1", address[0]):
                refuse("open", address[1])
        elif event in _COMMANDS:
            _refuse_misled_command(guard, args[_COMMANDS[event]], args[2] if event == "subprocess.Popen" else None)

    sys.addaudithook(check)


def _refuse_misled_command(guard: Guard, command: Any, folder: Any) -> None:
    """Another program doesn't see the overlay: after a `cd` into a new folder fails, it goes on in the project."""
    given = [os.fsdecode(each) for each in ([command] if is_path(command) else command)]
    if not given or _PYTHON.fullmatch(os.path.basename(given[0])):
        return
    words = [word for each in given for word in (each, *_shell_words(each))]
    here = os.fsdecode(folder or "")
    for previous, word in zip(["", *words], words):
        path = os.path.join(here, word.rpartition("=")[2])
        if word and guard.is_changed(os.path.dirname(path) if "*" in path else path):
            raise failure(errno.EACCES, word)
        here = path if previous == "cd" else here


def _shell_words(text: str) -> list[str]:
    lexer = shlex.shlex(text, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    try:
        return [each for each in lexer if each != text]
    except ValueError:  # an argument with a lone quote is no command line
        return []
