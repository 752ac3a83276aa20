"""Whether other work kept the GPU or the CPU busy, which can hide a difference or make one."""

from __future__ import annotations

import contextlib
import os
import subprocess
import time
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from torchlint.verify.runtime.sandbox.processes import status_fields

BUSY_GPU_PERCENT = 20
BUSY_CPU_SHARE = 0.25
_LINGERING_SECONDS = 2.0
"""The driver averages over up to a second, so a run that has just ended still shows."""


class CpuTimes(NamedTuple):
    """In seconds, summed over the cores that this process may use."""

    total: float
    busy: float
    own: float

    def others_share_since(self, earlier: CpuTimes) -> float:
        total, busy, own = (now - then for now, then in zip(self, earlier))
        return (busy - own) / total if total > 0 else 0.0


def cpu_times(run: Iterable[int]) -> CpuTimes:
    """`run` is the job's live processes. Only Linux is asked: elsewhere the CPU counts as idle."""
    if not os.path.exists("/proc/stat"):
        return CpuTimes(0, 0, 0)
    cores, tick = {f"cpu{each}" for each in os.sched_getaffinity(0)}, 1 / os.sysconf("SC_CLK_TCK")
    with open("/proc/stat", encoding="ascii") as file:
        rows = [[int(each) for each in row[1:9]] for row in map(str.split, file) if row and row[0] in cores]
    total, idle = sum(map(sum, rows)), sum(row[3] + row[4] for row in rows)
    own = 0
    for pid in (os.getpid(), *run):
        with contextlib.suppress(OSError):
            own += sum(map(int, status_fields(pid)[11:15]))  # with its children that have ended
    return CpuTimes(total * tick, (total - idle) * tick, own * tick)


def is_gpu_busy(environment: Mapping[str, str]) -> bool:
    """Ask while the job isn't running."""
    device = environment.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]
    query = ["nvidia-smi", "--query-gpu=utilization.gpu", "--format=csv,noheader,nounits", f"--id={device}"]
    deadline = time.monotonic() + _LINGERING_SECONDS
    try:
        while int(subprocess.run(query, capture_output=True, timeout=20).stdout) >= BUSY_GPU_PERCENT:
            if time.monotonic() > deadline:
                return True
            time.sleep(0.2)
    except (OSError, subprocess.TimeoutExpired, ValueError):
        return False
    return False
