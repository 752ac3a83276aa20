"""The Python that runs the user's code, and the GPU that it sees."""

from __future__ import annotations

import json
import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from torchlint.errors import UsageError

# Importing torch takes seconds, so the driver is asked first. Torch has the last word on any doubt.
_QUESTION = """
import ctypes, importlib.util, json, os, runpy, sys
answer = {"version": sys.version_info[:2]}
try:
    build = runpy.run_path(os.path.join(os.path.dirname(importlib.util.find_spec("torch").origin), "version.py"))
    driver, cards = ctypes.CDLL("libcuda.so.1"), ctypes.c_int()
    assert build["cuda"] and not driver.cuInit(0) and not driver.cuDeviceGetCount(ctypes.byref(cards)) and cards.value
    answer["cards"] = cards.value
except Exception:
    try:
        import torch
        answer["cards"] = torch.cuda.device_count()
    except Exception as error:
        answer["error"] = None if getattr(error, "name", "") == "torch" else repr(error)
print()
print(json.dumps(answer))
"""
_OLDEST_PYTHON = (3, 9)
_BUSY_PERCENT = 20


@dataclass(frozen=True)
class Machine:
    python: str
    environment: dict[str, str]
    problem: str | None = None
    """Why nothing can be measured here."""
    has_gpu: bool = False
    is_gpu_busy: bool = False


def inspect_machine(python: str | None, device: str | None, command: list[str]) -> Machine:
    chosen = _interpreter(python, command)
    environment = {"PATH": os.pathsep.join([os.path.dirname(chosen), os.environ.get("PATH", "")])} if python else {}
    if device is not None:
        environment["CUDA_VISIBLE_DEVICES"] = _visible_card(device)
    try:
        done = subprocess.run(
            [chosen, "-c", f"import sys; sys.path.pop(0)\n{_QUESTION}"],
            env={**os.environ, **environment},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=300,
        )
        answer = json.loads(done.stdout.splitlines()[-1])
    except (OSError, subprocess.TimeoutExpired, ValueError, IndexError) as error:
        raise UsageError(f"`{chosen}` doesn't run as a Python interpreter; name one with `--python`") from error
    if tuple(answer["version"]) < _OLDEST_PYTHON:
        return Machine(chosen, environment, f"{chosen} is older than Python 3.9; name a newer one with `--python`")
    if "cards" not in answer:
        cause = f"fails to import with {answer['error']}" if answer["error"] else "is not installed"
        advice = "install it there with `pip install torch`, or name your project's interpreter with `--python`"
        return Machine(chosen, environment, f"torch {cause} in {chosen}; {advice}")
    if device is not None and not answer["cards"]:
        raise UsageError(f"there is no device `{device}` on this machine")
    has_gpu = bool(answer["cards"])
    return Machine(chosen, environment, None, has_gpu, has_gpu and _is_busy({**os.environ, **environment}))


def _interpreter(python: str | None, command: list[str]) -> str:
    if python is not None:
        found = _python_in(Path(python)) or shutil.which(python)
        if found is None:
            raise UsageError(f"`--python {python}` is neither an interpreter nor an environment")
        return os.path.abspath(found)
    program = shutil.which(command[0]) if command else None
    if program and re.match(r"python[\d.]*(\.exe)?$", os.path.basename(program)):
        return os.path.abspath(program)
    beside = shutil.which("python", path=os.path.dirname(program)) if program else None
    active = (_python_in(Path(os.environ[name])) for name in ("VIRTUAL_ENV", "CONDA_PREFIX") if os.environ.get(name))
    is_console_script = beside and program and (Path(program).parent.parent / "pyvenv.cfg").exists()
    return beside if beside and is_console_script else next(filter(None, active), sys.executable)


def _python_in(environment: Path) -> str | None:
    candidates = (environment / "bin" / "python", environment / "Scripts" / "python.exe", environment / "python.exe")
    return next((str(each) for each in candidates if each.is_file()), None)


def _visible_card(device: str) -> str:
    """The chosen card is made the only one, so that the code's `cuda` means it."""
    match = re.fullmatch(r"cuda(?::(\d+))?", device)
    if match is None:
        raise UsageError(f"`--device` takes `cuda:N`, not `{device}`")
    number, visible = int(match[1] or 0), os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible is None:
        return str(number)
    return visible.split(",")[number] if number < len(visible.split(",")) else ""


def _is_busy(environment: dict[str, str]) -> bool:
    card = environment.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]
    query = ["nvidia-smi", "--query-gpu=utilization.gpu", "--format=csv,noheader,nounits", f"--id={card}"]
    try:
        return int(subprocess.run(query, capture_output=True, text=True, timeout=20).stdout) >= _BUSY_PERCENT
    except (OSError, subprocess.TimeoutExpired, ValueError):
        return False
