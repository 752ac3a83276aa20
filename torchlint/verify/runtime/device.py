"""Asking torch about the GPU and the ranks, without importing it or setting anything up."""

from __future__ import annotations

import os
import sys
import time
from typing import Any

NOT_ON_GPU = "the code never used the GPU in this run; give it the flags that do, after `--`"


def now_ms() -> float:
    return time.perf_counter() * 1000


def torch() -> Any:
    return sys.modules.get("torch")


def uses_gpu() -> bool:
    """Never true before the user's code has set CUDA up, since doing that first would change how its workers fork."""
    return torch() is not None and bool(torch().cuda.is_initialized())


def is_in_loader_worker() -> bool:
    """Its work is on the host, and torch hides from it that the main process uses the GPU."""
    return torch() is not None and torch().utils.data.get_worker_info() is not None


def wait(device: Any = None) -> None:
    if not uses_gpu():
        return
    cuda = torch().cuda
    is_gpu = isinstance(device, int) or str(device).startswith("cuda")
    cuda.synchronize(device if is_gpu and device != -1 else None)


def _process_group() -> Any:
    distributed = sys.modules.get("torch.distributed")
    return distributed if distributed and distributed.is_available() and distributed.is_initialized() else None


def rank() -> int:
    return int(group.get_rank() if (group := _process_group()) else os.environ.get("RANK") or 0)


def world_size() -> int:
    return int(group.get_world_size() if (group := _process_group()) else os.environ.get("WORLD_SIZE") or 1)
