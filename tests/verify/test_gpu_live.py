"""What a run finds by itself, on a real GPU."""

import json

import pytest
from support import run, write

pytestmark = pytest.mark.gpu

COMMON = """
import sys, time
import torch
class Slow(torch.utils.data.Dataset):
    def __len__(self):
        return 10**6
    def __getitem__(self, index):
        time.sleep(0.015)
        return torch.zeros(4).to(sys.argv[1])
net = getattr(torch.nn, "Sequential")(*[torch.nn.Linear(4096, 4096) for _ in range(int(sys.argv[2]))]).to(sys.argv[3])
rows = torch.rand(8192, 4096).to(sys.argv[3])
torch.set_grad_enabled(False)
"""
TIMED = """
for batch in torch.utils.data.DataLoader(Slow()):
    began = time.time()
    step()
    print(time.time() - began)
    torch.cuda.synchronize()
"""
GRAPH = """
first = iter(torch.utils.data.DataLoader(Slow()))
net(rows), next(first)
graph = torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    began = time.time()
    net(rows), next(first)
    print(time.time() - began)
step = getattr(graph, "replay")
"""
COMPILED = "compiled = torch.compile(net)\nstep = eval('lambda: compiled(rows)')\n"
PLAIN = "for batch in torch.utils.data.DataLoader(Slow()):\n    net(rows)\n"


def upheld(folder, program, *arguments):
    write(folder, {"a.py": COMMON + program})
    done = run(folder, "--verify", "--output-format", "json", ".", "--", "python", "a.py", *arguments, "cuda")
    print(done.stderr)
    findings = json.loads(done.stdout)
    print([each["message"] for each in findings])
    return sorted(each["code"] for each in findings if each["verification"]["verdict"] in ("confirmed", "crashes"))


@pytest.mark.parametrize("set_up", [GRAPH, COMPILED], ids=["graph", "compiled"])
def test_a_captured_or_compiled_job_is_watched(tmp_path, set_up):
    assert upheld(tmp_path, set_up + TIMED, "cpu", "1") == ["TL101", "TL203"]


def test_loading_that_hides_behind_the_gpu_is_no_finding(tmp_path):
    program = PLAIN + "    rows[:1].add_(0)\n" * 40
    assert upheld(tmp_path, program, "cpu", "6") == []


def test_a_dataset_that_uses_the_gpu_in_workers_is_found_at_its_move(tmp_path):
    assert upheld(tmp_path, PLAIN.replace("Slow()", "Slow(), num_workers=2"), "cuda", "1") == ["TL202"]
