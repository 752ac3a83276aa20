"""Reports how long a forward pass takes. The figure is far too good."""

import time

import torch
from torch import nn

device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
encoder = nn.Sequential(*[nn.Linear(2048, 2048) for _ in range(12)]).to(device).eval()
tokens = torch.rand(16384, 2048, device=device)

with torch.no_grad():
    for _ in range(200):
        start = time.perf_counter()
        encoder(tokens)
        print(f"latency: {(time.perf_counter() - start) * 1000:.2f} ms")
