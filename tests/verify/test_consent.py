"""Where the kernel can't hold a job back, nothing runs until the user agrees."""

import os
import pty
import subprocess
import sys

import pytest
from command_line import invoke, simulated
from support import LOOP, SET_UP, environment, write

from torchlint.verify.launch.kernel import landlock, seccomp

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("home")]

PROGRAM = "import os\nos.system('rm -rf results')\nos._exit(1)\n" + SET_UP + LOOP


@pytest.fixture
def project(tmp_path):
    return write(tmp_path, {"a.py": PROGRAM, "results/best.pt": ""})


@pytest.mark.parametrize("command", [(), ("--", "python", "a.py")])
@pytest.mark.parametrize(
    ("lacking", "name"), [((landlock, "version"), "Landlock"), ((seccomp, "is_available"), "seccomp")]
)
def test_nothing_is_started_unasked(project, monkeypatch, command, lacking, name):
    monkeypatch.setattr(*lacking, lambda: False)
    done = invoke(project, "--verify", *command, env=simulated())
    assert (done.exit_code, "running" in done.stderr, f"Without {name}" in done.stderr) == (1, False, True)
    assert "pass `--verify-unprotected`" in done.stdout


def test_a_command_that_is_not_started_is_not_clean(project, bare_kernel):
    done = invoke(project, "--verify", "--select", "TL203", "--", "python", "a.py", env=simulated())
    assert (done.exit_code, (project / "results").exists()) == (2, True)


@pytest.mark.sandbox
def test_agreeing_gives_up_nothing_that_the_kernel_has(project):
    done = invoke(project, "--verify", "--verify-unprotected", "--", "python", "a.py", env=simulated())
    assert ("exited with status 1" in done.stdout, (project / "results/best.pt").exists()) == (True, True)


@pytest.mark.parametrize(("answer", "is_run"), [("y", True), ("", False)])
def test_a_terminal_is_asked(project, answer, is_run):
    code = "from torchlint.verify.launch.kernel import landlock, seccomp\n"
    code += "landlock.version = seccomp.is_available = lambda: 0\nfrom torchlint.cli import main\nmain()"
    ours, theirs = pty.openpty()
    os.write(ours, f"{answer}\n".encode())
    env = environment({key: value for key, value in simulated().items() if value})
    command = [sys.executable, "-c", code, "--verify", "--quiet", "--", "python", "a.py"]
    subprocess.run(command, cwd=project, env=env, stdin=theirs, stderr=theirs, stdout=subprocess.DEVNULL, timeout=120)
    shown = os.read(ours, 4096)
    os.close(ours), os.close(theirs)
    assert (b"delete your files" in shown, b"anyway? [y/N]" in shown) == (True, True)
    assert (project / "results").exists() != is_run
