"""`--verify` on a real GPU. Run with `pytest -m gpu -s` to see the figures."""

import json
import math
import os
import re
import runpy
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from notebooks import notebook
from support import FIXTURES, ROOT, copy_case, environment, processes_in, run, snapshot, verify, write

from torchlint.engine.registry import installed_rules

pytestmark = pytest.mark.gpu

REPEATS = int(os.environ.get("TORCHLINT_GPU_REPEATS", "5"))
ARGUMENTS = ("run.py", "--width", "4096", "--rows", "8192")


def rays_step(torch):
    program = runpy.run_path(str(FIXTURES / "unsynchronized_timer" / "resident_rays.py"))
    field, error = program["Field"]().cuda(), program["ColourError"]()
    batch = {key: value[None] for key, value in program["RayChunks"](1)[0].items()}
    adam = torch.optim.Adam(field.parameters())
    return lambda: (adam.zero_grad(), error(batch, field(batch))["total"].backward(), adam.step())


def forward(torch, net, *shape, grad=False):
    net, rows = net.cuda(), torch.rand(*shape, device="cuda")
    return (lambda: net(rows)) if grad else torch.no_grad()(lambda: net(rows))


def scorer_call(torch):
    layers = [each for _ in range(11) for each in (torch.nn.Linear(1024, 1024), torch.nn.GELU())]
    return forward(torch, torch.nn.Sequential(*layers), 65536, 1024)


def checkpointed_step(torch):
    net = torch.nn.Sequential(torch.nn.Linear(4096, 4096), torch.nn.ReLU(), torch.nn.Linear(4096, 4096)).cuda()
    sgd, rows = torch.optim.SGD(net.parameters(), lr=1e-3), torch.rand(8192, 4096, device="cuda")
    return lambda: (sgd.zero_grad(), net(rows).square().mean().backward(), sgd.step())


def encoder_call(torch):
    encoder = runpy.run_path(str(FIXTURES / "unsynchronized_timer" / "library_only" / "encoder.py"))["Encoder"]
    return forward(torch, encoder(128), 32, 3, 224, 224)


def wide_forward(torch):
    return forward(torch, torch.nn.Sequential(*[torch.nn.Linear(4096, 4096) for _ in range(6)]), 8192, 4096, grad=True)


def independent_ms(make_work):
    import torch
    from torch.utils.benchmark import Timer

    work = make_work(torch)
    work()
    median = Timer("work()", globals={"work": work}).blocked_autorange(min_run_time=1).median * 1000
    del work
    torch.cuda.empty_cache()
    return median


def measured(folder, *arguments):
    began = time.monotonic()
    results = verify(folder, *arguments)
    for each in results:
        figures = f"{each['as_written_ms']} against {each['corrected_ms']} ms, {each['samples']} samples"
        print(f"\n  {each['verdict']}: {figures} ({time.monotonic() - began:.0f} s) {each['reason'] or ''}", end="")
    return results


@pytest.mark.parametrize(
    ("case", "arguments", "timers", "work"),
    [
        ("unsynchronized_timer/resident_rays.py", (), [0], rays_step),
        ("unsynchronized_timer/forward_latency.py", (), [0, 1], scorer_call),
        ("unsynchronized_timer/keeps_checkpoint.py", (), [0], checkpointed_step),
        ("unsynchronized_timer/library_only", (), [0], encoder_call),
        ("unsynchronized_timer/needs_arguments", ("--", "python", *ARGUMENTS), [0], wide_forward),
    ],
)
def test_true_durations_agree_with_an_independent_measurement(tmp_path, case, arguments, timers, work):
    copy_case(case, tmp_path)
    for path in tmp_path.glob("latency.py"):  # only the function with given inputs has a known size
        first, given, last = path.read_text().split("- tick")[:3]
        path.write_text(f"{first}- tick  # torchlint: ignore{given}- tick{last}- tick  # torchlint: ignore\n")
    expected = independent_ms(work)
    print(f"\n{case}: torch.utils.benchmark gives {expected:.4g} ms", end="")
    for _ in range(REPEATS):
        results = measured(tmp_path, "--select", "TL101", *arguments)
        for result in (results[at] for at in timers):
            assert result["verdict"] == "confirmed"
            assert result["corrected_ms"] == pytest.approx(expected, rel=0.1)
            assert result["as_written_ms"] < expected / 3
            assert len(result["series_ms"]) >= 5


@pytest.mark.parametrize(
    ("case", "command", "reads", "timers", "work"),
    [
        ("unsynchronized_timer/resident_rays.py", ["resident_rays.py"], 40, 1, rays_step),
        ("unsynchronized_timer/forward_latency.py", ["forward_latency.py"], 480, 2, scorer_call),
        ("unsynchronized_timer/keeps_checkpoint.py", ["keeps_checkpoint.py"], 20, 1, checkpointed_step),
        ("unsynchronized_timer/needs_arguments", ARGUMENTS, 40, 1, wide_forward),
    ],
)
def test_a_fixed_timer_agrees_with_an_independent_measurement(tmp_path, case, command, reads, timers, work):
    assert run(copy_case(case, tmp_path), "--select", "TL101", "--fix", "--unsafe-fixes").returncode == 0
    options = {"cwd": tmp_path, "env": environment({"READS": str(reads)}), "capture_output": True, "check": True}
    printed = subprocess.run([sys.executable, ROOT / "tests" / "readings.py", *command], **options).stdout
    readings, expected = json.loads(printed.splitlines()[-1]), independent_ms(work)
    print(f"\n  {case}: {[round(each, 2) for each in readings]} against {expected:.4g} ms", end="")
    assert sum(each == pytest.approx(expected, rel=0.1) for each in readings) == timers


def test_launch_bound_work_shows_no_difference(tmp_path):
    copy_case("unsynchronized_timer/launch_bound.py", tmp_path)
    assert [measured(tmp_path)[0]["verdict"] for _ in range(REPEATS)] == ["no-difference"] * REPEATS


def test_collating_on_the_gpu_crashes_in_workers(tmp_path):
    (result,) = measured(copy_case("cuda_in_collate/volumes_in_collate.py", tmp_path), "--select", "TL201")
    assert result["verdict"] == "crashes"
    assert "Cannot re-initialize CUDA in forked subprocess" in result["reason"]
    assert result["corrected_ms"] > 0


def test_pinning_a_gpu_batch_crashes(tmp_path):
    (result,) = measured(copy_case("cuda_in_collate/collate_method_pinned_bad.py", tmp_path), "--select", "TL201")
    assert (result["verdict"], "cannot pin" in result["reason"]) == ("crashes", True)


@pytest.mark.parametrize("batches", [200, 2000])
def test_workers_are_swept(tmp_path, batches):
    dataset = copy_case("heavy_dataset_no_workers/photo_classifier", tmp_path) / "photos.py"
    dataset.write_text(dataset.read_text().replace("] * 100", f"] * {batches // 2}"))
    (result,) = measured(tmp_path, "--select", "TL203")
    print([(each["workers"], each["step_ms"], each["best"]) for each in result["loaders"]], result["notes"])
    assert result["verdict"] == "confirmed"
    assert result["loaders"][0]["workers"] == 0
    # How many trials the search takes depends on the host, and 200 batches hold only two.
    has_ended_early = batches == 200 and "the run ended before every promising setting was tried" in result["notes"]
    assert [each["workers"] > 0 for each in result["loaders"] if each["best"]] == ([] if has_ended_early else [True])
    assert result["step_corrected_ms"] < result["step_as_written_ms"] / 2


@pytest.mark.parametrize("start_method", ["fork", "forkserver"])
def test_a_chain_in_a_worker_is_measured_after_cuda_is_set_up(tmp_path, start_method):
    program = f"""
        import torch
        class Frames:
            def __len__(self):
                return 10**6
            def __getitem__(self, n):
                return torch.rand(3, 256, 256).clone().to("cpu").to(torch.half)
        if __name__ == "__main__":
            torch.zeros(1, device="cuda")
            for batch in torch.utils.data.DataLoader(Frames(), num_workers=2, multiprocessing_context={start_method!r}):
                batch.cuda()
    """
    (result,) = verify(write(tmp_path, {"a.py": program}), "--select", "TL301", "--", sys.executable, "a.py")
    assert (result["samples"], "NVIDIA" in result["device"], processes_in(tmp_path)) == (40, True, [])


def test_workers_added_to_an_unguarded_script_are_forked_after_cuda_is_set_up(tmp_path):
    program = """
        import multiprocessing, time, torch
        multiprocessing.set_start_method("forkserver", force=True)
        class Slow:
            def __len__(self):
                return 10**5
            def __getitem__(self, n):
                time.sleep(0.02)
                return len(open(__file__).read())
        torch.zeros(1, device="cuda")
        for batch in torch.utils.data.DataLoader(Slow()):
            batch.cuda()
    """
    (result,) = verify(write(tmp_path, {"a.py": program}), "--select", "TL203")
    assert result["verdict"] == "confirmed"
    assert any("were forked" in note for note in result["notes"])


def test_a_chain_across_statements_is_measured(tmp_path):
    (result,) = measured(copy_case("chained_to/trajectory_targets.py", tmp_path), "--select", "TL301")
    assert result["verdict"] in ("confirmed", "no-difference", "fix-is-slower")
    assert result["samples"] >= 7


def test_the_advised_merge_is_not_slower_on_pinned_bytes(tmp_path):
    before = snapshot(copy_case("chained_to/byte_frames.py", tmp_path))
    results = measured(tmp_path, "--select", "TL301")
    assert [each["verdict"] in ("confirmed", "no-difference") for each in results] == [True, True]
    assert [each["stand_ins"] for each in results] == [[], []]
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize("arguments", [(), ("--", "python", "keeps_checkpoint.py")])
def test_checkpoints_and_logs_survive(tmp_path, arguments):
    copy_case("unsynchronized_timer/keeps_checkpoint.py", tmp_path)
    before = snapshot(write(tmp_path, {"best.pt": b"weights", "metrics.log": b"log", "runs/1/events": b"events"}))
    assert [each["verdict"] for each in measured(tmp_path, "--select", "TL101", *arguments)] == ["confirmed"]
    assert snapshot(tmp_path) == before


def test_functions_that_nothing_calls(tmp_path):
    guessed, given, impossible = measured(copy_case("unsynchronized_timer/library_only", tmp_path), "--select", "TL101")
    assert (guessed["verdict"], "`pictures`" in guessed["stand_ins"][0]) == ("confirmed", True)
    assert (given["verdict"], given["stand_ins"]) == ("confirmed", [])
    assert (impossible["verdict"], "`path`" in impossible["reason"]) == ("not-verified", True)


def test_under_torchrun(tmp_path):
    copy_case("unsynchronized_timer/needs_arguments", tmp_path)
    launcher = ("torchrun", "--nproc-per-node", "1")
    (result,) = measured(tmp_path, "--select", "TL101", "--device", "cuda:0", "--", *launcher, *ARGUMENTS)
    assert (result["verdict"], result["reached_by"]) == ("confirmed", "command")
    assert processes_in(tmp_path) == []


def test_what_cannot_be_run_says_why(tmp_path):
    cases = {
        "unsynchronized_timer/needs_arguments": "--width, --rows",
        "unsynchronized_timer/never_returns.py": "time limit",
        "unsynchronized_timer/pasted_fragment.py": "`held_out`, `net`",
        "chained_to/pasted_chain.py": "`planner`",
        "cuda_in_collate/pasted_collate.py": "`self`",
        "heavy_dataset_no_workers/pasted_loader.py": "`PortraitSet`",
    }

    def check(case):
        folder = copy_case(case, tmp_path / case)
        limit = ("--verify-timeout", "10") * ("never" in case)
        (result,) = measured(folder, "--select", "TL101,TL201,TL203,TL301", *limit)
        assert (result["verdict"], cases[case] in result["reason"]) == ("not-verified", True)
        assert processes_in(folder) == []

    with ThreadPoolExecutor() as pool:
        list(pool.map(check, cases))


def test_code_compared_with_itself_shows_no_difference():
    import torch

    from torchlint.verify.diagnose.verdicts import judge
    from torchlint.verify.recording import Recording
    from torchlint.verify.runtime.experiments.expression import interleaved
    from torchlint.verify.runtime.plan import Kind
    from torchlint.verify.runtime.records import Samples

    verdicts = []
    for trial in range(20):
        frames = torch.rand(64, 3, *(2 * [(8, 32, 112, 224)[trial % 4]]))
        frames.cuda()
        first, second = interleaved(*2 * [lambda frames=frames: frames.to("cuda").to(torch.float16)], math.inf)
        verdicts.append(str(judge(Samples(Kind.EXPRESSION, first, second, steps=[1.0]), Recording()).verdict))
    print(f"\n  no-difference in {verdicts.count('no-difference')} of 20", end="")
    assert verdicts.count("no-difference") >= 19


def test_a_saved_snippet_runs_without_torchlint(tmp_path):
    project = copy_case("unsynchronized_timer/forward_latency.py", tmp_path / "project")
    report = run(project, "--verify", "--select", "TL101", "--save-snippets", "snippets").stdout
    (snippet,) = (project / "snippets").glob("*.py")
    assert len(snippet.read_text().splitlines()) < 200
    write(tmp_path / "blocked", {"torchlint.py": "raise ImportError", "libcst.py": "raise ImportError"})
    env = {**environment(), "PYTHONPATH": str(tmp_path / "blocked")}
    printed = subprocess.run([sys.executable, snippet], env=env, capture_output=True, text=True, check=True).stdout
    print(f"\n{printed}", end="")
    figures = [[float(ms) for ms in re.findall(r"the work takes +([\d.]+) ms", text)] for text in (report, printed)]
    assert printed.count("confirmed on") == 2
    assert figures[1] == pytest.approx(figures[0], rel=0.1)


def test_a_notebook_s_magic_is_measured(tmp_path):
    set_up = 'import torch\nnet = torch.nn.Linear(4096, 4096).cuda()\nrows = torch.rand(16384, 4096, device="cuda")'
    write(tmp_path, {"a.ipynb": notebook(set_up, "%time scores = net(rows)", "%%time\nnet(rows)")})
    assert [each["verdict"] for each in measured(tmp_path, "--select", "TL101")] == ["confirmed"] * 2


@pytest.mark.parametrize(
    "rule", [each for each in installed_rules() if "benchmarks/effects.py" in each.page], ids=lambda r: r.code
)
def test_a_rule_s_example_gets_a_measured_verdict(rule):
    done = subprocess.run(
        [sys.executable, ROOT / "benchmarks" / "effects.py", rule.code],
        env=environment(),
        capture_output=True,
        text=True,
    )
    print(f"\n{done.stdout}", end="")
    assert (done.returncode, done.stdout.startswith(rule.code)) == (0, True)
