"""A loader's workers on the simulated clock: each batch is made in this process, and arrives when a worker's would."""

import os

import torch

CORES = 16
_START_SECONDS = 0.05


class Workers:
    def __init__(self, loader, clock):
        alone = object.__new__(type(loader))
        vars(alone).update(vars(loader), num_workers=0, timeout=0)
        is_stream = isinstance(loader.dataset, torch.utils.data.IterableDataset)
        single = torch.utils.data.dataloader._SingleProcessDataLoaderIter
        self._sources = [single(alone) for _ in range(loader.num_workers if is_stream else 1)]
        self._clock, self._count = clock, 0
        self._free_at = [clock.now() + _START_SECONDS] * loader.num_workers
        self._asked_at = [clock.now()] * (loader.num_workers * loader.prefetch_factor)

    def __iter__(self):
        return self

    def __next__(self):
        began, worker = self._clock.now(), self._count % len(self._free_at)
        batch = next(self._sources[self._count % len(self._sources)])
        self._free_at[worker] = max(self._free_at[worker], self._asked_at.pop(0)) + self._clock.now() - began
        self._clock.rewind_to(max(began, self._free_at[worker]))
        self._asked_at.append(self._clock.now())
        self._count += 1
        return batch


def install(clock):
    kind = torch.utils.data.DataLoader
    make = kind._get_iterator
    kind._get_iterator = lambda loader: Workers(loader, clock) if loader.num_workers else make(loader)
    os.sched_getaffinity = lambda process: range(CORES)
