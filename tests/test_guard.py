"""A program sees its own writes, and the user's files stay as they were."""

import os
import subprocess
import sys
import textwrap

import pytest
from support import snapshot, write

from torchlint.verify.runtime.plan import Plan
from torchlint.verify.runtime.supervise import supervise

FILES = {"best.pt": b"weights", "log.txt": b"one\n", "runs/a/events": b"events"}
PRELUDE = "import glob, os, shutil, subprocess, sys, tempfile\nfrom pathlib import Path\n"

PROGRAMS = {
    "overwrite": "open('best.pt', 'w').write('new'); assert Path('best.pt').read_text() == 'new'",
    "append": "open('log.txt', 'a').write('two'); assert open('log.txt').read() == 'one\\ntwo'",
    "update": "open('log.txt', 'r+').write('O'); assert open('log.txt').read() == 'One\\n'",
    "descriptor": (
        "os.write(os.open('log.txt', os.O_WRONLY | os.O_TRUNC), b'x')\nassert os.path.getsize('log.txt') == 1"
    ),
    "remake_file": "os.remove('best.pt'); assert not Path('best.pt').exists(); open('best.pt', 'x').close()",
    "remake_folder": (
        "shutil.rmtree('runs'); assert 'runs' not in os.listdir(); os.mkdir('runs')\nassert not os.listdir('runs')"
    ),
    "new_folders": (
        "os.makedirs('runs/b/c'); Path('runs/b/c/d').touch()\nassert len(glob.glob('runs/**', recursive=True)) == 6"
    ),
    "walk": "Path('runs/n').touch(); assert sorted(p.name for p in Path('runs').rglob('*')) == ['a', 'events', 'n']",
    "replace": "Path('new').write_text('n'); os.replace('new', 'best.pt'); assert open('best.pt').read() == 'n'",
    "move_folder": (
        "shutil.move('runs', 'old')\nassert open('old/a/events').read() == 'events' and not os.path.isdir('runs')"
    ),
    "move_out": "shutil.move('best.pt', tempfile.mkdtemp()); assert not os.path.exists('best.pt')",
    "move_in": "os.replace(tempfile.mkstemp()[1], 'best.pt'); assert not os.path.getsize('best.pt')",
    "copy": (
        "shutil.copy2('log.txt', 'best.pt'); shutil.copytree('runs', 'more')\nassert os.listdir('more/a') == ['events']"
    ),
    "symlink": "os.symlink('best.pt', 'last'); open('last', 'w').write('x'); assert open('best.pt').read() == 'x'",
    "link_from_outside": (
        "p = tempfile.mkdtemp() + '/l'; os.symlink(os.path.abspath('best.pt'), p)\nopen(p, 'w').write('x')"
    ),
    "hard_link": "os.link('best.pt', 'same'); open('same', 'w').write('x'); assert open('best.pt').read() == 'x'",
    "change_folder": (
        "os.mkdir('n'); os.chdir('n'); open('f', 'w').close()\nassert open('../log.txt').read() == 'one\\n'"
    ),
    "temporary_here": "f = tempfile.NamedTemporaryFile(dir='.'); assert os.path.exists(f.name); f.close()",
    "child": (
        "subprocess.run([sys.executable, '-c', 'import os; os.remove(\"log.txt\")'])\n"
        "assert not os.path.exists('log.txt')"
    ),
    "errors": """
        create = lambda path: open(path, 'w')
        for action, path in [(os.mkdir, 'runs'), (os.rmdir, 'runs'), (os.remove, 'absent'), (create, 'no/f')]:
            try:
                action(path)
            except OSError:
                continue
            raise AssertionError(path)
    """,
    "torch": """
        import json, torch
        torch.save([7], 'best.pt')
        assert torch.load('best.pt', mmap=True) == [7]
        row, net = torch.ones(2), torch.nn.ReLU()
        for traced in (torch.jit.trace(net, row), torch.jit.trace(lambda x: x * 1, row), torch.jit.script(net)):
            traced.save('best.pt')
            assert torch.jit.load('best.pt')(row).sum() == 2
        traced._save_for_lite_interpreter('log.txt')
        torch.export.save(torch.export.export(net, (row,)), 'net.pt2')
        assert torch.export.load('net.pt2').module()(row).sum() == 2
        with torch.profiler.profile() as profile:
            net(row)
        os.mkdir('traces')
        profile.export_chrome_trace('traces/a.json')
        assert json.load(open('traces/a.json'))['traceEvents']
    """,
}


def run_guarded(project, code):
    root = os.path.realpath(project)
    return supervise(Plan(["{python}", "-c", PRELUDE + code], root, root, {}, {"1": "interval"}, 120), sys.executable)


@pytest.mark.parametrize("name", PROGRAMS)
def test_the_program_works_and_changes_nothing(tmp_path, name):
    code = textwrap.dedent(PROGRAMS[name])
    subprocess.run([sys.executable, "-c", PRELUDE + code], cwd=write(tmp_path / "unguarded", FILES), check=True)
    before = snapshot(write(tmp_path / "project", FILES))
    assert run_guarded(tmp_path / "project", code).ending == "ended"
    assert snapshot(tmp_path / "project") == before


def test_what_was_spared_is_listed(tmp_path):
    run = run_guarded(write(tmp_path, FILES), "shutil.rmtree('runs'); open('best.pt', 'w'); open('new', 'w')")
    assert [os.path.basename(each) for each in run.spared] == ["runs", "best.pt"]


def test_temporary_folders_outside_the_project_pass_through(tmp_path):
    run_guarded(write(tmp_path / "project", FILES), "open('../cached', 'w').write('kept')")
    assert (tmp_path / "cached").read_text() == "kept"


def test_trackers_are_switched_off(tmp_path):
    assert run_guarded(write(tmp_path, {}), "assert os.environ['WANDB_MODE'] == 'disabled'").ending == "ended"
