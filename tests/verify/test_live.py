"""What `--verify -- COMMAND` finds by itself: mostly on the simulated clock, and in a few real jobs."""

import json
import os
import re

import pytest
from command_line import invoke, on_simulated_job
from support import LOOP, SET_UP, SIMULATED_GPU, run, snapshot, write

from torchlint.analysis.files import Project
from torchlint.analysis.running import call_on
from torchlint.analysis.timing.observed import watchable
from torchlint.engine import registry
from torchlint.engine.checking import Engine
from torchlint.engine.settings import Configuration
from torchlint.observations import Row, SlowLoader
from torchlint.rule import Finding, Severity, run_rule
from torchlint.verify.launch.stopping import Stopping
from torchlint.verify.runtime.experiments import sweeps
from torchlint.verify.runtime.experiments.variants import variant_of
from torchlint.verify.runtime.plan import Kind, Plan
from torchlint.verify.runtime.records import Heartbeat, Pace, State, Sweep

SLOW = """
import sys, time
import torch
from torch.utils.data import DataLoader

class Slow(torch.utils.data.Dataset):
    def __len__(self):
        return 100_000

    def __getitem__(self, index):
        time.sleep(0.08)
        return torch.zeros(4)

def train(loader):
    for batch in loader:
        time.sleep(0.005)
"""
HIDDEN = """
import importlib, sys, time
import torch

stage, rows = importlib.import_module(sys.argv[1]).made()
"""
STAGES = "import torch\ndef made():\n    return torch.nn.Linear(4, 4).cuda(), torch.rand(2, 4).cuda()\n"
TWO_RANKS = ("torchrun", "--standalone", "--nproc-per-node", "2", "a.py")
ONE_THREAD = {"OMP_NUM_THREADS": "1"}


def main(body):
    return SLOW + f'if __name__ == "__main__":\n    {body}\n'


def watched(folder, *command, flags=(), **options):
    done = on_simulated_job(folder, "--output-format", "json", *flags, ".", "--", *command, **options)
    assert done.exit_code in (0, 1), done.stderr
    return json.loads(done.stdout), done.stderr


def really_watched(folder, *command):
    done = run(folder, "--verify", "--output-format", "json", ".", "--", *command, env=ONE_THREAD)
    assert done.returncode in (0, 1), done.stderr
    return json.loads(done.stdout), done.stderr


def places(findings):
    return [(each["code"], each["filename"], each["location"]["row"]) for each in findings]


@pytest.mark.slow
def test_a_slow_loader_is_found_measured_and_fixed_with_the_measured_count(tmp_path):
    write(tmp_path, {"a.py": main("train(DataLoader(Slow(), num_workers=0))")})
    done = run(tmp_path, "--verify", "--fix", "--unsafe-fixes", ".", "--", "python", "a.py", env=ONE_THREAD)
    (count,) = re.findall(r"num_workers=(\d+)", (tmp_path / "a.py").read_text())
    assert f"trying {count} workers" in done.stderr and int(count) >= 2
    assert re.search(r"watching step \d+", done.stderr) and "fixed a.py:17:11: TL203 [confirmed" in done.stderr
    assert done.returncode == 0


def test_a_count_from_the_command_is_named_and_not_edited(tmp_path):
    before = snapshot(write(tmp_path, {"a.py": main("train(DataLoader(Slow(), num_workers=int(sys.argv[2])))")}))
    (found,), _ = watched(tmp_path, "python", "a.py", "--workers", "1")
    result = found["verification"]
    assert (found["code"], result["verdict"], found["fix"]) == ("TL210", "confirmed", None)
    assert found["help"] == f"pass `--workers {result['workers']}`"
    assert result["step_corrected_ms"] < 0.7 * result["step_as_written_ms"]
    assert result["corrected_ms"] < result["as_written_ms"]
    assert snapshot(tmp_path) == before


def test_a_library_s_loader_is_reported_at_the_call_and_kept_in_a_baseline(tmp_path):
    library = "from torch.utils.data import DataLoader\ndef fit(data, step, workers):\n"
    library += "    step(DataLoader(data, num_workers=workers))\n"
    program = main("import json, trainer\n    trainer.fit(Slow(), train, json.load(open(sys.argv[1]))['n_workers'])")
    project = write(tmp_path / "project", {"a.py": program, "run.json": '{"n_workers": 0}'})
    env = {"SIMULATED_PATH": str(write(tmp_path / "library", {"trainer.py": library}))}
    command = (".", "--", "python", "a.py", "run.json")
    (found,), _ = watched(project, *command[2:], **env)
    assert places([found]) == [("TL203", "a.py", 18)]
    assert found["help"] == f'set `"n_workers": {found["verification"]["workers"]}` in run.json'
    on_simulated_job(project, "--baseline", "b.json", "--write-baseline", *command, **env)
    invoke(project, "--baseline", "b.json", "--write-baseline")
    done = on_simulated_job(project, "--baseline", "b.json", *command, **env)
    assert (done.exit_code, "1 more in the baseline" in done.stdout) == (0, True)


def test_what_both_find_counts_once_against_the_baseline(tmp_path):
    write(tmp_path, {"a.py": SET_UP + LOOP})
    invoke(tmp_path, "--baseline", "b.json", "--write-baseline")
    done = on_simulated_job(tmp_path, "--baseline", "b.json", "--", "python", "a.py")
    assert (done.exit_code, "No findings in 1 file (1 more in the baseline)" in done.stdout) == (0, True)


def test_the_help_names_the_file_that_the_command_does(tmp_path, monkeypatch):
    program = """
        import sys, torch, transformers, yaml
        options = transformers.TrainingArguments(**yaml.safe_load(open(sys.argv[1])))
        trainer = transformers.Trainer(args=options, train_dataset=torch.load("rows.pt"))
        trainer.train()
    """
    files = {"a.py": program, "debug.yaml": "output_dir: a", "full.yaml": "output_dir: a\ndataloader_num_workers: 12"}
    monkeypatch.chdir(write(tmp_path, files))
    seen = SlowLoader(Row(tmp_path / "a.py", 4), "train", "transformers", 0, 8, 0.9, True, ("a.py", "debug.yaml"))
    (found,) = Engine(Configuration(is_isolated=True)).findings_for(seen)
    assert (found.site.start.row, found.fix) == (4, None)
    assert found.help.endswith("set `dataloader_num_workers: 8` in debug.yaml")


def test_what_reading_found_too_appears_once_with_the_job_s_gain(tmp_path):
    program = main("train(DataLoader(Slow()))").replace("time.sleep(0.08)", "time.sleep(0.08); torch.load('x.pt')")
    write(tmp_path, {"a.py": program.replace("    train(Data", "    torch.save(0, 'x.pt'); train(Data")})
    (found,), _ = watched(tmp_path, "python", "a.py")
    assert "for every sample" in found["message"]
    assert found["help"] == f"pass `num_workers={found['verification']['workers']}`"
    assert found["verification"]["step_as_written_ms"] > 80


@pytest.mark.slow
def test_ranks_stay_in_step_while_workers_are_tried(tmp_path):
    body = """torch.distributed.init_process_group("gloo")
    for epoch in range(1000):
        for batch in DataLoader(torch.utils.data.Subset(Slow(), range(40))):
            torch.distributed.all_reduce(batch)
        torch.distributed.barrier()"""
    write(tmp_path, {"a.py": main(body)})
    (found,), _ = really_watched(tmp_path, *TWO_RANKS)
    assert (found["code"], found["verification"]["verdict"]) == ("TL203", "confirmed")


ON_RANK_ONE = """torch.distributed.init_process_group("gloo")
    for batch in DataLoader(Slow() if torch.distributed.get_rank() else range(10**6)):
        torch.distributed.all_reduce(torch.zeros(1))
        time.sleep(0.02)"""


@pytest.mark.slow
def test_a_dataset_that_is_slow_on_rank_one_alone_is_found(tmp_path):
    (found,), said = really_watched(write(tmp_path, {"a.py": main(ON_RANK_ONE)}), *TWO_RANKS)
    assert (found["code"], found["verification"]["verdict"], "fine" in said) == ("TL203", "confirmed", False)
    assert "these are the times of rank 1 of 2" in found["verification"]["notes"]


def test_a_trial_counts_although_the_job_ends_within_it(tmp_path):
    write(tmp_path, {"a.py": main("train(DataLoader(torch.utils.data.Subset(Slow(), range(180))))")})
    (found,), _ = watched(tmp_path, "python", "a.py")
    assert found["verification"]["step_corrected_ms"] < found["verification"]["step_as_written_ms"] / 2


@pytest.mark.parametrize(("load", "own", "best"), [(0.15, 0.012, 12), (0.08, 0.008, 12), (0.08, 0.012, 8)])
def test_a_trial_leaves_batches_for_the_next_in_a_short_job(tmp_path, load, own, best):
    program = main("train(DataLoader(torch.utils.data.Subset(Slow(), range(200))))")
    write(tmp_path, {"a.py": program.replace("(0.08)", f"({load})").replace("(0.005)", f"({own})")})
    (found,), _ = watched(tmp_path, "python", "a.py")
    assert [each["workers"] for each in found["verification"]["loaders"] if each["best"]] == [best]


def test_a_stream_that_workers_would_repeat_gets_no_advice(tmp_path):
    program = (
        SLOW
        + """
class Stream(torch.utils.data.IterableDataset):
    def __iter__(self):
        for number in range(10**6):
            time.sleep(0.05)
            yield number
if __name__ == "__main__":
    train(DataLoader(Stream()))
"""
    )
    found, said = watched(write(tmp_path, {"a.py": program}), "python", "a.py")
    assert (found, "each worker would deliver the whole stream" in said) == ([], True)


def test_loading_that_hides_behind_the_gpu_is_no_finding(tmp_path):
    program = main("net = torch.nn.Linear(4, 4).cuda()\n    for batch in DataLoader(Slow()):\n        net(batch)")
    found, said = watched(write(tmp_path, {"a.py": program}), "python", "a.py", SIMULATED_GPU_MS="120")
    assert found == []
    assert re.search(r"Your step takes 120 ms.*\n.*1 loader is fine; no timer of the project ran", said)


def test_only_the_timers_that_stop_early_are_found(tmp_path):
    program = (
        HIDDEN
        + """
import contextlib, datetime
@contextlib.contextmanager
def section(name):
    began = datetime.datetime.now()
    yield
    print(name, datetime.datetime.now() - began)
started = end = time.time()
while True:
    before = time.perf_counter()
    stage(rows)
    print(time.perf_counter() - before)  # wrong
    torch.cuda.synchronize()
    with section("early"):  # wrong
        stage(rows)
    torch.cuda.synchronize()
    with section("awaited"):
        stage(rows)
        torch.cuda.synchronize()
    before = time.perf_counter()
    stage(rows)
    print(time.perf_counter() - before)  # torchlint: ignore[TL101]
    print("now", time.time(), "so far", time.time() - started, "lap", time.time() - end)
    if time.perf_counter() - before > 1000:
        break
    end = time.time()
    torch.cuda.synchronize()
"""
    )
    write(tmp_path, {"a.py": program, "stages.py": STAGES})
    found, said = watched(tmp_path, "python", "a.py", "stages")
    rows = [row for row, line in enumerate((tmp_path / "a.py").read_text().split("\n"), 1) if "# wrong" in line]
    assert places(found) == [("TL101", "a.py", row) for row in rows]
    assert all(each["verification"]["as_written_ms"] < 10 < each["verification"]["corrected_ms"] for each in found)
    assert {each["fix"]["applicability"] for each in found} == {"unsafe"}
    assert "1 timer is fine; no loader of the project ran" in said


def test_a_timer_that_runs_once_is_found_and_outlasts_another_fix(tmp_path):
    program = HIDDEN + "began = time.time()\nfor _ in range(5):\n    stage(rows)\nprint(time.time() - began)\n"
    program = "import torch\ndef unused():\n    return (torch.rand(2).cuda()\n        .cuda())\n" + program
    write(tmp_path, {"a.py": program, "stages.py": STAGES})
    found, _ = watched(tmp_path, "python", "a.py", "stages", flags=["--fix"])
    lines = (tmp_path / "a.py").read_text().splitlines()
    assert len(lines) < len(program.splitlines())
    assert places(found) == [("TL101", "a.py", len(lines))]


@pytest.mark.parametrize(
    ("program", "said"),
    [
        (None, "can't open file"),
        ("print('loading shards')\nraise ValueError('no such split')", "loading shards.*ValueError: no such split"),
        ("print(1)", "never imported torch"),
        ("import torch", "No loader of the project ran; timers weren't watched"),
    ],
)
@pytest.mark.slow
def test_a_job_with_nothing_to_show_says_why(tmp_path, program, said):
    write(tmp_path, {"a.py": program} if program else {})
    done = run(tmp_path, "--verify", ".", "--", "python", "a.py", env={"CUDA_VISIBLE_DEVICES": ""})
    assert (done.returncode, bool(re.search(said, done.stdout + done.stderr, re.DOTALL))) == (2, True)


def test_the_html_report_stands_by_itself(tmp_path):
    write(tmp_path, {"a.py": main("train(DataLoader(Slow(), num_workers=1))")})
    page = on_simulated_job(tmp_path, "--output-format", "html", ".", "--", "python", "a.py").stdout
    assert re.search(r"Command</dt><dd><code>python a.py</code>.*Date</dt><dd>\d{4}-", page)
    assert f"{os.cpu_count()} CPU cores" in page and "A step of the job" in page
    assert re.search(r"<del>-.*num_workers=1\)\)</del>\n<ins>\+.*num_workers=\d+", page)


@pytest.mark.parametrize(
    ("load", "own", "written", "expected"),
    [(360, 47, 0, 8), (350, 37, 1, 12), (3000, 150, 0, 16), (30, 40, 0, 1), (100, 45, 2, 3)],
)
def test_the_search_ends_at_the_fewest_workers_that_are_enough(load, own, written, expected):
    def pace(workers):
        step = max(own, load / workers) if workers else load + own
        return Pace(workers, False, [step], [step - own], 1 - own / step)

    sweep = Sweep(Kind.WORKERS, [pace(written)])
    while count := sweeps.next_count(sweep, 16):
        sweeps.add_pace(sweep, pace(count))
    assert (sweep.paces[sweep.best].workers, len(sweep.paces) <= 4) == (expected, True)


@pytest.mark.slow
def test_memory_does_not_grow_with_the_steps(tmp_path):
    program = """
import time, tracemalloc
import torch
def unreached():  # for which the run goes on longer
    began = time.time()
    torch.nn.Linear(4, 4).cuda()(None)
    return time.time() - began
torch.ones(1).cuda()
tracemalloc.start()
held = []
for step, _ in enumerate(torch.utils.data.DataLoader(range(10**6), batch_size=None)):
    began = time.time()
    torch.cuda.last = time.time() - began
    if step in (6_000, 18_000):
        held.append(tracemalloc.get_traced_memory()[0])
    if len(held) == 2:
        raise SystemExit(f"grew by {held[1] - held[0]}")
"""
    write(tmp_path, {"a.py": program})
    done = run(tmp_path, "--verify", "--select", "TL101,TL201", ".", "--", "python", "a.py", env=SIMULATED_GPU)
    assert int(re.search(r"grew by (-?\d+)", done.stderr)[1]) < 12_000  # a byte a step


@pytest.mark.slow
def test_odd_but_ordinary_code_runs_on_under_the_hooks(tmp_path):
    program = """
import time, torch
from torch.utils.data import DataLoader

class Forwarding(DataLoader):
    def _get_iterator(self):
        return ({"rows": batch} for batch in super()._get_iterator())

    def __getattr__(self, name):
        return getattr(self.dataset, name)

class Sparse(torch.utils.data.IterableDataset):
    def __len__(self):
        raise RuntimeError("unknown")

    def __iter__(self):
        for _ in range(130):
            time.sleep(0.02)
            yield torch.eye(2).to_sparse()

if __name__ == "__main__":
    for batch in Forwarding(Sparse(), batch_size=None):
        batch["rows"]
"""
    _, said = really_watched(write(tmp_path, {"a.py": program}), "python", "a.py")
    assert "trying 2 workers" in said and "fails" not in said


def test_a_trial_without_workers_drops_the_loader_s_timeout():
    import torch

    loader = torch.utils.data.DataLoader([7], num_workers=1, timeout=30)
    assert (list(variant_of(loader, 0, False)), variant_of(loader, 1, False).timeout) == ([7], 30)


def test_two_loaders_of_one_line_are_told_apart(tmp_path):
    body = "both = [DataLoader(each, num_workers=n) for each, n in ((range(9), 0), (Slow(), 1))]\n"
    body += "    train(both[0]), train(both[1])"
    found, _ = watched(write(tmp_path, {"a.py": main(body)}), "python", "a.py", flags=["--select", "TL2"])
    assert [each["code"] for each in found] == ["TL210"]


def test_only_what_may_be_a_reading_is_hooked(tmp_path):
    program = "import time\nstart = time.time()\nend = time.time()\nprint(end - start)\n"
    program += "def span(start, end):\n    return end - start\n"
    file = Project(tmp_path).file(write(tmp_path, {"a.py": program}) / "a.py")
    assert [each.span.start.row for each in watchable(file).minuends] == [4]


def test_a_long_set_up_is_not_taken_for_steps(monkeypatch):
    monkeypatch.setattr("time.time", lambda: 0.0)
    stopping, record = Stopping(Plan([], "", "", {}, {}, 120, hooks=["any"])), Sweep(Kind.WORKERS)
    record.state = State.ENOUGH
    stopping.update([record])
    assert [stopping.is_due(Heartbeat(at, True)) for at in range(60, 80)].index(True) == 14


def test_a_rule_may_name_its_observation_and_have_no_check(tmp_path, monkeypatch):
    def judge(module, seen):
        yield Finding(call_on(module.file.project, seen.site), f"{seen.workers} workers", help="made up")

    rules = (
        *registry.installed_rules(),
        run_rule("XX001", "made-up", Severity.NOTE, "torchlint.observations:SlowLoader")(judge),
    )
    monkeypatch.setattr(registry, "installed_rules", lambda: rules)
    write(tmp_path, {"a.py": main("train(DataLoader(Slow()))")})
    (found,), _ = watched(tmp_path, "python", "a.py", flags=["--select", "XX001", "--fail-on", "note"])
    assert (found["code"], found["message"], found["location"]["row"]) == ("XX001", "0 workers", 17)
