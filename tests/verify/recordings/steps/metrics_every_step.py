"""Unpinned uploads, and several hundred reads a step for the log."""

import io
import json

import torch
import torchvision
from torch.nn.functional import cross_entropy
from torch.utils.data import DataLoader, TensorDataset


def main():
    pictures = TensorDataset(torch.rand(1, 3, 224, 224).expand(200_000, -1, -1, -1), torch.randint(100, (200_000,)))
    loader = DataLoader(pictures, batch_size=128, num_workers=8)
    model = torchvision.models.resnet50(num_classes=100).to("cuda", memory_format=torch.channels_last)
    optimizer, log, total = torch.optim.SGD(model.parameters(), 0.001, momentum=0.9), io.StringIO(), 0.0
    for step, (images, labels) in enumerate(loader):
        images, labels = images.to("cuda"), labels.to("cuda")  # slow
        with torch.autocast("cuda", torch.bfloat16):
            loss = cross_entropy(model(images.contiguous(memory_format=torch.channels_last)), labels)
        if torch.isnan(loss):
            raise RuntimeError("diverged")
        optimizer.zero_grad()
        loss.backward()
        squares = 0.0
        for weight in model.parameters():
            squares += weight.grad.norm().item() ** 2  # slow
        optimizer.step()
        total += loss.item()
        norms = [weight.detach().norm().item() for weight in model.parameters()]  # slow
        print(json.dumps([total / (step + 1), squares**0.5, norms]), file=log)



if __name__ == "__main__":
    main()
