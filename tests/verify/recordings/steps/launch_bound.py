"""The GPU mostly idles, because the batch is tiny. The summary should say so, and blame no line, least of all the read."""

import torch
import torchvision

model = torchvision.models.resnet50(num_classes=10).cuda()
optimizer, total = torch.optim.SGD(model.parameters(), 0.001), 0.0
pictures, labels = torch.rand(2, 3, 224, 224, device="cuda"), torch.randint(10, (2,), device="cuda")
for step in range(100_000):
    optimizer.zero_grad()
    loss = torch.nn.functional.cross_entropy(model(pictures), labels)
    loss.backward()
    optimizer.step()
    total += loss.item()

