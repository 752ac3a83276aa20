"""However a run ends, it leaves a whole report, closed files and no process."""

import json
import signal
import subprocess
import sys
import time

import h5py
import pytest
from support import LOOP, SET_UP, SIMULATED_GPU, command, environment, processes_in, verify, write

from torchlint.verify.runtime.sandbox import processes

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("mischief", "limit", "said"),
    [
        ("import ctypes; ctypes.string_at(0)", 120, "was killed by SIGSEGV"),
        ("os._exit(3)", 120, "exited with status 3"),
        ("input()", 120, "asks a question at a.py:3"),
        ("while True: print('x' * 10**5); print('y' * 10**5, file=sys.stderr)", 2, "time limit of 2 s"),
        ("import signal, time; signal.signal(signal.SIGINT, signal.SIG_IGN); time.sleep(999)", 2, "time limit of 2 s"),
    ],
)
def test_a_child_that_misbehaves_leaves_a_whole_report_and_no_process(tmp_path, mischief, limit, said):
    opening = f"import os, subprocess, sys\nsubprocess.Popen(['sleep', '999'], start_new_session=True)\n{mischief}\n"
    write(tmp_path, {"a.py": opening + SET_UP + LOOP})
    (result,) = verify(tmp_path, "--verify-timeout", limit, "--", "python", "a.py", env=SIMULATED_GPU)
    assert (result["verdict"], said in result["reason"], processes_in(tmp_path)) == ("not-verified", True, [])


def started(tmp_path, on_interrupt=signal.SIG_DFL):
    """torchlint, once its job has begun to sleep with a file open."""
    job = """import subprocess, time, h5py
subprocess.Popen(["sleep", "999"], start_new_session=True)
with h5py.File("../out/a.h5", "w") as file:
    file["a"] = [7]
    open("../out/started", "w")
    time.sleep(999)
"""
    (tmp_path / "out").mkdir()
    (tmp_path / "tmp").mkdir()
    process = subprocess.Popen(
        command("--verify", "--verify-allow-write", "../out", "--output-format", "json"),
        cwd=write(tmp_path / "project", {"a.py": job + SET_UP + LOOP}),
        env=environment({**SIMULATED_GPU, "TMPDIR": str(tmp_path / "tmp")}),
        text=True,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, on_interrupt),
    )
    while not (tmp_path / "out" / "started").exists() and process.poll() is None:
        time.sleep(0.1)
    return process


def assert_cleared_up(tmp_path):
    assert (processes_in(tmp_path / "project"), list((tmp_path / "tmp").iterdir())) == ([], [])
    with h5py.File(tmp_path / "out" / "a.h5") as file:
        assert file["a"][0] == 7


@pytest.mark.parametrize(
    ("number", "on_interrupt"),
    [(signal.SIGINT, signal.SIG_DFL), (signal.SIGTERM, signal.SIG_DFL), (signal.SIGTERM, signal.SIG_IGN)],
    ids=["Ctrl-C", "terminated", "terminated in the background"],
)
def test_an_interruption_leaves_a_whole_report(tmp_path, number, on_interrupt):
    process = started(tmp_path, on_interrupt)
    process.send_signal(number)
    report, errors = process.communicate(timeout=120)
    assert "interrupted" in json.loads(report)[0]["verification"]["reason"]
    assert (process.returncode, "Traceback" in errors) == (130, False)
    assert_cleared_up(tmp_path)


def test_the_job_ends_when_torchlint_is_killed(tmp_path):
    process = started(tmp_path)
    process.kill()
    process.communicate()
    deadline = time.monotonic() + 20 * processes.GRACE_SECONDS
    while any((tmp_path / "tmp").iterdir()) and time.monotonic() < deadline:
        time.sleep(0.1)
    assert_cleared_up(tmp_path)


def test_on_windows_the_restarted_script_is_waited_for():
    code = """
import os, subprocess, sys
from torchlint.verify.runtime.boot.bootstrap import replace_process
sys.platform, os.execv = "win32", lambda *_: os._exit(0)
replace_process([sys.executable, "-c", "raise SystemExit(7)"])
"""
    assert subprocess.run([sys.executable, "-c", code]).returncode == 7
