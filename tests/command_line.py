"""Running the command line in this process, which spares each test the import of libcst."""

import importlib
import json

import pytest
import simulated_job
from click.testing import CliRunner
from support import SIMULATED_GPU, environment

from torchlint.analysis import triggers
from torchlint.cli import main
from torchlint.engine import registry, scheduling
from torchlint.rule import Rule, Severity
from torchlint.verify.launch import gpus

importlib.import_module("torchlint.analysis.module")  # so that the workers inherit it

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
_PLAIN = dict.fromkeys(("FORCE_COLOR", "NO_COLOR", "GITHUB_WORKSPACE", "CI_PROJECT_DIR"))


def invoke(folder, *arguments, stdin=None, env=None):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        runner = CliRunner(env={**_PLAIN, **(env or {})}, catch_exceptions=False)
        return runner.invoke(main, [*map(str, arguments)], input=stdin, prog_name="torchlint")


def invoke_unforked(folder, *arguments, **options):
    """For tests with hundreds of runs. A fork of this large process takes as long as a small file's check."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(scheduling, "CAN_FORK", False)
        return invoke(folder, *arguments, **options)


def findings(folder, *arguments, **options):
    done = invoke(folder, "--output-format", "json", *arguments, **options)
    assert done.exit_code in (0, 1), done.stderr
    return json.loads(done.stdout)


def simulated(**more):
    """The environment for verifying on the simulated GPU from this process."""
    return {"VIRTUAL_ENV": None, "CONDA_PREFIX": None, **environment({**SIMULATED_GPU, **more})}


def on_simulated_job(folder, *arguments, has_gpu=True, **variables):
    """`--verify`, with each run made by `simulated_job`."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("torchlint.verify.verifier.supervise", simulated_job.supervise)
        patch.setattr(gpus, "ask", lambda *_: gpus.Answer([3, 12], "a simulated GPU" if has_gpu else None))
        env = {"PATH": environment()["PATH"], **variables}
        return invoke_unforked(folder, "--verify", "--verify-unprotected", *arguments, env=env)


def simulated_findings(folder, *arguments, **options):
    done = on_simulated_job(folder, "--output-format", "json", *arguments, **options)
    assert done.exit_code in (0, 1), done.stderr
    return json.loads(done.stdout)


def simulated_results(folder, *arguments, **options):
    """Each finding's verification, in the order of the report."""
    return [each["verification"] for each in simulated_findings(folder, *arguments, **options)]


def places(folder, *arguments):
    return [(each["filename"], each["code"]) for each in findings(folder, *arguments)]


def install_rule(monkeypatch, check, trigger="."):
    """Add a rule, XX001. Workers have it too where they are forked."""
    rule = Rule("XX001", "made-up", Severity.WARNING, "Made up.", check, triggers.mentions(trigger))
    rules = (*registry.installed_rules(), rule)
    monkeypatch.setattr(registry, "installed_rules", lambda: rules)
