"""The process that starts a job in the sandbox, decides its system calls, ends it and clears up after it.

It is no thread of torchlint, so that it outlives a kill, and a loader's workers never wait for torchlint's other work.
Its orders come as one line. A second asks it to stop the job, and the end of its input means that torchlint is gone.
"""

from __future__ import annotations

import contextlib
import json
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple

from torchlint.verify.launch.kernel import landlock, libc, scratch, seccomp
from torchlint.verify.launch.kernel.file_calls import FileCalls
from torchlint.verify.launch.kernel.process_calls import ProcessCalls
from torchlint.verify.launch.kernel.protection import Protection
from torchlint.verify.launch.kernel.socket_calls import SocketCalls
from torchlint.verify.runtime.plan import Plan
from torchlint.verify.runtime.records import Started
from torchlint.verify.runtime.sandbox import caches, processes
from torchlint.verify.runtime.sandbox.denials import Denial, Denied, Journal
from torchlint.verify.runtime.sandbox.network import Network
from torchlint.verify.runtime.sandbox.permissions import SHARED_MEMORY, Permissions, any_folder
from torchlint.verify.runtime.storing import Stored, claim, load_sure, save


class Orders(NamedTuple):
    command: list[str]
    environment: dict[str, str]
    protection: Protection


@dataclass
class Exit(Stored):
    status: int
    start_failure: str | None = None


class Keeper:
    def __init__(self, folder: str, orders: Orders) -> None:
        self._folder, self._orders, self._plan = folder, orders, load_sure(folder, Plan)
        self._permissions = load_sure(folder, Permissions)
        self._deny = Journal(folder).add
        self._files = FileCalls(self._permissions, self._deny)
        self._group: int | None = None
        self._quota = scratch.Quota(folder, self._job, self._deny)

    def _job(self) -> list[int]:
        return list(processes.of_run(self._folder, self._group, os.getpid()))

    def start(self) -> None:
        with ThreadPoolExecutor(1) as thread:  # the sandbox binds a thread for good
            if any(self._orders.protection):
                self._confine(thread)
            try:
                child = thread.submit(self._spawn).result()
            except OSError as error:
                save(self._folder, Exit(127, error.strerror))
                return
        self._group = child.pid
        save(self._folder, Started(child.pid, os.getpid()))
        _in_background(lambda: self._reap(child))
        _in_background(self._bound_scratch)

    def _confine(self, thread: ThreadPoolExecutor) -> None:
        protection, permissions = self._orders.protection, self._permissions
        libc.adopt_orphans()
        thread.submit(libc.drop_privileges).result()
        if protection.landlock:
            writable = [*permissions.writable, *permissions.caches, SHARED_MEMORY]
            devices = [*permissions.devices, "/proc"]  # where CUDA names its threads
            thread.submit(landlock.restrict_thread, protection.landlock, writable, devices).result()
        if protection.has_seccomp:
            network = Network(self._plan.network, self._folder, self._orders.environment)
            sockets = SocketCalls(network, self._files, self._folder, self._deny)
            rules = {
                **self._files.rules(),
                **sockets.rules(),
                **ProcessCalls(self._deny).rules(),
                **self._quota.rules(),
            }
            listener = thread.submit(seccomp.filter_thread, rules).result()
            _in_background(lambda: seccomp.serve(listener, rules))

    def _spawn(self) -> subprocess.Popen[bytes]:
        command, environment, _ = self._orders
        return subprocess.Popen(
            command, cwd=self._plan.working_folder, env=environment, stdin=subprocess.DEVNULL, start_new_session=True
        )

    def _reap(self, child: subprocess.Popen[bytes]) -> None:
        if os.name != "posix":
            save(self._folder, Exit(child.wait()))
            return
        with contextlib.suppress(ChildProcessError):
            while True:
                process, status = os.wait()
                if process == child.pid:
                    save(self._folder, Exit(os.waitstatus_to_exitcode(status)))

    def _bound_scratch(self) -> None:
        self._quota.wait_until(scratch.ASKING_SHARE)
        self._deny(Denial(Denied.SPACE, ""))
        claim(self._folder, "full")
        self._quota.wait_until(scratch.KILLING_SHARE)
        processes.kill(self._folder, self._group, os.getpid())

    def stop(self) -> None:
        processes.stop(self._folder, self._group, os.getpid())
        is_in_cache, made = any_folder(self._permissions.caches), dict(self._files.made)
        left = {*caches.unfinished(made), *(path for path in made if not is_in_cache(path))}
        for path in sorted(left):
            if os.path.isdir(path) and not os.path.islink(path):
                with contextlib.suppress(OSError):
                    os.chmod(path, os.stat(path).st_mode | 0o700)
        for path in sorted(left, reverse=True):  # a folder after its files, and only if no other program has used it
            with contextlib.suppress(OSError):
                os.rmdir(path) if os.path.isdir(path) and not os.path.islink(path) else os.unlink(path)


def _in_background(work: Callable[[], None]) -> None:
    threading.Thread(target=work, daemon=True).start()


def run() -> None:
    # A batch system signals every process. Ignoring them instead would be inherited by the job.
    for name in ("SIGINT", "SIGTERM", "SIGHUP"):
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), lambda *_: None)
    folder, is_asked = sys.argv[1], False
    try:
        command, environment, protection = json.loads(sys.stdin.readline())
        keeper = Keeper(folder, Orders(command, environment, Protection(*protection)))
        try:
            keeper.start()
            is_asked = bool(sys.stdin.readline())
        finally:
            keeper.stop()
    finally:
        if not is_asked:
            scratch.remove(folder)
