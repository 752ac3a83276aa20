"""The simulated GPU waits where a real one was measured to, and never sleeps."""

import csv
import time
from concurrent.futures import ProcessPoolExecutor

import pytest
import simulated_job
from support import ROOT

SET_UP = """
import copy, io, logging
import numpy as np
import torch
import torch.nn.functional as F
from torch import nn
x = torch.rand(8, 8, device="cuda")
s, mask = x.sum(), x > 0.5
index, host_index = torch.arange(8, device="cuda"), torch.arange(8)
host, pinned, array, big_host = torch.rand(8, 8), torch.rand(8, 8).pin_memory(), np.ones(8), torch.rand(1 << 20)
event, image = torch.cuda.Event(), torch.rand(2, 3, 64, 64, device="cuda")
linear, lstm = nn.Linear(8, 8).cuda(), nn.LSTM(8, 8).cuda()
linear(x).sum().backward()
torch.cuda.empty_cache()
sgd, adam = torch.optim.SGD(linear.parameters(), 1e-3), torch.optim.Adam(linear.parameters())
log = logging.getLogger("probe")
log.setLevel(logging.INFO), log.addHandler(logging.StreamHandler(io.StringIO()))
"""
NOT_SIMULATED = (
    *("side.", "1 << 28", "memory_", "mem_get_info"),  # other streams, and the allocator
    *("scaled", "scaler", "fused", "resnet", "torchvision", "gpt", "distributed"),
    *("torch.Tensor([s])", "torch.save"),  # these read the tensor in native code
)

with (ROOT / "tests" / "analysis" / "waits.tsv").open() as table:
    ROWS = {
        row["expression"]: row["host_waits"] == "yes"
        for row in csv.DictReader(table, delimiter="\t", quoting=csv.QUOTE_NONE)
    }
SIMULATED = [each for each in ROWS if not any(word in each for word in NOT_SIMULATED)]


def try_each(expressions):
    """Behind an hour of work: whether each waits, and how many seconds of work it adds."""
    import simulated_cuda
    from simulated_clock import Clock

    def sleep(seconds):
        raise AssertionError("it slept")

    clock, names, found, time.sleep = Clock(), {}, {}, sleep
    gpu = simulated_cuda.install(clock)
    exec(SET_UP, names)
    gpu.work = 3600
    for each in expressions:
        gpu.synchronize(), gpu.launch(1)
        queued = gpu.busy_until
        eval(each, names)
        found[each] = clock.now() >= queued, gpu.busy_until - queued
    return found


@pytest.fixture(scope="module")
def tried():
    with ProcessPoolExecutor(1, simulated_job.CONTEXT) as pool:
        return pool.submit(try_each, SIMULATED).result()


def test_it_waits_where_the_measured_table_says(tried):
    assert {each: tried[each][0] for each in SIMULATED} == {each: ROWS[each] for each in SIMULATED}
    assert len(SIMULATED) >= 0.85 * len(ROWS)


def test_a_backward_pass_queues_work(tried):
    assert [round(tried[each][1] / 3600) for each in ("x.sum()", "linear(x)", "linear(x).sum().backward()")] == [
        0,
        1,
        3,
    ]
