"""A library builds the loader, from a file that the command names."""

import sys

import torch
import torchvision
import yaml
from pictures import Pictures
from transformers import Trainer, TrainingArguments


class Classifier(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.trunk = torchvision.models.resnet50(num_classes=10)

    def forward(self, pixel_values, labels):
        return {"loss": torch.nn.functional.cross_entropy(self.trunk(pixel_values / 255), labels)}


if __name__ == "__main__":
    with open(sys.argv[1]) as file:
        options = TrainingArguments(**yaml.safe_load(file))
    Trainer(model=Classifier(), args=options, train_dataset=Pictures()).train()
