"""Loading takes time, which hides behind the GPU's, and the timer waits."""

import time

import torch


class Slow:
    def __len__(self):
        return 10**6

    def __getitem__(self, index):
        time.sleep(0.015)
        return index


net = torch.nn.Sequential(*[torch.nn.Linear(4096, 4096) for _ in range(6)]).cuda().requires_grad_(False)
rows = torch.rand(8192, 4096, device="cuda")
for _ in torch.utils.data.DataLoader(Slow()):
    torch.cuda.synchronize()
    began = time.time()
    net(rows)
    torch.cuda.synchronize()
    print(time.time() - began)
    net(rows)
