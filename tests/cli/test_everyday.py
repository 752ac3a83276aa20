"""Commands that must not destroy work, and habits from ruff."""

import json
import os
import subprocess

import pytest
from command_line import CHAIN, TIMER, invoke
from support import environment, snapshot, write


@pytest.mark.parametrize("name", ["a.py", "other/new.ipynb", "link.txt", "torchlint.toml", "known.json"])
def test_a_report_never_replaces_source_or_an_input(tmp_path, name):
    write(tmp_path, {"a.py": TIMER, "torchlint.toml": 'baseline = "known.json"'})
    invoke(tmp_path, "--write-baseline")
    os.link(tmp_path / "a.py", tmp_path / "link.txt")
    before, done = snapshot(tmp_path), invoke(tmp_path, "-o", name)
    assert (done.exit_code, "won't write" in done.stderr, snapshot(tmp_path)) == (2, True, before)


@pytest.mark.parametrize(
    ("name", "flags", "start"),
    [
        ("r.html", [], "<!doctype"),
        ("r.json", [], "["),
        ("r.sarif", [], "{"),
        ("r.json", ["--output-format", "full"], "a.py"),
    ],
)
def test_the_extension_chooses_the_format(tmp_path, name, flags, start):
    invoke(write(tmp_path, {"a.py": TIMER}), "-o", name, *flags)
    assert (tmp_path / name).read_text().startswith(start)


def fill_the_disk(*_):
    raise OSError(28, "No space left on device")


def test_a_failed_baseline_write_leaves_nothing(tmp_path, monkeypatch):
    before = snapshot(write(tmp_path, {"a.py": TIMER}))
    monkeypatch.setattr(os, "fsync", fill_the_disk)
    done = invoke(tmp_path, "--baseline", "b.json", "--write-baseline")
    assert (done.exit_code, "No space left" in done.stderr, snapshot(tmp_path)) == (2, True, before)


def test_a_fix_keeps_hard_links(tmp_path):
    os.link(write(tmp_path, {"a.py": TIMER}) / "a.py", tmp_path / "twin.txt")
    assert invoke(tmp_path, "--fix", "--select", "TL101").exit_code == 0
    assert (tmp_path / "twin.txt").samefile(tmp_path / "a.py") and "synchronize" in (tmp_path / "twin.txt").read_text()


def test_exit_zero_hides_findings_but_not_errors(tmp_path):
    done = invoke(write(tmp_path, {"a.py": TIMER}), "--exit-zero")
    assert (done.exit_code, "TL101" in done.stdout) == (0, True)
    assert invoke(tmp_path, "--exit-zero", "absent.py").exit_code == 2


def test_a_baseline_from_the_settings_says_what_no_longer_matches(tmp_path):
    write(tmp_path, {"torchlint.toml": 'baseline = "known.json"', "src/a.py": TIMER, "src/b.py": CHAIN, "c.py": TIMER})
    assert invoke(tmp_path, "--write-baseline").exit_code == 0
    assert len(json.loads((tmp_path / "known.json").read_text())["findings"]) == 3
    assert (invoke(tmp_path / "src").exit_code, invoke(tmp_path / "src").stderr) == (0, "")
    write(tmp_path, {"src/a.py": ""})
    (tmp_path / "c.py").unlink()
    assert "known.json lists 2 findings that no longer match" in invoke(tmp_path).stderr
    assert "lists 1 finding that no longer matches" in invoke(tmp_path, "--select", "TL301").stderr


def test_help_has_groups_and_examples_that_work(tmp_path):
    page = invoke(write(tmp_path, {"src/a.py": ""}), "--help").stdout
    examples = [line.split("  ")[1].split()[1:] for line in page.splitlines() if line.startswith("  torchlint ")]
    assert len(examples) == 3 and page.index("Measuring:") < page.index("--verify-timeout") < page.index("Report:")
    assert [invoke(tmp_path, *each).exit_code for each in examples[:2]] == [0, 0]


def test_bash_completes_flags_and_rules(tmp_path):
    script = """eval "$(torchlint --completion bash)"
    try() { COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); COMPREPLY=()
        _torchlint_completion torchlint; echo "${COMPREPLY[@]}"; }
    try torchlint --exit; try torchlint --select TL101,too-"""
    done = subprocess.run(["bash", "-c", script], cwd=tmp_path, env=environment(), capture_output=True, text=True)
    assert done.stdout.split() == ["--exit-zero", "TL101,too-few-workers"]
