"""The files that are found, against those that git lists."""

import random
import subprocess

import pytest
from command_line import TIMER, invoke, places
from support import write

from torchlint.source.discovery import python_files

NAMES = ["a", "b", "data", "a b", "é", "x.py", "[a]", "#a", "!a"]
GLOBS = [
    "*",
    "a",
    "b",
    "data",
    "*.py",
    "a.py",
    "?.py",
    "[ab]",
    "[[:lower:]].py",
    "[!a]*",
    "**",
    "a*",
    "é",
    r"\#a",
    r"\[a]",
    "a b",
    "[",
    "x.py",
]


def git(folder, *arguments):
    return subprocess.run(["git", *arguments], cwd=folder, capture_output=True, check=True, text=True).stdout


def pattern(draw):
    glob = "/".join(draw.choices(GLOBS, k=draw.choice([1, 1, 1, 2, 3])))
    return draw.choice(["", "", "!"]) + draw.choice(["", "", "/"]) + glob + draw.choice(["", "", "/", " "])


@pytest.mark.parametrize("seed", range(60))
def test_the_files_are_those_that_git_lists(tmp_path, monkeypatch, seed):
    draw, root = random.Random(seed), tmp_path / "project"
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    folders = ["", *("/".join(draw.choices(NAMES, k=draw.randint(1, 3))) + "/" for _ in range(8))]
    files = [f"{folder}{name}.py" for folder in folders for name in draw.sample(NAMES[:5], 2)]
    git(tmp_path, "init", "-q", root)
    write(root, dict.fromkeys(files, ""))
    lists = [".git/info/exclude", "../git/ignore", *(f"{each}.gitignore" for each in ("", *draw.sample(folders, 2)))]
    write(root, {each: "\n".join(pattern(draw) for _ in range(draw.randint(0, 4))) for each in lists})
    git(root, "--literal-pathspecs", "add", "-f", *draw.sample(files, 3))
    listed = git(root, "ls-files", "-z", "--cached", "--others", "--exclude-standard").split("\0")
    assert set(python_files(root)) == {root / each for each in listed if each.endswith(".py")}


def test_an_allow_list_hides_only_what_it_leaves_out(tmp_path):
    files = {".gitignore": "*\n!*/\n!*.py\nruns/\n", "src/deep/a.py": TIMER, "runs/a.py": TIMER, "src/a.ipynb": "{"}
    assert places(write(tmp_path, files)) == places(tmp_path, "src") == [("src/deep/a.py", "TL101")]


def test_a_repository_s_settings_start_no_program(tmp_path):
    git(tmp_path, "init", "-q")
    git(write(tmp_path, {".gitignore": "a.py", "a.py": TIMER}), "add", "-f", "a.py")
    git(tmp_path, "config", "core.fsmonitor", "touch ran; false")
    assert (places(tmp_path), (tmp_path / "ran").exists()) == ([("a.py", "TL101")], False)


def test_a_run_that_checked_no_file_says_so(tmp_path):
    done = invoke(write(tmp_path, {".gitignore": "*", "a.py": TIMER}), "--quiet")
    assert (done.exit_code, "no file was checked" in done.stderr) == (0, True)
