"""An engine that outlives edits gives what a new one would."""

import random
import shutil

import pytest
from command_line import TIMER
from support import CASES, FIXTURES, copy_case, lint, write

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
