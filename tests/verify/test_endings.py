"""A job that wasn't measured is never called clean, and every format says why."""

import json
import os
import signal
import subprocess
import time

import pytest
from command_line import invoke, simulated
from guarded import run_command, run_guarded
from support import SIMULATED_GPU, command, environment, write

from torchlint.report.output import FORMATS
from torchlint.verify.launch.stopping import TimeLimit
from torchlint.verify.plan import planner
from torchlint.verify.runtime.plan import Plan
from torchlint.verify.runtime.records import Heartbeat
from torchlint.verify.runtime.storing import claim, save

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("home")]

CHILD = "import multiprocessing, os\np = multiprocessing.get_context('fork').Process(target={})\np.start(); p.join()\n"
STEPS = """
import time, torch
for step, _ in enumerate(torch.utils.data.DataLoader(range(999))):
    time.sleep(0.03)
    if step == 70:
        {}
"""
ENTRY = {"path": "a.py", "code": "TL203", "definition": "", "source": "x", "count": 1, "from_run": True}
BASELINE = json.dumps({"version": 1, "findings": [ENTRY]})


def verified(folder, program, *flags, job=("python", "a.py")):
    return invoke(write(folder, {"a.py": program}), "--verify", *flags, "--", *job, env=simulated())


@pytest.mark.parametrize(
    ("program", "job", "why"),
    [
        ("import time; time.sleep(99)", "python a.py", "hit the time limit of 3 s (`--verify-timeout`) before a step"),
        (CHILD.format("lambda: 1 / 0"), "python a.py", "one of its processes fails at a.py:2 with ZeroDivisionError"),
        (CHILD.format("os.abort"), "python a.py", "one of its processes was killed by SIGABRT"),
        ("1 / 0", "python a.py; true", "one of its processes fails at a.py:1 with ZeroDivisionError"),
        ("import time; time.sleep(0.5); 1 / 0", "python a.py &", "one of its processes fails at a.py:1"),
        ("", "python -I a.py", "no Python process loaded the probes"),
    ],
    ids=["hangs", "child fails", "child crashes", "status is lost", "in the background", "out of sight"],
)
def test_the_last_line_says_why(tmp_path, program, job, why):
    limit = "3" if "time limit" in why else "60"
    done = verified(tmp_path, program, "--verify-timeout", limit, job=("sh", "-c", job))
    last = done.stdout.splitlines()[-1]
    assert (done.exit_code, "the job wasn't measured" in last, why in last) == (2, True, True), last


@pytest.mark.parametrize(
    "flags", [*(("--output-format", each) for each in FORMATS), ("--output-format", "json", "--show-checked")], ids=str
)
def test_every_format_says_why(tmp_path, flags):
    done = verified(tmp_path, "raise KeyError", *flags)
    assert (done.exit_code, "fails at a.py:1 with KeyError" in done.stdout) == (2, True)
    assert "sarif" not in flags or not json.loads(done.stdout)["runs"][0]["invocations"][0]["executionSuccessful"]


@pytest.mark.parametrize("flags", [("--quiet",), ("-o", "report.html"), ("--diff",), ("--fix",), ("--exit-zero",)])
def test_no_option_hides_it(tmp_path, flags):
    done = verified(tmp_path, "raise KeyError", *flags)
    assert (done.exit_code, "wasn't measured: `python a.py` fails" in done.output.splitlines()[-1]) == (2, True)


@pytest.mark.parametrize(
    ("program", "status", "said", "kept"),
    [
        ("", 2, "wasn't measured", [ENTRY]),
        (STEPS.format("1 / 0"), 0, "After what was measured, `python a.py` fails at a.py:5", [ENTRY]),
        (STEPS.format("break"), 0, "holds 0 findings", []),
    ],
    ids=["unmeasured", "fails later", "whole"],
)
def test_only_a_whole_run_takes_entries_out_of_the_baseline(tmp_path, program, status, said, kept):
    done = verified(write(tmp_path, {"b.json": BASELINE}), program, "--baseline", "b.json", "--write-baseline")
    assert (done.exit_code, said in done.stderr.splitlines()[-1]) == (status, True), done.stderr
    assert json.loads((tmp_path / "b.json").read_text())["findings"] == kept


def test_an_interrupted_run_says_so(tmp_path):
    (tmp_path / "marks").mkdir()
    with subprocess.Popen(
        command("--verify", "--verify-allow-write", "../marks", "--", "python", "a.py"),
        cwd=write(tmp_path / "project", {"a.py": "import time; open('../marks/a', 'w'); time.sleep(99)"}),
        env=environment(SIMULATED_GPU),
        stdout=subprocess.PIPE,
        text=True,
    ) as process:
        while not os.listdir(tmp_path / "marks") and process.poll() is None:
            time.sleep(0.05)
        process.send_signal(signal.SIGTERM)
        assert process.stdout.read().endswith("but the job wasn't measured: `python a.py` was interrupted.\n")
    assert process.returncode == 130


def test_start_up_has_a_limit_of_its_own(tmp_path, monkeypatch):
    monkeypatch.setattr(planner, "TIMEOUT", 0.5)
    done = verified(tmp_path, "import time; time.sleep(0.6)" + STEPS.replace("70", "3").format("time.sleep(99)"))
    assert (done.exit_code, done.stdout.endswith("hit the time limit of 0.5 s (`--verify-timeout`).\n")) == (2, True)


def test_the_limits_and_a_hang_by_the_clock(tmp_path, monkeypatch):
    def is_over_at(seconds):
        monkeypatch.setattr(time, "monotonic", lambda: seconds)
        monkeypatch.setattr(time, "time", lambda: seconds)
        return limit.is_over([])

    monkeypatch.setattr(time, "monotonic", lambda: 0)
    limit = TimeLimit(Plan([], "", "", {}, {}, 120, start_up_timeout=600, hooks=["any"]), str(tmp_path))
    assert ([is_over_at(each) for each in (599, 601)], "600 s" in limit.ending()) == ([False, True], True)
    claim(str(tmp_path), "step"), save(str(tmp_path), Heartbeat(510, True))
    assert [is_over_at(each) for each in (500, 619, 621)] == [False, False, True]
    assert limit.ending().endswith("120 s (`--verify-timeout`), with no step in its last 111 s")


@pytest.mark.parametrize(
    ("use", "timeout"),
    [
        ("subprocess.run('cat $(echo out)/ready', shell=True, check=True)", 60),
        ("os.system('until [ -e $(echo out)/ready ]; do sleep 0.1; done')", 2),
    ],
    ids=["fails", "hangs"],
)
@pytest.mark.sandbox
def test_a_file_that_only_scratch_holds_is_told_as_the_sandbox_s_doing(tmp_path, monkeypatch, use, timeout):
    monkeypatch.chdir(tmp_path)
    code = f"import os, subprocess; os.makedirs('out', exist_ok=True); open('out/ready', 'w'); open('log', 'w')\n{use}"
    (told,) = run_command(write(tmp_path, {"a.py": code}), ["{python}", "a.py"], timeout=timeout).blame
    assert told.startswith("`out/ready` exists only in the scratch folder")
    assert told.endswith("run `mkdir -p out` and pass `--verify-allow-write out`")
    (tmp_path / "out").mkdir()
    assert run_guarded(tmp_path, code, writable=[str(tmp_path / "out")]).ending == "ended"


def test_the_job_s_own_error_is_not(tmp_path):
    assert run_guarded(tmp_path, "open('log', 'w'); 1 / 0").blame == []


def test_an_error_that_stopping_the_job_causes_is_not_told(tmp_path):
    code = """
        import time
        try:
            time.sleep(60)
        finally:
            raise RuntimeError('got a signal')
    """
    run = run_guarded(tmp_path, code, timeout=2)
    assert ("RuntimeError: got a signal" in run.errors, run.messages, run.child_error) == (True, [], None)
