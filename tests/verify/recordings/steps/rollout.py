"""Token-by-token sampling, with Python loops over the batch."""

import torch
from torch import nn

BATCH, WORDS, WIDTH, BANNED = 64, 32000, 1024, list(range(3, 200))


class Policy(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.head = nn.Embedding(WORDS, WIDTH), nn.Linear(WIDTH, WORDS)
        self.cells = nn.ModuleList(nn.GRUCell(WIDTH, WIDTH) for _ in range(6))

    def forward(self, tokens, state):
        x, after = self.embed(tokens), []
        for cell, before in zip(self.cells, state):
            x = cell(x, before)
            after.append(x)
        return self.head(x), after


@torch.no_grad()
def rollout(policy, length=64):
    state = [torch.zeros(BATCH, WIDTH, device="cuda") for _ in policy.cells]
    sequences, scores = [[1] for _ in range(BATCH)], [[] for _ in range(BATCH)]
    for _ in range(length):
        logits, state = policy(torch.tensor([each[-1] for each in sequences]).cuda(), state)
        mask = torch.zeros(BATCH, WORDS)
        mask[:, BANNED] = float("-inf")
        logits = logits + mask.cuda()
        for row in range(BATCH):
            logits[row, sequences[row]] -= 1.0  # slow
        chances = logits.log_softmax(-1)
        sampled = torch.multinomial(chances.exp(), 1).squeeze(1)
        for row in range(BATCH):
            token = sampled[row].item()
            sequences[row].append(token)
            scores[row].append(chances[row, token].item())  # slow

    return sequences, scores


if __name__ == "__main__":
    policy = Policy().cuda().eval()
    for episode in range(5000):
        sequences, scores = rollout(policy)
        print(episode, sum(map(sum, scores)))
