"""Deciding a job's system calls that act on other processes."""

from __future__ import annotations

import contextlib
import errno
import functools
import os
from collections.abc import Callable

from torchlint.verify.launch.kernel.seccomp import ALLOW, AnyBit, Call, OneOf, Rule
from torchlint.verify.runtime.sandbox import processes
from torchlint.verify.runtime.sandbox.denials import Denial, Denied

_SIGNAL_AT = {"tkill": 1, "rt_sigqueueinfo": 1, "tgkill": 2, "rt_tgsigqueueinfo": 2}
_SCHEDULING = ("sched_setaffinity", "sched_setscheduler", "sched_setparam", "sched_setattr")
_MEANS_A_PROCESS = {"setpriority": 0, "ioprio_set": 1}
_REMOVE_OR_SET, _SET_SEMAPHORES, _READ_ONLY = (0, 1), (16, 17), 0o10000
_SYSTEM_V = {
    "shm": {"shmat": None, "shmctl": OneOf(1, _REMOVE_OR_SET)},
    "sem": {"semop": None, "semtimedop": None, "semctl": OneOf(2, _REMOVE_OR_SET + _SET_SEMAPHORES)},
    "msg": {"msgsnd": None, "msgrcv": None, "msgctl": OneOf(1, _REMOVE_OR_SET)},
}


class ProcessCalls:
    def __init__(self, deny: Callable[[Denial], None]) -> None:
        self._deny = deny
        self._old_objects = {kind: _system_v_objects(kind) for kind in _SYSTEM_V}

    def rules(self) -> dict[str, Rule]:
        """Signal 0 only asks whether a process lives, and process 0 is the caller."""
        bind = functools.partial
        return {
            "kill": Rule(self._kill, AnyBit(1)),
            "pidfd_send_signal": Rule(self._signal_by_descriptor, AnyBit(1)),
            "prlimit64": Rule(lambda call: self._on_first(call) if call.arguments[2] else ALLOW, AnyBit(0)),
            **{name: Rule(self._on_first, AnyBit(at)) for name, at in _SIGNAL_AT.items()},
            **{name: Rule(self._on_first, AnyBit(0)) for name in _SCHEDULING},
            **{name: Rule(bind(self._prioritize, which)) for name, which in _MEANS_A_PROCESS.items()},
            **{
                name: Rule(bind(self._use_object, kind, name), condition)
                for kind, calls in _SYSTEM_V.items()
                for name, condition in calls.items()
                if self._old_objects[kind]
            },
        }

    def _refuse(self, target: str) -> int:
        self._deny(Denial(Denied.PROCESS, target))
        return errno.EPERM

    def _decide(self, process: int) -> int:
        if processes.is_descendant(process):
            return ALLOW
        return self._refuse(f"process {process}") if os.path.exists(f"/proc/{process}") else errno.ESRCH

    def _on_first(self, call: Call) -> int:
        return self._decide(call.integer(0))

    def _kill(self, call: Call) -> int:
        target = call.integer(0)
        if target > 0:
            return self._decide(target)
        if target == -1:
            return self._refuse("every process")
        decisions = map(self._decide, processes.addressed_by(target) if target else ())
        return errno.EPERM if errno.EPERM in decisions else ALLOW

    def _signal_by_descriptor(self, call: Call) -> int:
        return self._decide(int(call.detail(f"fdinfo/{call.integer(0)}", "Pid")))

    def _prioritize(self, means_a_process: int, call: Call) -> int:
        if call.integer(0) != means_a_process:
            return self._refuse("a group of processes")
        return self._decide(call.integer(1) or call.thread)

    def _use_object(self, kind: str, name: str, call: Call) -> int:
        if call.integer(0) not in self._old_objects[kind] or (name == "shmat" and call.arguments[2] & _READ_ONLY):
            return ALLOW
        return self._refuse(f"the System V object `{kind} {call.integer(0)}`")


def _system_v_objects(kind: str) -> set[int]:
    with contextlib.suppress(FileNotFoundError), open(f"/proc/sysvipc/{kind}", "rb") as table:
        return {int(row.split()[1]) for row in table.readlines()[1:]}
    return set()
