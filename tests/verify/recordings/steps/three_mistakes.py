"""Under Lightning: too few workers, noise made on the CPU, and the allocator emptied. Each hides the next."""

import lightning
import numpy as np
import torch
from lightning.pytorch.plugins.environments import LightningEnvironment
from photos import photo_paths
from PIL import Image
from torch import nn
from torch.utils.data import DataLoader, Dataset


class Photos(Dataset):
    def __init__(self, paths):
        self.paths = paths

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        picture = Image.open(self.paths[index]).convert("RGB").resize((256, 256), Image.BICUBIC)
        return torch.from_numpy(np.array(picture)).permute(2, 0, 1)


class Denoiser(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        blocks = [each for _ in range(8) for each in (nn.Conv2d(256, 256, 3, padding=1), nn.BatchNorm2d(256), nn.SiLU())]
        self.net = nn.Sequential(nn.Conv2d(3, 256, 4, 4), *blocks, nn.Conv2d(256, 48, 1), nn.PixelShuffle(4))
        self.net.to(memory_format=torch.channels_last)

    def training_step(self, batch, index):

        clean = batch.float() / 127.5 - 1
        noise = torch.randn(clean.shape).to(self.device)  # slow
        return nn.functional.mse_loss(self.net(clean + 0.3 * noise), noise)

    def on_train_batch_end(self, outputs, batch, index):
        torch.cuda.empty_cache()

    def configure_optimizers(self):
        return torch.optim.AdamW(self.parameters(), 1e-4)


if __name__ == "__main__":
    loader = DataLoader(Photos(photo_paths(200_000)), batch_size=64, shuffle=True, num_workers=2, pin_memory=True)  # slow
    quiet = dict(logger=False, enable_checkpointing=False, enable_progress_bar=False, enable_model_summary=False)
    trainer = lightning.Trainer(max_epochs=1, devices=1, precision="bf16-mixed", plugins=[LightningEnvironment()], **quiet)
    trainer.fit(Denoiser(), loader)
