"""torchlint as its users get it: from a wheel, from a git URL and through pre-commit."""

import os
import shutil
import subprocess
import sys
import zipfile

import pytest
from support import ROOT, environment, write

SHIPPED = ("torchlint", "rules", "pyproject.toml", "README.md", ".pre-commit-hooks.yaml")
GIT = ("git", "-c", "user.name=test", "-c", "user.email=test@example.invalid")


def call(*command, cwd, check=True, env=None):
    done = subprocess.run([*map(str, command)], cwd=cwd, env=environment(env), capture_output=True, text=True)
    assert done.returncode == 0 or not check, done.stdout + done.stderr
    return done


@pytest.fixture
def clone(tmp_path):
    folder = tmp_path / "clone"
    folder.mkdir()
    for name in SHIPPED:
        if (ROOT / name).is_dir():
            shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
        else:
            shutil.copy(ROOT / name, folder)
    for step in (["init", "-q"], ["add", "."], ["commit", "-qm", "Snapshot"]):
        call(*GIT, *step, cwd=folder)
    return folder


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_lints_the_example(tmp_path, clone, source):
    requirement = f"git+{clone.as_uri()}"
    if source == "wheel":
        call(sys.executable, "-m", "pip", "wheel", "--no-deps", "-w", tmp_path, clone, cwd=tmp_path)
        (requirement,) = tmp_path.glob("*.whl")
        modules = {path.relative_to(ROOT).as_posix() for name in SHIPPED[:2] for path in (ROOT / name).rglob("*.py")}
        assert {name.replace("torchlint_rules", "rules") for name in zipfile.ZipFile(requirement).namelist()} >= modules
    call(sys.executable, "-m", "venv", "--without-pip", "env", cwd=tmp_path)
    scripts = tmp_path / "env" / ("Scripts" if os.name == "nt" else "bin")
    call(
        sys.executable,
        "-m",
        "pip",
        "--python",
        scripts / "python",
        "install",
        "--no-compile",
        requirement,
        cwd=tmp_path,
    )
    shutil.copy(ROOT / "examples" / "latency.py", write(tmp_path / "project", {}))
    done = call(scripts / "torchlint", "--verify", cwd=tmp_path / "project", check=False)
    assert (done.returncode, "latency.py:16:28: warning TL101" in done.stdout) == (1, True)
    assert done.stderr.count("pip install torch") == 1


def test_pre_commit_fails_a_bad_file_and_passes_a_good_one(tmp_path, clone):
    project = tmp_path / "project"
    project.mkdir()
    call(*GIT, "init", "-q", cwd=project)
    shutil.copy(ROOT / "examples" / "latency.py", project / "bad.py")
    (project / "good.py").write_text("import time\nprint(time.time())\n")
    hook = (sys.executable, "-m", "pre_commit", "try-repo", clone, "torchlint", "--files")
    home = {"PRE_COMMIT_HOME": str(tmp_path / "cache")}
    bad, good = (call(*hook, name, cwd=project, check=False, env=home) for name in ("bad.py", "good.py"))
    assert (bad.returncode, "TL101" in bad.stdout) == (1, True)
    assert (good.returncode, "Passed" in good.stdout) == (0, True)
