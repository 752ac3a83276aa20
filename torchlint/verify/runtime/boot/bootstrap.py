"""The start of every Python process in a run: guard the user's files, and swap in the instrumented sources."""

from __future__ import annotations

import builtins
import importlib.machinery
import importlib.util
import io
import os
import runpy
import sys
import types
from typing import Any

from ..alone import isolated
from ..job import Job
from ..plan import HOOKS_NAME, NOTEBOOK_NAMES, Plan
from ..sandbox import audit, guard, native, network, trackers
from ..sandbox.denials import Journal
from ..sandbox.overlay import Overlay
from ..sandbox.permissions import Permissions
from ..storing import FOLDER_VARIABLE, claim, load_sure
from . import launchers
from .failures import Failures
from .hooks import Hooks

_BOOT = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))


def _job() -> Job:
    hooks: Hooks = getattr(builtins, HOOKS_NAME)
    return hooks.job


def install() -> None:
    folder = os.environ.get(FOLDER_VARIABLE)
    if folder is None or not os.path.isdir(folder):
        return
    plan = load_sure(folder, Plan)
    if sys.argv[0] and os.path.realpath(sys.argv[0]) in plan.sources:
        # Python reads a script itself, past every import hook, so start again with a script that reads it for us.
        flags = getattr(sys, "orig_argv", [""])[1 : -len(sys.argv)]
        replace_process([sys.executable, *flags, os.path.join(_BOOT, "_torchlint_script.py"), *sys.argv])
    _run_shadowed_sitecustomize()
    _guard(folder, plan)
    instrument(Job(folder, plan))


def instrument(job: Job) -> None:
    plan = job.plan
    claim(job.folder, "python")
    setattr(builtins, HOOKS_NAME, Hooks(job))
    if any(path.endswith(".ipynb") for path in plan.sources):
        vars(builtins).update(dict.fromkeys(NOTEBOOK_NAMES, lambda *args, **kwargs: None))
    _serve_sources(plan)
    job.hook(Failures)


def replace_process(command: list[str]) -> None:
    if sys.platform == "win32":  # there `execv` ends this process at once, and its parent takes the job for done
        import subprocess

        os._exit(subprocess.call(command))
    os.execv(command[0], command)


def _guard(folder: str, plan: Plan) -> None:
    """Unlike the hooks, these fail closed."""
    permissions = load_sure(folder, Permissions)
    files = guard.Guard(Overlay(folder, permissions))
    guard.install(files)
    native.install(files)
    launchers.install(folder, files)
    native.move_compiler_caches(folder, files)
    trackers.switch_off()
    network.note_lookups(folder)
    if not permissions.has_seccomp:
        journal = Journal(folder)
        audit.guard_files(files, journal)
        audit.guard_sockets(network.Network(plan.network, folder, os.environ), folder, journal)
        audit.guard_processes(folder, journal)


def _run_shadowed_sitecustomize() -> None:
    others = [entry for entry in sys.path if os.path.realpath(entry) != _BOOT]
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize", others)
    if spec is not None and spec.loader is not None:
        spec.loader.exec_module(importlib.util.module_from_spec(spec))


def _compiled(path: str, plan: Plan) -> types.CodeType | None:
    real = os.path.realpath(path)
    if plan.alone:
        return isolated.compile_leniently(path, real, plan, plan.alone)
    return compile(plan.sources[real], path, "exec", dont_inherit=True) if real in plan.sources else None


def _serve_sources(plan: Plan) -> None:
    loader = importlib.machinery.SourceFileLoader
    get_code, open_code = loader.get_code, io.open_code

    def instrumented_code(self: Any, name: str) -> types.CodeType | None:
        return _compiled(self.get_filename(name), plan) or get_code(self, name)

    def instrumented_file(path: str) -> Any:  # how `runpy`, and so a spawned process, reads the main script
        source = plan.sources.get(os.path.realpath(path))
        return open_code(path) if source is None else io.BytesIO(source.encode())

    loader.get_code = instrumented_code  # type: ignore[method-assign, assignment]
    io.open_code = instrumented_file


def run_script() -> None:
    del sys.argv[0]
    main = types.ModuleType("__main__")
    vars(main)["__builtins__"] = builtins
    sys.modules["_torchlint_script"], sys.modules["__main__"] = sys.modules["__main__"], main
    with _job().hook(Failures).reporting(SystemExit):
        if sys.argv[0] == "-m":
            sys.path.insert(0, os.getcwd())
            runpy.run_module(sys.argv.pop(), run_name="__main__", alter_sys=True)
            return
        main.__file__ = path = os.path.abspath(sys.argv[0])
        sys.path.insert(0, os.path.dirname(os.path.realpath(path)))
        with io.open_code(path) as file:
            source = _job().plan.sources.get(os.path.realpath(path)) or file.read()
        exec(compile(source, path, "exec", dont_inherit=True), vars(main))


def run_isolated() -> None:
    alone = _job().plan.alone
    assert alone is not None
    del sys.modules["__main__"].__file__  # or a worker that isn't forked would start by running this again
    with _job().hook(Failures).reporting(SystemExit):
        isolated.run(_job(), alone)
