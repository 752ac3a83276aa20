"""Running a plan in a child process group, stopping it early, and leaving nothing behind."""

from __future__ import annotations

import contextlib
import glob
import os
import re
import shutil
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import IO

from . import overlay
from .plan import DONE, ENOUGH, FOLDER_VARIABLE, Plan, Record, read_record

PACKAGE = "_torchlint_runtime"
_POLL_SECONDS = 0.05
_PATIENCE_SECONDS = 8.0
"""How long a run that has something for every probe may go on without adding to it."""
_TAIL_BYTES = 16_000
_QUIET_TRACKERS = {
    "WANDB_MODE": "disabled",
    "COMET_MODE": "DISABLED",
    "COMET_START_ONLINE": "0",
    "COMET_DISABLE_AUTO_LOGGING": "1",
    "NEPTUNE_MODE": "debug",
    "CLEARML_OFFLINE_MODE": "1",
    "SWANLAB_MODE": "disabled",
}


@dataclass
class Run:
    records: dict[str, Record] = field(default_factory=dict)
    ending: str = ""
    """How it ended, as the predicate of a sentence; empty if it was stopped because it had been measured."""
    stand_ins: list[str] = field(default_factory=list)
    spared: list[str] = field(default_factory=list)
    """Existing files and folders that the program tried to change or delete."""
    was_interrupted: bool = False
    timed_out: bool = False
    failed: bool = False


def supervise(plan: Plan, python: str, on_progress: Callable[[dict[str, Record]], None] = lambda _: None) -> Run:
    folder = os.path.realpath(tempfile.mkdtemp(prefix="torchlint-"))
    try:
        _prepare(plan, folder)
        return _run(plan, python, folder, on_progress)
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _prepare(plan: Plan, folder: str) -> None:
    boot = os.path.join(folder, "boot")
    shutil.copytree(
        os.path.dirname(__file__), os.path.join(boot, PACKAGE), ignore=shutil.ignore_patterns("__pycache__")
    )
    entries = {"sitecustomize": "install", "_torchlint_script": "run_script", "_torchlint_alone": "run_alone"}
    for name, function in entries.items():
        with open(os.path.join(boot, f"{name}.py"), "w", encoding="utf-8") as file:
            file.write(f"from {PACKAGE} import bootstrap\n\nbootstrap.{function}()\n")
    plan.save(folder)


def _environment(plan: Plan, folder: str) -> dict[str, str]:
    environment = {**os.environ, **_QUIET_TRACKERS, **plan.environment}
    search = [os.path.join(folder, "boot"), os.environ.get("PYTHONPATH"), plan.environment.get("PYTHONPATH")]
    return {
        **environment,
        FOLDER_VARIABLE: folder,
        "PYTHONPATH": os.pathsep.join(filter(None, search)),
        "MPLBACKEND": "Agg",
        "MLFLOW_TRACKING_URI": f"file://{folder}/mlflow",
    }


def _run(plan: Plan, python: str, folder: str, on_progress: Callable[[dict[str, Record]], None]) -> Run:
    command = plan.command or ["{python}", os.path.join(folder, "boot", "_torchlint_alone.py")]
    command = [python if word == "{python}" else word for word in command]
    try:
        child = subprocess.Popen(
            command,
            cwd=plan.working_folder,
            env=_environment(plan, folder),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            start_new_session=True,
        )
    except OSError as error:
        return Run(ending=f"can't be started: {error.strerror}", failed=True)
    run, tail = Run(), bytearray()
    reader = threading.Thread(target=_keep_tail, args=(child.stderr, tail), daemon=True)
    reader.start()
    try:
        with _ending_on_signals():
            run.timed_out = _watch(child, plan, folder, on_progress)
    except KeyboardInterrupt:
        run.was_interrupted = True
    finally:
        status = child.poll()
        _kill_all(child, folder)
    reader.join(2)
    run.records = _records(plan, folder)
    run.stand_ins = (read_record(folder, "stand-ins") or {}).get("listed", [])
    run.spared = overlay.spared(folder)
    run.failed = bool(status)
    if run.was_interrupted:
        run.ending = "was interrupted"
    elif run.timed_out:
        run.ending = f"hit the time limit of {plan.timeout:g} s (`--verify-timeout`)"
    elif status is not None:
        run.ending = _describe_exit(status, read_record(folder, "error"), tail.decode(errors="replace"))
    return run


def _keep_tail(stream: IO[bytes], tail: bytearray) -> None:
    with stream:
        while chunk := os.read(stream.fileno(), 1 << 16):
            tail += chunk
            del tail[:-_TAIL_BYTES]


@contextlib.contextmanager
def _ending_on_signals() -> Iterator[None]:
    """Being told to stop is handled like Ctrl-C, so that the child goes too."""
    numbers = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    can_handle = threading.current_thread() is threading.main_thread()
    previous = {number: signal.signal(number, signal.default_int_handler) for number in numbers if can_handle}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def _records(plan: Plan, folder: str) -> dict[str, Record]:
    return {number: record for number in plan.probes if (record := read_record(folder, f"probe-{number}"))}


def _watch(
    child: subprocess.Popen[bytes], plan: Plan, folder: str, on_progress: Callable[[dict[str, Record]], None]
) -> bool:
    """Return when the child has ended or has been measured; True if its time ran out first."""
    began = changed = time.monotonic()
    longest_gap = 0.0
    records: dict[str, Record] = {}
    while child.poll() is None:
        now, latest = time.monotonic(), _records(plan, folder)
        if latest != records:
            longest_gap = max(longest_gap, now - changed) if records else 0.0
            records, changed = latest, now
            on_progress(records)
        states = [records.get(number, {}).get("state") for number in plan.probes]
        if all(state == DONE for state in states):
            return False
        if all(state in (DONE, ENOUGH) for state in states) and now - changed > _PATIENCE_SECONDS + longest_gap:
            return False
        if now - began > plan.timeout:
            return True
        time.sleep(_POLL_SECONDS)
    return False


def _kill_all(child: subprocess.Popen[bytes], folder: str) -> None:
    """`torchrun` puts its workers in sessions of their own, so the child's group isn't everything."""
    if os.name == "nt":
        subprocess.run(["taskkill", "/F", "/T", "/PID", str(child.pid)], capture_output=True)
    else:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(child.pid, signal.SIGKILL)
        deadline = time.monotonic() + 10
        while (remaining := _processes_of(folder)) and time.monotonic() < deadline:
            for pid in remaining:
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    os.kill(pid, signal.SIGKILL)
            time.sleep(_POLL_SECONDS)
    child.wait()


def _processes_of(folder: str) -> list[int]:
    """Those that inherited this run's variable."""
    mark = f"{FOLDER_VARIABLE}={folder}"
    if not os.path.exists("/proc/self/environ"):
        listing = subprocess.run(
            ["ps", "-Eww", "-axo", "pid,command"], capture_output=True, text=True, errors="replace"
        )
        return [int(line.split()[0]) for line in listing.stdout.splitlines() if mark in line]
    found = []
    for path in glob.glob("/proc/[0-9]*/environ"):
        with contextlib.suppress(OSError), open(path, "rb") as file:
            if os.fsencode(mark) in file.read().split(b"\0"):
                found.append(int(path.split("/")[2]))
    return found


def _describe_exit(status: int, error: Record | None, stderr: str) -> str:
    if status < 0:
        names = {each.value: each.name for each in signal.Signals}
        return f"was killed by {names.get(-status, f'signal {-status}')}"
    if status == 0:
        return "ended"
    if error:
        return str(error["ending"])
    if lacking := re.search(r"the following arguments are required: (.*)", stderr):
        return f"lacks the arguments {lacking[1].strip()}"
    last = next((line.strip() for line in reversed(stderr.splitlines()) if line.strip()), "")
    return f"exited with status {status}" + (f": {last[:200]}" if last else "")
