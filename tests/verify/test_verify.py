"""`--verify` end to end, with real torch on the CPU and a simulated launch queue."""

import json
import os
import re
import subprocess
import sys

import pytest
from command_line import invoke, on_simulated_job, simulated_results
from support import LOOP, SET_UP, SIMULATED_GPU, copy_case, environment, processes_in, run, snapshot, verify, write

from torchlint.verify.launch import gpus
from torchlint.verify.plan.machine import inspect_machine


def simulated(folder, files, *arguments):
    return simulated_results(write(folder, files), "--select", "TL101,TL301", *arguments)


def in_real_job(folder, files, *arguments):
    return verify(write(folder, files), "--select", "TL101,TL301", *arguments, env=SIMULATED_GPU)


def verdicts(results):
    return [each["verdict"] for each in results]


@pytest.mark.slow
def test_a_script_is_measured_stopped_early_and_left_unchanged(tmp_path):
    before = snapshot(write(tmp_path, {"a.py": SET_UP + "open('a.py', 'w')\n" + LOOP}))
    (result,) = in_real_job(tmp_path, {})
    assert (result["verdict"], result["reached_by"], result["samples"]) == ("confirmed", "snippet", 20)
    assert result["as_written_ms"] < 20 <= result["corrected_ms"]
    assert result["series_ms"][0] < result["series_ms"][-1]
    assert (snapshot(tmp_path), processes_in(tmp_path)) == (before, [])


def test_every_form_of_timer_is_measured_in_one_run(tmp_path):
    program = """
import contextlib, functools, timeit
@contextlib.contextmanager
def section():
    began = time.time()
    yield
    print(time.time() - began)
def timed(function):
    def wrapper():
        began = time.time()
        function()
        print(time.time() - began)
    return wrapper
def once(work):
    began = time.time()
    work()
    return time.time() - began
@timed
def step():
    net(rows)
print(timeit.timeit(lambda: net(rows), number=1))
for _ in range(10**6):
    with section():
        net(rows)
    step()
    print(once(lambda: net(rows)))
    first = time.time()
    net(rows)
    second = time.time()
    net(rows)
    print(f"{second - first} {time.time() - first}")
"""
    done = on_simulated_job(write(tmp_path, {"a.py": SET_UP + program}), "--select", "TL101", "--output-format", "json")
    results = [each["verification"] for each in json.loads(done.stdout)]
    assert verdicts(results) == ["confirmed"] * 6
    assert [each["corrected_ms"] >= 40 for each in results] == [False] * 5 + [True]
    assert done.stderr.count("running ") == 1


def test_an_expression_s_operands_are_evaluated_once(tmp_path):
    program = "made = []\ndef make():\n    made.append(0)\n    assert len(made) == step + 1\n    return torch.rand(9)\n"
    program += "for step in range(99):\n    x = make().to(\n        torch.half\n    ).cuda()\n"
    (result,) = simulated(tmp_path, {"a.py": SET_UP + program})
    assert result["samples"] == 40


def test_functions_alone_with_a_stand_in_a_given_and_neither(tmp_path):
    program = """
        import time
        import not_installed
        import torch
        def guessed(rows):
            net = torch.nn.Linear(4, 4).cuda()
            net.load_state_dict(torch.load("absent.pt"))
            began = time.time()
            net(rows.cuda(non_blocking=True))
            return time.time() - began
        def given(net, rows):
            # torchlint: given net = torch.nn.Linear(4, 4); rows = torch.rand(2, 4)
            net.cuda()
            began = time.time()
            net(rows)
            return time.time() - began
        def impossible(path):
            net = torch.jit.load(path).cuda()
            began = time.time()
            net(torch.rand(4))
            return time.time() - began
    """
    guessed, given, impossible = simulated(tmp_path, {"a.py": program})
    assert verdicts([guessed, given, impossible]) == ["confirmed", "confirmed", "not-verified"]
    assert ["absent.pt" in guessed["stand_ins"][0], "(4096, 4)" in guessed["stand_ins"][1]] == [True, True]
    assert given["stand_ins"] == []
    assert "needs `path`" in impossible["reason"] and "given path = ..." in impossible["reason"]


def test_a_script_without_its_data_is_reached_through_its_caller(tmp_path):
    files = {
        "engine.py": """
            import time
            def evaluate(net, batches):
                for rows, _ in batches:
                    rows = rows.cuda()
                    began = time.time()
                    net(rows)
                    print(time.time() - began)
        """,
        "main.py": """
            import pickle, time, torch
            from engine import evaluate
            def main():
                batches = pickle.load(open("absent.pkl", "rb"))
                time.sleep(1000)
                net = torch.nn.Linear(6, 4)
                net.cuda()
                evaluate(net, batches)
            if __name__ == "__main__":
                main()
        """,
    }
    (result,) = simulated(tmp_path, files)
    assert (result["verdict"], "(4096, 6)" in result["stand_ins"][-1]) == ("confirmed", True)


def test_missing_labels_and_masks_get_stand_ins(tmp_path):
    program = """
        import time, torch
        def step(rows, labels, mask):
            net = torch.nn.Linear(4, 4).cuda()
            began = time.time()
            torch.nn.functional.cross_entropy(net(rows)[mask], labels[mask]).backward()
            return time.time() - began
    """
    (result,) = simulated(tmp_path, {"a.py": program})
    assert (result["verdict"], len(result["stand_ins"])) == ("confirmed", 3)


def test_a_fragment_names_what_it_lacks_and_runs_once_that_is_given(tmp_path):
    path = copy_case("unsynchronized_timer/pasted_fragment.py", tmp_path) / "pasted_fragment.py"
    assert "nothing defines `held_out`, `net`" in simulated(tmp_path, {})[0]["reason"]
    path.write_text(
        "# torchlint: given net = torch.nn.Linear(4, 4).cuda(); held_out = torch.rand(200, 4)\n" + path.read_text()
    )
    assert verdicts(simulated(tmp_path, {})) == ["confirmed"]


def test_missing_arguments_are_named(tmp_path):
    (result,) = simulated(copy_case("unsynchronized_timer/needs_arguments", tmp_path), {})
    assert "lacks the arguments --width, --rows" in result["reason"]


@pytest.mark.parametrize("launcher", [("python", "-m", "job.train"), ("./entry",)])
@pytest.mark.slow
def test_by_command_with_a_site_that_is_never_reached(tmp_path, launcher):
    unreached = "def other():\n    t = time.time()\n    net(rows)\n    return time.time() - t\n"
    entry = f"#!{sys.executable}\nimport job.train\n"
    write(
        tmp_path,
        {"job/__init__.py": "", "job/train.py": SET_UP + unreached + LOOP.replace("10**6", "30"), "entry": entry},
    )
    (tmp_path / "entry").chmod(0o755)
    other, loop = in_real_job(tmp_path, {}, "--", *launcher)
    assert (loop["verdict"], loop["reached_by"]) == ("confirmed", "command")
    assert "never reached it" in other["reason"]


@pytest.mark.parametrize("start_method", ["fork", "forkserver"])
@pytest.mark.slow
def test_code_in_a_loader_s_worker_is_measured(tmp_path, start_method):
    program = f"""
class Frames:
    def __len__(self):
        return 10**6
    def __getitem__(self, n):
        return torch.rand(4).clone().to("cpu").to(torch.half)
if __name__ == "__main__":
    net = torch.nn.Linear(4, 4).cuda()
    for _ in torch.utils.data.DataLoader(Frames(), num_workers=2, multiprocessing_context={start_method!r}):
        pass
"""
    (result,) = in_real_job(tmp_path, {"a.py": "import torch" + program}, "--ignore", "TL101", "--", "python", "a.py")
    assert (result["samples"], processes_in(tmp_path)) == (40, [])


@pytest.mark.parametrize(
    ("ending", "is_forked"),
    [
        ("load()", True),
        ('if __name__ == "__main__":\n    load()', False),
        ("", True),
    ],
    ids=["no guard", "guarded", "function alone"],
)
@pytest.mark.slow
def test_a_sweep_never_runs_the_script_again_in_its_workers(tmp_path, ending, is_forked):
    program = """
import multiprocessing, time, torch
multiprocessing.set_start_method("forkserver", force=True)  # the default from Python 3.14
class Slow:
    def __len__(self):
        return 10**5
    def __getitem__(self, n):
        time.sleep(0.05)
        return len(open(__file__).read())
def load():
    for _ in torch.utils.data.DataLoader(Slow()):
        pass
"""
    (result,) = verify(write(tmp_path, {"a.py": program + ending}))
    assert result["verdict"] == "confirmed"
    assert any("were forked" in note for note in result["notes"]) == is_forked


@pytest.mark.slow
def test_two_ranks_neither_deadlock_nor_report_twice(tmp_path):
    loop = LOOP + "    torch.distributed.all_reduce(rows)\n"
    files = {"a.py": SET_UP + "torch.distributed.init_process_group('gloo')\n" + loop}
    torchrun = (
        "torchrun",
        "--nproc-per-node",
        "2",
        "--rdzv-backend",
        "c10d",
        "--rdzv-endpoint",
        "127.0.0.1:0",
        "--local-addr",
        "127.0.0.1",
    )
    (result,) = in_real_job(tmp_path, files, "--", *torchrun, "a.py")
    assert (result["verdict"], result["samples"], processes_in(tmp_path)) == ("confirmed", 20, [])


def test_without_a_gpu_only_the_loader_is_measured(tmp_path):
    dataset = """
        import time, torch
        class Slow:
            def __len__(self):
                return 400
            def __getitem__(self, n):
                time.sleep(0.1)
                return len(open(__file__).read())
        for _ in torch.utils.data.DataLoader(Slow()):
            pass
    """
    write(tmp_path, {"a.py": SET_UP + LOOP, "b.py": dataset})
    timer, loader = simulated_results(tmp_path, has_gpu=False)
    assert timer["reason"] == "no CUDA device"
    assert (loader["verdict"], loader["as_written_ms"] >= 100) == ("confirmed", True)
    assert [each["workers"] > 0 for each in loader["loaders"] if each["best"]] == [True]


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (("--python", "absent"), "neither an interpreter"),
        (("--device", "gpu"), "cuda:N"),
        (("--", "pyton", "a.py"), "can't start `pyton`: no such command; did you mean `python`?"),
        (("--select", "TL301", "--", "pyton", "a.py"), "can't start `pyton`"),
        (("--", "./a.py"), "which isn't executable; try `-- python ./a.py`"),
        (("--verify-allow-write", "absent"), "'absent' does not exist"),
        (("--verify-allow-network", "https://host/path"), "it takes no URL"),
        (("--device", "cuda:99"), "no device"),
    ],
)
def test_bad_usage_is_named(tmp_path, arguments, said):
    done = invoke(write(tmp_path, {"a.py": SET_UP + LOOP}), "--verify", *arguments, env={"PATH": environment()["PATH"]})
    assert (done.exit_code, said in done.stderr) == (2, True)


@pytest.mark.parametrize(
    ("build", "gpu"), [("cuda = hip = None", None), ("cuda, hip = None, '7'", "torch's"), ("", "torch's")]
)
def test_torch_is_imported_to_find_a_gpu_unless_it_is_built_for_none(tmp_path, build, gpu):
    library = 'class cuda:\n    device_count, get_device_name = lambda: 1, lambda: "torch\'s"\n'
    write(tmp_path, {"torch/__init__.py": library, "torch/version.py": build})
    assert gpus.ask(sys.executable, {**os.environ, "PYTHONPATH": str(tmp_path)})[1:] == (gpu, None)


@pytest.mark.parametrize(
    ("visible", "expected"),
    [({}, {"CUDA": "1"}), ({"CUDA": "4,5"}, {"CUDA": "5"}), ({"HIP": "2,3"}, {"CUDA": "1", "HIP": "3"})],
)
def test_the_chosen_device_is_the_only_one_under_each_variable(monkeypatch, visible, expected):
    monkeypatch.setattr(os, "environ", {f"{name}_VISIBLE_DEVICES": value for name, value in visible.items()})
    monkeypatch.setattr(gpus, "ask", lambda *_: gpus.Answer([3, 12], "a GPU"))
    found = inspect_machine(None, "cuda:1", []).environment
    assert found == {f"{name}_VISIBLE_DEVICES": value for name, value in expected.items()}


@pytest.mark.slow
def test_a_saved_snippet_runs_without_torchlint_after_the_project_has_moved(tmp_path):
    project = write(tmp_path / "project", {"a.py": SET_UP + "'''\\\\n'''\n" + LOOP})
    page = run(project, "--verify", "--save-snippets", "kept", "--output-format", "html", env=SIMULATED_GPU).stdout
    assert (page.count("<figure"), re.search(r"src=|href=|<script", page)) == (2, None)
    snippet, archive = sorted((project.rename(tmp_path / "moved") / "kept").iterdir())
    write(tmp_path / "blocked", {"torchlint.py": "raise ImportError"})
    env = environment({"PYTHONPATH": f"{tmp_path / 'blocked'}:{SIMULATED_GPU['PYTHONPATH']}"})
    printed = subprocess.run([sys.executable, snippet], env=env, capture_output=True, text=True, check=True).stdout
    assert "confirmed on a simulated GPU" in printed and "the work takes" in printed
    assert "    began = (_torchlint_.start(1) or time.time())\n" in snippet.read_text()
    archive.unlink()
    assert "copy it along" in subprocess.run([sys.executable, snippet], capture_output=True, text=True).stderr


def test_a_saved_script_is_short_however_much_it_measures(tmp_path):
    chains = "torch.rand(2).clone().to(torch.half).cuda()\n" * 250
    write(tmp_path, {"a.py": SET_UP + LOOP.replace("10**6", "9") + "sys.exit()\n" + chains})
    on_simulated_job(tmp_path, "--save-snippets", "kept", "--", "python", "a.py")
    script, archive = sorted((tmp_path / "kept").iterdir())
    lines = script.read_text().splitlines()
    assert (len(lines) < 200, "# and 191 more" in lines, archive.suffix) == (True, True, ".zip")


def test_a_timer_that_its_script_runs_only_once_is_repeated(tmp_path):
    (result,) = simulated(tmp_path, {"a.py": SET_UP + "began = time.time()\nnet(rows)\nprint(time.time() - began)\n"})
    assert (result["verdict"], result["samples"], result["stand_ins"]) == ("confirmed", 20, [])


@pytest.mark.parametrize("program", ["python", sys.executable, "./job.sh"])
def test_a_command_without_verify_is_a_usage_error(tmp_path, program):
    write(tmp_path, {"a.py": "", "job.sh": "#!/bin/sh\n"})
    (tmp_path / "job.sh").chmod(0o755)
    done = run(tmp_path, ".", "--", program, "a.py")
    assert (done.returncode, "is a command, which needs `--verify`" in done.stderr) == (2, True)


def test_an_executable_script_after_two_dashes_is_still_a_path(tmp_path):
    write(tmp_path, {"train": "#!/usr/bin/env python\n" + SET_UP + LOOP})
    (tmp_path / "train").chmod(0o755)
    assert "TL101" in run(tmp_path, "--", "./train").stdout


def test_a_script_in_a_package_is_run_as_a_module(tmp_path):
    files = {"job/__init__.py": "", "job/sizes.py": "", "job/train.py": "from . import sizes\n" + SET_UP + LOOP}
    done = on_simulated_job(write(tmp_path, files))
    assert ("confirmed on" in done.stdout, done.stderr.count("running ")) == (True, 1)
