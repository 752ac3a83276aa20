"""An engine that outlives edits gives what a new one would."""

import random
import shutil

import pytest
from command_line import TIMER
from support import CASES, FIXTURES, copy_case, lint, write

from torchlint.analysis.timing import clock_names
from torchlint.engine.settings import Configuration
from torchlint.lsp.session import Session
from torchlint.source.reading import unsaved


@pytest.mark.parametrize("case", [each for each in CASES if len(list((FIXTURES / each).glob("**/*.py"))) > 1])
def test_findings_after_edits_are_those_of_a_new_run(tmp_path, case):
    paths = sorted(copy_case(case, tmp_path).rglob("*.py"))
    session, contents, draw = Session(Configuration(is_isolated=True), None), {}, random.Random(case)
    for _ in range(4):
        edited = draw.choice(paths)
        lines = edited.read_bytes().split(b"\n")
        start = draw.randrange(len(lines))
        del lines[start : start + draw.choice([1, len(lines)])]
        contents = {**contents, edited: b"\n".join(lines)} if edited not in contents else {}
        for path in paths:
            with unsaved(contents):
                expected = [each for each in lint(path) if each.site.path == path]
            assert session.check(path, contents).diagnostics == expected


def test_a_module_that_is_written_later_is_noticed(tmp_path):
    path = write(tmp_path, {"a.py": TIMER.replace("net(None)", "from helper import done\nnet(None)\ndone()")}) / "a.py"
    session = Session(Configuration({"select": ["TL101"]}, is_isolated=True), None)
    assert (len(session.check(path, {}).diagnostics), session.has_changed_on_disk()) == (1, False)
    write(tmp_path, {"helper.py": "import torch\ndef done():\n    torch.cuda.synchronize()\n"})
    assert session.has_changed_on_disk()


def test_a_project_that_is_deleted_and_made_again_is_noticed(tmp_path, monkeypatch):
    root, files = tmp_path / "project", {"torchlint.toml": "ignore = ['TL101']"}
    monkeypatch.chdir(write(root, files))
    session, contents = Session(Configuration(), None), {root / "a.py": TIMER.encode()}
    session.work_in(root)
    assert session.check(root / "a.py", contents).diagnostics == []
    for change, count in ((lambda: shutil.rmtree(root), 1), (lambda: write(root, files), 0)):
        change()
        assert session.has_changed_on_disk()
        session.reset()
        outcome = session.check(root / "a.py", contents)
        assert (len(outcome.diagnostics), outcome.failures) == (count, [])


STEPS = "import torch\nnet = torch.nn.Linear(2, 2).cuda()\ndef step():\n    net(torch.rand(2).cuda())\n"
TIMED = "from steps import step\nfrom kit import now\n"
TIMED += "def timed():\n    began = now()\n    step()\n    print(now() - began)\n"
CLOCK = "import time\ndef now():\n    return time.time()\n"


def test_an_edit_parses_only_what_it_changed_and_follows_no_import_again(tmp_path, counts, monkeypatch):
    timed = TIMED + "    print()\n" * 100
    path = write(tmp_path, {"a.py": timed, "steps.py": STEPS, "kit.py": CLOCK}) / "a.py"
    session, followed, follow = Session(Configuration(is_isolated=True), None), set(), clock_names._follow
    session.check(path, {path: timed.encode()})
    counts.clear()
    monkeypatch.setattr(clock_names, "_follow", lambda file, *more: followed.add(file.path) or follow(file, *more))
    (found,) = session.check(path, {path: f"count = 1\n{timed}".encode()}).diagnostics
    assert (found.site.start.row, followed) == (7, {path})
    assert counts.total() - counts["queries"] == counts["a.py"] < 10


@pytest.mark.parametrize(
    "kit",
    [
        "from clock import now\n",
        "from clock import *\n",
        "if True: from clock import now\n",
        "import clock\ndef now():\n    return clock.now()\n",
    ],
)
def test_an_edit_to_what_an_import_imports_is_seen(tmp_path, kit):
    path = write(tmp_path, {"a.py": TIMED, "steps.py": STEPS, "kit.py": kit, "clock.py": CLOCK}) / "a.py"
    session = Session(Configuration(is_isolated=True), None)
    texts = (CLOCK.replace("time.time()", "0"), CLOCK) * 2
    found = [session.check(path, {tmp_path / "clock.py": each.encode()}).diagnostics for each in texts]
    assert list(map(len, found)) == [0, 1, 0, 1]


def test_two_functions_with_one_text_keep_their_own_findings_after_an_edit(tmp_path):
    twins = TIMED + TIMED[TIMED.index("def") :].replace("timed", "again")
    path = write(tmp_path, {"a.py": twins, "steps.py": STEPS, "kit.py": CLOCK}) / "a.py"
    session = Session(Configuration(is_isolated=True), None)
    for blank in range(3):
        found = session.check(path, {path: b"\n" * blank + twins.encode()}).diagnostics
        assert [each.site.start.row for each in found] == [6 + blank, 10 + blank]


def test_an_edit_to_the_import_path_is_seen(tmp_path):
    files = {"steps.py": STEPS, "x/old/kit.py": "def now():\n    return 0\n", "x/new/kit.py": CLOCK}
    path = write(tmp_path, files) / "a.py"
    session = Session(Configuration({"select": ["TL101"]}, is_isolated=True), None)
    texts = [f"import sys\nsys.path.insert(0, 'x/{each}')\n{TIMED}" for each in ("old", "new", "old")]
    path.write_text(texts[0])
    found = [session.check(path, contents) for contents in ({}, *({path: each.encode()} for each in texts[1:]))]
    assert [len(each.diagnostics) for each in found] == [0, 1, 0]
