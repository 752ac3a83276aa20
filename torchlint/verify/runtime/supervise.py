"""Running a plan in a child process group, stopping it early, and leaving nothing behind."""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import asdict
from typing import IO

from . import denials, environment, landlock, load, permissions, processes
from .outcome import End, Run, describe_exit
from .overlay import Overlay
from .plan import Plan, Record, is_claimed, read_record, write_record
from .stopping import Stopping

PACKAGE = "_torchlint_runtime"
_ENTRIES = {
    "sitecustomize": ("bootstrap", "install"),
    "_torchlint_script": ("bootstrap", "run_script"),
    "_torchlint_isolated": ("bootstrap", "run_isolated"),
    "_torchlint_watchdog": ("processes", "run_watchdog"),
}
_LOAD_SECONDS = 2.0
"""The CPU's load is taken from at least this long before the first probe starts."""
_TAIL_BYTES = 16_000

OnProgress = Callable[[dict[str, Record]], None]


def supervise(plan: Plan, python: str, on_progress: OnProgress = lambda _: None) -> Run:
    folder = os.path.realpath(tempfile.mkdtemp(prefix="tl-"))  # short, since sockets are made in it
    try:
        _write_boot(folder)
        with processes.watchdog(folder) as entrust, _ending_on_signals():
            return _Supervisor(plan, python, folder).run(entrust, on_progress)
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def protection(writable: list[str]) -> str:
    """What is promised on this machine, in a sentence."""
    allowed = f", and to {', '.join(writable)} as you allow" * bool(writable)
    version = landlock.version()
    if not version:
        return (
            "Without Landlock, only writes through Python and PyTorch are kept to a scratch folder and caches"
            f"{allowed}: shell commands and other native code can change your files"
        )
    gap = " (this kernel can't refuse `truncate`)" * (version < landlock.REFUSES_TRUNCATION)
    return f"The kernel (Landlock) keeps its writes to a scratch folder and caches{allowed}{gap}"


def _write_boot(folder: str) -> None:
    boot = os.path.join(folder, "boot")
    shutil.copytree(
        os.path.dirname(__file__), os.path.join(boot, PACKAGE), ignore=shutil.ignore_patterns("__pycache__")
    )
    for name, (module, function) in _ENTRIES.items():
        with open(os.path.join(boot, f"{name}.py"), "w", encoding="utf-8") as file:
            file.write(f"from {PACKAGE} import {module}\n\n{module}.{function}()\n")


class _Supervisor:
    def __init__(self, plan: Plan, python: str, folder: str) -> None:
        self._plan, self._python, self._folder = plan, python, folder
        self._environment = environment.for_run(plan, folder, python)
        projects = [os.path.realpath(each) for each in (plan.project, *plan.other_projects)]
        if not permissions.is_within(os.path.realpath(os.path.expanduser("~")), plan.working_folder):
            projects.append(plan.working_folder)  # a command is often run from the home folder, which holds the caches
        kept = [*projects, *permissions.linked_folders(projects)]
        writable = [folder, *permissions.default_folders(kept, self._environment), *plan.writable]
        self._permissions = permissions.Permissions(projects, writable, landlock.version() > 0)
        self._environment.update(permissions.compiler_caches(self._permissions, self._environment, folder))
        self._cpu_before = load.cpu_times(())

    def run(self, entrust: Callable[[int], None], on_progress: OnProgress) -> Run:
        was_gpu_busy = load.is_gpu_busy(self._environment)
        try:
            child = self._start()
        except OSError as failure:
            return Run(End.NOT_STARTED, f"can't be started: {failure.strerror}")
        output, errors = bytearray(), bytearray()
        streams = (child.stdout, output), (child.stderr, errors)
        readers = [threading.Thread(target=_keep_tail, args=each, daemon=True) for each in streams]
        try:
            entrust(child.pid)
            for reader in readers:
                reader.start()
            run = Run(self._watch(child, on_progress))
        except KeyboardInterrupt:
            run = Run(End.INTERRUPTED)
        except BaseException:
            processes.stop(self._folder, child.pid)
            raise
        try:
            # What the program does on its way out is no measurement.
            run.records, error = self._records(), read_record(self._folder, "error")
            is_cpu_busy = self._cpu_times(child).others_share_since(self._cpu_before) >= load.BUSY_CPU_SHARE
        finally:
            processes.stop(self._folder, child.pid)
            child.wait()
        for reader in readers:
            reader.join(1)
        is_gpu_busy = was_gpu_busy or (bool(run.records) and load.is_gpu_busy(self._environment))
        run.busy = ["GPU"] * is_gpu_busy + ["CPU"] * is_cpu_busy
        run.output, run.errors = output.decode(errors="replace"), errors.decode(errors="replace")
        self._describe(run, child.returncode, error)
        return run

    def _start(self) -> subprocess.Popen[bytes]:
        plan, folder = self._plan, self._folder
        plan.save(folder)
        write_record(folder, "permissions", asdict(self._permissions))
        write_record(folder, "deadline", {"at": time.time() + plan.timeout})
        words = {"{python}": self._python, "{script}": os.path.join(folder, "boot", "_torchlint_script.py")}
        command = plan.command or [self._python, os.path.join(folder, "boot", "_torchlint_isolated.py")]
        command = [words.get(word, word) for word in command]

        def start() -> subprocess.Popen[bytes]:
            return subprocess.Popen(
                command,
                cwd=plan.working_folder,
                env=self._environment,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                start_new_session=True,
            )

        return landlock.confined(start, self._permissions.writable) if self._permissions.is_enforced else start()

    def _records(self) -> dict[str, Record]:
        files = (re.fullmatch(r"probe-(.*)\.json", each) for each in sorted(os.listdir(self._folder)))
        records = {each[1]: read_record(self._folder, f"probe-{each[1]}") or {} for each in files if each}
        for loop in sorted(records.values(), key=lambda each: each.get("drawn", 0)):
            if str(loop.get("probe")) in records:
                records[str(loop["probe"])]["loop"] = loop
        return records

    def _cpu_times(self, child: subprocess.Popen[bytes]) -> load.CpuTimes:
        return load.cpu_times(processes.of_run(self._folder, child.pid) if os.name == "posix" else ())

    def _watch(self, child: subprocess.Popen[bytes], on_progress: OnProgress) -> End:
        began = sampled = time.monotonic()
        stopping, next_cpu_times = Stopping(self._plan), self._cpu_before
        while child.poll() is None:
            now = time.monotonic()
            if stopping.update(self._records()):
                on_progress(stopping.records)
            if not stopping.records and now - sampled > _LOAD_SECONDS:
                self._cpu_before, next_cpu_times, sampled = next_cpu_times, self._cpu_times(child), now
            if stopping.is_due(read_record(self._folder, "beat")):
                return End.MEASURED
            if now - began > self._plan.timeout:
                return End.TIMED_OUT
            time.sleep(processes.POLL_SECONDS)
        return End.FAILED if child.returncode else End.FINISHED

    def _describe(self, run: Run, status: int, error: Record | None) -> None:
        overlay = Overlay(self._folder, self._permissions)
        run.stand_ins = (read_record(self._folder, "stand-ins") or {}).get("listed", [])
        run.lacking = (read_record(self._folder, "lacking") or {}).get("names", [])
        run.redirected, run.changed = overlay.redirected()
        run.was_instrumented = is_claimed(self._folder, "python")
        run.imported_torch = is_claimed(self._folder, "torch")
        if run.end is End.INTERRUPTED:
            run.ending = "was interrupted"
        elif run.end is End.TIMED_OUT:
            run.ending = f"hit the time limit of {self._plan.timeout:g} s (`--verify-timeout`)"
        elif run.end is not End.MEASURED:
            run.error = error if error and (status or error["is_refusal"]) else None
            run.ending = describe_exit(status, run.error, run.errors)
        if run.end in (End.FAILED, End.FINISHED):
            run.refused_write = denials.refused_write(run.errors, self._plan.working_folder, overlay)


def _keep_tail(stream: IO[bytes], tail: bytearray) -> None:
    with stream:
        while chunk := os.read(stream.fileno(), 1 << 16):
            tail += chunk
            del tail[:-_TAIL_BYTES]


@contextlib.contextmanager
def _ending_on_signals() -> Iterator[None]:
    """Being told to stop is handled like Ctrl-C, so that the child goes too."""
    numbers = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    handlers: dict[int, Callable[..., object]] = dict.fromkeys(numbers, signal.default_int_handler)
    if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:  # the child would inherit that, and couldn't be asked to stop
        handlers[signal.SIGINT] = lambda *_: None
    can_handle = threading.current_thread() is threading.main_thread()
    previous = {number: signal.signal(number, handler) for number, handler in handlers.items() if can_handle}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
