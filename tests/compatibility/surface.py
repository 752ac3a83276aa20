"""Print the installed torchlint's public surface. What a release's docs name is kept, and must stay."""

import dataclasses
import importlib
import inspect
import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

MODULES = ("api", "rule", "errors", "analysis.triggers", "analysis.module", "source.edits")
PROGRAM = """import time, torch
class Files:
    def __getitem__(self, n):
        return open("a.txt").read()
net = torch.nn.Linear(2, 2).cuda()
loader = torch.utils.data.DataLoader(Files())
began = time.time()
net(None)
print(time.time() - began)
"""


def parameters(function):
    found = inspect.signature(function).parameters.values()
    return [[each.name, each.kind.name, each.default is not each.empty] for each in found]


def members(kind):
    fields = [each.name for each in dataclasses.fields(kind)] if dataclasses.is_dataclass(kind) else []
    return sorted(name for name in {*fields, *vars(kind)} if not name.startswith("_"))


def keys(value, prefix=""):
    if isinstance(value, list):
        return {key for each in value for key in keys(each, prefix)}
    items = value.items() if isinstance(value, dict) else ()
    return {key for name, each in items for key in (prefix + name, *keys(each, f"{prefix}{name}."))}


def printed(*arguments, folder=None):
    return subprocess.run(
        [sys.executable, "-m", "torchlint", *arguments], cwd=folder, capture_output=True, text=True
    ).stdout


def surface():
    signatures, attributes = {}, {}
    for module in (importlib.import_module(f"torchlint.{each}") for each in MODULES):
        own = (name for name, value in vars(module).items() if getattr(value, "__module__", "") == module.__name__)
        for name in (each for each in getattr(module, "__all__", own) if not each.startswith("_")):
            value = getattr(module, name)
            if inspect.isclass(value):
                attributes[f"{module.__name__}.{name}"] = members(value)
            if inspect.isfunction(value) or dataclasses.is_dataclass(value):
                signatures[f"{module.__name__}.{name}"] = parameters(value)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "a.py").write_text(PROGRAM)
        report = json.loads(printed("--verify", "--select", "TL101", "--output-format", "json", folder=folder))
    return {
        "signatures": signatures,
        "attributes": attributes,
        "flags": sorted(set(re.findall(r"(?m)(?:^  |, )(--?[A-Za-z][\w-]*)", printed("--help")))),
        "rules": [" ".join(line.split()[:2]) for line in printed("--list-rules").splitlines()],
        "json": sorted(keys(report)),
    }


if __name__ == "__main__":
    print(json.dumps(surface(), indent=1))
