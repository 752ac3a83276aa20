"""Other code in the process can use libcst as usual, whichever was imported first."""

import subprocess
import sys

import pytest

TUNING = "from torchlint.source.tuning import import_libcst\nimport_libcst()\n"
USE = """
import copy, dataclasses
import libcst as cst
import libcst.matchers

assert dataclasses.dataclass.__module__ == "dataclasses"
tree = cst.parse_module("rows = size\\n")
name = tree.body[0].body[0].value
assert name != copy.deepcopy(name) and name.deep_equals(copy.deepcopy(name)) and "value='size'" in repr(name)
assert tree.deep_replace(name, name.with_changes(value="count")).code == "rows = count\\n"
assert libcst.matchers.matches(name, libcst.matchers.Name("size"))

@dataclasses.dataclass(frozen=True)
class Marked(cst.Name):
    mark: int = 0

assert Marked("rows", mark=1).mark == 1
try:
    cst.Name("no name")
except cst.CSTValidationError:
    print("validated")
"""


@pytest.mark.parametrize("start", [TUNING, f"import libcst\n{TUNING}"], ids=["torchlint first", "libcst first"])
def test_nodes_work_as_usual(start):
    done = subprocess.run([sys.executable, "-c", start + USE], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("validated\n", "")
