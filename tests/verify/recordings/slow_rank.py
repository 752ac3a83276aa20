"""With two ranks, only the second has a slow data set."""

import time

import torch


class Rows:
    def __len__(self):
        return 10**6

    def __getitem__(self, index):
        time.sleep(self.seconds)
        return index


if __name__ == "__main__":
    torch.distributed.init_process_group("gloo")
    Rows.seconds = 0.08 * torch.distributed.get_rank()
    net, rows = torch.nn.Linear(4096, 4096).cuda(), torch.rand(8192, 4096, device="cuda")
    for _ in torch.utils.data.DataLoader(Rows()):
        torch.distributed.all_reduce(net(rows).detach().sum().cpu())
