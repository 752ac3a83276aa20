"""A loader's workers on the simulated clock: each batch is made in this process, and arrives when a worker's would."""

import os

import torch
from torch.utils._pytree import tree_map_only

CORES = 16


class Workers:
    def __init__(self, loader, clock, start_seconds=None):
        alone = object.__new__(type(loader))
        vars(alone).update(vars(loader), num_workers=0, timeout=0, pin_memory=False)
        is_stream = isinstance(loader.dataset, torch.utils.data.IterableDataset)
        single = torch.utils.data.dataloader._SingleProcessDataLoaderIter
        self._sources = [single(alone) for _ in range(loader.num_workers if is_stream else 1)]
        self._clock, self._count, self._pins = clock, 0, loader.pin_memory
        start = float(os.environ.get("SIMULATED_START_MS", "50")) / 1000 if start_seconds is None else start_seconds
        self._free_at = [clock.now() + start] * loader.num_workers
        self._asked_at = [clock.now()] * (loader.num_workers * loader.prefetch_factor)

        # What torch's iterator tells of its workers' progress.
        self._num_workers, self._prefetch_factor = loader.num_workers, loader.prefetch_factor
        self._rcvd_idx, self._send_idx = 0, len(self._asked_at)
        self._data_queue, self._tasks_outstanding, self._load = self, len(self._asked_at), 0.0

    def qsize(self):
        free_at, ready = list(self._free_at), 0
        for number, asked_at in enumerate(self._asked_at, self._count):
            worker = number % len(free_at)
            free_at[worker] = max(free_at[worker], asked_at) + self._load
            ready += free_at[worker] <= self._clock.now()
        return ready

    def __iter__(self):
        return self

    def __next__(self):
        began, worker = self._clock.now(), self._count % len(self._free_at)
        batch = next(self._sources[self._count % len(self._sources)])
        self._load = self._clock.now() - began
        self._free_at[worker] = max(self._free_at[worker], self._asked_at.pop(0)) + self._load
        self._clock.rewind_to(max(began, self._free_at[worker]))
        self._asked_at.append(self._clock.now())
        self._count += 1
        self._clock.on_read()
        return tree_map_only(torch.Tensor, torch.Tensor.pin_memory, batch) if self._pins else batch

    def _reset(self, loader):
        self.__init__(loader, self._clock, start_seconds=0)


def install(clock):
    kind = torch.utils.data.DataLoader
    make = kind._get_iterator
    kind._get_iterator = lambda loader: Workers(loader, clock) if loader.num_workers else make(loader)
    os.sched_getaffinity = lambda process: range(CORES)
