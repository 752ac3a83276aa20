import contextlib
import os
import pty
import subprocess
import sys

import pytest
from command_line import CHAIN, TIMER, findings, invoke
from support import command, environment, run, snapshot, write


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
    assert invoke(write(tmp_path, {"a.py": TIMER}), "--output-format", "concise").stdout.splitlines() == [
        "a.py:7:10: warning TL101 timer stops while the GPU is still running `net(None)`",
        "Found 1 warning in 1 file.",
        "1 fixable with `--fix`.",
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
        (["--write-baseline"], 2, "needs `--baseline`"),
        (["--add-ignore", "--fix"], 2, "can't be used with `--fix`"),
        (["-", "chain.py"], 2, "along with other paths"),
        (["-", "--verify"], 2, "can't be used with standard input"),
        (["--statistics", "--output-format", "sarif"], 2, "no sarif format"),
        (["--config", "absent.toml"], 2, "`absent.toml` is not a file"),
        (["--version"], 0, "torchlint 0."),
    ],
)
def test_exit_codes(tmp_path, arguments, status, said):
    done = invoke(write(tmp_path, {"clean.py": "x = 1\n", "chain.py": CHAIN, "timer.py": TIMER}), *arguments)
    assert (done.exit_code, said in done.stdout + done.stderr) == (status, True)


def test_quiet_prints_only_findings(tmp_path):
    write(tmp_path, {"a.py": CHAIN, "b.py": ""})
    assert invoke(tmp_path, "-q", "b.py").output == ""
    assert len(invoke(tmp_path, "-q", "--select", "TL301", "--output-format", "concise").output.splitlines()) == 1


def test_statistics_count_each_rule(tmp_path):
    write(tmp_path, {"a.py": TIMER, "b.py": CHAIN, "c.py": CHAIN})
    assert invoke(tmp_path, "--statistics", "-q", "--select", "TL101,TL301").stdout.splitlines() == [
        "2  TL301  chained-to (2 fixable)",
        "1  TL101  unsynchronized-timer (1 fixable)",
    ]
    assert findings(tmp_path, "--statistics", "--select", "TL301") == [
        {"code": "TL301", "name": "chained-to", "findings": 2, "fixable": 2}
    ]


def test_a_report_goes_to_its_file(tmp_path):
    done = invoke(write(tmp_path, {"a.py": TIMER}), "-o", "out/report.txt")
    assert (done.exit_code, done.stdout) == (1, "")
    assert '"é", time.time()' in (tmp_path / "out" / "report.txt").read_text("utf-8")


def test_standard_input_stands_in_for_the_named_file(tmp_path):
    write(tmp_path, {"src/a.py": "", "src/nets.py": "import torch\nnet = torch.nn.Linear(2, 2).cuda()\n"})
    text = TIMER.replace("net = torch.nn.Linear(2, 2).cuda()", "from nets import net")
    (finding,) = findings(tmp_path, "--select", "TL101", "--stdin-filename", "src/a.py", "-", stdin=text)
    assert (finding["filename"], finding["severity"]) == ("src/a.py", "warning")
    assert findings(tmp_path, "--select", "TL301", "-", stdin=CHAIN)[0]["filename"] == "-"


def test_fixed_standard_input_goes_to_standard_output(tmp_path):
    before = snapshot(write(tmp_path, {"a.py": CHAIN, "torchlint.toml": 'exclude = ["vendor"]'}))
    done = run(tmp_path, "--fix", "--stdin-filename", "a.py", stdin=CHAIN)
    assert (done.returncode, done.stdout) == (0, CHAIN.replace("(torch.half).cuda()", '("cuda", torch.half)'))
    assert "Fixed 1 finding." in done.stderr
    excluded = invoke(tmp_path, "--fix", "--force-exclude", "--stdin-filename", "vendor/a.py", stdin=CHAIN)
    assert (excluded.exit_code, excluded.stdout, snapshot(tmp_path)) == (0, CHAIN, before)


def in_a_terminal(arguments, folder, env):
    reader, writer = pty.openpty()
    variables = environment({"TERM": "xterm", "NO_COLOR": "", **env})
    with subprocess.Popen(arguments, cwd=folder, env=variables, stdout=writer, stderr=writer):
        os.close(writer)
        shown = b""
        with contextlib.suppress(OSError):  # how Linux ends a terminal's output
            while chunk := os.read(reader, 4096):
                shown += chunk
    os.close(reader)
    return shown.decode()


def test_colour_is_for_terminals_that_want_it(tmp_path):
    write(tmp_path, {"a.py": b"\0"})
    assert "\x1b[1;31merror TL001" in in_a_terminal(command(), tmp_path, {})
    assert "a.py:1:1: error TL001" in in_a_terminal(command(), tmp_path, {"NO_COLOR": "1"})
    assert "a.py:1:1: error TL001" in run(tmp_path, env={"NO_COLOR": "", "FORCE_COLOR": ""}).stdout


def test_a_long_run_shows_progress_in_a_terminal(tmp_path):
    write(tmp_path, {"a.py": "", "b.py": ""})
    every_run_is_long = "import torchlint.report.progress as p, torchlint.cli as c; p._QUIET_SECONDS = 0; c.main()"
    assert "2/2" in in_a_terminal([sys.executable, "-c", every_run_is_long], tmp_path, {})
    assert in_a_terminal([sys.executable, "-c", every_run_is_long, "-q"], tmp_path, {}) == ""


@pytest.mark.parametrize(("content", "wanted"), [(TIMER, {"libcst"}), ("import torch\nx = 1\n", set())])
def test_linting_imports_only_what_it_needs(tmp_path, content, wanted):
    log = run(write(tmp_path, {"a.py": content}), env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    modules = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert ("torchlint.engine" in modules, modules & {"torch", "libcst", "rich"}) == (True, wanted)
