"""Running a few lines of Python as `--verify` runs a job."""

import os
import sys

from torchlint.verify.runtime.plan import Plan
from torchlint.verify.runtime.supervise import supervise

FILES = {"best.pt": b"weights", "log.txt": b"one\n", "runs/a/events": b"events"}
PRELUDE = "import glob, os, shutil, subprocess, sys, tempfile\nfrom pathlib import Path\n"


def run_command(project, command, **details):
    root = os.path.realpath(project)
    details.setdefault("environment", {"PATH": os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])})
    return supervise(Plan(command, root, root, {}, {"1": "interval"}, 300, **details), sys.executable)


def run_guarded(project, code, **details):
    return run_command(project, ["{python}", "-c", PRELUDE + code], **details)
