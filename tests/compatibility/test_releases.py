"""What was written against a release, or stored by it, still works."""

import doctest
import json
import runpy
import shutil
from functools import reduce
from pathlib import Path

import pytest
from command_line import findings, invoke
from support import ROOT, write
from surface import PROGRAM, members, surface

from torchlint import api, observations
from torchlint.engine.checking import registry
from torchlint.rule import Rule, Severity

RELEASE = Path(__file__).parent / "53d14f0"
RELEASED = json.loads((RELEASE / "surface.json").read_text())
REACHED = {
    "calls_to": "node site.text site.span site.scope site.statement site.at",
    "intervals": "start stop unwaited_launch",
    "loaders": "site option datasets has_workers has_no_workers pins_memory collates_on_gpu",
    "file": "path source.text project.root",
}


@pytest.fixture(scope="module")
def current():
    return surface()


@pytest.mark.parametrize("part", ["flags", "rules", "json"])
def test_nothing_is_taken_away(current, part):
    assert set(RELEASED[part]) - set(current[part]) == set()


def test_every_attribute_is_still_there(current):
    now = current["attributes"]
    assert {
        name: set(each) - set(now[name]) for name, each in RELEASED["attributes"].items() if set(each) - set(now[name])
    } == {}


def test_every_call_still_fits(current):
    for name, old in RELEASED["signatures"].items():
        new = current["signatures"][name]
        assert [each[:2] for each in new[: len(old)]] == [each[:2] for each in old], name
        assert all(is_optional for at, (*_, is_optional) in enumerate(new) if at >= len(old) or old[at][2]), name


def test_what_a_rule_reaches_through_its_module_is_still_there(tmp_path, monkeypatch):
    def check(module):
        things = {
            "calls_to": next(module.calls_to({"time.time"})),
            "intervals": module.intervals[0],
            "loaders": module.loaders[0],
            "file": module.file,
        }
        seen.extend(
            reduce(getattr, each.split("."), things[kind]) for kind in REACHED for each in REACHED[kind].split()
        )
        return ()

    seen = []
    rules = (Rule("XX001", "made-up", Severity.NOTE, "Made up.", check, lambda file: True), registry.UNREADABLE_FILE)
    monkeypatch.setattr(registry, "installed_rules", lambda: rules)
    api.check_source(PROGRAM, tmp_path / "a.py", settings={"select": ["XX001"]}, isolated=True)
    assert len(seen) == sum(len(each.split()) for each in REACHED.values())


@pytest.mark.parametrize(
    ("kind", "fields"),
    [
        ("EarlyStop", "site start stop"),
        ("GpuBatches", "site loader is_from_collate has_workers is_pinned"),
        ("SlowLoader", "site workers best idle_share"),
    ],
)
def test_what_an_observer_is_given_is_still_there(kind, fields):
    assert set(fields.split()) <= set(members(getattr(observations, kind)))


def test_the_example_plugin_runs_unchanged(tmp_path, monkeypatch):
    rules = (*registry.installed_rules(), runpy.run_path(str(RELEASE / "plugin.txt"))["check"])
    monkeypatch.setattr(registry, "installed_rules", lambda: rules)
    program = "import torch\ntorch.autograd.set_detect_anomaly({})\n"
    fixed = api.fix_source(program.format(True), tmp_path / "a.py", unsafe=True, settings={"select": ["EX001"]})
    assert fixed == program.format(False)


def test_the_api_examples_run_unchanged(monkeypatch):
    monkeypatch.chdir(ROOT)
    failed, attempted = doctest.testfile(str(RELEASE / "api.txt"), module_relative=False)
    assert (failed, attempted > 5) == (0, True)


HANDED = {
    "bench.py": "import time\ndef run(step):\n    began = time.time()\n    step()\n    print(time.time() - began)\n",
    "a.py": "import torch\nfrom bench import run\nnet = torch.nn.Linear(8, 8).cuda()\nrun(lambda: net(None))",
}


def test_a_comment_or_entry_at_a_benchmark_function_s_caller_still_holds(tmp_path):
    assert [(each["filename"], each["location"]["row"]) for each in findings(write(tmp_path, HANDED))] == [
        ("bench.py", 5)
    ]
    entry = {"path": "a.py", "code": "TL101", "definition": "", "source": "run(lambda:net(None))", "count": 1}
    write(tmp_path, {"baseline.json": json.dumps({"version": 1, "findings": [entry]})})
    assert findings(tmp_path, "--baseline", "baseline.json") == []
    write(tmp_path, {"a.py": HANDED["a.py"] + "  # torchlint: ignore[TL101]\n"})
    assert findings(tmp_path, "--extend-select", "TL002") == []


def test_its_settings_comments_and_baseline_still_hold(tmp_path):
    shutil.copytree(RELEASE / "project", write(tmp_path, {}), dirs_exist_ok=True)
    assert len(findings(tmp_path)) == 3
    done = invoke(tmp_path, "--baseline", "baseline.json")
    assert (done.exit_code, "3 more in the baseline" in done.stdout) == (0, True)
