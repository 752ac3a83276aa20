"""Times a job's step from inside it, for `public_jobs.py`. It waits for the GPU only at the two ends."""

import functools
import json
import os
import pkgutil
import signal
import statistics
import time
from itertools import pairwise
from pathlib import Path
from typing import Any

import torch

WARM_STEPS, WARM_SECONDS, SECONDS = 12, 2, 6

_warming: list[float] = []
_timed: list[float] = []


def _settled_time() -> float:
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter()


def tick(period: int) -> None:
    """Called once a step. Any whole number of periods holds the same work, wherever it begins."""
    now = time.perf_counter()
    if not _timed:
        _warming.append(now)
        # These seconds use up the batches that a loader's workers made during the slow first steps.
        if len(_warming) > WARM_STEPS and now - _warming[WARM_STEPS] >= WARM_SECONDS:
            _timed.append(_settled_time())
    elif len(_timed) % period or now - _timed[0] < SECONDS:
        _timed.append(now)
    else:
        seconds = _settled_time() - _timed[0]
        figures = {
            "step_ms": seconds * 1000 / len(_timed),
            "median_ms": statistics.median(end - start for start, end in pairwise([*_timed, now])) * 1000,
            "steps": len(_timed),
            "stepped_s": time.perf_counter() - _warming[0],
        }
        Path(os.environ["STEP_FIGURES"]).write_text(json.dumps(figures))
        os.killpg(0, signal.SIGKILL)  # the job was given a process group of its own


def tick_in(function: str, period: int) -> None:
    """Tick at each call of a library's function."""
    path, _, name = function.rpartition(".")
    owner = pkgutil.resolve_name(path)
    original = getattr(owner, name)

    @functools.wraps(original)
    def ticking(*args: Any, **kwargs: Any) -> Any:
        tick(period)
        return original(*args, **kwargs)

    setattr(owner, name, ticking)
