"""`train.py` with the advice applied."""

import torch
import torchvision
from pictures import Pictures
from torch.utils.data import DataLoader


def augment(pictures):
    return pictures / 255 + 0.1 * torch.randn(pictures.shape, device=pictures.device)


def main():
    net = torchvision.models.resnet50(num_classes=10).cuda()
    sgd = torch.optim.SGD(net.parameters(), lr=0.001)
    loader = DataLoader(Pictures(count=200_000), batch_size=64, num_workers=16, pin_memory=True)
    for step, batch in enumerate(loader):
        pictures, labels = (batch[name].cuda(non_blocking=True) for name in ("pixel_values", "labels"))
        loss = torch.nn.functional.cross_entropy(net(augment(pictures)), labels)
        sgd.zero_grad()
        loss.backward()
        sgd.step()
        if step % 100 == 0:
            largest = torch.stack([weight.grad.norm() for weight in net.parameters()]).max().item()
            print(step, loss.item(), largest)


if __name__ == "__main__":
    main()
