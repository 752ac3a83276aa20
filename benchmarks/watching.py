"""Measure what watching costs a job, on ResNet-50's training steps. Needs a GPU.

Runs differ by more than watching costs, so one run alternates between a loop that is watched and a copy that is not.
Each watched block has a loader and a timer that are new to the watcher, so it is never done with them.
"""

import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

BLOCKS, STEPS = 5, 30
LOOP = f"""
def block_NUMBER(step):
    for _ in torch.utils.data.DataLoader(range({STEPS} * 100)):
        began = time.time()
        step()
        times.append(time.time() - began)
        if len(times) % {STEPS} == 0:
            break
"""
LOOPS = "import time\nimport torch\ntimes = []\n" + "".join(LOOP.replace("NUMBER", str(n)) for n in range(2 * BLOCKS))
JOB = f"""
import json, sys, time
import torch, torchvision
import watched
sys.path.append(sys.argv[1])
import plain

net = torchvision.models.resnet50().cuda()
sgd = torch.optim.SGD(net.parameters(), lr=1e-6)
found = {{}}

def step():
    sgd.zero_grad()
    net(pictures).square().mean().backward()
    sgd.step()

def timed(module, number):
    torch.cuda.synchronize()
    began = time.perf_counter_ns()
    getattr(module, f"block_{{number}}")(step)
    torch.cuda.synchronize()
    return (time.perf_counter_ns() - began) / 1e6 / {STEPS}

for first, size in ((0, 8), ({BLOCKS}, 128)):
    pictures = torch.rand(size, 3, 224, 224, device="cuda")
    timed(plain, first)
    found[size] = [(timed(watched, n), timed(plain, n)) for n in range(first, first + {BLOCKS})]
with open(sys.argv[1] + "/found.json", "w") as file:
    json.dump(found, file)
"""
PLAIN = """
def unwatched(samples):
    return torch.utils.data.DataLoader(samples)._get_iterator()
"""


def main() -> int:
    with tempfile.TemporaryDirectory() as project, tempfile.TemporaryDirectory() as outside:
        Path(project, "job.py").write_text(JOB)
        Path(project, "watched.py").write_text(LOOPS)
        Path(outside, "plain.py").write_text(LOOPS.replace("torch.utils.data.DataLoader(", "unwatched(") + PLAIN)
        flags = ["--isolated", "--verify", "--verify-allow-write", outside]
        subprocess.run([sys.executable, "-m", "torchlint", *flags, ".", "--", "python", "job.py", outside], cwd=project)
        found = json.loads(Path(outside, "found.json").read_text())
    costs = []
    for size, pairs in found.items():
        costs.append(statistics.median(watched / plain for watched, plain in pairs) - 1)
        step = statistics.median(plain for _, plain in pairs)
        print(f"batch {size}: {step:.1f} ms a step; watched, {costs[-1]:+.1%}")
    return int(max(costs) > 0.03)


if __name__ == "__main__":
    sys.exit(main())
