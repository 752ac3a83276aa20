"""Wherever and however a program binds its device and its imports, it still runs after `--fix`."""

import os
import random
from textwrap import indent

import pytest
from machines import Machine

from torchlint import api

pytestmark = pytest.mark.slow

COUNT = int(os.environ.get("TORCHLINT_FIX_PROGRAMS", "150"))
"""For each seed."""
IMPORTS = [
    ("import torch", "torch."),
    ("import torch as th", "th."),
    ("from torch import accelerator, cuda, device as make, nn, ones", ""),
    ("from typing import TYPE_CHECKING\nfrom torch import accelerator, cuda, device as make, nn, ones\n"
     "if TYPE_CHECKING:\n    import torch", ""),
    ("from torch import accelerator, device as make, nn, ones\nfrom torch import cuda as gpu_api\ncuda = gpu_api", ""),
    ("try:\n    import torch\nexcept ImportError:\n    raise SystemExit", "torch."),
]  # fmt: skip
DEVICES = [
    '"cuda" if {t}cuda.is_available() else "cpu"',
    '{make}("cuda" if {t}cuda.is_available() else "cpu")',
    '{make}("cuda:0" if {t}cuda.is_available() and WANTED else "cpu")',
    '"cuda" if WANTED and {t}cuda.is_available() else None',
    '0 if {t}cuda.is_available() and WANTED else "cpu"',
    '"cuda:1" if {t}cuda.device_count() > 1 else "cuda:0"',
    'f"cuda:{{{t}cuda.device_count() - 1}}"',
    '"cuda"',
    '{make}("cuda")',
    "{t}accelerator.current_accelerator()",
    'os.environ.get("DEVICE", "cpu")',
]
MOVES = [
    "net, rows = net.to({d}), rows.to({d})",
    "net.to({d})\nrows = rows.to({d})",
    "if {t}cuda.is_available():\n    net.to({d})",
    "use_gpu = {t}cuda.is_available() and WANTED\nif use_gpu:\n    net.cuda()",
    "try:\n    net.to({d})\nexcept RuntimeError:\n    pass",
    "net.cuda()",
]
WORK = [
    "net(rows)",
    "for _ in range(3):\n    net(rows)",
    'for {d} in ("train", "dev"):\n    net(rows)',
    "net(rows)\ndel {d}",
]
HELPER = """class Timer:
    def __enter__(self):
        self.began = time.time()
    def __exit__(self, *details):
        print(time.time() - self.began)"""


def generated(pick):
    imports, t = pick.choice(IMPORTS)
    shape = pick.choice(["module", "function", "parameter", "method", "library"])
    name = pick.choice(["device", "dev"])
    names = {"t": t, "make": f"{t}device" if t else "make", "d": f"self.{name}" if shape == "method" else name}
    chosen, move, work = (pick.choice(each).format(**names) for each in (DEVICES, MOVES, WORK))
    bind = f"{names['d']} = {chosen}"
    if shape == "parameter":
        bind = pick.choice([f"if {name} in (None, 'auto'):\n    {bind}", f"if {name} is None:\n    {bind}", "pass"])
    elif pick.random() < 0.2:
        bind, move = "pass", f"if {t}cuda.is_available():\n" + indent(f"{bind}\n{move}", "    ")
    set_up = ['os.environ["OMP_NUM_THREADS"] = "1"', imports, 'os.environ["CUDA_VISIBLE_DEVICES"] = "0"', bind]
    set_up += [f"net, rows = {t}nn.Linear(2, 2), {t}ones(2)", move]
    inside, start = sorted(pick.choices(range(len(set_up) + 1), [1, 1, 4, 3, 3, 1, 8], k=2))
    inside = min(inside, 3) if shape in ("parameter", "method") else inside
    if pick.random() < 0.25:
        timed = ["with Timer():", indent("\n".join([*set_up[start:], work]), "    ")]
    else:
        timed = ["began = time.time()", *set_up[start:], work, "print(time.time() - began)"]
    outer, body = set_up[:inside], "\n".join([*set_up[inside:start], *timed])
    if shape == "module":
        parts = [*outer, body]
    elif shape == "method":
        parts = [*outer, "class Runner:\n    def __init__(self):\n" + indent(body, " " * 8), "Runner()"]
    elif shape == "library":
        main = 'if __name__ == "__main__":\n' + indent(
            "\n".join([*outer[3:], "run(net)" if inside > 4 else "run()"]), "    "
        )
        other = f"def use_from_another_file():\n    run({f'{t}nn.Linear(2, 2)' * (inside > 4)})"
        parts = [
            *outer[:3],
            f"def run({'net' * (inside > 4)}):\n" + indent(body.replace("net(rows)", "net(None)"), "    "),
        ]
        parts += [other, main]
    else:
        default = pick.choice(["None", "'auto'", "'cuda'", "'cpu'"])
        parts = [*outer, f"def run({f'{name}={default}' * (shape == 'parameter')}):\n" + indent(body, "    "), "run()"]
    return "\n".join(["import os, time", 'WANTED = not os.environ.get("CPU")', HELPER, *parts]) + "\n"


def runs(program):
    for gpus in (0, 1, 2):
        for environ in ({}, {"CPU": "1"}, {"DEVICE": "cuda"}):
            for name in ("__main__", "library"):
                machine = Machine(gpus, dict(environ))
                yield machine, machine.run(program, name)


@pytest.mark.parametrize("seed", range(4))
def test_a_program_that_ran_still_runs(tmp_path, seed):
    pick, fixed_count = random.Random(seed), 0
    for _ in range(COUNT):
        program = generated(pick)
        safe, unsafe = (
            api.fix_source(program, tmp_path / "a.py", unsafe=each, settings={"select": ["TL1"]}, isolated=True)
            for each in (False, True)
        )
        fixed_count += safe != program
        for (before, error), (after, later_error), (_, unsafe_error) in zip(
            *map(runs, (program, safe, unsafe)), strict=True
        ):
            if error is None:
                assert later_error is None, safe
                assert after.seen[: len(before.seen)] == before.seen, safe
                assert not isinstance(unsafe_error, NameError), unsafe
                is_ordinary = before.gpus == 1 and before.busy
                assert not (is_ordinary and safe != program and after.readings[-1]), safe
    assert fixed_count > COUNT / 2
