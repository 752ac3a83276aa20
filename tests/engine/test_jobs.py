"""Checking in several processes, and what a failing rule or process costs."""

import faulthandler
import os
import resource
import signal
import sys

import pytest
from command_line import CHAIN, findings, install_rule, invoke
from support import FIXTURES, write

from torchlint.engine import scheduling
from torchlint.rule import Finding

needs_fork = pytest.mark.skipif(not scheduling.CAN_FORK, reason="only a forked worker inherits the test's rule")


@pytest.fixture
def every_file_is_worth_a_worker(monkeypatch):
    monkeypatch.setattr(scheduling, "BYTES_FOR_A_WORKER", 1)


def test_processes_are_used_only_when_the_work_repays_them(tmp_path):
    names = [f"{folder}/{number}.py" for folder in "ab" for number in range(4)]
    write(tmp_path, dict.fromkeys(names, "#" * (scheduling.BYTES_FOR_A_WORKER // 4)))
    paths = [tmp_path / name for name in names]
    assert [list(each) for each in scheduling.shares(paths, 8)] == [paths[:4], paths[4:]]
    assert [len(scheduling.shares(*each)) for each in ((paths[:7], 8), (paths, 1), ([], 8))] == [1, 1, 0]


@pytest.mark.parametrize("can_fork", {scheduling.CAN_FORK, False})
def test_the_report_is_the_same_from_several_processes(tmp_path, monkeypatch, every_file_is_worth_a_worker, can_fork):
    source = FIXTURES / "cuda_in_collate"
    write(tmp_path, {path.relative_to(source): path.read_bytes() for path in source.rglob("*.py")})
    monkeypatch.setattr(scheduling, "CAN_FORK", can_fork)
    alone = findings(tmp_path, "--jobs", "1")
    assert (len(alone) > 5, findings(tmp_path, "--jobs", "2")) == (True, alone)


@needs_fork
def test_each_process_starts_on_its_own_run_of_files(tmp_path, monkeypatch, every_file_is_worth_a_worker):
    def name_the_process(module):
        return [Finding(site, str(os.getpid()), help="none") for site in module.scope.calls_named(["f"])]

    install_rule(monkeypatch, name_the_process)
    found = findings(write(tmp_path, {f"{number}.py": "f()\n" for number in range(9)}), "--jobs", "3")
    processes = [each["message"] for each in found]
    assert (len(processes), len(set(processes[::3]) - {str(os.getpid())})) == (9, 3)


def segfault(module):
    faulthandler.disable()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    signal.raise_signal(signal.SIGSEGV)  # in this thread; sent to the process, it could arrive a file later


def fail_to_pickle(module):
    return [Finding(site, "", help="", probe=lambda: None) for site in module.scope.calls_named(["trouble"])]


@needs_fork
@pytest.mark.parametrize("jobs", [1, 2])
@pytest.mark.parametrize(
    ("check", "said"),
    [
        (lambda module: {}["key"], "KeyError('key') at test_jobs.py"),
        (lambda module: sys.exit(0), "SystemExit"),
        (lambda module: os._exit(3), "its process exited with 3"),
        (lambda module: os.kill(os.getpid(), signal.SIGKILL), "its process was killed (Killed)"),
        (segfault, "its process was killed (Segmentation fault)"),
        (fail_to_pickle, "local object"),
    ],
)
def test_a_failure_costs_one_file_names_it_and_exits_2(
    tmp_path, monkeypatch, every_file_is_worth_a_worker, jobs, check, said
):
    install_rule(monkeypatch, check, trigger="trouble")
    files = {f"{name}.py": CHAIN + "trouble()\n" * (name in "be") for name in "abcde"}
    done = invoke(write(tmp_path, files), "--jobs", jobs, "--select", "TL301,XX", "--output-format", "concise", "-q")
    assert (done.exit_code, [line[:4] for line in done.stdout.splitlines()]) == (2, ["a.py", "c.py", "d.py"])
    first, second = done.stderr.splitlines()
    assert ("b.py: " in first, "e.py: " in second, said in first) == (True, True, True)


def test_a_trigger_that_raises_names_its_rule(tmp_path, monkeypatch):
    install_rule(monkeypatch, lambda module: (), trigger="never")
    monkeypatch.setattr(
        "torchlint.engine.checker.Checker._is_triggered", lambda self, rule: rule.code == "XX001" and 1 / 0
    )
    done = invoke(write(tmp_path, {"a.py": ""}))
    assert (done.exit_code, "internal error in XX001 while checking" in done.stderr) == (2, True)
