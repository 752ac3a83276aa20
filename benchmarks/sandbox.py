"""Measure what the sandbox costs a loader's workers, by turns with and without it. Needs no GPU.

Each tensor that a worker hands over is a new file in shared memory and a connection, both of which the keeper decides.
Nothing consumes the batches, so all of the cost shows.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile

from torchlint.verify.launch.kernel.protection import Protection
from torchlint.verify.launch.supervise import supervise
from torchlint.verify.runtime.plan import Plan

ROUNDS = 3
WORKERS = min(8, os.cpu_count() or 1)
JOB = f"""
import io, json, time
import numpy as np, torch
from PIL import Image

Image.fromarray(np.random.randint(0, 256, (224, 224, 3), np.uint8)).save(jpeg := io.BytesIO(), "JPEG")
SAMPLES = {{
    "64 decoded pictures and their labels": (64, lambda: (np.array(Image.open(io.BytesIO(jpeg.getvalue()))), 0)),
    "1 tensor, no work": (1, lambda: 0),
    "10 tensors, no work": (1, lambda: [0] * 10),
}}

class Samples(torch.utils.data.Dataset):
    def __init__(self, make):
        self.make = make
    def __len__(self):
        return 10**7
    def __getitem__(self, number):
        return self.make()

found = {{}}
for name, (size, make) in SAMPLES.items():
    loader = torch.utils.data.DataLoader(Samples(make), size, num_workers={WORKERS}, multiprocessing_context="fork")
    batches = iter(loader)
    for _ in range({4 * WORKERS}):
        next(batches)
    count, began = 0, time.perf_counter()
    while time.perf_counter() - began < 2:
        next(batches)
        count += 1
    found[name] = (time.perf_counter() - began) / count * 1000
    del batches
print(json.dumps(found))
"""


def main() -> None:
    protection = Protection.of_this_machine()
    if protection.gap:
        sys.exit(protection.gap)
    command, pairs = [sys.executable, "-c", JOB], []
    with tempfile.TemporaryDirectory() as folder:
        for _ in range(ROUNDS):
            plain = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, check=True).stdout
            run = supervise(Plan(command, folder, folder, {}, {}, 300), sys.executable, protection)
            pairs.append((json.loads(plain), json.loads(run.output or sys.exit(run.errors))))
    print(f"{WORKERS} workers on {os.cpu_count()} cores, ms a batch")
    for name in pairs[0][0]:
        plain, held = (statistics.median(pair[side][name] for pair in pairs) for side in (0, 1))
        print(f"{name}: {plain:.2f} plain, {held:.2f} in the sandbox, {held / plain:.2f} times")


if __name__ == "__main__":
    main()
