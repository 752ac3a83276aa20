"""Every 50 steps, an evaluation one sample at a time and a blocking checkpoint. The steps between are healthy."""

import tempfile

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


def loss_of(model, tokens):
    with torch.autocast("cuda", torch.bfloat16):
        return nn.functional.cross_entropy(model(tokens).flatten(0, 1), tokens.flatten())


@torch.no_grad()
def evaluate(model, loader):
    return torch.stack([loss_of(model, tokens.cuda()) for (tokens,) in loader]).mean().item()


def main():
    folder = tempfile.mkdtemp()
    train = DataLoader(TensorDataset(torch.randint(8000, (40_000, 512))), batch_size=32, num_workers=2, pin_memory=True)
    held_out = DataLoader(TensorDataset(torch.randint(8000, (256, 512))), batch_size=1)
    layer = nn.TransformerEncoderLayer(768, 12, 3072, dropout=0.0, batch_first=True, norm_first=True)
    encoder = nn.TransformerEncoder(layer, 12, enable_nested_tensor=False)
    model = nn.Sequential(nn.Embedding(8000, 768), encoder, nn.Linear(768, 8000)).cuda()
    optimizer = torch.optim.AdamW(model.parameters(), 1e-4, fused=True)
    for step, (tokens,) in enumerate(train, 1):
        loss_of(model, tokens.to("cuda", non_blocking=True)).backward()
        optimizer.step()
        optimizer.zero_grad()
        if step % 50 == 0:
            print(step, evaluate(model, held_out))  # slow
            torch.save([model.state_dict(), optimizer.state_dict()], f"{folder}/last.pt")  # slow



if __name__ == "__main__":
    main()
