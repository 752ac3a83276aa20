"""Applying fixes: `--fix`, `--diff` and `--unsafe-fixes`."""

import os
import subprocess
from dataclasses import replace

import pytest
from command_line import CHAIN, TIMER, findings, install_rule, invoke, places
from support import FIXTURES, snapshot, write

from torchlint.cli.run import Run
from torchlint.engine.checking import Engine
from torchlint.results import Verdict, Verification
from torchlint.rule import Finding, Fix
from torchlint.source.edits import Edit, insertion
from torchlint.source.file import Position

MERGED = CHAIN.replace("(torch.half).cuda()", '("cuda", torch.half)')
UNSAFE = "import torch\ndef f(rows):\n    return rows.to(torch.half).cuda()\n"
CHAINS = ("--select", "TL301")


def replace_calls(monkeypatch, replacements):
    """A rule that flags calls to these names. Each is replaced with some text, or has a function for its edits."""

    def check(module):
        for site in module.scope.calls_named(replacements):
            new = replacements[site.node.func.value]
            edits = new(site) if callable(new) else (Edit(site.span, new),)
            yield Finding(site, "made up", help="none", fix=edits and Fix("Replace", edits, is_safe=True))

    install_rule(monkeypatch, check)


def test_only_safe_fixes_are_applied_unless_asked(tmp_path):
    write(tmp_path, {"a.py": CHAIN, "b.py": UNSAFE})
    assert invoke(tmp_path, *CHAINS).stdout.endswith("1 fixable with `--fix`, 1 more with `--fix --unsafe-fixes`.\n")
    done = invoke(tmp_path, *CHAINS, "--fix")
    assert (done.exit_code, done.stdout.splitlines()[-3:]) == (
        1,
        ["Fixed 1 finding.", "Found 1 note left in 2 files.", "1 fixable with `--fix --unsafe-fixes`."],
    )
    assert [(tmp_path / name).read_text() for name in ("a.py", "b.py")] == [MERGED, UNSAFE]
    assert invoke(tmp_path, *CHAINS, "--fix", "--unsafe-fixes").exit_code == 0
    assert 'rows.to("cuda", torch.half)' in (tmp_path / "b.py").read_text()


def test_an_edit_that_two_fixes_share_is_made_once(tmp_path):
    timer = "def {}(net):\n    net.cuda()\n    t = time.time()\n    net()\n    return time.time() - t\n"
    write(tmp_path, {"a.py": "import time\n" + timer.format("f") + timer.format("g")})
    assert invoke(tmp_path, "--select", "TL101", "--fix").stdout.startswith("Fixed 2 findings.")
    text = (tmp_path / "a.py").read_text()
    assert (text.count("import torch\n"), text.count("synchronize(")) == (1, 4)


def test_overlapping_fixes_take_turns(tmp_path, monkeypatch):
    replace_calls(monkeypatch, {"old": lambda site: (Edit(site.span, "new" + site.text[3:]),)})
    done = invoke(write(tmp_path, {"a.py": "old(old(old(1)), old(2))\n"}), "--fix")
    assert (done.stdout.splitlines()[0], (tmp_path / "a.py").read_text()) == (
        "Fixed 4 findings.",
        "new(new(new(1)), new(2))\n",
    )


def test_a_finding_that_a_fix_uncovers_in_another_file_is_fixed_too(tmp_path, monkeypatch):
    def once_b_is_fixed(site):
        other = site.scope.module.file.project.file(tmp_path / "b.py")
        return (Edit(site.span, "done()"),) if "done" in other.source.text else None

    replace_calls(monkeypatch, {"first": "done()", "second": once_b_is_fixed})
    write(tmp_path, {"a.py": "second()\n", "b.py": "first()\n"})
    assert invoke(tmp_path, "--diff").stdout.count("+done()") == 2
    assert invoke(tmp_path, "--fix").exit_code == 0
    assert (tmp_path / "a.py").read_text() == "done()\n"


@pytest.mark.parametrize("breaking", ["(", lambda site: (insertion(Position(1, 1), "import os\n"),)])
def test_a_fix_that_breaks_the_file_is_refused_and_the_others_are_applied(tmp_path, monkeypatch, breaking):
    replace_calls(monkeypatch, {"bad": breaking, "good": "done()"})
    done = invoke(write(tmp_path, {"a.py": "from __future__ import annotations\nbad()\ngood()\n"}), "--fix")
    assert (done.exit_code, "a.py: the result wouldn't be valid Python" in done.stderr) == (2, True)
    assert (tmp_path / "a.py").read_text() == "from __future__ import annotations\nbad()\ndone()\n"


def test_fixes_that_never_settle_leave_the_file_alone(tmp_path, monkeypatch):
    replace_calls(monkeypatch, {"ping": "pong()", "pong": "ping(1)"})
    done = invoke(write(tmp_path, {"a.py": "ping()\n"}), "--fix", "--select", "XX")
    assert (done.exit_code, "XX001 still change it" in done.stderr, "XX001" in done.stdout) == (2, True, True)
    assert (tmp_path / "a.py").read_text() == "ping()\n"


def test_mixed_line_ends_are_kept(tmp_path):
    write(tmp_path, {"a.py": TIMER.replace("\n", "\r\n", 4).encode()})
    invoke(tmp_path, "--select", "TL101", "--fix")
    lines = (tmp_path / "a.py").read_bytes().splitlines(keepends=True)
    assert [line.endswith(b"\r\n") for line in lines] == [True] * 5 + [False] * 5


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (b"# coding: cp932\n# \xfa\x5c\xed\x40\nold('a')\n", "would change other bytes"),
        (b"old('\x93')\n", "bytes that aren't utf-8"),
        (b"# coding: ascii\nold('a')\n", "can't be written as ascii"),
    ],
)
def test_bytes_that_would_not_survive_stop_the_fix(tmp_path, monkeypatch, content, said):
    replace_calls(monkeypatch, {"old": lambda site: (Edit(site.span, "α" + site.text[3:]),)})  # noqa: RUF001
    done = invoke(write(tmp_path, {"a.py": content}), "--fix")
    assert (done.exit_code, said in done.stderr, (tmp_path / "a.py").read_bytes()) == (2, True, content)


def test_a_link_stays_a_link_and_the_file_keeps_its_mode(tmp_path):
    real = write(tmp_path, {"real.py": CHAIN}) / "real.py"
    real.chmod(0o751)
    (tmp_path / "link.py").symlink_to("real.py")
    assert invoke(tmp_path, *CHAINS, "--fix").exit_code == 0
    assert ((tmp_path / "link.py").is_symlink(), real.read_text(), real.stat().st_mode & 0o777) == (True, MERGED, 0o751)
    assert sorted(os.listdir(tmp_path)) == [".git", "link.py", "real.py"]


def test_a_read_only_file_is_left_and_its_finding_reported(tmp_path):
    (write(tmp_path, {"a.py": CHAIN}) / "a.py").chmod(0o444)
    done = invoke(tmp_path, *CHAINS, "--fix")
    assert (done.exit_code, "read-only" in done.stderr, "a.py:2:8: note TL301" in done.stdout) == (2, True, True)
    assert (tmp_path / "a.py").read_text() == CHAIN


def test_a_write_that_fails_loses_nothing(tmp_path, monkeypatch):
    def fill_the_disk(descriptor):
        raise OSError(28, "No space left on device")

    before = snapshot(write(tmp_path, {"a.py": CHAIN}))
    monkeypatch.setattr(os, "fsync", fill_the_disk)
    done = invoke(tmp_path, *CHAINS, "--fix")
    assert (done.exit_code, "No space left" in done.stderr, snapshot(tmp_path)) == (2, True, before)


@pytest.mark.parametrize("saved_after_pass", [1, 2])
def test_a_file_that_changed_since_it_was_read_is_refused(tmp_path, monkeypatch, saved_after_pass):
    check, passes = Engine.run, []

    def check_while_someone_saves(*arguments):
        passes.append(check(*arguments))
        if len(passes) == saved_after_pass:
            (tmp_path / "a.py").write_text(f"# new\n{CHAIN}")
        return passes[-1]

    monkeypatch.setattr(Engine, "run", check_while_someone_saves)
    done = invoke(write(tmp_path, {"a.py": CHAIN}), *CHAINS, "--fix")
    assert (done.exit_code, "changed since it was read" in done.stderr) == (2, True)
    assert (tmp_path / "a.py").read_text() == f"# new\n{CHAIN}"


def test_a_file_that_was_not_named_is_not_written(tmp_path, monkeypatch):
    def check(module):
        for site in module.file.project.scope(tmp_path / "b.py").calls_named(["old"]):
            yield Finding(site, "made up", help="none", fix=Fix("Replace", (Edit(site.span, "new()"),), is_safe=True))

    install_rule(monkeypatch, check)
    before = snapshot(write(tmp_path, {"a.py": "import b\n", "b.py": "old()\n"}))
    assert (places(tmp_path, "--fix", "a.py"), snapshot(tmp_path)) == ([("b.py", "XX001")], before)


def test_a_finding_that_measuring_cleared_is_not_fixed_though_its_line_moves(tmp_path, monkeypatch):
    def verify(self, outcome, options):
        verdicts = {"TL101": Verification(Verdict.CONFIRMED, None), "TL301": Verification(Verdict.NO_DIFFERENCE, None)}
        outcome.diagnostics = [replace(each, verification=verdicts[each.code]) for each in outcome.diagnostics]

    monkeypatch.setattr(Run, "_verify", verify)
    (left,) = findings(write(tmp_path, {"a.py": TIMER + CHAIN}), "--select", "TL101,TL301", "--verify", "--fix")
    assert (left["code"], left["location"]["row"], left["verification"]["verdict"]) == ("TL301", 12, "no-difference")


def test_the_diff_is_a_patch_that_gives_what_fix_gives(tmp_path):
    files = {"a b.py": TIMER.replace("\n", "\r\n").encode(), 'dir/"é\n.py': b"# \x93\n" + CHAIN.rstrip().encode()}
    patched, fixed = write(tmp_path / "patched", files), write(tmp_path / "fixed", files)
    before, done = snapshot(patched), invoke(patched, "--diff")
    assert (done.exit_code, snapshot(patched)) == (1, before)
    subprocess.run(["git", "apply", "-p0"], input=done.stdout_bytes, cwd=patched, check=True, capture_output=True)
    invoke(fixed, "--fix")
    assert snapshot(patched) == snapshot(fixed) != before
    assert (invoke(fixed, "--diff").exit_code, invoke(fixed, "--diff").stdout) == (0, "")


def test_a_second_run_over_the_fixtures_changes_nothing(tmp_path):
    source = FIXTURES / "chained_to"
    before = snapshot(write(tmp_path, {p.relative_to(source): p.read_bytes() for p in source.rglob("*.py")}))
    assert [each for each in findings(tmp_path, "--fix", "--unsafe-fixes") if each["fix"]] == []
    once = snapshot(tmp_path)
    invoke(tmp_path, "--fix", "--unsafe-fixes")
    assert before != once == snapshot(tmp_path)
