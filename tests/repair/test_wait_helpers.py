"""A long wait is written once, and the fixed program still runs on every kind of machine."""

import ast
from textwrap import indent

import pytest
from command_line import invoke
from machines import Machine
from notebooks import notebook, sources_of
from support import write

from torchlint import api
from torchlint.source.edits import apply_edits

SETTINGS = {"select": ["TL101", "TL102"]}
IMPORTS = "import time\nimport torch\n"
CHOICE = "'cuda' if torch.cuda.is_available() else 'mps' if torch.backends.mps.is_available() else 'cpu'"
TIMED = "began = time.time()\nnet(rows)\nprint(time.time() - began)\n"


def set_up(device=f"torch.device({CHOICE})", name="device"):
    return f"{name} = {device}\nnet, rows = torch.nn.Linear(2, 2).to({name}), torch.ones(2).to({name})\n"


def function(name, body):
    return f"def {name}():\n{indent(body, '    ')}{name}()\n"


def assert_right(program, helpers):
    for machine in (Machine(0), Machine(1), Machine(0, has_mps=True)):
        assert machine.run(program) is None
        assert machine.readings and not any(machine.readings)
    defined = [each.name for each in ast.parse(program).body if getattr(each, "name", "").startswith("_wait")]
    assert len(defined) == len(set(defined)) == helpers


def fixed(folder, program):
    after = api.fix_source(program, folder / "a.py", settings=SETTINGS, isolated=True)
    assert api.check_source(after, folder / "a.py", settings=SETTINGS, isolated=True) == []
    return after


SCRIPT = IMPORTS + set_up() + TIMED * 3
TWO_KINDS = IMPORTS + function("f", set_up() + TIMED * 2) + function("g", set_up(CHOICE) + TIMED * 2)
BENCH = f"""class Bench:
    def __init__(self):
        self.device = torch.device({CHOICE})
        self.net = torch.nn.Linear(2, 2).to(self.device)
    def run(self, rows):
{indent(TIMED.replace("net(", "self.net(") * 2, " " * 8)}Bench().run(torch.ones(2))
"""
STOPWATCH = """class Timer:
    def __enter__(self):
        self.began = time.time()
    def __exit__(self, *details):
        print(time.time() - self.began)
"""
PROGRAMS = {
    "script": (SCRIPT, 1),
    "other_variables": (IMPORTS + function("f", set_up() + TIMED) + function("g", set_up(name="where") + TIMED), 1),
    "a_device_and_its_name": (TWO_KINDS, 2),
    "attribute": (IMPORTS + BENCH, 1),
    "stopwatch": (IMPORTS + STOPWATCH + set_up() + "with Timer():\n    net(rows)\n" * 2, 1),
    "late_import": (IMPORTS + function("f", set_up() + TIMED) + "import math\n" + set_up() + TIMED, 1),
}


@pytest.mark.parametrize(("program", "helpers"), PROGRAMS.values(), ids=PROGRAMS)
def test_each_long_wait_is_written_once(tmp_path, program, helpers):
    after = fixed(tmp_path, program)
    assert_right(after, helpers)
    assert after.count("torch.mps.synchronize") == helpers


@pytest.mark.parametrize("order", [0, -1])
def test_one_fix_at_a_time_as_an_editor_applies_them(tmp_path, order):
    program = TWO_KINDS
    while found := api.check_source(program, tmp_path / "a.py", settings=SETTINGS, isolated=True):
        assert "`torch.cuda.synchronize(" in found[order].help
        program = apply_edits(program, found[order].fix.edits)
        assert Machine(0, has_mps=True).run(program) is None
    assert_right(program, 2)


def test_a_helper_from_an_earlier_fix_is_used_again_after_formatting(tmp_path):
    earlier = fixed(tmp_path, SCRIPT).replace('== "cuda"', "== 'cuda'")
    assert_right(fixed(tmp_path, earlier + "net(rows)\n" + TIMED), 1)


@pytest.mark.parametrize(
    "taken",
    ["_wait_for_gpu = None\n", "def _wait_for_gpu(device):\n    raise SystemError\n", "import os as _wait_for_gpu\n"],
)
def test_a_name_that_is_taken_is_left_alone(tmp_path, taken):
    after = fixed(tmp_path, IMPORTS + taken + set_up() + TIMED * 2)
    assert_right(after, 1 + taken.startswith("def"))
    assert "def _wait_for_gpu_2(" in after


def test_no_helper_where_only_the_function_imports_torch(tmp_path):
    assert_right(fixed(tmp_path, function("f", IMPORTS + set_up() + TIMED * 2)), 0)


def test_the_patch_defines_it_once(tmp_path):
    patch = invoke(write(tmp_path, {"a.py": SCRIPT}), "--diff", "--select", "TL101").stdout
    assert (patch.count("+def _wait_for_gpu(device):"), patch.count("+_wait_for_gpu(device)")) == (1, 4)


def test_in_a_notebook_it_goes_with_the_imports(tmp_path):
    (tmp_path / "a.ipynb").write_bytes(notebook(IMPORTS.strip(), "%%timeit\nlen('')", set_up(), TIMED, TIMED))
    invoke(tmp_path, "--fix", "--select", "TL101")
    first, _, *rest = sources_of((tmp_path / "a.ipynb").read_bytes())
    assert_right("\n".join([first, *rest]), 1)
