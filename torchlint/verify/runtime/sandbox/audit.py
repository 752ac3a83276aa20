"""Where the kernel can't: audit hooks that refuse what Python code does outside the job, past the redirect."""

from __future__ import annotations

import errno
import os
import re
import shlex
import socket
import sys
from collections.abc import Callable
from typing import Any

from ..patching import wrap
from ..records import Started
from ..storing import add_note, load, read_notes
from . import processes
from .denials import Denial, Denied, Journal
from .guard import WRITE_FLAGS, Guard, is_path
from .network import Endpoint, Network, addresses_of
from .overlay import failure
from .permissions import is_within

# For each event, the positions of each path that it changes and of that path's folder descriptor.
_CHANGES: dict[str, tuple[tuple[int, int | None], ...]] = {
    "os.remove": ((0, 1),), "os.rmdir": ((0, 1),), "os.mkdir": ((0, 2),), "os.rename": ((0, 2), (1, 3)),
    "os.link": ((0, 2), (1, 3)), "os.symlink": ((1, 2),), "os.truncate": ((0, None),), "os.chmod": ((0, 2),),
    "os.chown": ((0, 3),), "os.utime": ((0, 3),), "os.setxattr": ((0, None),), "os.removexattr": ((0, None),),
}  # fmt: skip
_FOLLOWS_LINKS = frozenset({"open", "os.truncate", "os.chmod", "os.chown", "os.utime", "os.setxattr"})
_COMMANDS = {"os.system": 0, "subprocess.Popen": 1, "os.exec": 1, "os.posix_spawn": 1}
_SENDS = ("socket.connect", "socket.sendto", "socket.sendmsg")
_FAMILIES = (socket.AF_INET, socket.AF_INET6, getattr(socket, "AF_UNIX", None))
_PYTHON = re.compile(r"python[\d.]*(\.exe)?")


def guard_files(guard: Guard, journal: Journal) -> None:
    def refuse(event: str, path: Any, folder_fd: Any = None) -> None:
        if not is_path(path):
            return
        real = guard.really_resolved(path, folder_fd, follow=event in _FOLLOWS_LINKS)
        if guard.overlay.protects(real):
            journal.add(Denial(Denied.WRITE, real, event == "os.mkdir"))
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


def guard_sockets(network: Network, folder: str, journal: Journal) -> None:
    """The job's own sockets are those that its Python code has bound."""

    def bind(original: Callable[..., None], own: socket.socket, address: Any) -> None:
        original(own, address)
        name = own.getsockname()
        add_note(folder, "bound", name[1] if isinstance(name, tuple) else _socket_name(name))

    def stranger(address: Any) -> str | None:
        if not isinstance(address, tuple):
            name = _socket_name(address)
            is_own = is_within(name, folder) or name in read_notes(folder, "bound")
            return None if is_own or network.allows_path(name) else name
        own_hosts = (host for name in ("0.0.0.0", "::", socket.gethostname()) for host in addresses_of(name))
        for endpoint in (Endpoint(each, address[1]) for each in addresses_of(address[0] or "0.0.0.0")):
            is_bound = endpoint.port in read_notes(folder, "bound")
            if not network.allows(endpoint) and not (
                is_bound and (endpoint.host.is_loopback or endpoint.host in own_hosts)
            ):
                return network.shown(endpoint)
        return None

    def check(event: str, args: tuple[Any, ...]) -> None:
        if event in _SENDS and args[1] is not None and args[0].family in _FAMILIES and (target := stranger(args[1])):
            journal.add(Denial(Denied.CONNECTION, target))
            raise failure(errno.ECONNREFUSED, target)

    wrap(socket, "socket.bind", bind)
    sys.addaudithook(check)


def _socket_name(address: Any) -> str:
    name = os.fsdecode(address)
    return name.replace("\0", "@") if name.startswith("\0") else os.path.realpath(name)


def guard_processes(folder: str, journal: Journal) -> None:
    def check(event: str, args: tuple[Any, ...]) -> None:
        if event not in ("os.kill", "os.killpg") or not args[1] or args[0] in (0, os.getpid()) or os.name != "posix":
            return
        target = -args[0] if event == "os.killpg" else args[0]
        started = load(folder, Started)
        own = processes.of_run(folder, *((started.group, started.keeper) if started else (None, os.getpid())))
        if target == -1 or any(each not in own for each in processes.addressed_by(target)):
            journal.add(Denial(Denied.PROCESS, "every process" if target == -1 else f"process {abs(target)}"))
            raise PermissionError(errno.EPERM, os.strerror(errno.EPERM))

    sys.addaudithook(check)
