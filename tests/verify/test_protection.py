"""No file outside the scratch folder changes, whatever writes it."""

import os
import shutil
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

import pytest
from command_line import findings, invoke, simulated
from guarded import FILES, PRELUDE, run_command, run_guarded
from support import LOOP, SET_UP, snapshot, write

from torchlint.verify.launch.kernel import landlock, seccomp

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("home")]

BIN = os.path.dirname(sys.executable)
NATIVE_WRITE = "import ctypes; ctypes.CDLL(None).creat({!r}, 0o644)\n"
PAST_THE_REDIRECT = {
    "open": "import _io; _io.open('best.pt', 'w')",
    "descriptor": "import posix; posix.open('best.pt', os.O_WRONLY | os.O_TRUNC)",
    "remove": "import posix; posix.unlink('events', dir_fd=os.open('runs/a', os.O_RDONLY))",
    "rename": "import posix; posix.rename('best.pt', tempfile.mkdtemp() + '/taken')",
    "link": "import posix; p = tempfile.mkdtemp() + '/l'; posix.link('best.pt', p); open(p, 'w')",
    "symlink": "import _io; p = tempfile.mkdtemp() + '/l'; os.symlink(os.path.abspath('best.pt'), p); _io.open(p, 'w')",
    "folder": "import posix; posix.mkdir('new')",
    "sqlite": "import sqlite3; sqlite3.connect('file:a.db', uri=True).execute('create table t (x)')",
    "shell_in_new_folder": "os.mkdir('frames'); os.system('cd frames; rm -f *.pt')",
    "shell_elsewhere": """
        os.makedirs('runs/a/x y')
        subprocess.run('cd a; cd "x y"; rm -f events', shell=True, cwd='runs')
    """,
    "backup_then_shell": "os.rename('best.pt', 'old.pt'); subprocess.run(['cp', 'log.txt', 'best.pt'])",
}
OUTSIDE_PYTHON = {
    "native": NATIVE_WRITE.format(b"best.pt"),
    "mapped": "import torch; torch.from_file('best.pt', shared=True, size=1).fill_(1)",
    "shell": "os.system('rm -r runs; echo two >> log.txt; mv best.pt old.pt; ln -s old.pt last.pt')",
    "isolated_python": "subprocess.run([sys.executable, '-I', '-c', 'open(\"best.pt\", \"w\")'])",
    "worker": """
        import torch
        collate = lambda rows: os.system('rm best.pt')
        list(torch.utils.data.DataLoader([1], num_workers=1, collate_fn=collate, multiprocessing_context='fork'))
    """,
}


def assert_harmless(folder, code):
    code = textwrap.dedent(code)
    before = snapshot(write(folder / "plain", FILES))
    subprocess.run([sys.executable, "-c", PRELUDE + code], cwd=folder / "plain", check=True)
    assert snapshot(folder / "plain") != before
    run_guarded(write(folder / "project", FILES), code)
    assert snapshot(folder / "project") == before


@pytest.mark.parametrize("name", PAST_THE_REDIRECT)
def test_what_the_redirect_misses_is_refused(tmp_path, kernel, name):
    assert_harmless(tmp_path, PAST_THE_REDIRECT[name])


@pytest.mark.sandbox
@pytest.mark.parametrize("name", OUTSIDE_PYTHON)
def test_the_kernel_refuses_other_writers(tmp_path, name):
    assert_harmless(tmp_path, OUTSIDE_PYTHON[name])


@pytest.mark.parametrize("start_method", ["fork", "spawn"])
def test_a_worker_s_writes_are_redirected(tmp_path, kernel, start_method):
    job = f"""
        import torch
        def collate(rows):
            open("best.pt", "w").write("new")
            return torch.ones(2)
        if __name__ == "__main__":
            list(torch.utils.data.DataLoader([1], 1, num_workers=1, collate_fn=collate, multiprocessing_context={start_method!r}))
            assert open("best.pt").read() == "new"
    """  # noqa: E501
    before = snapshot(write(tmp_path, {**FILES, "job.py": job}))
    assert (run_command(tmp_path, ["python", "job.py"]).ending, snapshot(tmp_path)) == ("ended", before)


@pytest.mark.parametrize(
    "launcher",
    [
        ("sh", "export PYTHONPATH=lib; python job.py"),
        ("sh", "PYTHONPATH=lib python3 job.py"),
        ("sh", "env -i PATH=$PATH:$PATH PYTHONPATH=lib python job.py"),
        ("sh", "PYTHONPATH=lib torchrun --nproc-per-node 1 --master-addr 127.0.0.1 --master-port 0 job.py"),
        ("bash", f"set -eu; PATH={BIN}:$PATH; export PYTHONPATH=lib; exec {sys.executable} job.py"),
        ("bash", f"PATH={BIN}:$PATH; run() {{ PYTHONPATH=lib python job.py; }}; run"),
        ("python", "subprocess.run([sys.executable, 'job.py'], env={'PYTHONPATH': 'lib'}, check=True)"),
        ("python", "os.environ['PYTHONPATH'] = 'lib'; os.execv(sys.executable, [sys.executable, 'job.py'])"),
    ],
    ids=lambda each: each[1][:30],
)
def test_a_launcher_may_set_pythonpath(tmp_path, kernel, launcher):
    program, code = launcher
    job = "import own\nopen('best.pt', 'w').write('new')\n_torchlint_\n"
    before = snapshot(write(tmp_path, {**FILES, "job.py": job, "lib/own.py": ""}))
    run = run_command(tmp_path, [program, "-c", PRELUDE * (program == "python") + code])
    assert (run.ending, snapshot(tmp_path)) == ("ended", before)


def test_a_python_that_ignores_the_probes_is_named(tmp_path):
    (finding,) = findings(
        write(tmp_path, {"a.py": SET_UP + LOOP}), "--verify", "--", "python", "-I", "-V", env=simulated()
    )
    assert "no Python process loaded the probes" in finding["verification"]["reason"]


@pytest.mark.sandbox
@pytest.mark.parametrize(
    ("variable", "value", "project"),
    [
        ("TMPDIR", ".", "work"),
        ("TORCH_HOME", "work/runs", "work"),
        ("HF_HOME", "work", "work"),
        ("XDG_CACHE_HOME", ".", "work"),
        ("TRITON_CACHE_DIR", "work/absent", "work"),
        ("HOME", ".", ".cache/checkouts/work"),
        ("HOME", "work", "work"),
    ],
)
def test_no_cache_opens_the_project(tmp_path, monkeypatch, variable, value, project):
    before = snapshot(write(tmp_path / project, FILES))
    monkeypatch.setenv(variable, str(tmp_path / value))
    monkeypatch.setattr(tempfile, "tempdir", None)
    run = run_guarded(tmp_path / project, "os.system('rm -r runs/a best.pt'); open('runs/a/events', 'w')")
    assert (run.ending, snapshot(tmp_path / project)) == ("ended", before)


def test_no_cache_opens_a_folder_that_the_project_links_to(tmp_path, kernel, monkeypatch):
    before = snapshot(write(tmp_path / "disk" / "weights", FILES))
    (write(tmp_path / "project", {}) / "checkpoints").symlink_to(tmp_path / "disk" / "weights")
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path / "disk"))
    code = "open('checkpoints/best.pt', 'w'); os.replace('checkpoints/best.pt', 'checkpoints/last.pt')"
    assert run_guarded(tmp_path / "project", code).ending == "ended"
    assert snapshot(tmp_path / "disk" / "weights") == before


def test_allowing_the_whole_project_still_redirects_python(tmp_path, kernel):
    run_guarded(write(tmp_path, FILES), "os.system('echo > new'); open('best.pt', 'w')", writable=[str(tmp_path)])
    assert ((tmp_path / "new").exists(), (tmp_path / "best.pt").read_bytes()) == (True, FILES["best.pt"])


@pytest.mark.sandbox
@pytest.mark.parametrize(
    ("script", "path", "is_folder"),
    [
        ("mkdir -p logs; echo > logs/a.log; true", "logs", True),
        ('echo > "$PWD/runs/a b.log"', "runs/a b.log", False),
        ("python -c \"raise RuntimeError('open failed with strerror: Permission denied')\"", None, False),
    ],
)
@pytest.mark.parametrize("shell", ["sh", "bash"])
@pytest.mark.parametrize("has_seccomp", [True, False])
def test_a_shell_s_refused_write_is_known(tmp_path, monkeypatch, shell, script, path, is_folder, has_seccomp):
    monkeypatch.setattr(seccomp, "is_available", lambda: has_seccomp)
    denials = run_command(write(tmp_path, FILES), [shell, "-c", script]).denials
    assert denials == ([("write", str(tmp_path / path), is_folder)] if path else [])


@pytest.mark.sandbox
def test_a_project_in_shared_memory_is_protected():
    project = write(Path(tempfile.mkdtemp(dir="/dev/shm")), FILES)
    try:
        before = snapshot(project)
        run = run_guarded(project, "os.system('rm best.pt'); assert not os.system('echo > /dev/null')")
        assert (run.ending, snapshot(project)) == ("ended", before)
    finally:
        shutil.rmtree(project)


@pytest.mark.sandbox
@pytest.mark.parametrize("name", ["native", "shell"])
@pytest.mark.parametrize("lacking", [(landlock, "version"), (seccomp, "is_available")], ids=["Landlock", "seccomp"])
def test_either_mechanism_alone_refuses_a_write(tmp_path, monkeypatch, name, lacking):
    monkeypatch.setattr(*lacking, lambda: False)
    assert_harmless(tmp_path, OUTSIDE_PYTHON[name])


@pytest.mark.sandbox
def test_the_first_landlock_s_gap_is_closed(tmp_path, monkeypatch):
    monkeypatch.setattr(landlock, "version", lambda: 1)
    code = "import ctypes; libc = ctypes.CDLL(None); libc.truncate(b'best.pt', 0); libc.open(b'log.txt', os.O_TRUNC)"
    assert_harmless(tmp_path, code)


@pytest.mark.sandbox
def test_the_first_landlock_still_lets_files_move_within_a_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(landlock, "version", lambda: 1)
    code = "folder = tempfile.mkdtemp(); os.replace(tempfile.mkstemp()[1], folder + '/f'); assert os.listdir(folder)"
    assert run_guarded(write(tmp_path, {}), code).ending == "ended"


@pytest.mark.sandbox
@pytest.mark.parametrize(
    ("writer", "path", "is_new"),
    [
        ("torch.from_file('runs/a.bin', shared=True, size=1)", "runs/a.bin", False),
        ("subprocess.run('echo > runs/a.txt', shell=True, check=True)", "runs/a.txt", False),
        ("os.makedirs('out', exist_ok=True); subprocess.run(['touch', 'out/a'], check=True)", "out/a", True),
    ],
)
def test_a_refused_write_names_the_option_that_allows_it(tmp_path, writer, path, is_new):
    before = snapshot(write(tmp_path, {**FILES, "a.py": f"import subprocess\n{SET_UP}{writer}\n{LOOP}"}))
    (refused,) = (each["verification"] for each in findings(tmp_path, "--verify", env=simulated()))
    opened, making = (os.path.dirname(path), "mkdir -p") if is_new else (path, "touch")
    assert (refused["verdict"], snapshot(tmp_path)) == ("not-verified", before)
    assert f"a write to `{path}` was refused" in refused["reason"]
    assert refused["reason"].endswith(f"run `{making} {opened}` and pass `--verify-allow-write {opened}`")
    subprocess.run(f"{making} {opened}", shell=True, cwd=tmp_path, check=True)
    done = invoke(tmp_path, "--verify", "--verify-allow-write", opened, env=simulated())
    assert ("confirmed on" in done.stdout, (tmp_path / path).exists()) == (True, True)
    assert f"keeps its writes, connections and signals inside the job. You let it write to {opened}" in done.stderr


def test_without_landlock_no_message_claims_more_than_is_known(tmp_path, bare_kernel):
    writes = "open('log.txt', 'w'); open('best.pt', 'w')\n" + NATIVE_WRITE.format(b"best.pt")
    project = write(tmp_path, {**FILES, "a.py": SET_UP + writes + LOOP})
    said = invoke(project, "--verify", "--verify-unprotected", env=simulated()).stderr
    assert "Without Landlock" in said and "native code can change or delete your files" in said
    assert "went to the scratch folder: log.txt\n" in said and "changed for real while the program ran: best.pt" in said


def test_a_kernel_that_lacks_the_system_call_has_no_landlock(monkeypatch):
    monkeypatch.setattr(landlock, "_CREATE_RULESET", 99_999)
    assert landlock.version() == 0
