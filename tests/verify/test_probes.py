"""The probes of the rules beyond the core four, with real torch on the CPU and a simulated launch queue."""

import json

import pytest
from command_line import on_simulated_job, simulated_results
from support import verify, write

SET_UP = """
import itertools, time
import numpy as np
import torch
from torch.utils.data import DataLoader, DistributedSampler
net = torch.nn.Linear(4, 4).cuda()
rows = torch.rand(8, 4).cuda()
"""


def results(folder, program, select, **variables):
    write(folder, {"a.py": SET_UP + program})
    done = on_simulated_job(folder, "--select", select, "--output-format", "json", **variables)
    assert done.stderr.count("running ") == 1, done.stderr
    return [(each["code"], each["verification"]) for each in json.loads(done.stdout)]


def verdicts(found):
    return [(code, result["verdict"]) for code, result in found]


def test_timers_that_start_too_early_or_cannot_be_read(tmp_path):
    program = """
first, second, untimed = torch.cuda.Event(True), torch.cuda.Event(True), torch.cuda.Event()
for _ in range(20):
    first.record()
    net(rows)
    second.record()
    print(first.elapsed_time(second))
    untimed.record()
    untimed.synchronize()
    print(first.elapsed_time(untimed))
first.record()
for _ in range(20):
    net(rows)
    second.record()
    second.synchronize()
    print(first.elapsed_time(second))
total, began = 0, time.time()
while total < 10**6:
    time.sleep(0.01)
    total += time.time() - began
print(total)
"""
    found = results(tmp_path, program, "TL103,TL104")
    assert verdicts(found) == [("TL103", "crashes")] * 2 + [("TL104", "confirmed")] * 2
    assert ["must be completed" in found[0][1]["reason"], "enable_timing" in found[1][1]["reason"]] == [True, True]
    assert all(result["corrected_ms"] >= 20 for _, result in found[:3])


def test_two_habits_in_one_loop_are_measured_in_turn(tmp_path):
    program = """
prior = torch.zeros(4, 62_500)
for step in range(10**6):
    (net(rows) @ prior.cuda()).sum().backward()
    torch.cuda.empty_cache()
"""
    found = results(tmp_path, program, "TL304,TL308")
    assert verdicts(found) == [("TL308", "no-difference"), ("TL304", "confirmed")]


def test_what_loaders_and_samplers_deliver(tmp_path):
    program = """
class Numbers(torch.utils.data.IterableDataset):
    def __iter__(self):
        return iter(range(64))
repeating = DataLoader(Numbers(), batch_size=4, num_workers=2, multiprocessing_context="fork")
feed = DataLoader(rows, batch_size=4, sampler=DistributedSampler(rows, 1, 0))
for epoch in range(2):
    for batch in feed:
        net(batch).sum().backward()
for batch in itertools.cycle(feed):
    torch.tensor([np.zeros(4096) for _ in range(9)])
"""
    found = results(tmp_path, program, "TL206,TL207,TL208,TL303", REAL_WORKERS="1")
    assert verdicts(found) == [(code, "confirmed") for code in ("TL208", "TL206", "TL207", "TL303")]
    assert [result["reason"].split(",")[0] for _, result in found[:3]] == [
        "1 of the 1 other workers start with the same batch as the first",
        "the second epoch starts with the same 8 samples",
        "the same 2 batches come again",
    ]


def test_a_race_that_does_not_show_clears_nothing(tmp_path):
    program = """
for _ in range(10**6):
    print(net(rows).to("cpu", non_blocking=True).sum())
"""
    ((_, result),) = results(tmp_path, program, "TL305")
    assert (result["verdict"], result["samples"], "rule a race out" in result["reason"]) == ("not-verified", 20, True)


def test_swapped_events_a_lost_move_and_reads_one_by_one(tmp_path):
    program = """
first, second = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
for _ in range(20):
    first.record()
    net(rows)
    second.record()
    torch.cuda.synchronize()
    print(second.elapsed_time(first))
weights = torch.rand(4)
weights.to(torch.float64)
print(weights)
scores, total = torch.rand(500, device="cuda"), 0
for index in range(len(scores)):
    total += scores[index].item()
"""
    swapped, move, elements = (result for _, result in results(tmp_path, program, "TL103,TL310,TL311"))
    assert (swapped["verdict"], "negative" in swapped["reason"]) == ("confirmed", True)
    assert move["reason"] == "the copy is float64 on cpu, and the code goes on with float32 on cpu"
    assert "first 500 rows" in elements["notes"][0] and elements["samples"] >= 7


JITTERED = """
import torch
class Jittered(torch.utils.data.Dataset):
    def __init__(self):
        self.noise = torch.Generator()
    def __len__(self):
        return 64
    def __getitem__(self, index):
        return torch.randn(3, generator=self.noise) + %s
if __name__ == "__main__":
    for points in torch.utils.data.DataLoader(Jittered(), batch_size=4, num_workers=2):
        print(points)
"""


@pytest.mark.parametrize(("other", "verdict"), [("index", "confirmed"), ("torch.rand(1)", "not-verified")])
def test_cloned_draws_are_compared_without_a_gpu(tmp_path, other, verdict):
    [result] = simulated_results(
        write(tmp_path, {"a.py": JITTERED % other}), "--select", "TL211", has_gpu=False, REAL_WORKERS="1"
    )
    assert result["verdict"] == verdict


@pytest.mark.slow
def test_a_ranks_share_takes_several_ranks(tmp_path):
    program = """
        import torch
        torch.distributed.init_process_group("gloo")
        net = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 1))
        batches = torch.utils.data.DataLoader(torch.utils.data.TensorDataset(torch.rand(64, 4)), batch_size=8)
        next(iter(torch.utils.data.DataLoader(batches.dataset, sampler=range(8))))
        for (batch,) in batches:
            net(batch).mean().backward()
    """
    write(tmp_path, {"a.py": program})
    launch = ["--select", "TL212", ".", "--", "torchrun", "--standalone", "--nproc-per-node"]
    alone = {"RANK": "0", "WORLD_SIZE": "1", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "0"}
    assert (
        "single rank" in simulated_results(tmp_path, *launch[:4], "python", "a.py", has_gpu=False, **alone)[0]["reason"]
    )
    [result] = verify(tmp_path, *launch, "2", "a.py")
    assert result["verdict"] == "confirmed"
    assert result["reason"] == "rank 0 loads 64 of the 64 samples each epoch; its share among 2 ranks is 32"
