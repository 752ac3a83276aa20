"""What the hooks of one process share, how each fails open, and how it keeps a record."""

from __future__ import annotations

import contextlib
import functools
import importlib
import os
import sys
import time
import traceback
from collections.abc import Callable
from types import FrameType
from typing import Any, Generic, TypeVar

from .device import is_in_loader_worker, now_ms, rank, torch, uses_gpu, world_size
from .errors import describe
from .missing import MissingInputError
from .neighbours import Neighbours
from .patching import after_import, wrap
from .plan import Plan
from .records import Deadline, Fault, Heartbeat, Outlook, Record, State, load_records
from .scheduler import Scheduler
from .sites import RUNTIME, Sites
from .storing import OpenFiles, add_note, claim, load

_HEARTBEAT_MS = 1000

T = TypeVar("T")
H = TypeVar("H", bound="Hook")
R = TypeVar("R", bound=Record)


class Job:
    def __init__(self, folder: str, plan: Plan) -> None:
        self.folder, self.plan, self.sites, self.scheduler = folder, plan, Sites(plan), Scheduler()
        self.files, self.neighbours = OpenFiles(folder), Neighbours(folder)
        self.experiments: dict[int, Recorder[Any]] = {}
        """Those whose probes this process has reached."""
        self.outlooks: dict[str, Outlook | None] = {}
        """By the key of each loader that feeds a step with other mistakes. None if the job runs with them corrected."""
        self.step = 0
        self._hooks: dict[type, Any] = {}
        self._last_heartbeat = -float("inf")
        self._deadline: Deadline | None = None

    def hook(self, kind: type[H]) -> H:
        """The process's one hook of this class, which is installed when it is first asked for."""
        if kind not in self._hooks:
            self._hooks[kind] = new = kind(self)
            new.call(new.install)
        found: H = self._hooks[kind]
        return found

    def heartbeat(self, step: int) -> None:
        """Tell the supervisor that the job is taking steps, and isn't still setting up or compiling."""
        if self.step < 2 <= step:
            claim(self.folder, "step")
        self.step = max(self.step, step)
        if (now := now_ms()) - self._last_heartbeat > _HEARTBEAT_MS:
            self._last_heartbeat = now
            self.files.save(Heartbeat(time.time(), uses_gpu()))

    def unfinished_probes(self) -> set[int]:
        own = (each for number in self.plan.wanted for each in load_records(self.folder, str(number)))
        return self.plan.wanted - {each.probe for each in own if each.rank == rank() and each.is_complete}

    def left_ms(self) -> float:
        deadline = self._deadline = self._deadline or load(self.folder, Deadline)  # there is none during start-up
        return 1000 * (max(0.0, deadline.at - time.time()) if deadline else self.plan.timeout)

    def share_ms(self) -> float:
        """One probe's part of the time that is left, so that a slow one can't starve the others."""
        return self.left_ms() / max(1, len(self.unfinished_probes()))


class Hook:
    """The job enters it only through `call`, so an exception in it switches it off, and the job goes on."""

    is_off = False
    probe: int | None = None

    def __init__(self, job: Job) -> None:
        self.job = job

    @classmethod
    def name(cls) -> str:
        return f"{cls.__module__.removeprefix(__package__ or '')}:{cls.__name__}"

    def install(self) -> None:
        """Called as the process starts, before it has imported torch."""

    def call(self, method: Callable[..., T], *args: Any) -> T | None:
        try:
            return None if self.is_off else method(*args)
        except MissingInputError:  # code that is run alone lacks something
            raise
        except Exception as error:
            with contextlib.suppress(Exception):  # the fault may be that nothing can be saved
                self.switch_off(error)
            return None

    def switch_off(self, error: Exception) -> None:
        self.is_off = True
        self.job.scheduler.release(self)
        frames = traceback.extract_tb(error.__traceback__)
        last = [each for each in frames if each.filename.startswith(RUNTIME)][-1]
        place = f"{os.path.basename(last.filename)}:{last.lineno}"
        add_note(self.job.folder, "faults", Fault(self.name(), self.probe, f"{describe(error)} at {place}"))

    def on_import(self, module: str, patch: Callable[[Any], object]) -> None:
        after_import(module, functools.partial(self.call, patch))

    def before(self, module: str, function: str, listener: Callable[[FrameType], object]) -> None:
        """Have `listener(frame)` called ahead of each call of a library's function, whose name may be dotted."""

        def handle(original: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
            self.call(listener, sys._getframe())
            return original(*args, **kwargs)

        self.on_import(module, lambda imported: wrap(imported, function, handle))


def hook_named(name: str) -> type[Hook]:
    module, _, kind = name.partition(":")
    found: type[Hook] = getattr(importlib.import_module(module, __package__), kind)
    return found


class Recorder(Hook, Generic[R]):
    """Keeps a record. On each rank the first process to get here does, and no process that is forked from it."""

    is_open = False
    """Whether the work that it measures is running just now."""

    def __init__(self, job: Job, record: R, key: str, probe: int | None = None) -> None:
        super().__init__(job)
        self.record, self.probe, record.key, record.probe = record, probe, key, probe
        self.call(self._claim)

    def _claim(self) -> None:
        self.record.rank = rank()
        if self.job.files.claim(self.record.name):
            self.record.process = os.getpid()
            if world_size() > 1 and not is_in_loader_worker():
                self.job.neighbours.sign_in()
            self.save(State.MEASURING)

    @property
    def is_active(self) -> bool:
        return self.record.process == os.getpid() and self.record.state is not State.DONE

    def save(self, state: State) -> None:
        record = self.record
        if state is State.DONE:
            self.job.scheduler.release(self)
        if not self.is_active:
            return
        record.state, record.step = state, self.job.step
        if torch() is not None and not record.used_gpu and not self.is_off:
            record.used_gpu, record.ranks = uses_gpu(), world_size()
            record.device = torch().cuda.get_device_name() if record.used_gpu else self.job.plan.gpu or "the CPU"
            record.torch = str(torch().__version__).partition("+")[0]
        self.job.files.save(record, record.name)

    def give_up(self, problem: str) -> None:
        self.record.problem = problem
        self.save(State.DONE)

    def switch_off(self, error: Exception) -> None:
        super().switch_off(error)
        self.give_up("a fault in torchlint switched its measurement off")
