"""`--verbose` shows the job's output as it runs, and keeps a recording that can be shared."""

import re
import subprocess
from pathlib import Path

import pytest
from command_line import invoke
from support import LOOP, SET_UP, SIMULATED_GPU, command, environment, write

from torchlint.results import Verdict
from torchlint.verify.diagnose.verdicts import judge_probe
from torchlint.verify.runtime.storing import loads

WAITING = """
print("loading", sys.argv[1])
while not os.path.exists("../go"):
    time.sleep(0.05)
"""


@pytest.mark.slow
def test_the_output_comes_while_the_job_runs_and_stays_out_of_the_recording(tmp_path):
    project = write(tmp_path / "project", {"a.py": SET_UP + WAITING + LOOP.replace("10**6", "30")})
    with subprocess.Popen(
        command("--verify", "--verbose", "--verify-timeout", "60", "--", "python", "a.py", "made-up-secret"),
        cwd=project,
        env=environment({**SIMULATED_GPU, "TMPDIR": str(tmp_path)}),
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        assert "loading made-up-secret\n" in process.stderr
        (tmp_path / "go").touch()
        said, report = process.stderr.read(), process.stdout.read()
    text = Path(re.search(r"the recording is kept in (.*)", said)[1]).read_text()
    assert ("confirmed on" in report, "made-up-secret" in report + text) == (True, False)
    assert judge_probe(1, loads(text)).result.verdict is Verdict.CONFIRMED


@pytest.mark.parametrize(("flags", "said"), [((), "--verify"), (("--verify", "--quiet"), "--quiet")])
def test_it_needs_a_run_to_show(tmp_path, flags, said):
    done = invoke(write(tmp_path, {"a.py": ""}), "--verbose", *flags)
    assert (done.exit_code, said in done.stderr) == (2, True)
