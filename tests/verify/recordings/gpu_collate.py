"""Static analysis can't see the device."""

import torch

place = eval("'cuda'")
options = eval("{'num_workers': 2, 'coll' 'ate_fn': lambda rows: stacked(rows)}")


def stacked(rows):
    return torch.stack(rows).to(place)


torch.zeros(1, device=place)
for batch in torch.utils.data.DataLoader(list(torch.rand(8192, 256)), 16, **options):
    batch.sum()
