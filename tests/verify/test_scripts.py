"""Which scripts are started, and which are not run again in part."""

import ast
import re
import textwrap

import pytest
from command_line import on_simulated_job, simulated_findings, simulated_results
from support import LOOP, SET_UP, write

from torchlint.verify.runtime.alone.refusals import output_checks

LIBRARY = """
import time, torch
def bench():
    net, rows = torch.nn.Linear(4, 4).cuda(), torch.rand(2, 4).cuda()
    began = time.time()
    net(rows)
    return time.time() - began
"""
GIVEN = "# torchlint: given rows = torch.rand(2, 4)\n"


@pytest.mark.parametrize(
    ("arguments", "is_started"), [((".",), True), (("lib",), False), (("--exclude", "release.py", "."), False)]
)
def test_only_a_checked_script_is_started(tmp_path, arguments, is_started):
    release = "from lib.speed import bench\nopen('../marks/started', 'w')\nfor _ in range(99):\n    print(bench())\n"
    project = write(tmp_path / "project", {"lib/speed.py": LIBRARY, "release.py": release})
    (tmp_path / "marks").mkdir()
    done = on_simulated_job(project, *arguments)
    assert "confirmed on" in done.stdout
    assert ("release.py" in done.stderr, (tmp_path / "marks" / "started").exists()) == (is_started, is_started)


@pytest.mark.parametrize(
    "check",
    [
        "if os.path.exists('out.h5'):\n    sys.exit('out.h5 exists')",
        "if os.path.isfile('out.h5'):\n    print('done already')\n    raise SystemExit",
        "assert not os.path.exists('out.h5')",
        "def check(path):\n    if os.path.exists(path):\n        raise RuntimeError(path)\ncheck('out.h5')",
        "open('out.h5', 'x')",
        "if open('out.h5').read() == 'complete':\n    sys.exit(1)",
        GIVEN + "if os.path.exists('out.h5'):\n    sys.exit('out.h5 exists')",
        GIVEN + "def check():\n    if os.path.exists('out.h5'):\n        sys.exit(1)\ncheck()",
    ],
)
def test_a_script_s_own_refusal_is_never_cut_away(tmp_path, check):
    done = on_simulated_job(write(tmp_path, {"out.h5": "complete", "a.py": f"{SET_UP}{check}\n{LOOP}"}))
    assert ("not-verified: " in done.stdout, " at a.py:" in done.stdout) == (True, True), done.stdout
    assert done.stderr.count("running ") == 1


@pytest.mark.parametrize(
    "check", ["if not os.path.exists('data'):\n    sys.exit('no data')", "if len(sys.argv) < 2:\n    sys.exit('usage')"]
)
def test_an_exit_for_want_of_input_is_no_refusal(tmp_path, check):
    done = on_simulated_job(write(tmp_path, {"a.py": f"{SET_UP}{check}\n{LOOP}"}))
    assert "confirmed on" in done.stdout


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("if out.exists() and not force: parser.error('x')", True),
        ("if len(os.listdir(out)) > 0: return 1", True),
        ("if not out.exists(): out.mkdir()\nelse: exit()", True),
        ("if len(os.listdir(data)) == 0: exit()", False),
        ("if os.path.exists(data) is False: exit()", False),
        ("assert os.path.isdir(data)", False),
        ("if os.path.exists(cache): return load(cache)", False),
        ("if os.path.isdir(data):\n    if not os.path.exists(index): exit()", False),
    ],
)
def test_a_check_for_output_is_told_from_one_for_input(code, expected):
    assert bool(output_checks(ast.parse(code))) is expected


@pytest.mark.parametrize(
    "program",
    [
        ("rows = torch.load('rows.pt').cuda()\nnet = torch.load('net.pt').cuda()\n" + LOOP),
        (
            "def main():\n    rows = torch.load('rows.pt').cuda()\n    net = torch.load('net.pt').cuda()\n"
            + textwrap.indent(LOOP, "    ")
            + "main()\n"
        ),
    ],
    ids=["module", "function"],
)
def test_the_next_step_for_missing_data_works_as_written(tmp_path, program):
    values = {"rows": "torch.rand(2, 4).cuda()", "net": "torch.nn.Linear(4, 4).cuda()"}
    program = "import time, torch\n" + program
    (result,) = simulated_results(write(tmp_path, {"a.py": program}), "--select", "TL101")
    comment = re.search(r"add `(# torchlint: given .*?)` to", result["reason"])[1]
    filled = re.sub(r"(\w+) = \.\.\.", lambda each: f"{each[1]} = {values[each[1]]}", comment)
    write(tmp_path, {"a.py": re.sub(r"( *)rows = ", rf"\1{filled}\n\1rows = ", program, count=1)})
    (result,) = simulated_results(tmp_path, "--select", "TL101")
    assert result["verdict"] == "confirmed"


ASKING = {
    "exits": "if input('Overwrite production? ') != 'yes':\n    sys.exit()",
    "reads the stream": "if sys.stdin.readline() != 'yes':\n    sys.exit(0)",
    "after a failure": "open('absent')\nanswer = input()\nassert answer == 'yes'",
    "by a helper": "open('absent')\nimport asking as helpers\nhelpers.make_sure()",
    "in an import": "open('absent')\nfrom settings import sizes",
}


@pytest.mark.parametrize("name", ASKING)
def test_what_lies_behind_a_question_is_not_run(tmp_path, name):
    files = {
        "asking.py": "from getpass import getpass as ask\ndef make_sure():\n    ask()\n",
        "settings.py": "input()\nsizes = 2\n",
        "a.py": "import sys, time\n" + ASKING[name] + "\n" + SET_UP + LOOP,
    }
    files["a.py"] = files["a.py"].replace("rand(2, 4)", "rand(sizes, 4)") if name == "in an import" else files["a.py"]
    (result,) = simulated_findings(write(tmp_path, files))
    assert (result["verification"]["verdict"], " question at " in result["verification"]["reason"]) == (
        "not-verified",
        True,
    )


def test_a_given_comment_answers_a_question(tmp_path):
    program = "# torchlint: given size = 2\nsize = int(input())\n" + SET_UP.replace("rand(2", "rand(size") + LOOP
    (result,) = simulated_findings(write(tmp_path, {"a.py": program}))
    assert result["verification"]["verdict"] == "confirmed"
