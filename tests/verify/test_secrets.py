"""Reports and saved scripts get shared, so they hold nothing of the command's arguments or the job's output."""

import subprocess
import sys
import zipfile

import pytest
from command_line import invoke, simulated
from support import LOOP, SET_UP, SIMULATED_GPU, environment, write

from torchlint.report.output import FORMATS
from torchlint.verify.plan.commands import shown_command
from torchlint.verify.runtime.errors import describe

pytestmark = pytest.mark.slow

SECRET = "made-up-secret"
ARGUMENTS = ("--token", SECRET, f"postgres://me:{SECRET}@db.invalid/runs")
FAILURES = (
    "sys.exit(f'bad: {sys.argv}')",
    "raise ValueError(sys.argv)",
    "open(sys.argv[-1])",
    "if True: exit(sys.argv[-1])",
)


@pytest.mark.parametrize(
    ("command", "shown"),
    [
        ("python a.py", "python a.py"),
        ("python -u a.py --key word -m word b.py", "python a.py ..."),
        ("env KEY=word torchrun --nproc-per-node 2 -m job.train word", "env -m job.train ..."),
        ("login -m word", "login ..."),
        ("python -c word -m word", "python ..."),
        ("python absent.py", "python ..."),
        ("./a.py word", "./a.py ..."),
    ],
)
def test_only_the_program_and_its_script_or_module_are_shown(tmp_path, monkeypatch, command, shown):
    monkeypatch.chdir(write(tmp_path, {"a.py": "", "b.py": ""}))
    assert shown_command(command.split()) == shown


@pytest.mark.parametrize(("number", "output_format"), list(enumerate(FORMATS)))
def test_a_failing_job_s_words_go_to_the_terminal_alone(tmp_path, number, output_format):
    write(tmp_path, {"a.py": f"import sys\n{FAILURES[number % len(FAILURES)]}\n{SET_UP}{LOOP}"})
    flags = ("--verify", "--output-format", output_format)
    done = invoke(tmp_path, *flags, "--", "python", "a.py", *ARGUMENTS, env=simulated())
    assert ("python a.py ..." in done.stdout, SECRET in done.stdout, SECRET in done.stderr) == (True, False, True)


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        (KeyError(SECRET), "KeyError"),
        (RuntimeError(f"Caught it.\nTraceback:\n  open({SECRET})\nOSError: {SECRET}"), "OSError"),
        (RuntimeError(f"CUDA out of memory, {SECRET}"), "RuntimeError: out of memory"),
        (ModuleNotFoundError("No module named 'a.b'"), "ModuleNotFoundError: No module named 'a.b'"),
    ],
)
def test_of_an_error_only_known_words_are_quoted(error, expected):
    assert describe(error) == expected


def test_a_saved_script_takes_the_command_as_its_arguments(tmp_path):
    write(tmp_path, {"a.py": f"import sys\nassert sys.argv[1:]\n{SET_UP}{LOOP}".replace("10**6", "40")})
    job = ("python", "a.py", *ARGUMENTS)
    invoke(tmp_path, "--verify", "--save-snippets", "kept", "-o", "a.html", "--", *job, env=simulated())
    script, archive = sorted((tmp_path / "kept").iterdir())
    with zipfile.ZipFile(archive) as kept:
        assert not any(SECRET.encode() in kept.read(each) for each in kept.namelist())
    assert (SECRET in script.read_text(), SECRET in (tmp_path / "a.html").read_text()) == (False, False)
    options = {"env": environment(SIMULATED_GPU), "capture_output": True, "text": True}
    assert "give the job's command" in subprocess.run([sys.executable, script], **options).stderr
    assert "confirmed on" in subprocess.run([sys.executable, script, *job], **options).stdout
