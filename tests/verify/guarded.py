"""Running a few lines of Python as `--verify` runs a job."""

import os
import sys
import textwrap

from torchlint.verify.launch.kernel.protection import Protection
from torchlint.verify.launch.supervise import supervise
from torchlint.verify.runtime.plan import Plan

FILES = {"best.pt": b"weights", "log.txt": b"one\n", "runs/a/events": b"events"}
PRELUDE = "import glob, os, shutil, subprocess, sys, tempfile\nfrom pathlib import Path\n"


def run_command(project, command, timeout=300, **details):
    root = os.path.realpath(project)
    details.setdefault("environment", {"PATH": os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])})
    plan = Plan(command, root, root, {}, {}, timeout, **details)
    return supervise(plan, sys.executable, Protection.of_this_machine())


def run_guarded(project, code, **details):
    return run_command(project, ["{python}", "-c", PRELUDE + textwrap.dedent(code)], **details)


def assert_runs(project, code, **details):
    run = run_guarded(project, code, **details)
    assert run.ending == "ended", run.errors
    return run
