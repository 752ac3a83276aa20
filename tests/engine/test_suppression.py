"""Suppression comments, `--add-ignore`, and the rule for comments that hide nothing."""

import pytest
from command_line import CHAIN, TIMER, findings, invoke, places
from notebooks import notebook, sources_of
from support import lint, write

from torchlint.engine.checking import Engine
from torchlint.engine.settings import Configuration
from torchlint.observations import Row, SlowLoader

FLAGGED = CHAIN.splitlines()[1]


@pytest.mark.parametrize(
    ("row", "comment", "count"),
    [
        (6, "# torchlint: ignore[TL101]", 0),
        (7, "# torchlint: ignore[TL301, unsynchronized-timer]", 0),
        (8, "# because  # torchlint: ignore", 0),
        (7, "# torchlint: ignore[TL301]", 1),
        (5, "# torchlint: ignore[TL101]", 1),
        (7, "'# torchlint: ignore[TL101]'", 1),
        (7, "# noqa", 0),
        (7, "# type: ignore  #NOQA:E501,TL101 on purpose", 0),
        (7, "# noqa: E501", 1),
        (7, "# ruff: noqa", 1),
        (1, "# torchlint: ignore-file", 0),
        (3, "# torchlint: ignore-file[TL101]", 0),
        (7, "# torchlint: ignore-file[TL301]", 1),
    ],
)
def test_what_a_comment_covers(tmp_path, row, comment, count):
    lines = TIMER.splitlines()
    lines[row - 1] += f"  {comment}"
    assert len(lint(write(tmp_path, {"a.py": "\n".join(lines)}), select=["TL101"])) == count


def test_a_file_that_does_not_parse_can_be_ignored(tmp_path):
    assert lint(write(tmp_path, {"a.py": "# torchlint: ignore-file\nprint 'a'\n"})) == []


def test_a_cell_magic_is_ignored_by_a_comment_under_it(tmp_path):
    write(tmp_path, {"a.ipynb": notebook("import torch\nnet = torch.nn.Linear(2, 2).cuda()", "%%time\nnet(None)")})
    assert places(tmp_path, "--select", "TL101,TL002", "--add-ignore") == []
    assert sources_of((tmp_path / "a.ipynb").read_bytes())[1] == "%%time\n# torchlint: ignore[TL101]\nnet(None)"


@pytest.mark.parametrize(
    ("written", "ignored"),
    [
        (FLAGGED, f"{FLAGGED}  # torchlint: ignore[TL301]"),
        (f"{FLAGGED}  # type: ignore", f"{FLAGGED}  # type: ignore  # torchlint: ignore[TL301]"),
        (f"{FLAGGED}  # torchlint: ignore[TL101] why", f"{FLAGGED}  # torchlint: ignore[TL101, TL301] why"),
        (f"{FLAGGED}; {FLAGGED}", f"{FLAGGED}; {FLAGGED}  # torchlint: ignore[TL301]"),
        (f"{FLAGGED} + \\\n  1", f"{FLAGGED} + \\\n  1  # torchlint: ignore[TL301]"),
        (f'{FLAGGED}, """a\nb"""', f'{FLAGGED}, """a\nb"""  # torchlint: ignore[TL301]'),
    ],
)
def test_add_ignore(tmp_path, written, ignored):
    done = invoke(write(tmp_path, {"a.py": f"import torch\n{written}\n"}), "--add-ignore", "--select", "TL301")
    assert (done.exit_code, done.stdout.startswith("Ignored ")) == (0, True)
    assert (tmp_path / "a.py").read_text() == f"import torch\n{ignored}\n"


def test_add_ignore_in_a_notebook_and_beside_a_broken_file(tmp_path):
    write(tmp_path, {"a.ipynb": notebook("import torch", f"%time {FLAGGED}"), "b.py": "def"})
    assert places(tmp_path, "--add-ignore", "--select", "TL301") == [("b.py", "TL001")]
    assert sources_of((tmp_path / "a.ipynb").read_bytes())[1] == f"%time {FLAGGED}  # torchlint: ignore[TL301]"


@pytest.mark.parametrize(
    ("written", "cleaned"),
    [
        ("x = 1  # torchlint: ignore[TL101]", "x = 1"),
        ("x = 1  # torchlint: ignore - on purpose", "x = 1  # on purpose"),
        ("x = 1  # torchlint: ignore[TL101]  # type: ignore", "x = 1  # type: ignore"),
        ("x = 1  # noqa: E501, TL101", "x = 1  # noqa: E501"),
        ("# torchlint: ignore-file\nx = 1", "x = 1"),
        ("x = 1\n# torchlint: ignore\ny = 1", "x = 1\ny = 1"),
        (f"{FLAGGED}  # torchlint: ignore[TL101,chained-to]", f"{FLAGGED}  # torchlint: ignore[chained-to]"),
        (f"{FLAGGED}  # torchlint: ignore", None),
        (f"{FLAGGED}  # noqa: TL301", None),
        ("x = 1  # noqa", None),
        ("x = 1  # noqa: E501", None),
        ("x = 1  # torchlint: ignore[TL101, TL002]", None),
        ("x = 1  # torchlint: ignore[TL210]", None),
    ],
)
def test_unused_suppressions_are_found_and_removed(tmp_path, written, cleaned):
    write(tmp_path, {"a.py": f"{written}\n"})
    assert places(tmp_path, "--select", "TL002") == [("a.py", "TL002")] * (cleaned is not None)
    assert invoke(tmp_path, "--select", "TL002", "--fix").exit_code == 0
    assert (tmp_path / "a.py").read_text() == f"{cleaned or written}\n"


def test_a_misspelt_code_is_reported_on_request_and_not_removed_as_safe(tmp_path):
    assert places(write(tmp_path, {"a.py": "x = 1  # torchlint: ignore[TL1O1]\n"})) == []
    (finding,) = findings(tmp_path, "--extend-select", "TL002", "--fix")
    assert finding["message"] == "suppression of `TL1O1` (no such rule) hides nothing"


MADE = """
import torch, transformers
def made(rows):
    return transformers.Trainer(train_dataset=rows){}
"""


@pytest.mark.parametrize(
    "files",
    [
        {"a.py": "import transformers\ntrainer = transformers.Trainer(train_dataset=[]){}\n\n\ntrainer.train()\n"},
        {"a.py": MADE + "trainer = made([])\ntrainer.train()\n"},
        {"b.py": MADE, "a.py": "import b\ntrainer = b.made([])\n\n\ntrainer.train()\n"},
    ],
    ids=["beside it", "in a function", "in another file"],
)
@pytest.mark.parametrize(("comment", "rows"), [("", [5]), ("  # torchlint: ignore[TL203]", [])])
def test_a_comment_where_a_trainer_is_made_covers_what_a_run_reports_at_its_start(tmp_path, files, comment, rows):
    write(tmp_path, {name: text.format(comment) for name, text in files.items()})
    seen = SlowLoader(Row(tmp_path / "a.py", 5), "train", "transformers", 0, 8, 0.9, True)
    assert [each.site.start.row for each in Engine(Configuration(is_isolated=True)).findings_for(seen)] == rows
