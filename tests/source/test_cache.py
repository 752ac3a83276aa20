"""The cache changes no finding and fails no run, whatever state it is in."""

import json
import os
import random
import shutil
import subprocess
import sys

import pytest
from support import CASES, FIXTURES, command, copy_case, environment, lint, run, snapshot, write

from torchlint.source import cache
from torchlint.source.outline import outline, scan_imports
from torchlint.source.reading import read_source, unsaved

PROJECTS = [each for each in CASES if len(list((FIXTURES / each).glob("**/*.py"))) > 1]
FILES = {
    "train.py": "import time\nfrom steps import step\nbegan = time.time()\nstep()\nprint(time.time() - began)\n",
    "steps.py": "import torch\nnet = torch.nn.Linear(2, 2).cuda()\ndef step():\n    net(torch.rand(2).cuda())\n",
}


@pytest.fixture
def project(tmp_path):
    return write(tmp_path / "project", FILES)


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "cache"


@pytest.fixture
def made(monkeypatch):
    """What is outlined or scanned, and so wasn't in the cache."""
    found = []
    monkeypatch.setattr(cache, "outline", lambda source: found.append(source.path.name) or outline(source))
    monkeypatch.setattr(cache, "scan_imports", lambda text: found.append(text) or scan_imports(text))
    return found


def logs(folder):
    return sorted(folder.glob("*.outlines"))


def change(draw, root):
    """A file's size and time stay as they were wherever they can, so that only its content tells."""
    path, other = (draw.choice(sorted(root.rglob("*.py"))) for _ in range(2))
    before, lines = path.stat(), path.read_bytes().split(b"\n")
    action = draw.choice(["shuffle", "cut", "lower", "swap", "move", "delete"])
    if action == "move":
        path = path.rename(draw.choice([root, other.parent]) / draw.choice([path.name, other.name, "moved.py"]))
    elif action == "delete" and path != other:
        return path.unlink()
    elif action == "swap":
        path.write_bytes(other.read_bytes())
        other.write_bytes(b"\n".join(lines))
    else:
        at = draw.randrange(len(lines))
        lines[at : at + 2] = {"shuffle": lines[at : at + 2][::-1], "cut": []}.get(action, [b"", *lines[at : at + 2]])
        path.write_bytes(b"\n".join(lines))
    return os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.parametrize("case", random.Random(0).sample(PROJECTS, 30))
def test_findings_after_edits_moves_and_deletions_are_those_without_a_cache(tmp_path, folder, case):
    root, draw = copy_case(case, tmp_path / "project"), random.Random(case)
    for _ in range(5):
        named = draw.choice([root, root, *sorted(root.rglob("*.py"))])
        assert lint(named, select=["ALL"], cache=folder) == lint(named, select=["ALL"])
        change(draw, root)
    assert logs(folder)


def test_every_outline_comes_back_as_it_was_made(tmp_path, folder, made):
    sources = [read_source(each) for each in sorted(FIXTURES.rglob("*.py"))[::7]]
    first = cache.Cache(folder, tmp_path)
    expected = [(first.outline(each), first.imports(each.path, each.raw)) for each in sources]
    first.save()
    made.clear()
    second = cache.Cache(folder, tmp_path)
    assert repr([(second.outline(each), second.imports(each.path, each.raw)) for each in sources]) == repr(expected)
    assert made == []


def test_only_a_changed_file_is_outlined_again(project, folder, made):
    lint(project, cache=folder)
    made.clear()
    write(project, {"steps.py": f"{FILES['steps.py']}    torch.cuda.synchronize()\n"})
    assert lint(project, cache=folder) == []
    assert [each for each in made if each.endswith(".py")] == ["steps.py"]


@pytest.mark.parametrize("name", ["__version__", "_MAKERS"])
def test_another_version_takes_nothing_over(project, folder, made, monkeypatch, name):
    lint(project, cache=folder)
    made.clear()
    monkeypatch.setattr(cache, name, getattr(cache, name)[:-1])
    monkeypatch.setattr(cache, "_version", cache._version.__wrapped__)
    lint(project, cache=folder)
    assert {"steps.py", "train.py"} <= set(made)


def test_a_damaged_log_changes_no_finding_and_is_mended(project, folder, made):
    expected, draw = lint(project, cache=folder), random.Random(0)
    (log,) = logs(folder)
    whole = log.read_bytes()
    digits = [at for at, byte in enumerate(whole) if chr(byte).isdigit()]
    altered = [whole[:at] + b"%d" % ((int(chr(whole[at])) + 1) % 10) + whole[at + 1 :] for at in digits[::4]]
    cut = [whole[: draw.randrange(len(whole))] for _ in range(10)]
    for content in (*altered, *cut, b"", draw.randbytes(999), b"\0" * 999, whole.replace(b"step", b"stop")):
        log.write_bytes(content)
        assert lint(project, cache=folder) == expected
        made.clear()
        assert (lint(project, cache=folder), made) == (expected, [])


@pytest.mark.parametrize("make", [os.mkdir, getattr(os, "mkfifo", os.mkdir), lambda path: os.symlink("gone", path)])
def test_something_else_in_the_log_s_place_is_left_alone(project, folder, make):
    expected = lint(project, cache=folder)
    (log,) = logs(folder)
    log.unlink()
    make(log)
    before = sorted(os.listdir(folder))
    assert (lint(project, cache=folder), sorted(os.listdir(folder))) == (expected, before)


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc and a limit on files' size")
@pytest.mark.parametrize("trouble", ["read-only", "a file", "full"])
def test_a_cache_that_can_t_be_written_fails_no_run(project, folder, trouble):
    import resource

    place = {"read-only": "/proc/torchlint", "a file": project / "train.py"}.get(trouble, folder)
    done = subprocess.run(
        command("--cache-dir", place),
        cwd=project,
        env=environment({"PYTHONDONTWRITEBYTECODE": "1"}),
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100)),
    )
    plain = run(project, "--no-cache")
    assert (done.returncode, done.stdout, done.stderr) == (1, plain.stdout, "")
    assert [each.stat().st_size for each in logs(folder)] == [100] * (trouble == "full")


def test_parallel_runs_share_one_log(tmp_path, folder, made):
    root = write(
        tmp_path / "project", {f"copy{n}/{name}": f"{text}# {n}\n" for n in range(40) for name, text in FILES.items()}
    )
    arguments = command("--cache-dir", folder, "--output-format", "json")
    runs = [subprocess.Popen(arguments, cwd=root, env=environment(), stdout=subprocess.PIPE) for _ in range(4)]
    reports = [json.loads(each.communicate()[0]) for each in runs]
    assert reports == [json.loads(run(root, "--no-cache", "--output-format", "json").stdout)] * 4
    assert (len(lint(root, cache=folder)), made) == (40, [])


def test_a_log_stays_within_its_limit_and_starts_again(project, folder, made, monkeypatch):
    monkeypatch.setattr(cache, "LOG_BYTES", 1500)
    sizes = []
    for number in range(20):
        write(project, {"steps.py": f"{FILES['steps.py']}# {number}\n"})
        assert len(lint(project, cache=folder)) == 1
        sizes.append(logs(folder)[0].stat().st_size)
    assert max(sizes) == 1500 > min(sizes[sizes.index(1500) :])


@pytest.mark.parametrize(("limit", "value"), [("MOST_LOGS", 3), ("FOLDER_BYTES", cache.LOG_BYTES + 2500)])
def test_the_logs_that_were_used_longest_ago_go_and_nothing_else(project, folder, monkeypatch, limit, value):
    monkeypatch.setattr(cache, limit, value)
    old = [f"{number:032x}.outlines" for number in range(5)]
    write(folder, {"notes.outlines": b"x" * 9999, ".gitignore": "mine\n", **dict.fromkeys(old, b"x" * 1000)})
    for age, name in enumerate([*old, "notes.outlines"]):
        os.utime(folder / name, (1000 - age, 1000 - age))
    lint(project, cache=folder)
    assert [name for name in (*old, "notes.outlines") if (folder / name).exists()] == [*old[:2], "notes.outlines"]
    assert (folder / ".gitignore").read_text() == "mine\n"


def test_unsaved_text_isn_t_kept(project, folder):
    with unsaved({project / "train.py": b"import secret_name\n" + FILES["train.py"].encode()}):
        assert len(lint(project, cache=folder)) == 1
    assert b"step" in logs(folder)[0].read_bytes()
    assert b"secret_name" not in logs(folder)[0].read_bytes()


@pytest.mark.skipif(sys.platform != "linux", reason="the user's cache folder is elsewhere")
@pytest.mark.parametrize(
    ("arguments", "variables", "place"),
    [
        ([], {}, "home/.cache/torchlint"),
        ([], {"XDG_CACHE_HOME": "{}/xdg"}, "xdg/torchlint"),
        ([], {"TORCHLINT_CACHE_DIR": "../named"}, "named"),
        (["--cache-dir", "../flag"], {"TORCHLINT_CACHE_DIR": "../named"}, "flag"),
        (["--cache-dir=~/mine"], {}, "home/mine"),
        (["--cache-dir", ""], {}, "home/.cache/torchlint"),
        (["--no-cache", "--cache-dir", "../flag"], {}, None),
        (["-n"], {}, None),
        ([], {"TORCHLINT_NO_CACHE": "1"}, None),
        (["--verify", "--select", "TL301"], {}, None),
    ],
)
def test_where_the_cache_is(tmp_path, project, monkeypatch, arguments, variables, place):
    for name in ("TORCHLINT_CACHE_DIR", "XDG_CACHE_HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    before = snapshot(project)
    done = run(project, *arguments, env={name: each.format(tmp_path) for name, each in variables.items()})
    assert (done.returncode < 2, snapshot(project)) == (True, before)
    found = list(tmp_path.rglob("*.outlines"))
    assert [each.parent for each in found] == ([tmp_path / place] if place else [])
    assert all(each.stat().st_mode & 0o077 == each.parent.stat().st_mode & 0o077 == 0 for each in found)


@pytest.mark.skipif(sys.platform != "linux", reason="the user's cache folder is elsewhere")
def test_a_user_with_no_home_has_no_cache(monkeypatch):
    for name in ("HOME", "XDG_CACHE_HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr("pwd.getpwuid", {}.__getitem__)
    assert cache.default_folder() is None


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_git_ignores_a_cache_within_the_project(project):
    subprocess.run(["git", "init", "-q"], cwd=project, check=True)
    lint(project, cache=project / "kept")
    listed = subprocess.run(["git", "status", "--porcelain"], cwd=project, capture_output=True, text=True).stdout
    assert logs(project / "kept")
    assert listed.split() == ["??", "steps.py", "??", "train.py"]


def test_an_import_in_a_docstring_is_none():
    text = '"""Use:\n\nimport shown\n"""\nimport os\ndef run():\n    """\n    from shown import run\n    """\n'
    assert [each.module for each in scan_imports(text)] == ["os"]
