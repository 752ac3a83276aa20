"""Running a plan under a keeper, stopping it early, and saying what came of it."""

from __future__ import annotations

import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from typing import IO

import torchlint
from torchlint.verify import runtime
from torchlint.verify.launch import blame, environment, load, writable
from torchlint.verify.launch.kernel import scratch
from torchlint.verify.launch.kernel.keeper import Exit, Orders
from torchlint.verify.launch.kernel.protection import Protection
from torchlint.verify.launch.outcome import Run, describe_end, read_run
from torchlint.verify.launch.peers import note_desertion
from torchlint.verify.launch.stopping import Stopping, TimeLimit
from torchlint.verify.recording import End
from torchlint.verify.runtime import storing
from torchlint.verify.runtime.job import hook_named
from torchlint.verify.runtime.plan import Plan
from torchlint.verify.runtime.records import Heartbeat, Record, Started, load_records
from torchlint.verify.runtime.sandbox import caches, permissions, processes
from torchlint.verify.runtime.sandbox.denials import Denial, Journal
from torchlint.verify.runtime.sandbox.overlay import Overlay

_PACKAGE = "_torchlint_runtime"
_ENTRIES = {"sitecustomize": "install", "_torchlint_script": "run_script", "_torchlint_isolated": "run_isolated"}
_KEEPER = "import sys\n\nsys.path.append({!r})\nfrom torchlint.verify.launch.kernel import keeper\n\nkeeper.run()\n"
_LOAD_SECONDS = 2.0
"""The CPU's load is taken from at least this long before the first probe starts."""
_HANDOVER_SECONDS = 1.0
_DENIAL_SECONDS = 0.5
_TAIL_BYTES = 16_000


class Audience:
    """Whoever is told of a run as it goes."""

    wants_output = False

    def on_records(self, records: list[Record]) -> None: ...
    def on_denials(self, denials: list[Denial]) -> None: ...
    def on_output(self, chunk: bytes) -> None: ...


def supervise(plan: Plan, python: str, protection: Protection, audience: Audience | None = None) -> Run:
    """Where `protection` has a gap, the user must have agreed."""
    folder = os.path.realpath(tempfile.mkdtemp(prefix="tl-"))  # short, since sockets are made in it
    try:
        with _ending_on_signals():
            _write_boot(folder)
            return _Supervisor(plan, python, protection, folder).run(audience or Audience())
    finally:
        scratch.remove(folder)


def _write_boot(folder: str) -> None:
    boot = os.path.join(folder, "boot")
    shutil.copytree(runtime.__path__[0], os.path.join(boot, _PACKAGE))
    texts = {
        name: f"from {_PACKAGE}.boot import bootstrap\n\nbootstrap.{entry}()\n" for name, entry in _ENTRIES.items()
    }
    for name, text in {**texts, "_torchlint_keeper": _KEEPER.format(os.path.dirname(torchlint.__path__[0]))}.items():
        with open(os.path.join(boot, f"{name}.py"), "w", encoding="utf-8") as file:
            file.write(text)


class _Supervisor:
    def __init__(self, plan: Plan, python: str, protection: Protection, folder: str) -> None:
        self._plan, self._python, self._protection, self._folder = plan, python, protection, folder
        projects = [os.path.realpath(each) for each in (plan.project, *plan.other_projects)]
        if not permissions.is_within(os.path.realpath(os.path.expanduser("~")), plan.working_folder):
            projects.append(plan.working_folder)  # a command is often run from the home folder, which holds the caches
        inherited = environment.inherited(plan)
        # Only seccomp tells which entries of a cache are the job's.
        usable = writable.usable_caches(projects, inherited) if protection.has_seccomp else {}
        self._environment = environment.for_run(plan, folder, python, usable)
        is_offline = environment.HUB_OFFLINE in self._environment
        self._is_told_offline = is_offline and environment.HUB_OFFLINE not in inherited
        allowed = list(plan.writable)
        if caches.DRIVER_CACHE in usable and caches.DRIVER_CACHE not in inherited:
            allowed.append(usable.pop(caches.DRIVER_CACHE))  # the driver's own folder, whose index it updates in place
        self._permissions = writable.for_run(folder, projects, allowed, usable.values(), protection.has_seccomp)
        for each in plan.hooks:
            hook_named(each)  # its module defines the types of its records
        self._cpu_before = load.cpu_times(())

    def run(self, audience: Audience) -> Run:
        if audience.wants_output:
            self._environment["PYTHONUNBUFFERED"] = "1"
        was_gpu_busy = load.is_gpu_busy(self._environment)
        self._limit = TimeLimit(self._plan, self._folder)
        self._keeper = keeper = self._start_keeper()
        output, errors = bytearray(), bytearray()
        streams = (keeper.stdout, output), (keeper.stderr, errors)
        readers = [threading.Thread(target=_keep_tail, args=(*each, audience), daemon=True) for each in streams]
        try:
            try:
                for reader in readers:
                    reader.start()
                self._tell(json.dumps(Orders(self._command(), self._environment, self._protection)))
                end = self._watch(audience)
            except KeyboardInterrupt:
                end = End.INTERRUPTED
            # What the program does on its way out is no measurement, and no cause of its end.
            run = read_run(self._folder, self._plan, end)
            run.ending = self._limit.ending() if run.end is End.TIMED_OUT else ""
            job = self._job()
            commands = b" ".join(processes.details(each, "cmdline") for each in job)
            others_share = load.cpu_times([keeper.pid, *job]).others_share_since(self._cpu_before)
        finally:
            self._stop()
        for reader in readers:
            reader.join(1)
        run.output, run.errors = output.decode(errors="replace"), errors.decode(errors="replace")
        if keeper.returncode and run.end is not End.INTERRUPTED:
            raise RuntimeError(f"the sandbox failed with status {keeper.returncode}:\n{run.errors}")
        run.was_gpu_busy = was_gpu_busy or (bool(run.records) and load.is_gpu_busy(self._environment))
        run.was_cpu_busy = others_share >= load.BUSY_CPU_SHARE
        describe_end(run, self._folder)
        note_desertion(run)
        self._assign_blame(run, os.fsdecode(commands))
        return run

    def _start_keeper(self) -> subprocess.Popen[bytes]:
        """The job writes to the keeper's own streams."""
        folder = self._folder
        storing.save(folder, self._plan)
        storing.save(folder, self._permissions)
        return subprocess.Popen(
            [sys.executable, "-I", "-S", os.path.join(folder, "boot", "_torchlint_keeper.py"), folder],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            cwd=os.path.dirname(folder),
            start_new_session=True,
        )

    def _command(self) -> list[str]:
        boot = os.path.join(self._folder, "boot")
        words = {"{python}": self._python, "{script}": os.path.join(boot, "_torchlint_script.py")}
        command = self._plan.command or [self._python, os.path.join(boot, "_torchlint_isolated.py")]
        return [words.get(word, word) for word in command]

    def _tell(self, line: str) -> None:
        assert self._keeper.stdin is not None
        with contextlib.suppress(BrokenPipeError):
            self._keeper.stdin.write(f"{line}\n".encode())
            self._keeper.stdin.flush()

    def _stop(self) -> None:
        """A second Ctrl-C ends the job's time to close its files."""
        keeper = self._keeper
        self._tell("stop")
        try:
            keeper.wait()
        finally:
            if keeper.returncode != 0:
                processes.kill(self._folder, self._group(), keeper.pid)
                keeper.wait()
            with contextlib.suppress(BrokenPipeError):
                assert keeper.stdin is not None
                keeper.stdin.close()

    def _group(self) -> int | None:
        started = storing.load(self._folder, Started)
        return started.group if started else None

    def _job(self) -> list[int]:
        return list(processes.of_run(self._folder, self._group(), self._keeper.pid))

    def _watch(self, audience: Audience) -> End:
        sampled = told = time.monotonic()
        stopping, next_cpu_times = Stopping(self._plan), self._cpu_before
        handed_over: float | None = None
        while self._keeper.poll() is None:
            now = time.monotonic()
            if stopping.update(load_records(self._folder)):
                audience.on_records(stopping.records)
            if now - told > _DENIAL_SECONDS:
                told = now
                audience.on_denials(Journal(self._folder).read())
            if storing.is_claimed(self._folder, "full"):
                return End.OUT_OF_SPACE
            if exited := storing.load(self._folder, Exit):
                if exited.status:
                    return End.NOT_STARTED if exited.start_failure else End.FAILED
                if handed_over is None and not stopping.records:
                    handed_over = now
                if handed_over is None or not self._goes_on(now - handed_over):
                    return End.FINISHED
            if not stopping.records and now - sampled > _LOAD_SECONDS:
                self._cpu_before, sampled = next_cpu_times, now
                next_cpu_times = load.cpu_times([self._keeper.pid, *self._job()])
            if stopping.is_due(heartbeat := storing.load(self._folder, Heartbeat)):
                return End.MEASURED
            if stopping.is_deserted(heartbeat):
                return End.DESERTED
            if self._limit.is_over(stopping.records):
                return End.TIMED_OUT
            time.sleep(processes.POLL_SECONDS)
        return End.FAILED

    def _goes_on(self, seconds: float) -> bool:
        """A launcher may leave the job in the background, and end."""
        commands = [processes.details(each, "cmdline") for each in self._job()]
        return any(seconds < _HANDOVER_SECONDS or b"python" in each for each in commands)

    def _assign_blame(self, run: Run, commands: str) -> None:
        overlay = Overlay(self._folder, self._permissions)
        run.redirected, run.changed = overlay.redirected()
        if self._protection.landlock and not self._protection.has_seccomp:
            run.denials += blame.printed_denials(run.errors, self._plan.working_folder, overlay)
        run.denials = blame.caused_by_sandbox(list(dict.fromkeys(run.denials)), overlay)
        has_failed, has_hung = run.end is End.FAILED or run.child_error is not None, run.end is End.TIMED_OUT
        run.blame = blame.latest(run.denials)
        run.fails_for_a_write = has_failed and bool(blame.writes(run.denials)) and blame.complains_of_a_file(run.errors)
        if (has_failed or has_hung) and not run.fails_for_a_write:
            is_unexplained = has_hung or not (run.failure or run.errors.strip())
            run.blame += blame.only_in_scratch(overlay, f"{run.errors} {commands}", may_guess=is_unexplained)
        if has_failed and self._is_told_offline and blame.complains_of_being_offline(run.errors):
            run.blame.append(blame.OFFLINE)


def _keep_tail(stream: IO[bytes], tail: bytearray, audience: Audience) -> None:
    with stream:
        while chunk := os.read(stream.fileno(), 1 << 16):
            audience.on_output(chunk)
            tail += chunk
            del tail[:-_TAIL_BYTES]


@contextlib.contextmanager
def _ending_on_signals() -> Iterator[None]:
    """Being told to stop is handled like Ctrl-C, so that there is a report."""
    numbers = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    can_handle = threading.current_thread() is threading.main_thread()
    previous = {number: signal.signal(number, signal.default_int_handler) for number in numbers if can_handle}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
