"""What it takes to get a verdict, and to clear a finding, end to end on the simulated GPU."""

import os
import subprocess
import sys

import pytest
from command_line import findings, on_simulated_job, simulated, simulated_results
from support import LOOP, SET_UP, write

from torchlint.verify.launch import load
from torchlint.verify.runtime.job import Job, Recorder
from torchlint.verify.runtime.plan import Kind, Plan
from torchlint.verify.runtime.records import Deadline, Samples, State
from torchlint.verify.runtime.storing import save

NO_WORK = simulated(SIMULATED_GPU_MS="0")
EVENTS = """
import torch
{model}
opening, closing = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
open("absent.txt")
with torch.no_grad():
    opening.record()
    states = net(torch.rand(2, 4, device="cuda"))
    closing.record()
print(opening.elapsed_time(closing))
"""
NET, ABSENT_NET = "net = torch.nn.Linear(4, 4).cuda()", "import absent\nnet = absent.load().cuda()"


def results(folder, program, *arguments, **variables):
    return simulated_results(write(folder, {"a.py": program}), *arguments, **variables)


def real_results(folder, program, env):
    return [each["verification"] for each in findings(write(folder, {"a.py": program}), "--verify", env=env)]


def test_a_finding_that_makes_no_difference_does_not_fail_the_run(tmp_path):
    done = on_simulated_job(write(tmp_path, {"a.py": SET_UP + LOOP}), SIMULATED_GPU_MS="0")
    assert (done.exit_code, "no-difference on a simulated GPU" in done.stdout) == (0, True)


def test_one_cold_sample_does_not_clear_it(tmp_path):
    project = write(tmp_path, {"a.py": SET_UP + LOOP + "    time.sleep(0); sys.exit()\n"})
    done = on_simulated_job(project, "--", "python", "a.py", SIMULATED_GPU_MS="0")
    assert (done.exit_code, "not-verified: no gain showed, but one sample is too few" in done.stdout) == (1, True)


@pytest.mark.slow
def test_a_busy_gpu_does_not_clear_it(tmp_path):
    write(tmp_path, {"bin/nvidia-smi": "#!/bin/sh\necho 97\n"})
    (tmp_path / "bin" / "nvidia-smi").chmod(0o755)
    (result,) = real_results(tmp_path, SET_UP + LOOP, env={**NO_WORK, "PATH": f"{tmp_path / 'bin'}:{NO_WORK['PATH']}"})
    assert (result["verdict"], "the GPU was busy" in result["reason"]) == ("not-verified", True)


@pytest.mark.skipif(not any(load.cpu_times(())), reason="the kernel doesn't report the CPU's load")
@pytest.mark.slow
def test_a_busy_cpu_does_not_clear_it(tmp_path):
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(cores)])  # so that one more process is enough
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as other:
        try:
            (result,) = real_results(tmp_path, SET_UP + LOOP, env=NO_WORK)
        finally:
            other.kill()
            os.sched_setaffinity(0, cores)
    assert (result["verdict"], "the CPU was busy" in result["reason"]) == ("not-verified", True)


def test_the_job_s_own_work_is_no_other_load():
    before, after = load.CpuTimes(total=100, busy=50, own=10), load.CpuTimes(total=260, busy=210, own=162)
    assert after.others_share_since(before) == 0.05


def test_each_unfinished_site_gets_its_share_of_the_time(tmp_path, monkeypatch):
    monkeypatch.setattr("time.time", lambda: 1000.0)
    save(str(tmp_path), Deadline(1060))
    job = Job(str(tmp_path), Plan([], "", "", {}, {1: Kind.INTERVAL, 2: Kind.WORKERS, 3: Kind.INTERVAL}, 120))
    Recorder(job, Samples(Kind.INTERVAL), "1", 1).save(State.DONE)
    assert job.share_ms() == 30_000


SLOW_SWEEP = f"""{SET_UP}
class Slow:
    def __len__(self):
        return 10**5
    def __getitem__(self, n):
        time.sleep({{}})
        return len(open(__file__).read())
started = time.monotonic()
loader = torch.utils.data.DataLoader(Slow())
assert time.monotonic() - started < 40, "the sweep left too little of the minute"
for _ in loader:
    began = time.time()
    net(rows)
    print(time.time() - began)
"""


def test_a_slow_sweep_leaves_the_timer_its_turn(tmp_path):
    program = SLOW_SWEEP.format("n % 16 == 0 if n else 13")  # each trial starts slowly
    loader, timer = results(tmp_path, program, "--verify-timeout", "60")
    assert (timer["verdict"], timer["reason"]) == ("confirmed", None)
    assert [each["best"] for each in loader["loaders"]] == [False, False]
    assert any("ran out of time" in note for note in loader["notes"])


def test_steps_too_slow_for_a_trial_ask_for_more_time(tmp_path):
    loader, timer = results(tmp_path, SLOW_SWEEP.format(7), "--verify-timeout", "60", "--", "python", "a.py")
    assert (timer["verdict"], loader["verdict"]) == ("confirmed", "not-verified")
    assert loader["reason"].endswith("before workers were tried; raise `--verify-timeout`")


def test_a_loader_that_is_measured_before_cuda_starts_names_the_gpu(tmp_path):
    program = """
import time, torch
class Slow:
    def __len__(self):
        return 10**5
    def __getitem__(self, n):
        time.sleep(0.1)
        return len(open(__file__).read())
for _ in torch.utils.data.DataLoader(Slow()):
    pass
"""
    assert [each["device"] for each in results(tmp_path, program)] == ["a simulated GPU"]


def test_the_work_between_two_events_is_kept(tmp_path):
    (result,) = results(tmp_path, EVENTS.format(model=NET), SIMULATED_GPU_MS="200")
    assert (result["verdict"], result["corrected_ms"] >= 200) == ("crashes", True)


def test_events_that_happen_to_have_finished_clear_nothing(tmp_path):
    (result,) = results(tmp_path, EVENTS.format(model=NET), SIMULATED_GPU_MS="0")
    assert (result["verdict"], "rule a race out" in result["reason"]) == ("not-verified", True)


@pytest.mark.parametrize(
    ("code", "program"),
    [
        ("TL103", EVENTS.format(model=ABSENT_NET)),
        (
            "TL104",
            "import time, absent\ntotal, began = 0, time.time()\nfor _ in range(99):\n"
            "    absent.work()\n    total += time.time() - began\nprint(total)\n",
        ),
    ],
)
def test_work_that_did_not_run_gives_no_verdict(tmp_path, code, program):
    (result,) = results(tmp_path, program, "--select", code)
    assert (result["verdict"], result["samples"]) == ("not-verified", 0)
    assert "needs the package `absent`" in result["reason"]


def test_the_work_that_a_timer_inherits_is_kept(tmp_path):
    program = SET_UP + "open('absent.txt')\nnet(rows)\nbegan = time.time()\ntorch.cuda.synchronize()\n"
    program += "rows.cpu()\nprint(time.time() - began)\n"
    assert [each["verdict"] for each in results(tmp_path, program, "--select", "TL102")] == ["confirmed"]
