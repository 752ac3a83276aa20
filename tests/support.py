import json
import os
import re
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

from torchlint.engine.checking import Engine
from torchlint.engine.selection import collect
from torchlint.engine.settings import Configuration

ROOT = Path(__file__).parent.parent
FIXTURES = ROOT / "fixtures"
CASES = [f"{path.parent.name}/{path.name}" for path in sorted(FIXTURES.glob("*/*")) if path.name != "__pycache__"]
SIMULATED_GPU = {"PYTHONPATH": str(ROOT / "tests" / "simulated_gpu"), "OMP_NUM_THREADS": "1"}
SET_UP = "import os, sys, time\nimport torch\nnet = torch.nn.Linear(4, 4).cuda()\nrows = torch.rand(2, 4).cuda()\n"
LOOP = "for _ in range(10**6):\n    began = time.time()\n    net(rows)\n    print(time.time() - began)\n"


def write(folder, files):
    """Make a small project, and return its root."""
    (folder / ".git").mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else textwrap.dedent(text).lstrip("\n").encode())
    return folder


def copy_case(case, folder):
    """A fixture as a project of its own, without the marks that give the answers away."""
    source = FIXTURES / case
    if source.is_dir():
        shutil.copytree(source, folder, dirs_exist_ok=True)
    else:
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, folder)
    for path in folder.rglob("*.py"):
        path.write_text(re.sub(r" *# expect:.*", "", path.read_text("utf-8")), "utf-8")
    return write(folder, {})


def lint(*paths, select=None, use_triggers=True, cache=None):
    configuration = Configuration({"select": select} if select else {}, is_isolated=True, cache_folder=cache)
    outcome = Engine(configuration, use_triggers=use_triggers).run(collect(paths))
    assert outcome.failures == []
    return outcome.diagnostics


def command(*arguments):
    return [sys.executable, "-m", "torchlint", *map(str, arguments)]


def environment(extra=None):
    """This interpreter's environment is the one to verify in, and the one that `python` means."""
    inherited = {key: value for key, value in os.environ.items() if key not in ("VIRTUAL_ENV", "CONDA_PREFIX")}
    merged = {**inherited, "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])}
    merged.update(extra or {})
    if extra and "PYTHONPATH" in extra and "PYTHONPATH" in os.environ:
        merged["PYTHONPATH"] += os.pathsep + os.environ["PYTHONPATH"]
    return merged


def run(folder, *arguments, env=None, stdin=None):
    options = {"cwd": folder, "env": environment(env), "capture_output": True, "encoding": "utf-8", "timeout": 500}
    return subprocess.run(command(*arguments), input=stdin or "", **options)


def verify(folder, *arguments, env=None):
    """Each finding's verification, in the order of the report."""
    done = run(folder, "--verify", "--output-format", "json", *arguments, env=env)
    assert done.returncode in (0, 1), done.stderr
    return [finding["verification"] for finding in json.loads(done.stdout)]


def snapshot(folder):
    return {path.relative_to(folder): path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def processes_in(folder):
    """The live processes whose working folder is `folder`."""
    found = []
    for link in Path("/proc").glob("[0-9]*/cwd"):
        try:
            found += [int(link.parent.name)] * (Path(os.readlink(link)) == folder.resolve())
        except OSError:
            continue
    return found
