"""The job's ranks on this machine, and each one's share of its cores."""

from __future__ import annotations

import contextlib
import math
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from .device import rank, world_size
from .storing import Stored, add_note, read_notes

_LOCAL_SIZES = (
    "LOCAL_WORLD_SIZE", "LOCAL_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS", "MV2_COMM_WORLD_LOCAL_SIZE",
)  # fmt: skip
"""As torchrun, DeepSpeed and the kinds of MPI give it."""


@dataclass
class Seat(Stored):
    rank: int
    cores: list[int]


class Neighbours:
    """Each rank signs in, since Lightning and `spawn` don't say how many they start."""

    def __init__(self, folder: str) -> None:
        self._folder, self._seat = folder, Seat(-1, [])

    def sign_in(self) -> None:
        if (seat := Seat(rank(), _own_cores())) != self._seat:
            self._seat = seat
            add_note(self._folder, "seats", seat)

    def _seats(self) -> dict[int, list[int]]:
        return {each.rank: each.cores for each in read_notes(self._folder, "seats")}

    def are_all_here(self) -> bool:
        """Only the ranks under one torchlint can agree on a trial."""
        return world_size() == 1 or len(self._seats()) >= world_size()

    def cores(self) -> float:
        own = _own_cores()
        seats = list({**self._seats(), rank(): own}.values())
        share, ranks = sum(1 / sum(core in each for each in seats) for core in own), max(len(seats), _local_size())
        if ranks > len(seats):  # each has a torchlint of its own, as under `srun` or `mpirun`
            share = min(share, int(os.environ.get("SLURM_CPUS_ON_NODE") or os.cpu_count() or 1) / ranks)
        return min(share, cpu_quota() / ranks)


def _own_cores() -> list[int]:
    return sorted(os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else range(os.cpu_count() or 1))


def _local_size() -> int:
    given = (int(os.environ[each]) for each in _LOCAL_SIZES if os.environ.get(each, "").isdigit())
    return max([1, *given, *_slurm_tasks()])


def _slurm_tasks() -> list[int]:
    """`2(x3),1` is two tasks on each of three nodes, and one on the fourth."""
    counts: list[int] = []
    with contextlib.suppress(KeyError, ValueError):
        for part in os.environ["SLURM_STEP_TASKS_PER_NODE"].split(","):
            tasks, _, nodes = part.rstrip(")").partition("(x")
            counts += [int(tasks)] * int(nodes or 1)
    return counts[int(os.environ.get("SLURM_NODEID") or 0) :][:1]


def cpu_quota(root: Path = Path("/")) -> float:
    """In cores: the tightest of this process's control groups. A container sees its own at the top of the tree."""
    quotas = [math.inf]
    for folder in _control_groups(root):
        for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):  # versions 2 and 1
            with contextlib.suppress(OSError, ValueError):  # it has no such file, or says `max`
                quota, period = (int(word) for name in names for word in (folder / name).read_bytes().split())
                quotas += [quota / period] * (quota > 0)
    return min(quotas)


def _control_groups(root: Path) -> Iterator[Path]:
    listing = root / "proc/self/cgroup"
    for line in listing.read_text(errors="replace").splitlines() if listing.exists() else ():
        _, controllers, path = line.split(":", 2)
        if not controllers or "cpu" in controllers.split(","):
            own = Path(path.lstrip("/"))
            yield from (root / "sys/fs/cgroup" / ("cpu" if controllers else "") / each for each in (own, *own.parents))
