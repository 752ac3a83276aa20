"""Measure what watching costs a job, on ResNet-50's training steps. Needs a GPU.

A host's speed drifts by more than watching costs, so a watched loop and a copy that is not take turns of a few steps.
Each watched block has a step, a loader and a timer that are new to the watcher, so it is never done with them. A block
lasts about as long as a loader is watched. The few steps that are traced or tried aren't watching, and are left out.
"""

import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

BLOCKS, TURN = 7, 5
SIZES = {8: 80, 128: 25}
"""The steps of a block, by the size of the batch."""
LOOP = """
def block_NUMBER(step):
    for _ in torch.utils.data.DataLoader(range(10_000)):
        began = time.time()
        step()
        times.append(time.time() - began)
        yield
"""
LOOPS = "import time\nimport torch\ntimes = []\n"
LOOPS += "".join(LOOP.replace("NUMBER", str(n)) for n in range(2 * BLOCKS + 2))
JOB = f"""
import json, sys, time
import torch, torchvision
import watched
sys.path.append(sys.argv[1])
import plain
from _torchlint_runtime.step import beats, conductor, sampler

def only_watch(self):
    self.record.activity = "watching the step"
    watch = self._watches._new()
    yield from self.watch(watch, lambda spent: self._watches._note())

conductor.Conductor._run = only_watch
beats.Beats._is_better = lambda self, beat: not beat.is_backward
hooked = torch.nn.Module.__call__, torch.autograd.backward
net = torchvision.models.resnet50().cuda()
sgd = torch.optim.SGD(net.parameters(), lr=1e-6)
found = {{}}

def step():
    sgd.zero_grad()
    net(pictures).square().mean().backward()
    sgd.step()

def turn(module, loop):
    calls = (each if module is watched else each.__wrapped__ for each in hooked)
    torch.nn.Module.__call__, torch.autograd.backward = calls
    if module is watched:  # a job starts this thread once, and not for each turn
        _torchlint_.job.hook(sampler.Sampler).start_thread()
    torch.cuda.synchronize()
    began = time.perf_counter_ns()
    for _ in range({TURN}):
        next(loop)
    torch.cuda.synchronize()
    ms = (time.perf_counter_ns() - began) / 1e6
    _torchlint_.job.hook(sampler.Sampler).stop_thread()
    return ms

def block(number, count):
    loops = [(module, getattr(module, f"block_{{number}}")(step)) for module in (watched, plain)]
    turns = [[turn(*each) for each in loops] for _ in range(count // {TURN})]
    return [sum(side) / count for side in zip(*turns)]

for first, (size, count) in zip((0, {BLOCKS + 1}), {SIZES}.items()):
    pictures = torch.rand(size, 3, 224, 224, device="cuda")
    block(first, 2 * {TURN})  # warms up
    found[size] = [block(first + 1 + n, count) for n in range({BLOCKS})]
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
        each = ", ".join(f"{watched / plain - 1:+.1%}" for watched, plain in pairs)
        print(f"batch {size}: {step:.1f} ms a step; watched, {costs[-1]:+.1%} (the median of {each})")
    return int(max(costs) > 0.03)


if __name__ == "__main__":
    sys.exit(main())
