"""However other code replaces a timer's device, the program still runs after `--fix`."""

import os
import random
from textwrap import indent

import pytest
from machines import Machine
from support import write

from torchlint import api

ROUNDS = int(os.environ.get("TORCHLINT_FIX_ROUNDS", "1"))
CHOSEN = 'torch.device("cuda" if torch.cuda.is_available() else "cpu")'
FIRST_AND_LATER = [
    (CHOSEN, '"cpu"'),
    (CHOSEN, "None"),
    ('"cuda:0" if torch.cuda.is_available() else "cpu"', 'torch.device("cpu")'),
]
TIMED = "began = time.time()\n{net}(None)\nprint(time.time() - began)\n"
CLASS = f"""
class Runner:
    def __init__(self):
        self.device = {{first}}
        self.net = torch.nn.Linear(2, 2).to(self.device)
    def bench(self):
{indent(TIMED.format(net="self.net"), " " * 8)}
"""
BENCH = indent("net = torch.nn.Linear(2, 2).to(device)\n" + TIMED.format(net="net"), "    ")
GLOBAL = f"device = {{first}}\ndef bench():\n{BENCH}"
SUBCLASS = "class Own(Runner):\n    def __init__(self):\n        super().__init__()\n        self.device = {later}\n"
KINDS = {
    "attribute": (CLASS, "runner = Runner()\nrunner.device = {later}\nrunner.bench()"),
    "unpacking": (CLASS, "runner = Runner()\nrunner.device, _ = {later}, 1\nrunner.bench()"),
    "setattr": (CLASS, "runner = Runner()\nsetattr(runner, 'dev' + 'ice', {later})\nrunner.bench()"),
    "dict": (CLASS, "runner = Runner()\nvars(runner).update(device={later})\nrunner.bench()"),
    "function": (CLASS, "def place(it):\n    it.device = {later}\n    return it\nplace(Runner()).bench()"),
    "subclass": (CLASS, SUBCLASS + "Own().bench()"),
    "override": (
        CLASS.replace("{first}", "self.pick()") + "    def pick(self):\n        return {first}\n",
        "class Own(Runner):\n    def pick(self):\n        return {later}\nOwn().bench()",
    ),
    "global": (GLOBAL, "import a\na.device = {later}\na.bench()"),
    "globals": (GLOBAL + "globals()['device'] = {later}\n", "bench()"),
    "nonlocal": (
        "def bench():\n    device = {first}\n    def place():\n        nonlocal device\n        device = {later}\n"
        f"    place()\n{BENCH}",
        "bench()",
    ),
    "decorator": (
        "def placed(f):\n    return lambda: {later}\n@placed\ndef pick():\n    return {first}\n"
        f"def bench():\n    device = pick()\n{BENCH}",
        "bench()",
    ),
    "no return": (
        "def pick():\n    if torch.cuda.is_available():\n        return {first}\n"
        f"def bench():\n    device = pick()\n{BENCH}",
        "bench()",
    ),
    "own wait": (
        GLOBAL + "def wait():\n    if device.type == 'cuda':\n        torch.cuda.synchronize()\n",
        "import a\na.device = {later}\na.bench()",
    ),
}


def generated(kind, pick):
    """The module, and the script that imports it. The use stands in either."""
    first, later = pick.choice(FIRST_AND_LATER)
    module, use = (each.format(first=first, later=later) for each in KINDS[kind])
    module = f"import time\nimport torch\n{module}"
    if "import a" in use or pick.random() < 0.5:
        return module, f"import torch\nfrom a import *\n{use}\n"
    return f"{module}{use}\n", ""


def check(folder, program, importer):
    write(folder, {"a.py": program, "b.py": importer})
    fixed = api.fix_source(program, folder / "a.py", settings={"select": ["TL101"]}, isolated=True)
    ran = [gpus for gpus in (0, 1) if Machine(gpus).run(program, "a", importer) is None]
    assert fixed != program and ran
    assert [Machine(gpus).run(fixed, "a", importer) for gpus in ran] == [None] * len(ran), fixed


@pytest.mark.parametrize("kind", KINDS)
def test_a_device_that_becomes_something_else(tmp_path, kind):
    pick = random.Random(kind)
    for _ in range(2 * ROUNDS):
        check(tmp_path, *generated(kind, pick))


@pytest.mark.parametrize(
    ("first", "later"), [('"cuda" if torch.cuda.is_available() else "cpu"', '"cuda"'), ("0", '"cpu"'), ("0", "None")]
)
def test_a_device_that_was_never_moved_to(tmp_path, first, later):
    program = f"import time\nimport torch\n{CLASS.format(first=first)}"
    program += f"runner = Runner()\nrunner.device = {later}\nrunner.bench()\n"
    fixed = api.fix_source(program, tmp_path / "a.py", unsafe=True, settings={"select": ["TL101"]}, isolated=True)
    assert fixed != program
    assert [bool(Machine(gpus).run(fixed)) for gpus in (0, 1)] == [bool(Machine(gpus).run(program)) for gpus in (0, 1)]
