"""Each new length compiles again, until the limit is reached and the model runs uncompiled."""

import random

import torch
from torch import nn

WIDTH = 512


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.gain = nn.Parameter(torch.ones(WIDTH))
        self.up, self.down = nn.Linear(WIDTH, 4 * WIDTH, bias=False), nn.Linear(2 * WIDTH, WIDTH, bias=False)

    def forward(self, x):
        wide = x.float()
        normed = (wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + 1e-6)).to(x.dtype) * self.gain
        gate, value = self.up(normed).chunk(2, -1)
        return x + self.down(nn.functional.silu(gate) * value)


@torch.no_grad()
def main():
    model = nn.Sequential(nn.Embedding(8000, WIDTH), *[Block() for _ in range(4)], nn.Linear(WIDTH, 1))
    model = torch.compile(model.to("cuda", torch.bfloat16), dynamic=False)  # slow
    draws, best = random.Random(0), []
    for _ in range(200_000):
        tokens = torch.randint(8000, (128, draws.randint(300, 512)), device="cuda")
        best.append(model(tokens).mean(1).argmax())



if __name__ == "__main__":
    main()
