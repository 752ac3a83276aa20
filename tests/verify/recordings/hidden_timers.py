"""Static analysis can't see what the stage is."""

import time

import torch

stage, rows = eval("torch.nn.Linear(4096, 4096).cuda(), torch.rand(16384, 4096, device='cuda')")
started = end = time.time()
while True:
    began = time.time()
    stage(rows)
    print(time.time() - began)
    torch.cuda.synchronize()
    print("so far", time.time() - started, "lap", time.time() - end)
    end = time.time()
