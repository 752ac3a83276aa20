"""torchlint as its users get it: from a wheel, from a git URL, as an action and through pre-commit."""

import json
import os
import re
import shutil
import subprocess
import sys
import zipfile

import pytest
import yaml
from command_line import CHAIN, TIMER
from notebooks import notebook
from support import ROOT, environment, write

pytestmark = pytest.mark.slow

SHIPPED = ("torchlint", "rules", "pyproject.toml", "README.md", ".pre-commit-hooks.yaml")
PIP = (sys.executable, "-m", "pip")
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


def install(environment_folder, *requirements):
    """Make an environment that holds only these, and give its `torchlint` command."""
    here = environment_folder.parent
    call(sys.executable, "-m", "venv", "--without-pip", environment_folder, cwd=here)
    scripts = environment_folder / ("Scripts" if os.name == "nt" else "bin")
    call(*PIP, "--python", scripts / "python", "install", "--no-compile", *requirements, cwd=here)
    return scripts / "torchlint"


def assert_it_serves(torchlint, folder):
    def framed(**message):
        body = json.dumps({"jsonrpc": "2.0", **message}).encode()
        return b"Content-Length: %d\r\n\r\n%s" % (len(body), body)

    document = {"uri": (folder / "new.py").as_uri(), "languageId": "python", "version": 1, "text": TIMER}
    with subprocess.Popen([torchlint, "--lsp"], cwd=folder, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        server.stdin.write(framed(id=1, method="initialize", params={"capabilities": {}}))
        server.stdin.write(framed(method="textDocument/didOpen", params={"textDocument": document}))
        server.stdin.flush()
        said = b""
        while b"publishDiagnostics" not in said and (more := server.stdout.read1()):
            said += more
        server.stdin.close()
    assert b"TL101" in said


def test_the_source_distribution_lints_serves_and_holds_what_its_tests_need(tmp_path):
    unneeded = shutil.ignore_patterns(".*_cache", ".git", ".venv", "build", "*.egg-info", "node_modules", ".hypothesis")
    call(
        sys.executable,
        "-m",
        "build",
        "--sdist",
        "-o",
        tmp_path,
        shutil.copytree(ROOT, tmp_path / "all", ignore=unneeded),
        cwd=tmp_path,
    )
    (archive,) = tmp_path.glob("*.tar.gz")
    shutil.unpack_archive(archive, tmp_path / "unpacked")
    (unpacked,) = (tmp_path / "unpacked").iterdir()
    folders = ("tests", "fixtures", "docs", "examples", "benchmarks")
    needed = [each for name in folders for each in (ROOT / name).rglob("*") if each.is_file() and each.suffix != ".pyc"]
    assert [each for each in needed if not (unpacked / each.relative_to(ROOT)).exists()] == []
    call(
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "tests/test_layout.py",
        "tests/test_docs.py",
        "-k",
        "not prints",
        cwd=unpacked,
    )
    assert_it_serves(install(tmp_path / "env", f"{archive}[lsp]"), tmp_path)


def test_the_wheel_holds_every_module_and_takes_a_third_party_s_rule(tmp_path, clone):
    call(*PIP, "wheel", "--no-deps", "-w", tmp_path, clone, cwd=tmp_path)
    (wheel,) = tmp_path.glob("*.whl")
    modules = {path.relative_to(ROOT).as_posix() for name in SHIPPED[:2] for path in (ROOT / name).rglob("*.py")}
    assert {name.replace("torchlint_rules", "rules") for name in zipfile.ZipFile(wheel).namelist()} >= modules
    torchlint = install(
        tmp_path / "env", f"{wheel}[lsp]", shutil.copytree(ROOT / "examples" / "plugin", tmp_path / "plugin")
    )
    program = "from torch.autograd import set_detect_anomaly as debug\ndebug(True)\n"
    project = write(tmp_path / "project", {"a.py": program})
    assert "a.py:2:1: warning EX001" in call(torchlint, cwd=project, check=False).stdout
    call(torchlint, "--select", "EX", "--fix", "--unsafe-fixes", cwd=project)
    assert (project / "a.py").read_text() == program.replace("True", "False")
    assert_it_serves(torchlint, project)


def test_a_copy_from_a_git_url_lints_the_example(tmp_path, clone):
    url = clone.as_uri().replace("file://", "file://localhost")  # older pips refuse a named URL with no host
    torchlint = install(tmp_path / "env", f"torchlint[lsp] @ git+{url}")
    shutil.copy(ROOT / "examples" / "latency.py", write(tmp_path / "project", {}))
    done = call(torchlint, "--verify", cwd=tmp_path / "project", check=False)
    assert (done.returncode, "latency.py:16:28: warning TL101" in done.stdout) == (1, True)
    assert done.stderr.count("pip install torch") == 1
    assert_it_serves(torchlint, tmp_path / "project")


def test_the_action_s_script_annotates_and_fails(tmp_path, clone):
    project = write(tmp_path / "project", {"a b/a.py": CHAIN, "other.py": CHAIN})
    script = yaml.safe_load((ROOT / "action.yml").read_text())["runs"]["steps"][-1]["run"]
    runner = {"RUNNER_TEMP": str(tmp_path), "GITHUB_ACTION_PATH": str(clone), "GITHUB_WORKSPACE": str(project)}
    inputs = {"PYTHON": sys.executable, "OUTPUT_FORMAT": "github", "ARGUMENTS": "'a b' --select TL301"}
    done = call("bash", "-eo", "pipefail", "-c", script, cwd=project, check=False, env=runner | inputs)
    assert (done.returncode, re.findall(r"^::notice .*file=(.*?),", done.stdout, re.M)) == (1, ["a b/a.py"])


def test_pre_commit_blocks_fixes_and_looks_across_files(tmp_path, clone):
    """One test, as building the hooks' environment is most of its cost."""
    project, home = tmp_path / "project", {"PRE_COMMIT_HOME": str(tmp_path / "cache")}
    call(*GIT, "init", "-q", project, cwd=tmp_path)
    revision = call(*GIT, "rev-parse", "HEAD", cwd=clone).stdout.strip()

    def commit(hook, files):
        hooks = [{"repo": str(clone), "rev": revision, "hooks": [{"id": hook}]}]
        write(project, {**files, ".pre-commit-config.yaml": yaml.safe_dump({"repos": hooks})})
        call(*GIT, "add", ".", cwd=project)
        done = call(*GIT, "commit", "-qm", "Change", cwd=project, check=False, env=home)
        return done.returncode, done.stdout + done.stderr

    case = ROOT / "fixtures" / "heavy_dataset_no_workers/workers_zero_two_files_bad"
    call(sys.executable, "-m", "pre_commit", "install", cwd=project, env=home)
    settings = 'select = ["TL101", "TL203"]\nexclude = ["vendor"]\n'
    start = {"exposures.py": (case / "exposures.py").read_bytes(), "torchlint.toml": settings, "vendor/a.py": TIMER}
    assert commit("torchlint", start)[0] == 0

    status, said = commit("torchlint", {"a.py": TIMER, "b.ipynb": notebook(TIMER)})
    assert (status, "a.py:7:10: warning TL101" in said, "b.ipynb:cell 1:7:10: warning" in said) == (1, True, True)
    status, said = commit("torchlint-fix", {})
    assert (status, "Fixed 2 findings." in said) == (1, True)
    assert commit("torchlint-fix", {})[0] == 0
    assert call(*GIT, "grep", "-c", "synchronize", "HEAD", cwd=project).stdout.split() == [
        "HEAD:a.py:2",
        "HEAD:b.ipynb:2",
    ]

    status, said = commit("torchlint", {"denoise.py": (case / "denoise.py").read_bytes()})
    assert (status, "warning TL203" in said, "--> exposures.py" in said, "in 1 file" in said) == (1, True, True, True)
    assert not list((tmp_path / "cache").glob("*/py_env*/lib/*/site-packages/torch"))
