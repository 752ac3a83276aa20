import json

import pytest
from command_line import findings, invoke, places
from notebooks import notebook
from support import write

LINE = "rows = torch.rand(2).clone().to(torch.half).to('cuda')"
OLD = f"import torch\n\ndef first():\n    {LINE}\n"
FLAGS = ("--select", "TL301", "--baseline", "ci/baseline.json")


@pytest.fixture
def project(tmp_path):
    write(tmp_path, {"b.py": OLD, "a.ipynb": notebook("import torch", LINE)})
    assert invoke(tmp_path, *FLAGS, "--write-baseline").exit_code == 0
    return tmp_path


def recorded(project):
    return json.loads((project / "ci" / "baseline.json").read_text())


def test_the_file_is_versioned_and_sorted(project):
    source = 'rows=torch.rand(2).clone().to(torch.half).to("cuda")'
    assert recorded(project) == {
        "version": 1,
        "findings": [
            {"path": "../a.ipynb", "code": "TL301", "definition": "", "source": source, "count": 1},
            {"path": "../b.py", "code": "TL301", "definition": "first", "source": source, "count": 1},
        ],
    }


def test_known_findings_pass_after_their_lines_move(project):
    moved = OLD.replace("def first():", "\n\nif True:\n  def renamed():").replace("'cuda')", '"cuda")  # why')
    write(project, {"b.py": moved, "a.ipynb": notebook("md:", "import torch", f"x = 1\n{LINE}")})
    done = invoke(project, *FLAGS)
    assert (done.exit_code, done.stdout) == (0, "No findings in 2 files (2 more in the baseline).\n")
    assert places(project / "ci", "..", "--select", "TL301", "--baseline", "baseline.json") == []


def test_a_copy_of_a_known_line_is_new_and_is_the_only_one_fixed(project):
    write(project, {"b.py": OLD.replace("def first", f"def second():\n    {LINE}\n\ndef first")})
    assert [each["location"]["row"] for each in findings(project, *FLAGS)] == [4]
    assert invoke(project, *FLAGS, "--fix").exit_code == 0
    assert [row for row, line in enumerate((project / "b.py").read_text().split("\n"), 1) if LINE in line] == [7]


def test_writing_keeps_what_was_not_checked_and_drops_what_is_gone(project):
    write(project, {"b.py": "", "c.py": OLD})
    invoke(project, *FLAGS[2:], "--select", "TL101", "--write-baseline")
    invoke(project, *FLAGS, "--write-baseline", "b.py", "c.py")
    assert [each["path"] for each in recorded(project)["findings"]] == ["../a.ipynb", "../c.py"]
    (project / "a.ipynb").unlink()
    invoke(project, *FLAGS, "--write-baseline", "b.py")
    assert [each["path"] for each in recorded(project)["findings"]] == ["../c.py"]


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ("import torch\n", "invalid JSON"),
        ('{"version": 2, "findings": []}', "version 2"),
        ('{"name": "a"}', "no `version`"),
        ('{"version": 1, "findings": [{"path": "a.py"}]}', "finding 1 needs"),
        ("{\n<<<<<<< HEAD\n", "merge conflict"),
    ],
)
@pytest.mark.parametrize("flags", [[], ["--write-baseline"]])
def test_another_file_is_refused_and_never_overwritten(tmp_path, content, said, flags):
    done = invoke(write(tmp_path, {"other": content}), "--baseline", "other", *flags)
    assert (done.exit_code, said in done.stderr, (tmp_path / "other").read_text()) == (2, True, content)


def test_a_missing_baseline_is_an_error(tmp_path):
    done = invoke(tmp_path, "--baseline", "absent.json")
    assert (done.exit_code, "make it with `--write-baseline`" in done.stderr) == (2, True)
