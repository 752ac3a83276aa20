"""What every probe shares: its record, the GPU, and taking turns so that none distorts another."""

from __future__ import annotations

import os
import sys
import threading
import time
from typing import Any

from .plan import DONE, ENOUGH, MEASURING, Plan, Record, claim, read_record, write_record

_BEAT_MS = 1000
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


class Stage:
    """The probes of one process."""

    def __init__(self, folder: str, plan: Plan) -> None:
        self.folder = folder
        self.plan = plan
        self.probes: dict[int, Probe] = {}
        """Those for the findings that reading made."""
        self.disturbances = 0
        """Counts what probes have added to the program. A sample across someone else's addition is void."""
        self.holder: Probe | None = None
        """The probe whose timer is open with waits added."""
        self.stepper: Probe | None = None
        """The probe that is alternating its loop's steps."""
        self.ticks = 0
        self.trying: Probe | None = None
        """The loop whose steps are being timed."""
        self._reserved_until = self._beaten = 0.0
        self._has_stepped = False

    def reserve(self, loop: Probe, step_ms: float) -> None:
        """Until the loop's next step, if one comes."""
        self.trying, self._reserved_until = loop, now_ms() + _BEAT_MS + 3 * step_ms

    @property
    def is_reserved(self) -> bool:
        return self.trying is not None and now_ms() < self._reserved_until

    def beat(self, *, has_stepped: bool) -> None:
        """Tell the supervisor that the job is taking steps, and isn't still setting up or compiling."""
        if has_stepped and not self._has_stepped:
            self._has_stepped = True
            claim(self.folder, "step")
        if (now := now_ms()) - self._beaten > _BEAT_MS:
            self._beaten = now
            write_record(self.folder, "beat", {"at": time.time(), "used_gpu": uses_gpu()})

    def waiting(self) -> int:
        records = (read_record(self.folder, f"probe-{number}") or {} for number in self.plan.probes)
        return sum(each.get("state") != DONE and not each.get("is_complete") for each in records)

    def left_ms(self) -> float:
        deadline = (read_record(self.folder, "deadline") or {}).get("at")  # there is none during start-up
        return 1000 * (self.plan.timeout if deadline is None else max(0.0, float(deadline) - time.time()))

    def share_ms(self) -> float:
        """One probe's part of the time that is left, so that a slow one can't starve the others."""
        return self.left_ms() / max(1, self.waiting())


class Probe:
    is_open = False
    """Whether the work that it measures is running just now."""

    def __init__(self, stage: Stage, number: int | str, kind: str, **details: Any) -> None:
        """What a run finds by itself has a name in place of a number."""
        self.stage = stage
        self.record: Record = {"kind": kind, "state": MEASURING, **details}
        self._name = f"probe-{number}"
        self._thread: threading.Thread | None = None
        self._process = os.getpid() if rank() == 0 and claim(stage.folder, self._name) else None
        if self.is_active:
            self.save(MEASURING)

    @property
    def is_active(self) -> bool:
        """Only the first process to get here measures, on rank 0. A process forked from it does not."""
        return self._process == os.getpid() and self.record["state"] != DONE

    @property
    def gives_way(self) -> bool:
        """A probe that has something to show adds no waits to a loop whose steps are being timed."""
        return self.record["state"] == ENOUGH and self.stage.is_reserved

    def save(self, state: str) -> None:
        self.record["state"] = state
        if torch() is not None and not self.record.get("used_gpu"):
            self.record["used_gpu"] = uses_gpu()
            self.record["device"] = torch().cuda.get_device_name() if uses_gpu() else self.stage.plan.gpu or "the CPU"
            self.record["ranks"] = world_size()
            self.record["torch"] = str(torch().__version__).partition("+")[0]
        write_record(self.stage.folder, self._name, self.record)

    def give_up(self, problem: str) -> None:
        self.record["problem"] = problem
        self.save(DONE)

    def belongs_to_another_thread(self) -> bool:
        """Between `enter` and `leave`, the probe follows one thread."""
        thread = self._thread
        is_taken = thread is not None and thread is not threading.current_thread() and thread.is_alive()
        if is_taken:
            self.record["is_shared"] = True
        return is_taken

    def enter(self) -> None:
        self._thread = threading.current_thread()

    def leave(self) -> None:
        self._thread = None

    def stand_aside(self, obstacle: str) -> None:
        """For now: the same code may yet run in the ordinary way."""
        if self.is_active and "obstacle" not in self.record:
            self.record["obstacle"] = obstacle
            self.save(ENOUGH)

    def disturb(self) -> None:
        self.stage.disturbances += 1


class Watcher(Probe):
    """A probe that is handed one expression's value, or a function that evaluates it, and stands in for it."""

    def watch(self, subject: Any) -> Any:
        raise NotImplementedError

    def count(self, wrong: int, checked: int, outcome: str, *, is_done: bool, is_race: bool = False) -> None:
        """For a probe of values rather than times. A race that didn't show proves nothing."""
        self.record.update(wrong=wrong, checked=checked, outcome=outcome, is_race=is_race)
        self.save(DONE if is_done else ENOUGH)
