"""A slow job. docs/tutorial.md makes it fast."""

import numpy as np
import torch
import torchvision
from pictures import Pictures
from torch.utils.data import DataLoader


def augment(pictures):
    noise = np.random.default_rng().standard_normal(pictures.shape, np.float32)
    return pictures / 255 + 0.1 * torch.from_numpy(noise).to(pictures.device)


def main():
    net = torchvision.models.resnet50(num_classes=10).cuda()
    sgd = torch.optim.SGD(net.parameters(), lr=0.001)
    loader = DataLoader(Pictures(count=200_000), batch_size=64, num_workers=2, pin_memory=True)
    for step, batch in enumerate(loader):
        pictures, labels = (batch[name].cuda(non_blocking=True) for name in ("pixel_values", "labels"))
        loss = torch.nn.functional.cross_entropy(net(augment(pictures)), labels)
        sgd.zero_grad()
        loss.backward()
        sgd.step()
        largest = max(weight.grad.norm().item() for weight in net.parameters())
        if step % 100 == 0:
            print(step, loss.item(), largest)


if __name__ == "__main__":
    main()
