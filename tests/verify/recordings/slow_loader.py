import time

import torch


class Slow:
    def __len__(self):
        return 10**6

    def __getitem__(self, index):
        time.sleep(0.08)
        return index


if __name__ == "__main__":
    net, rows = torch.nn.Linear(4096, 4096).cuda(), torch.rand(16384, 4096, device="cuda")
    for _ in torch.utils.data.DataLoader(Slow()):
        net(rows).sum().item()
