"""The start of every Python process in a run: guard the user's files, and swap in the instrumented sources."""

from __future__ import annotations

import builtins
import importlib.machinery
import importlib.util
import io
import os
import sys
import traceback
import types
from collections.abc import Callable
from typing import Any

from . import alone, guard
from .errors import describe
from .hooks import Hooks
from .plan import FOLDER_VARIABLE, HOOKS_NAME, NOTEBOOK_NAMES, Plan, claim, is_project_file, write_record

_BOOT = os.path.dirname(os.path.dirname(__file__))


def _hooks() -> Hooks:
    hooks: Hooks = getattr(builtins, HOOKS_NAME)
    return hooks


def install() -> None:
    folder = os.environ.get(FOLDER_VARIABLE)
    if folder is None:
        return
    plan = Plan.load(folder)
    if sys.argv[0] and os.path.realpath(sys.argv[0]) in plan.sources:
        # Python reads a script itself, past every import hook, so start again with a script that reads it for us.
        flags = getattr(sys, "orig_argv", [""])[1 : -len(sys.argv)]
        os.execv(sys.executable, [sys.executable, *flags, os.path.join(_BOOT, "_torchlint_script.py"), *sys.argv])
    _run_shadowed_sitecustomize()
    setattr(builtins, HOOKS_NAME, Hooks(plan, folder))
    for name in NOTEBOOK_NAMES if any(path.endswith(".ipynb") for path in plan.sources) else ():
        setattr(builtins, name, lambda *args, **kwargs: None)
    guard.install(folder, [plan.project, plan.working_folder])
    _serve_sources(plan)
    _report_errors(plan, folder)


def _run_shadowed_sitecustomize() -> None:
    others = [entry for entry in sys.path if os.path.realpath(entry) != _BOOT]
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize", others)
    if spec is not None and spec.loader is not None:
        spec.loader.exec_module(importlib.util.module_from_spec(spec))


def _compiled(path: str, plan: Plan) -> types.CodeType | None:
    real = os.path.realpath(path)
    if plan.alone is not None:
        return alone.compile_leniently(path, real, plan)
    return compile(plan.sources[real], path, "exec", dont_inherit=True) if real in plan.sources else None


def _serve_sources(plan: Plan) -> None:
    loader = importlib.machinery.SourceFileLoader
    get_code, open_code = loader.get_code, io.open_code

    def instrumented_code(self: Any, name: str) -> types.CodeType | None:
        path, setting = self.get_filename(name), sys.dont_write_bytecode
        # Libraries may cache their bytecode, but no `__pycache__` is left in the project.
        sys.dont_write_bytecode = setting or is_project_file(os.path.realpath(path), plan)
        try:
            return _compiled(path, plan) or get_code(self, name)
        finally:
            sys.dont_write_bytecode = setting

    def instrumented_file(path: str) -> Any:  # how `runpy`, and so a spawned process, reads the main script
        source = plan.sources.get(os.path.realpath(path))
        return open_code(path) if source is None else io.BytesIO(source.encode())

    loader.get_code = instrumented_code  # type: ignore[method-assign, assignment]
    io.open_code = instrumented_file


def _report_errors(plan: Plan, folder: str) -> None:
    print_error: Callable[..., Any] = sys.excepthook

    def report(kind: type[BaseException], error: BaseException, trace: types.TracebackType | None) -> None:
        frames = (each for each in traceback.extract_tb(trace) if os.path.isfile(each.filename))
        own = [each for each in frames if is_project_file(os.path.realpath(each.filename), plan)]
        place = f" at {os.path.relpath(own[-1].filename, plan.project)}:{own[-1].lineno}" if own else ""
        if claim(folder, "error"):
            ending = getattr(error, "ending", None) or f"fails{place} with {describe(error)}"
            write_record(folder, "error", {"ending": ending})
        print_error(kind, error, trace)

    sys.excepthook = report


def run_script() -> None:
    del sys.argv[0]
    path = os.path.abspath(sys.argv[0])
    sys.path.insert(0, os.path.dirname(os.path.realpath(path)))
    main = types.ModuleType("__main__")
    main.__file__ = path
    vars(main)["__builtins__"] = builtins
    sys.modules["_torchlint_script"], sys.modules["__main__"] = sys.modules["__main__"], main
    exec(compile(_hooks().plan.sources[os.path.realpath(path)], path, "exec", dont_inherit=True), vars(main))


def run_alone() -> None:
    del sys.modules["__main__"].__file__  # or a worker that isn't forked would start by running this again
    alone.run(_hooks())
