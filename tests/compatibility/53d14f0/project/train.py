import house
import torch


class Scans:
    def __getitem__(self, index):
        return house.fetch(index)


class Trainer:
    def run(self):
        net = torch.nn.Linear(2, 2).cuda()
        for batch in house.Feeder(Scans()):
            began = house.now()
            net(batch)
            print(house.now() - began)


rows = torch.ones(4).to("cuda").to("cuda")
more = torch.ones(4).to("cuda").to("cuda")  # torchlint: ignore[chained-to]
rest = torch.ones(4).to("cuda").to("cuda")  # noqa: TL301
