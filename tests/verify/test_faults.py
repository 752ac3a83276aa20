"""An exception in a hook switches that hook off, is told as torchlint's, and leaves all else running."""

import json

import pytest
from command_line import on_simulated_job
from support import write

JOB = """
import importlib, time, torch
def broken(*args, **kwargs):
    raise ZeroDivisionError
module, owner, method = {target!r}.split(":")
setattr(getattr(importlib.import_module("torchlint.verify.runtime." + module), owner), method, broken)
class Slow:
    def __len__(self):
        return 300
    def __getitem__(self, index):
        time.sleep(0.08)
        return index
hidden, rows, prior = eval("torch.nn.Linear(4, 4).cuda()"), torch.rand(2, 4).cuda(), torch.nn.Linear(4, 4).cuda()
seen = []
for index in torch.utils.data.DataLoader(Slow()):
    seen.append(int(index))
    torch.cuda.synchronize()
    began = time.time()
    hidden(rows)
    print(time.time() - began)
    torch.cuda.synchronize()
    began = time.time()
    prior(rows)
    print(time.time() - began)
    assert torch.rand(2).clone().to(torch.half).cuda().shape == (2,)
    assert seen == list(range(len(seen)))
"""
WATCHED_TIMER, FLAGGED_TIMER, CHAIN, LOADER = 19, 23, 24, 14


def verified(folder, target, *flags):
    write(folder, {"a.py": JOB.format(target=target)})
    return on_simulated_job(folder, "--select", "TL101,TL203,TL301", *flags, "--", "python", "a.py")


@pytest.mark.parametrize(
    ("target", "lost"),
    [
        ("collect.timers:Timers:_note", {WATCHED_TIMER}),
        ("collect.timers:Timers:subtracted", {WATCHED_TIMER}),
        ("collect.epochs:Epochs:_key", {LOADER}),
        ("collect.steps:StepMeter:receive", {LOADER}),
        ("experiments.workers:_Trials:_end_trial", {LOADER}),
        ("experiments.interval:Interval:stop", set()),  # the collector measures that timer too
        ("experiments.expression:Expression:_measure", {CHAIN}),
    ],
)
def test_it_costs_only_that_hook(tmp_path, target, lost):
    done = verified(tmp_path, target, "--output-format", "json")
    measured = {each["location"]["row"] for each in json.loads(done.stdout) if each["verification"]["samples"]}
    assert measured == {WATCHED_TIMER, FLAGGED_TIMER, CHAIN, LOADER} - lost
    assert (done.exit_code, "fails at" in done.stderr) == (2, False)
    assert done.stderr.count("internal error: the hook ") == done.stderr.count("failed with ZeroDivisionError at ") == 1


def test_what_a_broken_hook_watched_is_not_called_fine(tmp_path):
    done = verified(tmp_path, "experiments.workers:_Trials:_elect")
    assert ("a fault in torchlint kept loaders from being judged" in done.stdout, "fine" in done.stdout) == (
        True,
        False,
    )


def test_a_correction_that_fails_leaves_the_job_running(tmp_path):
    program = """
        import torch
        net, total = torch.nn.Linear(4, 4).cuda(), 0
        torch.Tensor.detach = None
        for rows in torch.utils.data.DataLoader(torch.rand(64, 4)):
            loss = net(rows.cuda(non_blocking=True)).sum()
            loss.backward()
            total += loss.item()
    """
    done = on_simulated_job(write(tmp_path, {"a.py": program}), "--select", "TL307", "--", "python", "a.py")
    assert ("not-verified: the corrected form fails with TypeError" in done.stdout, "fails at" in done.output) == (
        True,
        False,
    )


def test_the_job_s_own_error_under_a_hook_is_the_job_s(tmp_path):
    program = "import torch\nfor _ in torch.utils.data.DataLoader(range(9), collate_fn=lambda rows: 1 / 0):\n    pass\n"
    done = on_simulated_job(write(tmp_path, {"a.py": program}), "--", "python", "a.py")
    assert ("fails at a.py:2 with ZeroDivisionError" in done.stdout, "internal" in done.output) == (True, False)


def test_after_a_fault_the_job_has_its_own_workers_again(tmp_path):
    program = JOB.format(target="experiments.workers:_Trials:_end_trial")
    program += "    if index == 200:\n        open('took', 'w').write(str(time.monotonic() - last))\n"
    program += "    last = time.monotonic()\n"
    unreached = "def other():\n    began = time.time()\n    prior(rows)\n    return time.time() - began\n"
    write(tmp_path, {"a.py": program + unreached})
    on_simulated_job(tmp_path, "--select", "TL101,TL203", "--", "python", "a.py")
    assert float((tmp_path / "took").read_text()) > 0.08
