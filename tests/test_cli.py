import json
import subprocess
import sys

import pytest
from support import environment, lint, run, write

TIMER = """\
import time
import torch
net = torch.nn.Linear(2, 2).cuda()
began = time.time()
net(None)
print(
    "é", time.time() - began,
)
"""
CHAIN = "import torch\nrows = torch.rand(2).clone().to(torch.half).cuda()\n"


def findings(folder, *arguments):
    return json.loads(run(folder, "--output-format", "json", *arguments).stdout)


def test_json_follows_the_contract(tmp_path):
    (finding,) = findings(write(tmp_path, {"a.py": TIMER}))
    assert finding.pop("fix")["applicability"] == "safe"
    assert finding == {
        "code": "TL101",
        "name": "unsynchronized-timer",
        "severity": "warning",
        "filename": "a.py",
        "cell": None,
        "location": {"row": 7, "column": 10},
        "end_location": {"row": 7, "column": 21},
        "message": "timer stops while the GPU is still running `net(None)`",
        "help": "call `torch.cuda.synchronize()` before reading the clock",
        "related": [
            {"filename": "a.py", "row": 4, "column": 9, "message": "timer starts here"},
            {"filename": "a.py", "row": 5, "column": 1, "message": "nothing waits for this"},
        ],
        "verification": None,
    }


def test_concise_output_is_one_line_a_finding(tmp_path):
    assert run(write(tmp_path, {"a.py": TIMER}), "--output-format", "concise").stdout.splitlines() == [
        "a.py:7:10: warning TL101 timer stops while the GPU is still running `net(None)`",
        "Found 1 warning in 1 file.",
    ]


@pytest.mark.parametrize(
    ("arguments", "status", "said"),
    [
        (["clean.py"], 0, "No findings"),
        (["chain.py"], 1, "TL301"),
        (["chain.py", "--fail-on", "warning"], 0, "TL301"),
        (["--", "timer.py"], 1, "TL101"),
        (["--ignore", "TL1,chained-to"], 0, "No findings"),
        (["--select", "TL3"], 1, "Found 1 note in"),
        (["absent.py"], 2, "`absent.py` doesn't exist"),
        (["--select", "TL110"], 2, "did you mean"),
        (["--python", "python"], 2, "needs `--verify`"),
        (["--output-file", "clean.py/report"], 2, "can't write"),
        (["--explain", "TL101"], 0, "## Use instead"),
        (["--list-rules"], 0, "heavy-dataset-no-workers"),
        (["--version"], 0, "torchlint 0."),
    ],
)
def test_exit_codes(tmp_path, arguments, status, said):
    done = run(write(tmp_path, {"clean.py": "x = 1\n", "chain.py": CHAIN, "timer.py": TIMER}), *arguments)
    assert (done.returncode, said in done.stdout + done.stderr) == (status, True)


def test_settings_are_read_unless_isolated(tmp_path):
    write(tmp_path, {"src/a.py": CHAIN, "pyproject.toml": '[tool.torchlint]\nignore = ["TL301"]\n'})
    assert [len(findings(tmp_path, *flags)) for flags in ([], ["--isolated"], ["--select", "TL301"])] == [0, 1, 1]


def test_a_misspelt_setting_is_named(tmp_path):
    done = run(write(tmp_path, {"a.py": "", "torchlint.toml": "selcet = []\n"}))
    assert (done.returncode, "unknown key `selcet`; did you mean `select`?" in done.stderr) == (2, True)


@pytest.mark.parametrize(
    ("content", "row", "said"),
    [
        (b"x = 1\ndef f(:\n", 2, "syntax error"),
        (b"x = 1\n\nprint 'a'\n", 3, "Python 2"),
        (b"x = 1\n<<<<<<< HEAD\n=======\n>>>>>>> other\n", 2, "merge conflict"),
        ("x = 1\n".encode("utf-16"), 1, "UTF-16"),
        (b"\x89PNG\0\0", 1, "null bytes"),
    ],
)
def test_a_file_that_does_not_parse_gives_one_finding_and_the_run_goes_on(tmp_path, content, row, said):
    broken, other = lint(write(tmp_path, {"a.py": content, "b.py": "import a\n" + CHAIN}))
    assert (broken.code, broken.site.start.row, said in broken.message) == ("TL001", row, True)
    assert other.code == "TL301"


@pytest.mark.parametrize(
    "content",
    [
        TIMER.replace("\n", "\r\n").encode(),
        TIMER.replace("\n", "\r").encode(),
        TIMER.encode("utf-8-sig"),
        TIMER.replace("import time", "import time # \x93", 1).replace("é", "e").encode("latin-1"),
        TIMER.replace("import time\nimport torch", "# coding: latin-1\nimport time, torch").encode("latin-1"),
        TIMER.replace("began =", "\fbegan =").rstrip().encode(),
    ],
)
def test_positions_hold_however_the_file_was_saved(tmp_path, content):
    assert [each.site.start for each in lint(write(tmp_path, {"a.py": content}))] == [(7, 10)]


@pytest.mark.parametrize(
    ("row", "comment", "count"),
    [
        (6, "# torchlint: ignore[TL101]", 0),
        (7, "# torchlint: ignore[TL301, unsynchronized-timer]", 0),
        (8, "# because  # torchlint: ignore", 0),
        (7, "# torchlint: ignore[TL301]", 1),
        (5, "# torchlint: ignore[TL101]", 1),
        (7, "'# torchlint: ignore[TL101]'", 1),
    ],
)
def test_suppression_on_any_line_of_the_statement(tmp_path, row, comment, count):
    lines = TIMER.splitlines()
    lines[row - 1] += f"  {comment}"
    assert len(lint(write(tmp_path, {"a.py": "\n".join(lines)}))) == count


def test_environments_and_ignored_files_are_skipped_unless_named(tmp_path):
    write(tmp_path, {"a.py": CHAIN, "env/pyvenv.cfg": "", "env/b.py": CHAIN, "out/c.py": CHAIN, ".gitignore": "out/\n"})
    assert [each.site.path.name for each in lint(tmp_path)] == ["a.py"]
    assert len(lint(tmp_path / "out" / "c.py")) == 1


def test_escapes_in_source_and_names_stay_text(tmp_path):
    write(tmp_path, {"[red]\x1b.py": TIMER.replace("net(None)", "net('\x1b[2J</pre><script>')")})
    assert "\x1b" not in run(tmp_path).stdout
    assert "\x1b[2J" not in (coloured := run(tmp_path, env={"FORCE_COLOR": "1", "NO_COLOR": ""}).stdout)
    assert "[red]" in coloured
    assert "<script>" not in (page := run(tmp_path, "--output-format", "html").stdout)
    assert "&lt;script&gt;" in page


@pytest.mark.parametrize(("content", "unwanted"), [(TIMER, {"torch"}), ("x = 1\n", {"torch", "libcst", "rich"})])
def test_linting_imports_only_what_it_needs(tmp_path, content, unwanted):
    code = "import atexit, sys; atexit.register(lambda: print(*sys.modules)); from torchlint.cli import main; main()"
    write(tmp_path, {"a.py": content})
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, env=environment(), capture_output=True, text=True)
    modules = set(done.stdout.splitlines()[-1].split())
    assert ("torchlint.engine" in modules, modules & unwanted) == (True, set())
