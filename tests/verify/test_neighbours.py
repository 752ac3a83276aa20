"""Other processes, files' modes and times, and devices stay as they were."""

import ctypes
import errno
import os
import re
import subprocess
import sys
import textwrap
import types
from pathlib import Path

import pytest
from guarded import FILES, PRELUDE, assert_runs, run_guarded
from support import processes_in, write

from torchlint.verify.launch.kernel import syscalls
from torchlint.verify.launch.kernel.process_calls import ProcessCalls

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("home")]

IN_PYTHON = {"kill": "os.kill(OTHER, 15)", "group": "os.killpg(OTHER, 9)"}
PAST_PYTHON = {
    "shell": "subprocess.run(f'kill {OTHER}', shell=True, check=True)",
    "descriptor": "import signal; signal.pidfd_send_signal(os.pidfd_open(OTHER), 15)",
    "priority": "os.setpriority(os.PRIO_PROCESS, OTHER, 19)",
    "scheduler": "os.sched_setscheduler(OTHER, os.SCHED_IDLE, os.sched_param(0))",
    "limit": "import resource; resource.prlimit(OTHER, resource.RLIMIT_NOFILE, (9, 9))",
    "proc": "open(f'/proc/{OTHER}/oom_score_adj', 'w').write('999')",
}
METADATA = {
    "mode": "os.system('chmod a+rwx best.pt')",
    "folder": "os.system('chmod 700 runs')",
    "time": "os.system('touch best.pt')",
    "descriptor": "os.fchmod(os.open('best.pt', os.O_RDONLY), 0o777)",
    "time by descriptor": "os.utime(os.open('best.pt', os.O_RDONLY))",
    "owner": "os.fchown(os.open('best.pt', os.O_RDONLY), os.getuid(), os.getgid())",
    "empty name": "import ctypes; ctypes.CDLL(None).fchownat(os.open('best.pt', 0), b'', os.getuid(), -1, 0x1000)",
    "link": "os.system('ln -s $PWD/best.pt $TMPDIR/l; chmod 777 $TMPDIR/l')",
    "own proc": "os.system('chmod 777 /proc/self/cwd/best.pt; chmod 777 /dev/fd/3 3< best.pt')",
    "attribute": "os.setxattr(os.open('best.pt', os.O_RDONLY), 'user.a', b'')",
}


@pytest.fixture
def other():
    with subprocess.Popen(["sleep", "999"], start_new_session=True) as process:
        yield process
        process.kill()


def state_of(process):
    if process.poll() is not None:
        return None
    texts = (Path(f"/proc/{process.pid}/{name}").read_text() for name in ("limits", "oom_score_adj"))
    return *texts, os.getpriority(os.PRIO_PROCESS, process.pid), os.sched_getscheduler(process.pid)


def assert_spared(folder, other, code):
    code, before = f"OTHER = {other.pid}\n{code}", state_of(other)
    run = run_guarded(folder, code)
    assert (state_of(other), run.ending.startswith("fails"), str(other.pid) in run.blame[0]) == (before, True, True)
    subprocess.run([sys.executable, "-c", PRELUDE + code], check=True)
    assert state_of(other) != before


@pytest.mark.parametrize("name", IN_PYTHON)
def test_python_ends_no_other_process(tmp_path, kernel, other, name):
    assert_spared(tmp_path, other, IN_PYTHON[name])


@pytest.mark.sandbox
@pytest.mark.parametrize("name", PAST_PYTHON)
def test_nothing_else_changes_one(tmp_path, other, name):
    assert_spared(tmp_path, other, PAST_PYTHON[name])


def test_a_signal_to_every_process_is_refused():
    """No real one is sent."""
    call = types.SimpleNamespace(integer=lambda _: -1)
    assert ProcessCalls(lambda _: None).rules()["kill"].decide(call) == errno.EPERM


def test_the_job_signals_its_own_processes(tmp_path, kernel, other):
    code = f"""
        os.kill({other.pid}, 0)
        for send in (os.kill, os.killpg):
            child = subprocess.Popen(['sleep', '99'], start_new_session=True, env={{}})
            os.sched_setaffinity(child.pid, os.sched_getaffinity(0))
            send(child.pid, 15)
            assert child.wait() == -15
        open('/proc/self/comm', 'w').write('a name')
    """
    assert assert_runs(tmp_path, code).denials == []


@pytest.mark.sandbox
def test_a_daemon_that_drops_every_trace_of_the_run_ends_with_it(tmp_path):
    run_guarded(tmp_path, "os.system('env -i setsid --fork sleep 999'); sys.exit(1)")
    assert processes_in(tmp_path) == []


@pytest.mark.sandbox
def test_an_old_system_v_segment_is_kept(tmp_path):
    libc = ctypes.CDLL(None)
    segment = libc.shmget(0, 8, 0o600)
    try:
        code = "import ctypes; c = ctypes.CDLL(None); assert not c.shmctl(c.shmget(0, 8, 0o600), 0, None)\n"
        assert_runs(tmp_path, code + f"assert c.shmctl({segment}, 0, None) == -1")
    finally:
        assert libc.shmctl(segment, 0, None) == 0


@pytest.mark.sandbox
@pytest.mark.parametrize("name", METADATA)
def test_modes_owners_and_times_are_kept(tmp_path, name):
    def details():
        return [(s.st_mode, s.st_mtime_ns, s.st_ctime_ns) for s in map(os.stat, sorted(tmp_path.rglob("*")))]

    write(tmp_path, FILES)
    before, run = details(), run_guarded(tmp_path, METADATA[name])
    assert (details(), "--verify-allow-write" in run.blame[0]) == (before, True)
    run_guarded(tmp_path, METADATA[name], writable=[str(tmp_path)])
    assert details() != before


@pytest.mark.sandbox
def test_a_shell_works_in_the_scratch_folder_and_on_its_streams(tmp_path):
    script = """
        mkdir -p /usr "$PWD" $TMPDIR/a/b && cd $TMPDIR && echo > a/b/c && chmod 400 a/b/c && touch -d 2020-01-01 a
        cp -a a d && ln d/b/c e && mv e f && tar cf t a && tar xf t && rm -rf a d f /usr/absent && mkfifo p
        echo 1 > /dev/stdout && echo 2 | tee /dev/stderr /dev/null >(cat > /dev/null)
    """
    code = f"subprocess.run(['bash', '-ec', {script!r}], check=True); import pty; assert not pty.spawn('true')"
    run = assert_runs(tmp_path, code)
    assert (run.output, run.denials) == ("1\n2\n", [])


@pytest.mark.sandbox
def test_a_call_that_could_change_nothing_fails_as_it_would_outside(tmp_path):
    code = """
        import ctypes
        c = ctypes.CDLL(None, use_errno=True)
        for name in (b'', b'absent/a'):
            for call, *rest in [('unlink',), ('rmdir',), ('mkdir', 0), ('chmod', 0), ('creat', 0), ('rename', b'b')]:
                print(call, getattr(c, call)(name, *rest), ctypes.get_errno())
        print(c.mkdir(b'runs', 0), ctypes.get_errno())
    """
    run = assert_runs(write(tmp_path, FILES), code)
    plain = subprocess.check_output([sys.executable, "-c", textwrap.dedent(code)], cwd=tmp_path, text=True)
    assert (run.output, run.denials) == (plain, [])


def test_a_pipe_to_another_program_is_not_written(tmp_path, kernel):
    os.mkfifo(tmp_path / "orders")
    with open(os.open(tmp_path / "orders", os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        run = run_guarded(tmp_path, "open('orders', 'w').write('go')")
        assert (reader.read(), "--verify-allow-write" in run.blame[0]) == (b"", True)


@pytest.mark.sandbox
def test_root_s_job_cannot_administer_the_machine(tmp_path):
    held = re.search(r"CapPrm:\s*(\w+)", assert_runs(tmp_path, "os.system('cat /proc/self/status')").output)[1]
    net_admin, net_raw, sys_admin = 12, 13, 21
    assert [each for each in (net_admin, net_raw, sys_admin) if int(held, 16) >> each & 1] == []


@pytest.mark.parametrize(
    ("machine", "header"), [("x86_64", "x86_64-linux-gnu/asm/unistd_64.h"), ("aarch64", "asm-generic/unistd.h")]
)
def test_the_numbers_of_system_calls_are_the_kernel_s(machine, header):
    if not (path := Path("/usr/include", header)).exists():
        pytest.skip("needs the kernel's headers")
    known = {name: int(n) for name, n in re.findall(r"#define __NR(?:3264)?_(\w+)\s+(\d+)", path.read_text())}
    numbers = syscalls.ARCHITECTURES[machine].numbers
    wanted = syscalls.ARCHITECTURES["x86_64"].numbers.keys() & known.keys()
    assert ({name: numbers.get(name) for name in wanted}, len(wanted) > 40) == ({n: known[n] for n in wanted}, True)
