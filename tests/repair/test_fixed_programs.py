"""A fixture or a rule's example that ran before its fixes runs after them, with equal values if they were safe."""

import json
import re
import shutil
import subprocess
import sys

import pytest
from command_line import invoke_unforked
from support import CASES, ROOT, copy_case, environment, lint, snapshot, write

from torchlint.engine.registry import installed_rules

pytestmark = pytest.mark.slow

EXAMPLES = {rule.code: re.search(r"```python\n(.*?)```", rule.page, re.DOTALL) for rule in installed_rules()}
FLAGS = {"safe": ["--fix"], "unsafe": ["--fix", "--unsafe-fixes"]}
ENDLESS = "unsynchronized_timer/never_returns.py"


def versions_of_each_script(root):
    """For each script of a project that a fix changes: its path as written, and in each fixed copy."""
    projects = [copy_case(case, root / case / "written") for case in CASES if case != ENDLESS]
    projects += [write(root / code / "written", {"example.py": found[1]}) for code, found in EXAMPLES.items() if found]
    for written in projects:
        copies, previous = {}, snapshot(written)
        for name, flags in FLAGS.items() if any(each.fix for each in lint(written, select=["ALL"])) else ():
            copy = shutil.copytree(written, written.with_name(name))
            invoke_unforked(copy, "--isolated", "--select", "ALL", *flags)
            if snapshot(copy) != previous:
                copies[name], previous = copy, snapshot(copy)
        for script in written.glob("*.py") if copies else ():
            yield str(script), {name: str(copy / script.name) for name, copy in copies.items()}


def fingerprints(scripts, env):
    command = [sys.executable, ROOT / "tests" / "fingerprints.py", *scripts]
    done = subprocess.run(command, env=environment(env), capture_output=True, text=True, timeout=400)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize(
    ("env", "fewest"),
    [pytest.param({"CUDA_VISIBLE_DEVICES": ""}, 3, id="cpu"), pytest.param({}, 25, id="gpu", marks=pytest.mark.gpu)],
)
def test_fixed_programs_still_run(tmp_path, env, fewest):
    versions = dict(versions_of_each_script(tmp_path))
    before = fingerprints(versions, env)
    # Reading an event too early raises, and the fix must put an end to that.
    ran = [each for each in versions if re.search(r"^$|[Bb]oth events", before[each]["error"] or "")]
    after = fingerprints([each for script in ran for each in versions[script].values()], env)
    assert {script: result["error"] for script, result in after.items() if result["error"]} == {}
    compared = [
        each for each in ran if "safe" in versions[each] and before[each]["values"] and not before[each]["error"]
    ]
    print(f"\n  {len(ran)} of {len(versions)} scripts ran; {len(compared)} had values to compare")
    assert len(ran) >= fewest and compared
    for script in compared:
        assert after[versions[script]["safe"]]["values"] == pytest.approx(before[script]["values"], rel=1e-5), script
