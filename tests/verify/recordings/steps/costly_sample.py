"""More workers can't help, since every core has one. A single line of the dataset takes most of their time."""

import os

import numpy as np
import torch
import torchvision
from photos import photo_paths
from PIL import Image


class Photos(torch.utils.data.Dataset):
    def __init__(self):
        self.paths = photo_paths(200_000)
        self.index = np.array([f"{number:07}" for number in range(9_000_000)])

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, number):
        picture = Image.open(self.paths[number]).convert("RGB").resize((224, 224), Image.NEAREST)
        label = int(np.flatnonzero(self.index == f"{number:07}")[0]) % 10  # slow
        return torch.from_numpy(np.array(picture)).permute(2, 0, 1), label


if __name__ == "__main__":
    model = torchvision.models.resnet50(num_classes=10).cuda()
    optimizer = torch.optim.SGD(model.parameters(), 0.001)
    loader = torch.utils.data.DataLoader(Photos(), batch_size=64, num_workers=os.cpu_count(), pin_memory=True)
    for pictures, labels in loader:
        scores = model(pictures.cuda(non_blocking=True) / 255)
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(scores, labels.cuda(non_blocking=True)).backward()
        optimizer.step()

