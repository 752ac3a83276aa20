"""Running a plan under a keeper, stopping it early, and saying what came of it."""

from __future__ import annotations

import contextlib
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import asdict
from typing import IO

from . import blame, caches, environment, load, permissions, processes, scratch
from .denials import Denial, Journal
from .keeper import Orders
from .limits import TimeLimit
from .outcome import End, Run, describe_exit
from .overlay import Overlay
from .plan import DONE, Plan, Record, is_claimed, read_notes, read_record, write_record
from .protection import Protection
from .stopping import Stopping

PACKAGE = "_torchlint_runtime"
_ENTRIES = {
    "sitecustomize": ("bootstrap", "install"),
    "_torchlint_script": ("bootstrap", "run_script"),
    "_torchlint_isolated": ("bootstrap", "run_isolated"),
    "_torchlint_keeper": ("keeper", "run"),
}
_LOAD_SECONDS = 2.0
"""The CPU's load is taken from at least this long before the first probe starts."""
_HANDOVER_SECONDS = 1.0
_DENIAL_SECONDS = 0.5
_TAIL_BYTES = 16_000

OnProgress = Callable[[dict[str, Record]], None]
OnDenials = Callable[[list[Denial]], None]


def supervise(
    plan: Plan,
    python: str,
    protection: Protection,
    on_progress: OnProgress = lambda _: None,
    on_denials: OnDenials = lambda _: None,
) -> Run:
    """Where `protection` has a gap, the user must have agreed."""
    folder = os.path.realpath(tempfile.mkdtemp(prefix="tl-"))  # short, since sockets are made in it
    try:
        with _ending_on_signals():
            _write_boot(folder)
            return _Supervisor(plan, python, protection, folder).run(on_progress, on_denials)
    finally:
        scratch.remove(folder)


def _write_boot(folder: str) -> None:
    boot = os.path.join(folder, "boot")
    shutil.copytree(os.path.dirname(__file__), os.path.join(boot, PACKAGE))
    for name, (module, function) in _ENTRIES.items():
        with open(os.path.join(boot, f"{name}.py"), "w", encoding="utf-8") as file:
            file.write(f"from {PACKAGE} import {module}\n\n{module}.{function}()\n")


class _Supervisor:
    def __init__(self, plan: Plan, python: str, protection: Protection, folder: str) -> None:
        self._plan, self._python, self._protection, self._folder = plan, python, protection, folder
        projects = [os.path.realpath(each) for each in (plan.project, *plan.other_projects)]
        if not permissions.is_within(os.path.realpath(os.path.expanduser("~")), plan.working_folder):
            projects.append(plan.working_folder)  # a command is often run from the home folder, which holds the caches
        inherited = environment.inherited(plan)
        # Only seccomp tells which entries of a cache are the job's.
        usable = permissions.usable_caches(projects, inherited) if protection.has_seccomp else {}
        self._environment = environment.for_run(plan, folder, python, usable)
        is_offline = environment.HUB_OFFLINE in self._environment
        self._is_told_offline = is_offline and environment.HUB_OFFLINE not in inherited
        writable = list(plan.writable)
        if caches.DRIVER_CACHE in usable and caches.DRIVER_CACHE not in inherited:
            writable.append(usable.pop(caches.DRIVER_CACHE))  # the driver's own folder, whose index it updates in place
        self._permissions = permissions.for_run(folder, projects, writable, usable.values())
        self._journal = Journal(folder)
        self._cpu_before = load.cpu_times(())

    def run(self, on_progress: OnProgress, on_denials: OnDenials) -> Run:
        was_gpu_busy = load.is_gpu_busy(self._environment)
        self._limit = TimeLimit(self._plan, self._folder)
        self._keeper = keeper = self._start_keeper()
        output, errors = bytearray(), bytearray()
        streams = (keeper.stdout, output), (keeper.stderr, errors)
        readers = [threading.Thread(target=_keep_tail, args=each, daemon=True) for each in streams]
        try:
            try:
                for reader in readers:
                    reader.start()
                self._tell(json.dumps(Orders(self._command(), self._environment, self._protection)))
                run = Run(self._watch(on_progress, on_denials))
            except KeyboardInterrupt:
                run = Run(End.INTERRUPTED)
            # What the program does on its way out is no measurement, and no cause of its end.
            run.records, run.denials, error = self._records(), self._journal.read(), read_record(self._folder, "error")
            run.messages = list(dict.fromkeys(read_notes(self._folder, "messages")))
            run.ending = self._limit.ending() if run.end is End.TIMED_OUT else ""
            job = self._job()
            commands = b" ".join(processes.details(each, "cmdline") for each in job)
            is_cpu_busy = load.cpu_times([keeper.pid, *job]).others_share_since(self._cpu_before) >= load.BUSY_CPU_SHARE
        finally:
            self._stop()
        for reader in readers:
            reader.join(1)
        run.output, run.errors = output.decode(errors="replace"), errors.decode(errors="replace")
        if keeper.returncode and run.end is not End.INTERRUPTED:
            raise RuntimeError(f"the sandbox failed with status {keeper.returncode}:\n{run.errors}")
        is_gpu_busy = was_gpu_busy or (bool(run.records) and load.is_gpu_busy(self._environment))
        run.busy = ["GPU"] * is_gpu_busy + ["CPU"] * is_cpu_busy
        self._describe(run, error)
        self._assign_blame(run, os.fsdecode(commands))
        return run

    def _start_keeper(self) -> subprocess.Popen[bytes]:
        """The job writes to the keeper's own streams."""
        folder = self._folder
        self._plan.save(folder)
        write_record(folder, "permissions", asdict(self._permissions))
        write_record(folder, "protection", self._protection._asdict())
        return subprocess.Popen(
            [sys.executable, "-E", "-S", os.path.join(folder, "boot", "_torchlint_keeper.py"), folder],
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
        return (read_record(self._folder, "started") or {}).get("group")

    def _job(self) -> list[int]:
        return list(processes.of_run(self._folder, self._group(), self._keeper.pid))

    def _records(self) -> dict[str, Record]:
        files = (re.fullmatch(r"probe-(.*)\.json", each) for each in sorted(os.listdir(self._folder)))
        records = {each[1]: read_record(self._folder, f"probe-{each[1]}") or {} for each in files if each}
        for loop in sorted(records.values(), key=lambda each: each.get("drawn", 0)):
            if str(loop.get("probe")) in records:
                records[str(loop["probe"])]["loop"] = loop
        return records

    def _watch(self, on_progress: OnProgress, on_denials: OnDenials) -> End:
        sampled = told = time.monotonic()
        stopping, next_cpu_times = Stopping(self._plan), self._cpu_before
        handed_over: float | None = None
        while self._keeper.poll() is None:
            now = time.monotonic()
            if stopping.update(self._records()):
                on_progress(stopping.records)
            if now - told > _DENIAL_SECONDS:
                told = now
                on_denials(self._journal.read())
            if read_record(self._folder, "full") is not None:
                return End.OUT_OF_SPACE
            if (exited := read_record(self._folder, "exit")) is not None:
                if exited.get("status") != 0:
                    return End.FAILED if "status" in exited else End.NOT_STARTED
                if handed_over is None and not stopping.records:
                    handed_over = now
                if handed_over is None or not self._goes_on(now - handed_over):
                    return End.FINISHED
            if not stopping.records and now - sampled > _LOAD_SECONDS:
                self._cpu_before, sampled = next_cpu_times, now
                next_cpu_times = load.cpu_times([self._keeper.pid, *self._job()])
            if stopping.is_due(read_record(self._folder, "beat")):
                return End.MEASURED
            states = (stopping.records.get(number, {}).get("state") for number in self._plan.probes)
            if self._limit.is_over(has_measured=DONE in states):
                return End.TIMED_OUT
            time.sleep(processes.POLL_SECONDS)
        return End.FAILED

    def _goes_on(self, seconds: float) -> bool:
        """A launcher may leave the job in the background, and end."""
        commands = [processes.details(each, "cmdline") for each in self._job()]
        return any(seconds < _HANDOVER_SECONDS or b"python" in each for each in commands)

    def _describe(self, run: Run, error: Record | None) -> None:
        folder = self._folder
        exited, question = read_record(folder, "exit") or {}, read_record(folder, "question")
        run.stand_ins = (read_record(folder, "stand-ins") or {}).get("listed", [])
        run.lacking = (read_record(folder, "lacking") or {}).get("names", [])
        run.was_instrumented = is_claimed(folder, "python")
        run.imported_torch = is_claimed(folder, "torch")
        run.has_asked = question is not None
        if run.end in (End.FAILED, End.FINISHED):
            run.error = error if error and (exited["status"] or error["is_refusal"]) else None
            run.ending = describe_exit(exited["status"], run.error, run.errors)
        elif run.end is End.NOT_STARTED:
            run.ending = f"can't be started: {exited['start_failure']}"
        elif run.end is End.INTERRUPTED:
            run.ending = "was interrupted"
        elif run.end is End.OUT_OF_SPACE:
            run.ending = "was stopped"
        if question and not run.records and run.end in (End.FAILED, End.FINISHED, End.TIMED_OUT):
            run.ending = f"asks a question{question['place']}, which torchlint doesn't answer"
        run.child_error = error["ending"] if error and not run.error else None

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
            is_unexplained = has_hung or not (run.error or run.errors.strip())
            run.blame += blame.only_in_scratch(overlay, f"{run.errors} {commands}", may_guess=is_unexplained)
        if has_failed and self._is_told_offline and blame.complains_of_being_offline(run.errors):
            run.blame.append(blame.OFFLINE)


def _keep_tail(stream: IO[bytes], tail: bytearray) -> None:
    with stream:
        while chunk := os.read(stream.fileno(), 1 << 16):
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
