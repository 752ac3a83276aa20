"""A job reaches its own sockets, and no others unless the user says so."""

import hashlib
import ipaddress
import socket
import subprocess
import sys
import textwrap
import threading
import time

import pytest
import services
from command_line import invoke, simulated
from guarded import PRELUDE, assert_runs, run_guarded
from support import LOOP, SET_UP, snapshot, write

from torchlint.verify.runtime.sandbox import network

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("home")]

IN_PYTHON = {
    "tcp": "socket.create_connection(('127.0.0.1', PORT))",
    "by name": "socket.create_connection(('localhost', PORT))",
    "any address": "socket.create_connection(('0.0.0.0', PORT))",
    "unix": "socket.socket(socket.AF_UNIX).connect(PATH)",
    "abstract": "socket.socket(socket.AF_UNIX).connect(ABSTRACT)",
    "link": "os.symlink(PATH, link := tempfile.mkdtemp() + '/s'); socket.socket(socket.AF_UNIX).connect(link)",
    "datagram": "socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', ('127.0.0.1', UDP))",
    "message": "socket.socket(type=socket.SOCK_DGRAM).sendmsg([b'x'], [], 0, ('127.0.0.1', UDP))",
    "connected datagram": "(s := socket.socket(type=socket.SOCK_DGRAM)).connect(('127.0.0.1', UDP)); s.send(b'x')",
}
OUTSIDE_PYTHON = {
    "shell": "subprocess.run(['bash', '-c', f'echo DELETE > /dev/tcp/127.0.0.1/{PORT}'], check=True)",
    "shell datagram": "subprocess.run(['bash', '-c', f'echo x > /dev/udp/127.0.0.1/{UDP}'], check=True)",
}


@pytest.fixture
def service():
    with services.running() as running:
        yield running


def assert_unreached(folder, service, code):
    subprocess.run([sys.executable, "-c", PRELUDE + service.names + code], check=True)
    assert service.was_reached()
    run = run_guarded(folder, service.names + code)
    assert (service.was_reached(), run.ending.startswith("fails")) == (False, True)
    assert "pass `--verify-allow-network " in run.blame[0]


@pytest.mark.parametrize("name", IN_PYTHON)
def test_python_reaches_no_service(tmp_path, kernel, service, name):
    assert_unreached(tmp_path, service, IN_PYTHON[name])


@pytest.mark.sandbox
@pytest.mark.parametrize("name", OUTSIDE_PYTHON)
def test_nor_does_anything_else(tmp_path, service, name):
    assert_unreached(tmp_path, service, OUTSIDE_PYTHON[name])


@pytest.mark.parametrize("name", ["tcp", "by name", "unix", "abstract", "datagram"])
def test_the_refusal_names_what_opens_it(tmp_path, kernel, service, name):
    (denial,) = run_guarded(tmp_path, service.names + IN_PYTHON[name]).denials
    assert name != "by name" or denial.target == f"localhost:{service.port}"
    assert_runs(tmp_path, service.names + IN_PYTHON[name], network=[network.normalized(denial.target)])
    assert service.was_reached()


@pytest.mark.parametrize(
    ("allowed", "is_reached"),
    [("all", True), ("127.0.0.0/8", True), ("localhost", True), ("127.0.0.1:1", False), ("127.0.0.2", False)],
)
def test_only_what_is_allowed_is_opened(tmp_path, kernel, service, allowed, is_reached):
    run_guarded(tmp_path, service.names + IN_PYTHON["tcp"], network=[allowed])
    assert service.was_reached() == is_reached


@pytest.mark.parametrize(
    ("text", "hosts", "ports"),
    [
        ("Store.example:443", "store.example", range(443, 444)),
        ("10.0.0.0/24:29500-29599", ipaddress.ip_network("10.0.0.0/24"), range(29500, 29600)),
        ("::1", ipaddress.ip_network("::1"), range(65536)),
        ("[::1]:80", ipaddress.ip_network("::1"), range(80, 81)),
    ],
)
def test_the_forms_of_an_allowance(text, hosts, ports):
    assert network.parse(text) == (hosts, ports)


@pytest.mark.parametrize("text", ["", "http://host", "me:word@host", "host:99999", "host:9-1", "10.0.0.300", "a/b"])
def test_another_form_is_an_error(text):
    with pytest.raises(ValueError):
        network.normalized(text)


def test_the_job_s_processes_reach_one_another(tmp_path, kernel):
    code = """
        import multiprocessing, socket
        def echo(server):
            server.accept()
            server.accept()[0].sendall(b'!')
        unix = [(socket.AF_UNIX, name) for name in (tempfile.mkdtemp() + '/s', '\\0' + tempfile.mkdtemp())]
        for family, name in [(socket.AF_INET, ('127.0.0.1', 0)), *unix]:
            with socket.socket(family) as server:
                server.bind(name); server.listen(); name = server.getsockname()
                (child := multiprocessing.get_context('fork').Process(target=echo, args=[server])).start()
            (early := socket.socket(family)).connect(name); early.close()
            (client := socket.socket(family)).connect(name)
            assert client.recv(1) == b'!'
            child.join()
        (receiver := socket.socket(type=socket.SOCK_DGRAM)).bind(('127.0.0.1', 0))
        socket.socket(type=socket.SOCK_DGRAM).sendto(b'?', receiver.getsockname())
        assert receiver.recv(1) == b'?'
    """
    assert assert_runs(tmp_path, code).denials == []


@pytest.mark.sandbox
def test_a_job_may_learn_its_own_address(tmp_path, service):
    code = "(s := socket.socket(type=socket.SOCK_DGRAM)).connect(('127.0.0.1', UDP))\n"
    assert_runs(tmp_path, service.names + code + "assert s.getsockname()[0] == '127.0.0.1'")


@pytest.mark.sandbox
def test_a_held_accept_is_interrupted_as_usual(tmp_path):
    code = """
        import signal, socket
        signal.signal(signal.SIGALRM, lambda *_: sys.exit()); signal.setitimer(signal.ITIMER_REAL, 0.1)
        socket.create_server(('127.0.0.1', 0)).accept()
    """
    assert_runs(tmp_path, code, timeout=20)


@pytest.mark.sandbox
@pytest.mark.parametrize("allowed", [[], ["127.0.0.1"]])
def test_an_outsider_is_served_only_if_it_is_allowed(tmp_path, allowed):
    code = """
        import socket
        server = socket.create_server(('127.0.0.1', 0))
        os.system(f'echo {server.getsockname()[1]} > out/p; mv out/p out/port')
        server.accept()[0].sendall(b'weights')
    """
    (tmp_path / "out").mkdir()
    received = []

    def visit():
        while not (tmp_path / "out/port").exists():
            time.sleep(0.01)
        with socket.create_connection(("127.0.0.1", int((tmp_path / "out/port").read_text()))) as client:
            try:
                received.append(client.recv(9))
            except ConnectionResetError:
                received.append(None)

    (visitor := threading.Thread(target=visit, daemon=True)).start()
    run = run_guarded(tmp_path, code, writable=[str(tmp_path / "out")], network=allowed)
    visitor.join(30)
    assert received == [b"weights" if allowed else None]
    assert any("from 127.0.0.1" in each and "several machines" in each for each in run.blame) != bool(allowed)


@pytest.mark.sandbox
def test_being_stopped_publishes_nothing(tmp_path, service):
    ending = "finally:\n    open('../marks/stopped', 'w')\n    socket.create_connection(('127.0.0.1', PORT))\n"
    program = f"{service.names}{SET_UP}try:\n{textwrap.indent(LOOP, '    ')}{ending}"
    (tmp_path / "marks").mkdir()
    project = write(tmp_path / "project", {"a.py": program})
    done = invoke(project, "--verify", "--verify-allow-write", "../marks", env=simulated())
    assert ("confirmed on" in done.stdout, (tmp_path / "marks/stopped").exists()) == (True, True)
    assert not service.was_reached()


@pytest.mark.sandbox
def test_a_launcher_cannot_hand_the_job_to_a_daemon(tmp_path, service):
    launcher = ["bash", "-c", f"echo python job.py > /dev/tcp/127.0.0.1/{service.port}"]
    done = invoke(write(tmp_path, {"job.py": ""}), "--verify", "--", *launcher, env=simulated())
    assert (done.exit_code, service.was_reached()) == (2, False)
    assert done.stdout.endswith("as in `srun torchlint ...`.\n")


def test_a_cached_model_loads_and_another_is_told_as_the_sandbox_s_doing(tmp_path, home, service, monkeypatch):
    commit = hashlib.sha1().hexdigest()
    model = ".cache/huggingface/hub/models--a--cached"
    before = snapshot(write(home, {f"{model}/refs/main": commit, f"{model}/snapshots/{commit}/config.json": "{}"}))
    monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{service.port}")
    code = """
        from huggingface_hub import hf_hub_download
        print(open(hf_hub_download('a/cached', 'config.json')).read())
        hf_hub_download('a/other', 'config.json')
    """
    run = run_guarded(tmp_path, code)
    assert (run.output, run.denials, snapshot(home)) == ("{}\n", [], before)
    assert "only what is already in the Hugging Face cache" in run.blame[0]
    assert_runs(tmp_path, "assert 'HF_HUB_OFFLINE' not in os.environ", network=["127.0.0.1"])
    assert_runs(tmp_path, "assert 'HF_HUB_OFFLINE' in os.environ", network=["127.0.0.2"])
