"""One static finding of each of several kinds."""

import time

import numpy as np
import torch

net, rows = torch.nn.Linear(4096, 4096).cuda(), torch.rand(16384, 4096, device="cuda")
small, row = torch.nn.Linear(4, 4).cuda(), torch.rand(1, 4, device="cuda")
for _ in range(120):
    began = time.time()
    net(rows)
    print(time.time() - began)
for _ in range(120):
    began = time.time()
    small(row)
    print(time.time() - began)
first, second = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
for _ in range(20):
    first.record()
    net(rows)
    second.record()
    print(first.elapsed_time(second))
for _ in range(20):
    print(net(rows)[0].to("cpu", non_blocking=True).sum())
for _ in range(9):
    net(torch.tensor([np.zeros(4096, np.float32) for _ in range(64)]).cuda())
