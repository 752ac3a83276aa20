"""Batch inference with no loader: the pictures are decoded between the model's calls."""

import numpy as np
import torch
import torchvision
from photos import photo_paths
from PIL import Image


def prepare(path):
    picture = Image.open(path).convert("RGB").resize((224, 224), Image.BICUBIC)  # slow
    pixels = (np.asarray(picture, dtype=np.float32) / 255 - 0.45) / 0.22
    return torch.from_numpy(pixels).permute(2, 0, 1)


def load(paths):
    return torch.stack([prepare(path) for path in paths])


@torch.inference_mode()
def main():
    paths, model, tags = photo_paths(100_000), torchvision.models.resnet50().cuda().eval(), []
    for start in range(0, len(paths), 64):
        batch = load(paths[start : start + 64])
        with torch.autocast("cuda", torch.bfloat16):
            scores = model(batch.to("cuda", non_blocking=True))
        tags += scores.argmax(1).tolist()



if __name__ == "__main__":
    main()
