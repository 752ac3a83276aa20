"""Installing torchlint and its peers, each in an environment of its own, and measuring one run of any of them."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parent.parent
RELEASE = "7994598"
REQUIREMENTS = {
    "released": f"git+{ROOT.as_uri()}@{RELEASE}",
    "torchfix": "torchfix==0.7.0",
    "flake8": "flake8",
    "pyflakes": "pyflakes",
    "ruff": "ruff",
}
_ONE_PROCESS = {
    "torchlint": ["--isolated", "--output-format", "concise", "--jobs", "1"],
    "released": ["--isolated", "--output-format", "concise", "--jobs", "1"],
    "torchfix": ["--jobs", "1"],
    "flake8": ["--isolated", "--jobs", "1"],
    "pyflakes": [],
    "ruff": ["check", "--isolated", "--no-cache", "--output-format", "concise"],
}
_ENVIRONMENT = {key: value for key, value in os.environ.items() if not key.startswith(("PYTHON", "TORCHLINT"))}
_ENVIRONMENT["RAYON_NUM_THREADS"] = "1"


class Measurement(NamedTuple):
    cpu: float
    """Seconds, with those of any child processes."""
    wall: float
    megabytes: float
    """The peak of the largest process."""
    output: str
    errors: str


class Tools:
    def __init__(self, folder: Path) -> None:
        self._folder = folder.resolve() / RELEASE
        self.versions: dict[str, str] = {}

    def run(
        self,
        name: str,
        paths: Sequence[Path],
        cwd: Path,
        *flags: str,
        env: dict[str, str] | None = None,
        cache: Path | None = None,
    ) -> Measurement:
        """Only torchlint is given a cache, and only if one is named."""
        caching = [] if name != "torchlint" else ["--cache-dir", cache] if cache else ["--no-cache"]
        command = [self._installed(name), *_ONE_PROCESS[name], *caching, *flags, *paths]
        with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
            began = time.perf_counter()
            process = subprocess.Popen(command, cwd=cwd, env=_ENVIRONMENT | (env or {}), stdout=output, stderr=errors)
            _, status, usage = os.wait4(process.pid, 0)
            wall = time.perf_counter() - began
            process.returncode = os.waitstatus_to_exitcode(status)
            printed, complaints = (
                os.pread(each.fileno(), 1 << 28, 0).decode(errors="replace") for each in (output, errors)
            )
        # A crash also exits 1, and would pass for a fast run. TorchFix prints one for each file that it can't parse.
        has_crashed = "Traceback (most recent" in complaints and "Finished checking" not in complaints
        if process.returncode not in (0, 1) or has_crashed:
            sys.exit(f"{name} exited {process.returncode} in {cwd}:\n{complaints[-2000:]}")
        megabytes = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)
        return Measurement(usage.ru_utime + usage.ru_stime, wall, megabytes, printed, complaints)

    def _installed(self, name: str) -> Path:
        """The peers are kept between runs. torchlint is installed anew, from this checkout."""
        scripts, program = self._folder / name / "bin", "torchlint" if name == "released" else name
        if name not in self.versions:
            is_new = not (scripts / program).exists()
            if is_new:
                print(f"installing {name}", file=sys.stderr)
                _call(sys.executable, "-m", "venv", scripts.parent)
            if name == "torchlint":
                _install_checkout(scripts)
            elif is_new:
                _call(scripts / "pip", "install", REQUIREMENTS[name])
            self.versions[name] = _call(
                scripts / "python", "-Ic", f"import importlib.metadata as m; print(m.version({program!r}))"
            )
        return scripts / program


def _install_checkout(scripts: Path) -> None:
    """From a copy, so that no earlier build's files are used, and none are left behind."""
    with tempfile.TemporaryDirectory() as copy:
        for name in ("torchlint", "rules"):
            shutil.copytree(ROOT / name, Path(copy, name), ignore=shutil.ignore_patterns("__pycache__"))
        for name in ("pyproject.toml", "README.md"):
            shutil.copy(ROOT / name, copy)
        _call(scripts / "pip", "install", copy)


def _call(*command: str | Path) -> str:
    done = subprocess.run(command, env=_ENVIRONMENT, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"`{' '.join(map(str, command))}` failed:\n{done.stderr[-2000:]}")
    return done.stdout.strip()
