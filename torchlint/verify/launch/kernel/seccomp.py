"""Seccomp's user notification: the kernel holds a system call until another process has decided on it."""

from __future__ import annotations

import contextlib
import ctypes
import errno
import functools
import os
import platform
import re
import select
import struct
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from torchlint.verify.launch.kernel import libc, syscalls

ALLOW = 0
"""A decision is this or an error number."""

_LOAD, _IF_EQUAL, _IF_AT_LEAST, _IF_ANY_BIT, _RETURN = 0x20, 0x15, 0x35, 0x45, 0x06
_NUMBER_AT, _ARCHITECTURE_AT, _ARGUMENTS_AT = 0, 4, 16
_PASS, _NOTIFY, _FAIL = 0x7FFF0000, 0x7FC00000, 0x00050000
_X32_BIT = 0x40000000
_SET_FILTER, _KEEP_SPECULATION, _NEW_LISTENER, _UNINTERRUPTED = 1, 4, 8, 32
_RECEIVE, _SEND, _IS_VALID, _ADD_FD, _SET_FLAGS = 0xC0502100, 0xC0182101, 0x40082102, 0x40182103, 0x40082104
_CONTINUE = _IN_PLACE = _WAKE_ON_THIS_CORE = 1
_REQUEST, _RESPONSE = struct.Struct("QIIiIQ6Q"), struct.Struct("QqiI")
_PATH_BYTES = 4096
_UNAVAILABLE = ("io_uring_setup", "openat2", "mq_open", "mq_unlink")
"""These would pass the filter by. Programs take them for missing, as on an older kernel."""


class AnyBit(NamedTuple):
    argument: int
    mask: int = 0xFFFFFFFF


class OneOf(NamedTuple):
    argument: int
    values: tuple[int, ...]


class Rule(NamedTuple):
    decide: Callable[[Call], int | Callable[[], int]]
    """A decision that takes long is returned as a function, so that other calls needn't wait for it."""
    condition: AnyBit | OneOf | None = None
    """Other calls never leave the kernel."""


class Fails(Exception):
    """The call is wrong in itself, and gets the error number that the kernel would give."""


class Call:
    def __init__(self, listener: int, request: bytearray) -> None:
        self._listener = listener
        self._id, self.thread, _, self.number, _, _, *self.arguments = _REQUEST.unpack(request)

    def integer(self, argument: int) -> int:
        return ctypes.c_int(self.arguments[argument]).value

    def read(self, address: int, size: int) -> bytes:
        memory = os.open(f"/proc/{self.thread}/mem", os.O_RDONLY)
        try:
            return os.pread(memory, size, address)
        finally:
            os.close(memory)

    def text(self, argument: int) -> str:
        address = self.arguments[argument]
        return os.fsdecode(self.read(address, _PATH_BYTES).partition(b"\0")[0]) if address else ""

    def detail(self, file: str, name: str) -> str:
        """A field of the caller's `status` or `fdinfo/N`."""
        with open(f"/proc/{self.thread}/{file}", "rb") as lines:
            return os.fsdecode(lines.read().partition(f"\n{name}:".encode())[2].split()[0])

    def is_waiting(self) -> bool:
        with contextlib.suppress(OSError):
            _control(self._listener, _IS_VALID, struct.pack("Q", self._id))
            return True
        return False

    def replace_descriptor(self, theirs: int, ours: int) -> None:
        _control(self._listener, _ADD_FD, struct.pack("Q4I", self._id, _IN_PLACE, ours, theirs, os.O_CLOEXEC))

    def answer(self, decision: int) -> None:
        self._respond(-decision, _CONTINUE if decision == ALLOW else 0)

    def succeed(self) -> None:
        """Without the call being made. A later answer is dropped."""
        self._respond(0, 0)

    def _respond(self, error: int, flags: int) -> None:
        with contextlib.suppress(OSError):  # it has been killed meanwhile
            _control(self._listener, _SEND, _RESPONSE.pack(self._id, 0, error, flags))


def _control(listener: int, request: int, argument: bytes | bytearray | int) -> None:
    import fcntl

    fcntl.ioctl(listener, request, argument)


@functools.cache
def is_available() -> bool:
    """A container may have a listener of its own, of which there can be one, or forbid reading a child's memory."""
    release = tuple(map(int, re.findall(r"\d+", platform.release())[:2]))
    if syscalls.architecture() is None or release < (5, 9):
        return False
    try:
        with ThreadPoolExecutor(1) as thread:
            thread.submit(libc.drop_privileges).result()
            os.close(thread.submit(filter_thread, {}).result())
        with subprocess.Popen([sys.executable, "-I", "-S", "-c", "open(0).read()"], stdin=subprocess.PIPE) as child:
            os.close(os.open(f"/proc/{child.pid}/mem", os.O_RDONLY))
    except OSError:
        return False
    return True


def filter_thread(rules: Mapping[str, Rule]) -> int:
    """For good, with the processes that it starts. Once the returned listener is closed, the rules' calls all fail."""
    architecture = syscalls.architecture()
    assert architecture is not None
    steps = list(_program(architecture, rules))
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *each) for each in steps))
    program = struct.pack("HP", len(steps), ctypes.addressof(code))
    install = functools.partial(libc.call, "syscall", architecture.numbers["seccomp"], _SET_FILTER)
    flags = _NEW_LISTENER | _KEEP_SPECULATION  # or older kernels would slow the job's own code down
    try:
        listener = install(flags | _UNINTERRUPTED, program)
    except OSError:  # before Linux 5.19
        listener = install(flags, program)
    with contextlib.suppress(OSError):  # before Linux 6.6
        _control(listener, _SET_FLAGS, _WAKE_ON_THIS_CORE)
    return listener


def _program(architecture: syscalls.Architecture, rules: Mapping[str, Rule]) -> Iterator[tuple[int, int, int, int]]:
    """Each step is an operation, how far to jump if it holds and if it doesn't, and its operand."""
    missing = (_RETURN, 0, 0, _FAIL | errno.ENOSYS)
    yield from [(_LOAD, 0, 0, _ARCHITECTURE_AT), (_IF_EQUAL, 1, 0, architecture.audit_code), missing]
    yield from [(_LOAD, 0, 0, _NUMBER_AT), (_IF_AT_LEAST, 0, 1, _X32_BIT), missing]
    blocks = {name: _notifying(rule.condition) for name, rule in rules.items()}
    for name, block in {**blocks, **dict.fromkeys(_UNAVAILABLE, (missing,))}.items():
        if name in architecture.numbers:
            yield from [(_IF_EQUAL, 0, len(block), architecture.numbers[name]), *block]
    yield _RETURN, 0, 0, _PASS


def _notifying(condition: AnyBit | OneOf | None) -> tuple[tuple[int, int, int, int], ...]:
    notify = (_RETURN, 0, 0, _NOTIFY)
    if condition is None:
        return (notify,)
    kind, operands = (
        (_IF_ANY_BIT, (condition.mask,)) if isinstance(condition, AnyBit) else (_IF_EQUAL, condition.values)
    )
    tests = ((kind, len(operands) - at, 0, each) for at, each in enumerate(operands))
    return (_LOAD, 0, 0, _ARGUMENTS_AT + 8 * condition.argument), *tests, (_RETURN, 0, 0, _PASS), notify


def serve(listener: int, rules: Mapping[str, Rule]) -> None:
    """Until no process is left under the filter."""
    architecture = syscalls.architecture()
    assert architecture is not None
    deciders = {number: rules[name].decide for name, number in architecture.numbers.items() if name in rules}
    ended = select.poll()
    ended.register(listener, select.POLLHUP)
    while True:
        request = bytearray(_REQUEST.size)
        try:
            _control(listener, _RECEIVE, request)
        except OSError:
            if ended.poll(0):
                return
            continue
        call = Call(listener, request)
        _settle(call, functools.partial(deciders[call.number], call))


def _settle(call: Call, decide: Callable[[], int | Callable[[], int]]) -> None:
    try:
        decision = decide()
    except Fails as error:
        (decision,) = error.args
    except Exception:  # such as a bad pointer; what can't be judged isn't done
        decision = errno.EPERM
    if callable(decision):
        threading.Thread(target=_settle, args=(call, decision), daemon=True).start()
    else:
        call.answer(decision)
