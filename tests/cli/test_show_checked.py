import json

import pytest
from command_line import invoke
from support import write

from torchlint.analysis import limits

SET_UP = """import os, time, torch, elsewhere
from torch.utils.data import DataLoader, Dataset, TensorDataset
from torchvision.datasets import ImageFolder
net, rows = torch.nn.Linear(8, 8).cuda(), torch.rand(8, 8).cuda()
net(rows).cpu()
class Records(Dataset):
    def __getitem__(self, index):
        return elsewhere.fetch(index)
"""
TIMED = "began = time.time(); {}; print(time.time() - began)"
LOADED = "for batch in DataLoader({}): net(batch)"


def checked(folder, code):
    done = invoke(write(folder, {"a.py": SET_UP + code}), "--show-checked", "--output-format", "json")
    return json.loads(done.stdout)


@pytest.mark.parametrize(
    ("code", "status", "reason", "next_step"),
    [
        (TIMED.format("net(rows)"), "flagged", "nothing waits for `net(rows)`", None),
        (TIMED.format("net(rows).cpu()"), "fine", "`net(rows).cpu()` waits", None),
        (TIMED.format("os.listdir()"), "fine", "nothing in it runs on the GPU", None),
        (TIMED.format("elsewhere.show(net(rows))"), "unknown", "may wait", "`waiting-functions`"),
        (TIMED.format("__builtins__.job()"), "unknown", "may use the GPU", "--verify"),
        ("began = time.time(); net(rows); time.time() - began", "fine", "never used", None),
        ("elsewhere.began = time.time()", "unknown", "reading is kept", "--verify"),
        (LOADED.format("ImageFolder('x')"), "flagged", "decodes an image", None),
        (LOADED.format("ImageFolder('x'), num_workers=2"), "fine", "has workers", None),
        (LOADED.format("TensorDataset(rows)"), "fine", "cost little", None),
        (LOADED.format("ImageFolder('x'), num_workers=len(rows)"), "unknown", "chosen at run time", "--verify"),
        (LOADED.format("ImageFolder('x'), num_workers=undefined"), "unknown", "can't be resolved", "--verify"),
        (LOADED.format("Records()"), "unknown", "`elsewhere.fetch(index)`", "`costly-readers`"),
    ],
)
def test_each_verdict_has_its_reason(tmp_path, code, status, reason, next_step):
    report = checked(tmp_path, code)
    (item,) = report["checked"]
    assert (item["status"], item["location"]["row"]) == (status, SET_UP.count("\n") + 1)
    assert item["codes"] == [each["code"] for each in report["findings"]]
    assert reason in item["reason"]
    assert next_step in item["next_step"] if next_step else item["next_step"] is None


def test_a_limit_is_named_as_the_reason(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "CALL_DEPTH", 0)
    (item,) = checked(tmp_path, "def run():\n    net(rows)\n" + TIMED.format("run()"))["checked"]
    assert (item["status"], "limit" in item["reason"]) == ("unknown", True)


def test_text_says_when_nothing_was_seen_and_when_a_finding_is_suppressed(tmp_path):
    assert "No timer or loader was seen." in invoke(write(tmp_path, {"a.py": "x = 1"}), "--show-checked").stdout
    write(tmp_path, {"a.py": SET_UP + TIMED.format("net(rows)") + "  # noqa"})
    done = invoke(tmp_path, "--show-checked")
    assert (done.exit_code, "timer flagged (not reported), because nothing waits" in done.stdout) == (0, True)


def test_a_format_that_has_no_place_for_it_is_refused(tmp_path):
    done = invoke(write(tmp_path, {"a.py": ""}), "--show-checked", "--output-format", "sarif")
    assert (done.exit_code, "has no sarif format" in done.output) == (2, True)
