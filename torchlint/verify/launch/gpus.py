"""Asking an interpreter about its torch and its GPUs, in a process of its own so that CUDA stays untouched."""

from __future__ import annotations

import json
import subprocess
from collections.abc import Mapping
from typing import NamedTuple

# Importing torch takes seconds, so its build and the driver are asked first. Torch has the last word on any doubt.
_QUESTION = """
import sys; sys.path.pop(0)
import ctypes, importlib.util, json, os, runpy
answer = {"version": sys.version_info[:2]}
try:
    build = runpy.run_path(os.path.join(os.path.dirname(importlib.util.find_spec("torch").origin), "version.py"))
    if build["cuda"] or build["hip"]:
        driver, name = ctypes.CDLL("libcuda.so.1"), ctypes.create_string_buffer(256)
        assert build["cuda"] and not driver.cuInit(0) and not driver.cuDeviceGetName(name, len(name), 0)
        answer["gpu"] = name.value.decode()
except Exception:
    try:
        import torch
        answer["gpu"] = torch.cuda.get_device_name() if torch.cuda.device_count() else None
    except Exception as error:
        answer["problem"] = "is not installed" if getattr(error, "name", "") == "torch" else "fails with " + repr(error)
print()
print(json.dumps(answer))
"""


class Answer(NamedTuple):
    version: list[int]
    gpu: str | None = None
    """The first one's name."""
    problem: str | None = None
    """With torch, as the predicate of a sentence."""


def ask(python: str, environment: Mapping[str, str]) -> Answer:
    done = subprocess.run(
        [python, "-c", _QUESTION], env=environment, stdin=subprocess.DEVNULL, capture_output=True, timeout=300
    )
    return Answer(**json.loads(done.stdout.splitlines()[-1]))
