"""Caches, shared memory and the scratch folder: nothing old is lost, and nothing half done is left."""

import os
import shutil
import tempfile
import types
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from guarded import FILES, assert_runs, run_guarded
from support import snapshot, write

from torchlint.verify.launch import supervise
from torchlint.verify.launch.kernel import scratch
from torchlint.verify.launch.kernel.libc import drop_privileges
from torchlint.verify.recording import End

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("home")]


@pytest.fixture
def shared():
    """A folder in shared memory, whose name also starts those of the job's files there."""
    folder = write(Path(tempfile.mkdtemp(dir="/dev/shm")), FILES)
    yield folder
    for each in folder.parent.glob(f"{folder.name}*"):
        shutil.rmtree(each) if each.is_dir() else each.unlink()


def files_in(folder):
    return sorted(str(path) for path, content in snapshot(folder).items() if content is not False)


@pytest.mark.parametrize("variable", ["HOME", "XDG_CACHE_HOME", "HF_HOME", "TORCH_HOME"])
def test_a_download_cache_is_as_any_other_folder(tmp_path, home, kernel, monkeypatch, variable):
    before = snapshot(write(home / ".cache", FILES))
    monkeypatch.setenv(variable, str(home if variable == "HOME" else home / ".cache"))
    code = f"os.chdir({str(home / '.cache')!r}); open('best.pt', 'w'); open('half', 'w').write('900 of 40,000')"
    assert_runs(tmp_path, code + "; assert open('half').read()")
    assert snapshot(home / ".cache") == before


@pytest.mark.sandbox
@pytest.mark.parametrize("ending", ["pass", "os.kill(os.getpid(), 9)"])
def test_a_compiler_s_cache_gains_whole_entries_and_loses_none(tmp_path, home, ending):
    cache = write(home / ".triton/cache", {"old/a.bin": "old", "old/b.bin": "old"})
    code = f"""
        os.chdir({str(cache)!r})
        os.makedirs('new/tmp'); Path('new/tmp/k').write_text('whole'); os.replace('new/tmp/k', 'new/kernel')
        os.mkdir('t'); Path('t/k').write_text('whole'); os.rename('t', 'bundle')
        os.mkdir('other'); open('other/lock', 'x'); open('other/k.tmp', 'w'); os.system('echo half > other/a.so')
        open('old/a.bin', 'w'); os.remove('old/b.bin'); os.system('rm -r old; mv old gone')
        print('done', flush=True); {ending}
    """
    assert run_guarded(tmp_path, code).output == "done\n"
    assert files_in(cache) == ["bundle/k", "new/kernel", "old/a.bin", "old/b.bin"]
    assert ((cache / "old/a.bin").read_text(), (cache / "other").exists()) == ("old", False)


@pytest.mark.sandbox
def test_an_extension_is_rebuilt_in_place_and_a_stopped_build_leaves_no_lock(tmp_path, home):
    cache = write(
        home / ".cache/torch_extensions", {"built/build.ninja": "", "built/a.o": "old", "cut/build.ninja": ""}
    )
    code = f"os.chdir({str(cache)!r}); os.system('echo new | tee built/a.o built/a.so cut/a.o'); open('cut/lock', 'x')"
    assert_runs(tmp_path, code)
    assert files_in(cache) == ["built/a.o", "built/a.so", "built/build.ninja", "cut/build.ninja"]
    assert (cache / "built/a.o").read_text() == "new\n"


@pytest.mark.parametrize("chosen", ["nowhere", "in the project", "the cache folder", "by the job"])
def test_a_compiler_without_a_usable_cache_gets_one_in_scratch(tmp_path, home, kernel, monkeypatch, chosen):
    before = snapshot(write(tmp_path, FILES)), snapshot(write(home, {".cache/a": ""}))
    if place := {"in the project": tmp_path / "runs", "the cache folder": home / ".cache"}.get(chosen):
        monkeypatch.setenv("TRITON_CACHE_DIR", str(place))
    code = "os.environ['TRITON_CACHE_DIR'] = 'kernels'\n" if chosen == "by the job" else ""
    assert_runs(tmp_path, code + "assert not os.system('cd $TRITON_CACHE_DIR && touch a && mv a b')")
    assert (snapshot(tmp_path), snapshot(home)) == before


def test_python_sees_its_changes_to_old_shared_memory_which_is_kept(tmp_path, kernel, shared):
    before = snapshot(shared)
    code = f"open('{shared}/best.pt', 'w'); shutil.rmtree('{shared}'); assert not os.path.exists('{shared}')"
    assert_runs(tmp_path, code)
    assert snapshot(shared) == before


@pytest.mark.sandbox
def test_nothing_else_changes_it_and_the_job_s_own_is_cleared(tmp_path, shared):
    old = shared.with_name(f"{shared.name}-old")
    old.write_text("pictures")
    before = snapshot(shared)
    code = f"""
        from multiprocessing import shared_memory
        os.system('rm -r {shared} {old}; echo > {old}; mv {old} {shared}-a; touch {shared}/new; chmod 0 {old}')
        os.system('ln {old} {shared}-b; echo > {shared}-b; ln -s {old} {shared}-c; echo > {shared}-c')
        os.system('echo > {shared}-d; mv {shared}-d {old}')
        assert not os.system('mkdir {shared}-e && echo half > {shared}-e/a && mv {shared}-e {shared}-f')
        assert not os.system('echo more >> {shared}-f/a && chmod 500 {shared}-f')
        own = shared_memory.SharedMemory('{shared.name}-g', create=True, size=8)
        (again := shared_memory.SharedMemory(own.name)).buf[0] = 7
        assert own.buf[0] == 7
        own.unlink()
    """
    assert_runs(tmp_path, code)
    assert (snapshot(shared), old.read_text()) == (before, "pictures")
    assert sorted(shared.parent.glob(f"{shared.name}*")) == [shared, old]


@pytest.fixture
def small_disk(monkeypatch):
    """The keeper takes the disk for one with 200 MB free."""
    write_boot, size = supervise._write_boot, 200 << 20

    def with_small_disk(folder):
        write_boot(folder)
        entry = Path(folder, "boot", "_torchlint_keeper.py")
        taken = f"real({folder!r}).free - {size}"
        patch = f"import shutil\nreal = shutil.disk_usage\ntaken = {taken}\n"
        patch += "shutil.disk_usage = lambda path: real(path)._replace(free=real(path).free - taken)\n"
        entry.write_text(patch + entry.read_text())

    monkeypatch.setattr(supervise, "_write_boot", with_small_disk)
    return size


@pytest.mark.parametrize("opening", ["open('big', 'wb', 0)", "tempfile.TemporaryFile(buffering=0)"])
def test_a_job_that_fills_the_scratch_folder_is_stopped(tmp_path, small_disk, opening):
    code = f"""
        import signal, time
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        file = {opening}
        while file.tell() < {small_disk}:
            file.write(bytes(1 << 20)); print(file.tell(), flush=True); time.sleep(0.02)
    """
    run = run_guarded(tmp_path, code)
    assert (run.end, "set `TMPDIR`" in run.blame[0]) == (End.OUT_OF_SPACE, True)
    assert small_disk / 10 < int(run.output.split()[-1]) < small_disk / 2


def test_space_that_others_free_does_not_hide_what_the_job_writes(tmp_path, monkeypatch):
    free = iter([100, 900, 800])
    monkeypatch.setattr(scratch.shutil, "disk_usage", lambda _: types.SimpleNamespace(free=next(free)))
    (tmp_path / "big").write_bytes(b"x" * 100)
    scratch.Quota(str(tmp_path), list, print).wait_until(scratch.ASKING_SHARE)
    assert list(free) == []


@pytest.mark.sandbox
def test_the_disk_cannot_be_taken_at_once(tmp_path, small_disk):
    run = run_guarded(tmp_path, f"os.posix_fallocate(os.open('big', os.O_CREAT | os.O_RDWR), 0, {small_disk})")
    assert ("No space left" in run.errors, "set `TMPDIR`" in run.blame[0]) == (True, True)


@pytest.mark.sandbox
def test_read_only_folders_are_removed_and_what_they_link_to_is_not_touched(tmp_path):
    folder, kept = write(tmp_path / "scratch", FILES), write(tmp_path / "kept", FILES)
    (folder / "runs/link").symlink_to(kept)
    for each in (folder / "runs/a", folder / "runs", kept):
        each.chmod(0o500)
    with ThreadPoolExecutor(1) as thread:
        thread.submit(drop_privileges, ()).result()  # root could remove them anyway
        thread.submit(scratch.remove, str(folder)).result()
    assert (os.listdir(tmp_path), kept.stat().st_mode & 0o777) == (["kept"], 0o500)
