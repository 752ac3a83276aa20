"""One measurement neither hides another's finding nor keeps it from its turn."""

import pytest
from command_line import on_simulated_job, simulated_findings
from support import SET_UP, write

from torchlint.verify.launch.stopping import Stopping
from torchlint.verify.runtime.plan import Kind, Plan
from torchlint.verify.runtime.records import Samples, State

COMMON = (
    SET_UP
    + """
hidden = eval("net")
class Slow:
    def __init__(self, seconds):
        self.seconds = seconds
    def __len__(self):
        return 10**6
    def __getitem__(self, index):
        time.sleep(self.seconds)
        return index
"""
)
JOBS = {
    "an epoch's timer": (
        "TL101",
        """
began = time.time()
for _ in torch.utils.data.DataLoader(range(40)):
    time.sleep(0.01)
    hidden(rows)
print(time.time() - began)
""",
    ),
    "a loader, after a habit": (
        "TL203",
        """
for _ in torch.utils.data.DataLoader(Slow(0.9)):
    net(rows).sum().backward()
    torch.cuda.empty_cache()
""",
    ),
    "a loader, beside a timer that seldom stops": (
        "TL203",
        """
for step, _ in enumerate(torch.utils.data.DataLoader(Slow(0.3))):
    began = time.time()
    net(rows)
    if step % 300 == 0:
        print(time.time() - began)
""",
    ),
    "a loader whose batches take seconds, beside a timer": (
        "TL203",
        """
for _ in torch.utils.data.DataLoader(Slow(8)):
    began = time.time()
    net(rows)
    print(time.time() - began)
""",
    ),
    "a count that is NumPy's": (
        "TL210",
        """
import numpy
for _ in torch.utils.data.DataLoader(Slow(0.3), num_workers=numpy.int64(1)):
    net(rows)
""",
    ),
}


@pytest.mark.parametrize("name", JOBS)
def test_it_is_found(tmp_path, name):
    code, program = JOBS[name]
    found = simulated_findings(write(tmp_path, {"a.py": COMMON + program}), "--", "python", "a.py")
    assert [each["verification"]["verdict"] for each in found if each["code"] == code] == ["confirmed"]


def test_a_timer_that_was_always_disturbed_is_named(tmp_path):
    program = (
        "began = time.time()\nhidden(rows)\nrows.clone().to(torch.half).to(torch.half)\nprint(time.time() - began)\n"
    )
    done = on_simulated_job(write(tmp_path, {"a.py": COMMON + program}), "--", "python", "a.py")
    assert "he timer at a.py:18 ran only while something else was measured" in done.stdout


def test_ranks_repeat_a_timed_call_only_so_often(tmp_path):
    program = """
import timeit
calls = []
for _ in range(30):
    print(timeit.timeit(lambda: calls.append(net(rows)), number=1))
open("calls", "w").write(str(len(calls)))
"""
    on_simulated_job(write(tmp_path, {"a.py": COMMON + program}), "--", "python", "a.py", WORLD_SIZE="2")
    assert 30 < int((tmp_path / "calls").read_text()) < 45


def test_a_rank_that_never_stops_its_timer_does_not_hold_the_run_up(monkeypatch):
    records = [Samples(Kind.INTERVAL), Samples(Kind.INTERVAL)]
    for rank, (record, state) in enumerate(zip(records, (State.DONE, State.MEASURING), strict=True)):
        vars(record).update(key="1", probe=1, rank=rank, ranks=2, state=state)
    monkeypatch.setattr("time.time", lambda: 0.0)
    stopping = Stopping(Plan([], "", "", {}, {1: Kind.INTERVAL}, 120))
    stopping.update(records)
    at_once = stopping.is_due(None)
    monkeypatch.setattr("time.time", lambda: 9.0)
    assert (at_once, stopping.is_due(None)) == (False, True)
