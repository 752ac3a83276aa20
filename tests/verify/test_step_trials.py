"""Corrections that are tried on the running job, on the simulated GPU."""

import re
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from step_jobs import HEAD, Report, about
from support import SIMULATED_GPU, environment, run, write

from torchlint.verify.runtime.records import State
from torchlint.verify.runtime.step.ledger import Ledger
from torchlint.verify.runtime.storing import loads

ON_THE_CPU = "import time, torch\nfrom torch.utils.data import DataLoader\nnet = torch.nn.Linear(4, 4)\n"
SAMPLES = """
    class Samples(torch.utils.data.Dataset):
        def __init__(self, seconds, count=10**6):
            self.seconds, self.count = seconds, count

        def __len__(self):
            return self.count

        def __getitem__(self, index):
            time.sleep(self.seconds)  # sample
            return torch.ones(4)
"""


def test_uploads_are_tried_pinned_and_fixed(tmp_path):
    body = """
    data = torch.utils.data.TensorDataset(torch.ones(1, 1_000_000).expand(10**6, -1))
    for (batch,) in DataLoader(data, num_workers=4):  # loader
        train(batch.to("cuda")[:, :4])  # upload
    """
    report = Report(tmp_path, body)
    assert report.found == [("TL403", "upload")] and report.named("TL403") >= set(report.marked("loader"))
    assert (report.job["step_ms"], report.job["corrected_step_ms"]) == (about(80), about(60))
    assert report.job["is_measured"]
    edits = [each["content"] for each in report.finding("TL403")["fix"]["edits"]]
    assert edits == [", pin_memory=True", ", non_blocking=True"]


def test_mistakes_that_hide_each_other_are_all_found_with_the_count_that_the_end_needs(tmp_path):
    body = """
    tidy = getattr(torch.cuda, "empty" + "_cache")
    for batch in DataLoader(Samples(0.42), num_workers=2):  # loader
        loss = train()
        tidy()  # cache
    """
    report = Report(tmp_path, SAMPLES + body)
    assert report.found == [("TL210", "loader"), ("TL304", "cache")]
    assert report.finding("TL210")["verification"]["workers"] == 8
    assert (report.job["step_ms"], report.job["corrected_step_ms"]) == (about(210), about(60))


def test_the_count_is_for_the_step_as_estimated_corrections_leave_it(tmp_path):
    body = """
    for batch in DataLoader(Samples(0.3), num_workers=2):  # loader
        train()
        time.sleep(0.2)  # log
    """
    report = Report(tmp_path, SAMPLES + body)
    assert report.found == [("TL210", "loader"), ("TL401", "log")]
    result = report.finding("TL210")["verification"]
    assert (result["workers"], result["is_estimate"], report.job["corrected_step_ms"]) == (6, True, about(60))


def test_a_static_finding_is_judged_by_the_step(tmp_path):
    body = """
    while True:
        train()
        torch.zeros(500, 500).cuda()
        torch.zeros(len(rows), 8).new_zeros(1)
    """
    result = Report(tmp_path, body).finding("TL302")["verification"]
    assert (result["verdict"], result["step_as_written_ms"]) == ("no-difference", about(62))
    assert result["as_written_ms"] > 5 * result["corrected_ms"]


def test_a_tensor_that_only_seemed_small_is_found(tmp_path):
    body = """
    size = int("4_000_000")
    while True:
        train()
        torch.empty(size).cuda()  # large
        torch.empty(3).cuda()
    """
    report = Report(tmp_path, body)
    assert ([each["code"] for each in report.findings], report.found) == (["TL302"], [("TL302", "large")])
    assert report.finding("TL302")["fix"] and report.job["is_measured"]


def test_a_costly_sample_is_named_once_every_core_has_a_worker(tmp_path):
    body = """
    for batch in DataLoader(Samples(0.5), batch_size=4, num_workers=16):
        train()
    """
    report = Report(tmp_path, SAMPLES + body)
    assert report.found == [("TL215", "sample")]
    assert (report.job["step_ms"], report.job["corrected_step_ms"]) == (about(125), about(60))


@pytest.mark.parametrize(("change", "found"), [("pass", [("TL216", "loader")]), ("data.epoch = epoch", [])])
def test_workers_persist_unless_the_dataset_changes(tmp_path, change, found):
    body = f"""
    data = Samples(0.01, 20)
    loader = DataLoader(data, num_workers=2)  # loader
    for epoch in range(10**6):
        {change}
        for batch in loader:
            train()
    """
    report = Report(tmp_path, SAMPLES + body, SIMULATED_START_MS="900")
    assert report.found == found
    assert [each["fix"]["message"] for each in report.upheld] == ["pass `persistent_workers=True`"] * len(found)


PADDED = """
    used = (torch.arange(64) < 16).long()
    for batch in DataLoader([{"words": torch.ones(64, 4), "ids": used * 7, "keep": used}] * 10**5):  # loader
        out = net(batch["words"].cuda(non_blocking=True))
"""


def test_padding_is_tried_cut_off(tmp_path):
    report = Report(tmp_path, PADDED, SIMULATED_COLUMNS="16")
    assert report.found == [("TL217", "loader")]
    assert (report.job["step_ms"], report.job["corrected_step_ms"]) == (about(80), about(20))


def test_a_job_that_a_trial_breaks_is_run_again_without_it(tmp_path):
    report = Report(tmp_path, PADDED + "        out.view(64, 4)\n", SIMULATED_COLUMNS="16")
    assert (report.found, report.job["trouble"], report.job["step_ms"]) == ([], None, about(80))
    assert "failed while torchlint tried batches without their padding" in report.said


def test_anomaly_detection_is_tried_off(tmp_path):
    body = """
    getattr(torch.autograd, "set_detect" + "_anomaly")(True)  # on
    class Checked(torch.nn.LayerNorm):
        def forward(self):
            time.sleep(0.1 * torch.is_anomaly_enabled())
            rows.sum().item()
    check = Checked(4)
    while True:
        train()
        check()
    """
    assert Report(tmp_path, body).found == [("TL313", "on")]


def test_without_a_gpu_only_the_loader_is_judged(tmp_path):
    body = """
    for batch in DataLoader(Samples(0.5), batch_size=4, num_workers=16):
        net(batch)
        time.sleep(0.06)
    """
    report = Report(
        tmp_path,
        SAMPLES + body,
        has_gpu=False,
        head=ON_THE_CPU,
    )
    assert (report.found, report.job["gpu_ms"]) == ([("TL215", "sample")], None)


@pytest.mark.slow
def test_ranks_take_the_same_trials_at_the_same_steps(tmp_path):
    body = """
    if __name__ == "__main__":
        torch.distributed.init_process_group("gloo")
        for epoch in range(10**6):
            for batch in DataLoader(torch.ones(1, 2_000_000).expand(50, -1)):
                train(batch.to("cuda")[:, :4])
                torch.distributed.all_reduce(torch.zeros(1))
            torch.distributed.barrier()
    """
    write(tmp_path, {"a.py": HEAD + textwrap.dedent(body)})
    command = ("torchrun", "--standalone", "--nproc-per-node", "2", "a.py")
    done = run(tmp_path, "--verify", "--verbose", "--select", "TL4", ".", "--", *command, env=SIMULATED_GPU)
    kept = Path(re.search(r"the recording is kept in (.*)", done.stderr)[1])
    first, second = loads(kept.read_text()).of(Ledger)
    kept.unlink()
    assert (first.steps, first.state, first.is_repeated) == (second.steps, State.COMPLETE, True)
    assert [each.is_kept for ledger in (first, second) for each in ledger.outcomes] == [True, True]
    assert "TL403" in done.stdout and re.search(r"These are the times of rank \d of 2", done.stdout)


@pytest.mark.slow
def test_a_model_that_compiles_for_every_length_is_tried_with_dynamic_shapes(tmp_path):
    body = """
    def double(batch):
        if not torch.compiler.is_compiling():
            time.sleep(0.05)
        return batch * 2

    compiled = torch.compile(double, dynamic=False, backend="eager")  # compile
    for step in range(10**6):
        compiled(torch.ones(2 + step % 200))
        time.sleep(0.01)
    """
    report = Report(tmp_path, body, has_gpu=False, head=ON_THE_CPU)
    assert report.found == [("TL406", "compile")] and "size mismatch" in report.finding("TL406")["message"]
    assert [each["content"] for each in report.finding("TL406")["fix"]["edits"]] == ["True"]
    assert (report.job["step_ms"], report.job["corrected_step_ms"]) == (about(58), about(10))


@pytest.mark.parametrize(("samples", "found"), [(3, []), (100, [("TL203", "evaluation")])])
def test_an_evaluation_s_loader_is_judged_by_what_the_job_gains(tmp_path, samples, found):
    body = f"""
    held_out = DataLoader(Samples(0.06, {samples}))  # evaluation
    for step in range(1, 10**6):
        train()
        if step % 60 == 0:
            for batch in held_out:
                net(rows)
    """
    report = Report(tmp_path, SAMPLES + body)
    assert report.found == found and ("1 loader is fine" in report.said) == (not found)
    assert report.job["step_ms"] == about(60 + samples)
    assert [each["verification"]["step_as_written_ms"] for each in report.upheld] == [about(160)] * len(found)


def test_a_worker_that_is_forked_later_frees_none_of_the_events(tmp_path):
    """CUDA aborts a forked process that does, and the collector finds those in cycles."""
    body = """
    gc.disable()
    for _ in range(60):
        train()
    for batch in DataLoader(range(2), num_workers=1, collate_fn=lambda samples: gc.collect()):
        train()
    """
    assert Report(tmp_path, body, REAL_WORKERS="1").job["trouble"] is None


def test_an_evaluation_on_the_step_s_own_loader_is_no_part_of_its_trials(tmp_path):
    body = """
    loader = DataLoader(Samples(0.1, 25))
    for epoch in range(10**6):
        for batch in loader:
            train().item()
        for batch in loader:
            pass
    """
    report = Report(tmp_path, SAMPLES + body)
    result = report.finding("TL203")["verification"]
    assert (result["step_as_written_ms"], min(each["step_ms"] for each in result["loaders"]) >= 60) == (
        about(160),
        True,
    )


def test_a_short_job_has_batches_left_for_its_workers(tmp_path):
    body = """
    for batch in DataLoader(Samples(0.3, 160)):  # loader
        train()
    """
    assert Report(tmp_path, SAMPLES + body).found == [("TL203", "loader")]


@pytest.mark.slow
def test_a_saved_script_measures_a_fix_that_the_step_s_trial_judged(tmp_path):
    body = """
    while True:
        net(rows).sum().backward()
        torch.cuda.empty_cache()
    """
    assert Report(tmp_path, body, "--save-snippets", "kept").found == [("TL304", "")]
    (script,) = (tmp_path / "kept").glob("*.py")
    command = [sys.executable, script, "--verify-unprotected", sys.executable, "a.py"]
    done = subprocess.run(command, env=environment(SIMULATED_GPU), capture_output=True, text=True)
    assert re.search(r"TL304 .*\n  confirmed", done.stdout), done.stdout + done.stderr


def test_a_cache_that_the_first_epoch_fills_is_no_gain_of_workers(tmp_path):
    body = """
    class Cached(Samples):
        seen = set()

        def __getitem__(self, index):
            time.sleep(0 if index in self.seen else self.seconds)
            self.seen.add(index)
            return torch.ones(4)

    loader = DataLoader(Cached(0.1, 12))
    for epoch in range(10**6):
        for batch in loader:
            train().item()
    """
    report = Report(tmp_path, SAMPLES + body, SIMULATED_START_MS="5")
    assert (report.found, report.job["step_ms"]) == ([], about(60))


def test_a_job_with_long_epochs_is_done_in_a_minute_and_its_restarts_are_estimated(tmp_path):
    body = """
    loader, began = DataLoader(Samples(0.8, 200), num_workers=2), time.time()  # loader
    while True:
        for batch in loader:
            train().item()
            assert time.time() - began < 60
    """
    report = Report(tmp_path, SAMPLES + body, SIMULATED_START_MS="2000")
    assert (report.found, report.job["trouble"]) == ([("TL210", "loader"), ("TL216", "loader")], None)
    assert report.finding("TL216")["verification"]["is_estimate"]
