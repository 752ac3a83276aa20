"""The step's trials on a real GPU, where the jobs in `recordings/steps/` don't reach."""

import json

import pytest
from support import run, write

pytestmark = pytest.mark.gpu

COMMON = """
import gc
import torch
from torch.utils.data import DataLoader, TensorDataset
net = torch.nn.Sequential(*[torch.nn.Linear(4096, 4096) for _ in range(2)]).cuda()
rows = torch.rand(4096, 4096, device="cuda")
def train(model=net):
    model(rows).square().mean().backward()
"""
JOBS = {
    "habits": (
        ["TL302", "TL312", "TL313"],
        """
size = int("20_000_000")
torch.autograd.set_detect_anomaly(True)
layers = torch.nn.Sequential(net, *[torch.nn.Identity() if n % 2 else torch.nn.ReLU() for n in range(200)])
while True:
    train(layers)
    torch.ones(size).cuda()
    gc.collect()
""",
    ),
    "short epochs": (
        ["TL216"],
        """
loader = DataLoader(range(12), num_workers=4, collate_fn=lambda samples: samples[0] or gc.collect(0))
while True:
    for _ in loader:
        train()
        torch.cuda.synchronize()  # or the start would hide behind the queued steps
""",
    ),
    "a graph": (
        ["TL402"],
        """
import time
torch.set_grad_enabled(False)
net(rows)
with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
    total = net(rows).sum()
while True:
    time.sleep(0.003)
    graph.replay()
    total.item()
""",
    ),
    "two ranks": (
        ["TL403"],
        """
torch.distributed.init_process_group("gloo")
for (batch,) in DataLoader(TensorDataset(torch.ones(1, 30_000_000).expand(10**6, -1)), num_workers=6):
    batch.cuda().sum()
    net(rows[:256]).sum().backward()
    torch.distributed.barrier()
""",
    ),
}


@pytest.mark.parametrize("name", JOBS)
def test_its_mistakes_are_found(tmp_path, name):
    codes, body = JOBS[name]
    launcher = ("torchrun", "--standalone", "--nproc-per-node", "2") if "distributed" in body else ("python",)
    flags = ("--verify", "--show-checked", "--output-format", "json")
    done = run(write(tmp_path, {"a.py": COMMON + body}), *flags, ".", "--", *launcher, "a.py")
    report = json.loads(done.stdout)
    print(done.stderr, report["job"], [(each["code"], each["verification"]) for each in report["findings"]])
    upheld = {each["code"] for each in report["findings"] if each["verification"]["verdict"] == "confirmed"}
    assert (upheld - {"TL210", "TL215"}, report["job"]["trouble"], done.returncode) == (set(codes), None, 1)
