"""Files as people save them, and files that can't be checked."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from command_line import CHAIN, findings, invoke, places
from support import command, environment, lint, processes_in, write

CLEAN = """\
# first
import time
import torch
def measure(net):
    net.cuda()
    began = time.time()
    net("é")
    print("é", time.time() - began, torch.ones(2).clone().to(torch.half).cuda())
"""
FORMS = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "latin-1": lambda text: text.replace("# first", "# -*- coding: latin-1 -*-").encode("latin-1"),
    "gbk": lambda text: text.replace("# first", "# coding=gbk 计时").replace("é", "计").encode("gbk"),
    "cp1252 comment": lambda text: text.encode().replace(b"first", "“first”".encode("cp1252")),
    "form feeds": lambda text: text.replace("def ", "\fdef ").replace("    net(", "\f    net(").encode(),
    "separators in a string": lambda text: text.replace('net("é")', 'net("\f\u2028\x85")').encode(),
    "no final newline": lambda text: text.rstrip().encode(),
    "trailing spaces": lambda text: text.replace("cuda()\n", "cuda()  \n").encode(),
    "non-ascii names": lambda text: text.replace("net", "网络").replace("began", "début").encode(),
    "newer syntax": lambda text: (text.replace("measure(", "measure[T = int](") + 'type A = t"{a["b"]}"\n').encode(),
    "tabs": lambda text: text.replace("    ", "\t").encode(),
}
RULES = ("--select", "TL101,TL301")
BROKEN = {
    "syntax": (b"x = 1\ndef f(:\n", 2, "syntax error"),
    "python 2": (b"x = 1\n\nprint 'a'\n", 3, "Python 2"),
    "merge": (b"x = 1\n<<<<<<< HEAD\n=======\n>>>>>>> other\n", 2, "merge conflict"),
    "utf-16": ("x = 1\n".encode("utf-16"), 1, "UTF-16"),
    "utf-16 unmarked": ("x = 1\n".encode("utf-16-le"), 1, "UTF-16"),
    "binary": (b"\x89PNG\0\0", 1, "binary data"),
    "binary without nulls": (bytes(range(128, 256)), 1, "syntax error"),
    "unknown coding": (b"# coding: klingon\n", 1, "`klingon`"),
}
IMPORTER = "from a import *\nimport a, time\nt = time.time()\na.act(None)\nprint(time.time() - t)\n" + CHAIN


@pytest.mark.parametrize("form", FORMS)
def test_findings_and_fixes_are_those_of_a_clean_file(tmp_path, form):
    saved, name, shift = FORMS[form], "my données/训练 1.py", 3 * (form == "tabs")
    found = findings(write(tmp_path, {name: saved(CLEAN)}), *RULES)
    assert [(each["filename"], each["code"], *each["location"].values()) for each in found] == [
        (name, "TL101", 8, 16 - shift),
        (name, "TL301", 8, 37 - shift),
    ]
    assert invoke(write(tmp_path, {"clean.py": CLEAN}), *RULES, "--fix").exit_code == 0
    fixed = (tmp_path / "clean.py").read_text("utf-8")
    assert (fixed != CLEAN, (tmp_path / name).read_bytes()) == (True, saved(fixed))


@pytest.mark.parametrize(("handler", "place"), [("except A  : ", (3, 20)), ("except A \\\n: ", (4, 10))])
def test_positions_hold_where_libcst_drops_spaces(tmp_path, handler, place):
    text = CHAIN.replace("\n", f"\ntry: pass\n{handler}", 1)
    (finding,) = lint(write(tmp_path, {"a.py": text}), select=["TL301"])
    assert finding.site.span == (place, (place[0], len(text.splitlines()[-1]) + 1))


def test_a_name_that_is_not_utf_8_is_reported(tmp_path):
    write(tmp_path, {os.fsdecode(b"caf\xe9.py"): CHAIN})
    assert invoke(tmp_path, *RULES).stdout.startswith("caf\\udce9.py:2:8: note TL301")


@pytest.mark.parametrize("kind", BROKEN)
def test_a_file_that_does_not_parse_gives_one_finding_and_its_names_are_unknown(tmp_path, kind):
    content, row, said = BROKEN[kind]
    broken, other = lint(write(tmp_path, {"a.py": content, "b.py": IMPORTER}), select=["TL101", "TL301"])
    assert (broken.code, broken.site.start.row, said in broken.message, other.code) == ("TL001", row, True, "TL301")
    assert places(tmp_path, *RULES, "b.py") == [("b.py", "TL301")]


@pytest.mark.parametrize(
    ("make", "said"),
    [
        (lambda path: path.symlink_to("absent.py"), "links to a file that doesn't exist"),
        (lambda path: path.symlink_to(path.name), "can't read the file"),
        (lambda path: path.symlink_to("."), "not a regular file"),
        (os.mkfifo, "not a regular file"),
    ],
)
def test_what_cannot_be_opened_gives_one_finding(tmp_path, make, said):
    make(write(tmp_path, {"b.py": IMPORTER}) / "a.py")
    (tmp_path / "loop").symlink_to(".")
    os.mkfifo(tmp_path / ".gitignore")
    os.mkfifo(tmp_path / "pyproject.toml")
    broken, other = findings(tmp_path, *RULES)
    assert (broken["code"], said in broken["message"], other["code"]) == ("TL001", True, "TL301")


def test_a_file_and_a_folder_without_permission_are_reported(tmp_path, monkeypatch):
    def refusing(function):
        def call(path):
            if Path(path).name in ("a.py", "private"):
                raise PermissionError(13, "Permission denied")
            return function(path)

        return call

    write(tmp_path, {"a.py": "", "b.py": IMPORTER, "private/c.py": ""})
    # Modes don't stop root, which CI often is.
    monkeypatch.setattr(Path, "read_bytes", refusing(Path.read_bytes))
    monkeypatch.setattr(os, "scandir", refusing(os.scandir))
    messages = [each["message"] for each in findings(tmp_path, *RULES) if each["code"] == "TL001"]
    assert messages == ["can't read the file: Permission denied", "can't list the folder"]


def test_a_body_that_only_libcst_rejects_is_reported_and_the_rest_is_checked(tmp_path):
    odd = "def odd(rows):\n    (count): int = 1\n    return rows.to('cuda').to('cuda')\n"
    found = findings(write(tmp_path, {"a.py": CHAIN + odd}), *RULES)
    assert [(each["code"], each["location"]["row"]) for each in found] == [("TL301", 2), ("TL001", 4)]
    assert found[1]["message"].startswith("function wasn't checked: libcst can't parse this")


def test_such_a_body_is_reported_whichever_other_files_are_checked(tmp_path):
    write(tmp_path, {"a.py": IMPORTER.replace("a.act", "b.odd").replace("import a,", "import b,")})
    write(tmp_path, {"b.py": "def odd(rows):\n    (count): int = 1\n"})
    assert places(tmp_path, *RULES) == places(tmp_path, *RULES, "a.py") + places(tmp_path, *RULES, "b.py")


def test_a_closed_pipe_prints_no_traceback(tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    options = {"cwd": write(tmp_path, {"a.py": b"\0"}), "env": environment(), "stderr": subprocess.PIPE}
    done = subprocess.run(command(), stdout=writer, **options)
    os.close(writer)
    assert (done.returncode, done.stderr) == (1, b"")


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_a_full_disk_is_an_error(tmp_path):
    with open("/dev/full", "w") as full:
        done = subprocess.run(
            command("-"), input=b"", cwd=tmp_path, env=environment(), stdout=full, stderr=subprocess.PIPE
        )
    assert (done.returncode, done.stderr) == (2, b"torchlint: [Errno 28] No space left on device\n")


@pytest.mark.skipif(sys.platform != "linux", reason="needs forked workers and /proc")
def test_ctrl_c_prints_no_traceback_and_leaves_no_process(tmp_path):
    stalls = (
        "import signal, time, torchlint.cli, torchlint.engine.checking\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"  # a background job inherits it ignored
        "torchlint.engine.checking.Engine.check = lambda *_: (print('busy', flush=True), time.sleep(600))\n"
        "torchlint.cli.main()"
    )
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "start_new_session": True, "env": environment()}
    with subprocess.Popen([sys.executable, "-c", stalls], cwd=write(tmp_path, {"a.py": CHAIN}), **options) as process:
        assert (process.stdout.readline(), len(processes_in(tmp_path))) == (b"busy\n", 2)
        os.killpg(process.pid, signal.SIGINT)
        assert (process.communicate(timeout=60), process.returncode) == ((b"", b""), 130)
    assert processes_in(tmp_path) == []


def test_a_block_of_tabs_within_spaces_is_read_where_python_reads_it(tmp_path):
    mixed = CLEAN.replace("    net.cuda()\n", "    if net:\n{}net.cuda()\n")
    write(tmp_path, {"valid.py": mixed.format("\t    ").encode(), "refused.py": mixed.format("\t").encode()})
    assert [(each["filename"], each["code"], each["location"]["row"]) for each in findings(tmp_path)] == [
        ("refused.py", "TL001", 6),
        ("valid.py", "TL101", 9),
        ("valid.py", "TL301", 9),
    ]
    invoke(tmp_path, "--fix", "valid.py")
    assert "\n\t    net.cuda()\n" in (tmp_path / "valid.py").read_text()
    assert findings(tmp_path, *RULES, "valid.py") == []
