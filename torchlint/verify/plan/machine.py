"""The Python that runs the user's code, and the GPU that it sees."""

from __future__ import annotations

import os
import platform
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from torchlint.errors import UsageError, nearest
from torchlint.verify.launch import gpus
from torchlint.verify.plan.commands import shown_command

_OLDEST_PYTHON = (3, 9)


@dataclass(frozen=True)
class Machine:
    python: str
    environment: dict[str, str]
    problem: str | None = None
    """Why nothing can be measured here."""
    advice: str = ""
    gpu: str | None = None

    @property
    def description(self) -> str:
        return f"{self.gpu or 'no GPU'}, {os.cpu_count()} CPU cores, {platform.system()}"


def check_command(command: list[str], python: str | None) -> None:
    search = _search_path(_interpreter(python, command)) if python else None
    if not command or shutil.which(command[0], path=search):
        return
    if "=" in command[0]:
        raise UsageError(f"set `{command[0].partition('=')[0]}` before `torchlint`, or start the command with `env`")
    if os.path.isfile(command[0]):
        starter = "python" if command[0].endswith(".py") else "bash"
        cause = "isn't executable" if os.path.dirname(command[0]) else "isn't on the PATH"
        raise UsageError(f"can't start `{command[0]}`, which {cause}; try `-- {starter} {shown_command(command)}`")
    meant = nearest(command[0], filter(shutil.which, ("python", "python3", "torchrun", "accelerate", "bash")), 0.7)
    raise UsageError(f"can't start `{command[0]}`: no such command" + (f"; did you mean `{meant}`?" if meant else ""))


def _search_path(python: str) -> str:
    return os.pathsep.join([os.path.dirname(python), os.environ.get("PATH", "")])


def inspect_machine(python: str | None, device: str | None, command: list[str]) -> Machine:
    chosen = _interpreter(python, command)
    environment = {"PATH": _search_path(chosen)} if python else {}
    if device is not None:
        # ROCm's variable wins over CUDA's where both are set.
        names = ["CUDA_VISIBLE_DEVICES", *({"HIP_VISIBLE_DEVICES"} & os.environ.keys())]
        environment |= {name: _visible_device(device, os.environ.get(name)) for name in names}
    try:
        answer = gpus.ask(chosen, {**os.environ, **environment})
    except (OSError, subprocess.TimeoutExpired, ValueError, IndexError, TypeError) as error:
        raise UsageError(f"`{chosen}` doesn't run as a Python interpreter; name one with `--python`") from error
    if tuple(answer.version) < _OLDEST_PYTHON:
        return Machine(chosen, environment, "Python is older than 3.9", "name a newer one with `--python`")
    if answer.problem:
        advice = "install it there with `pip install torch`, or name your project's interpreter with `--python`"
        return Machine(chosen, environment, f"torch {answer.problem}", advice)
    if device is not None and not answer.gpu:
        raise UsageError(f"there is no device `{device}` on this machine")
    return Machine(chosen, environment, gpu=answer.gpu)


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


def _visible_device(device: str, visible: str | None) -> str:
    """The chosen device is made the only one, so that the code's `cuda` means it."""
    match = re.fullmatch(r"cuda(?::(\d+))?", device)
    if match is None:
        raise UsageError(f"`--device` takes `cuda:N`, not `{device}`")
    number = int(match[1] or 0)
    if visible is None:
        return str(number)
    return visible.split(",")[number] if number < len(visible.split(",")) else ""
