"""One worker can't keep up with the GPU."""

import argparse

import torch
import torchvision
from pictures import Pictures

if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--workers", type=int, default=1)
    options = parser.parse_args()
    net = torchvision.models.resnet50(num_classes=10).cuda()
    sgd = torch.optim.SGD(net.parameters(), lr=0.01)
    batches = torch.utils.data.DataLoader(Pictures(), batch_size=64, num_workers=options.workers, pin_memory=True)
    for epoch in range(100):
        for batch in batches:
            scores = net(batch["pixel_values"].cuda(non_blocking=True) / 255)
            sgd.zero_grad()
            torch.nn.functional.cross_entropy(scores, batch["labels"].cuda(non_blocking=True)).backward()
            sgd.step()
