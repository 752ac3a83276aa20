"""Benchmarks and ranks on a real GPU. `# TL...` marks the lines that must be reported."""

import json

import pytest
from data_jobs import marked, upheld
from support import run, write

pytestmark = pytest.mark.gpu

KERNELS = """
import sys, time
import torch, triton, triton.testing
import triton.language as tl

@triton.jit
def add(rows, BLOCK: tl.constexpr):
    at = rows + tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(at, tl.load(at) + 1)

small, square = torch.zeros(1024, device="cuda"), torch.rand(4096, 4096, device="cuda")
start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
side = getattr(torch.cuda, "Stream")()
"""
WRONG = """
began = time.perf_counter()  # TL105
for _ in range(10):
    square @ square
torch.cuda.synchronize()
print((time.perf_counter() - began) / 10)

compiled = torch.compile(lambda rows: rows.sin() * 2)
torch.cuda.synchronize()
began = time.perf_counter()  # TL105
for _ in range(50):
    compiled(square)
torch.cuda.synchronize()
print((time.perf_counter() - began) / 50)

add[(1,)](small, 1024)
for _ in range(30):
    start.record()
    add[(1,)](small, 1024)
    end.record()
    end.synchronize()
    print(start.elapsed_time(end))  # TL107

start.record(side)
square @ square
end.record(side)
torch.cuda.synchronize()
print(start.elapsed_time(end))  # TL106

start.record()  # TL105
add[(2,)](small, 512)
end.record()
end.synchronize()
print(start.elapsed_time(end))
"""
RIGHT = """
net = torch.nn.Sequential(*[torch.nn.Linear(1024, 1024) for _ in range(8)]).cuda()
def bench(work):
    for _ in range(5):
        work()
    torch.cuda.synchronize()
    start.record()
    for _ in range(30):
        work()
    end.record()
    end.synchronize()
    return start.elapsed_time(end) / 30

def joined():
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        square @ square
    torch.cuda.current_stream().wait_stream(side)

@torch.compile(fullgraph=True)
def unrolled(rows, is_timed=False):
    began = time.time() if is_timed else 0
    for _ in range(6):
        rows = rows.cos()
    return rows

print(triton.testing.do_bench(lambda: add[(1,)](small, 1024)))
graph = torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    for _ in range(100):
        add[(1,)](small, 1024)
print([bench(each) for each in (lambda: square @ square, joined, graph.replay, lambda: unrolled(square))])

net(small)
torch.cuda.synchronize()
start.record()
for _ in range(100):
    net(small)
end.record()
end.synchronize()
print(start.elapsed_time(end) / 100)

for _ in range(20):
    start.record()
    square @ square
    end.record()
    end.synchronize()
    print(start.elapsed_time(end))
"""
SLOW_RANK = """
import time
import torch
torch.distributed.init_process_group("gloo")
net = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(512, 512).cuda())
rows = torch.rand(65536, 512, device="cuda")
while True:
    net(rows).sum().backward()
    if torch.distributed.get_rank() == 1:
        time.sleep(0.05)  # TL405
"""


def said_of(folder, program, *launcher):
    write(folder, {"a.py": program})
    done = run(folder, "--verify", "--output-format", "json", ".", "--", *launcher, "a.py")
    findings = json.loads(done.stdout)
    figures = ("as_written_ms", "corrected_ms", "step_as_written_ms", "step_corrected_ms")
    print(done.stderr, [(each["code"], *map(each["verification"].get, figures)) for each in findings])
    assert upheld(findings) == marked(program.lstrip("\n")) and "fails" not in done.stderr
    return done.stderr


def test_wrong_figures_are_found(tmp_path):
    assert "fine" not in said_of(tmp_path, KERNELS + WRONG, "python")


def test_right_figures_are_called_fine(tmp_path):
    assert "3 timers are fine" in said_of(tmp_path, KERNELS + RIGHT, "python")


def test_host_work_on_one_rank_is_a_slow_rank(tmp_path):
    said_of(tmp_path, SLOW_RANK, "torchrun", "--standalone", "--nproc-per-node", "2")
