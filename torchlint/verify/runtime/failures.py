"""Noting what stops a job's processes, and whether the job asked its user anything."""

from __future__ import annotations

import contextlib
import functools
import os
import signal
import sys
import traceback
import types
from collections.abc import Callable, Iterator
from typing import Any

from .errors import describe
from .importing import after_import
from .patching import wrap
from .plan import Plan, claim, is_project_file, project_frames, write_record
from .refusals import is_refusal

_CRASHES = ("SIGSEGV", "SIGBUS", "SIGABRT", "SIGILL", "SIGFPE")


def install(folder: str, plan: Plan) -> None:
    def print_error(original: Callable[..., None], kind: type, error: BaseException, trace: Any) -> None:
        _report(folder, plan, error)
        original(kind, error, trace)

    def run_process(original: Callable[..., Any], process: Any, *args: Any, **kwargs: Any) -> Any:
        """`multiprocessing` prints a child's error itself, and its parent needn't look."""
        process.run = functools.partial(run_reporting, process.run)
        return original(process, *args, **kwargs)

    def run_reporting(run: Callable[[], None]) -> None:
        try:
            run()
        except Exception as error:
            _report(folder, plan, error)
            raise

    def wait(original: Callable[..., tuple[int, int]], *args: Any) -> tuple[int, int]:
        process, status = original(*args)
        crashes = (name for name in _CRASHES if os.WTERMSIG(status) == getattr(signal, name))
        for name in crashes if process and os.WIFSIGNALED(status) else ():
            _record(folder, f"was killed by {name}")
        return process, status

    wrap(sys, "excepthook", print_error)
    after_import("multiprocessing.process", functools.partial(wrap, name="BaseProcess._bootstrap", handler=run_process))
    if os.name == "posix":
        wrap(os, "waitpid", wait)
    _note_questions(folder, plan)


def _place(frames: list[traceback.FrameSummary], plan: Plan) -> str:
    return f" at {os.path.relpath(frames[-1].filename, plan.project)}:{frames[-1].lineno}" if frames else ""


def _record(folder: str, ending: str, *, is_refusal: bool = False, lacked_file: bool = False) -> None:
    if claim(folder, "error"):
        write_record(folder, "error", {"ending": ending, "is_refusal": is_refusal, "lacked_file": lacked_file})


def _report(folder: str, plan: Plan, error: BaseException) -> None:
    """Of the exits, only a script's own refusals say more than its status."""
    frames = project_frames(error, plan)
    refuses, place = is_refusal(error, frames, any_exit=plan.isolation is None), _place(frames, plan)
    if not isinstance(error, SystemExit):
        ending = getattr(error, "ending", None) or f"fails{place} with {describe(error)}"
        _record(folder, ending, is_refusal=refuses, lacked_file=isinstance(error, FileNotFoundError))
    elif refuses:
        _record(folder, f"stops itself{place}", is_refusal=True)


@contextlib.contextmanager
def reporting_exits(folder: str, plan: Plan) -> Iterator[None]:
    try:
        yield
    except SystemExit as error:
        _report(folder, plan, error)
        raise


def _note_questions(folder: str, plan: Plan) -> None:
    """Nobody answers. Code that is run alone skips what fails, so there a question ends the run."""

    def ask(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        stack = (each for each in traceback.extract_stack() if os.path.isfile(each.filename))
        frames = [each for each in stack if is_project_file(os.path.realpath(each.filename), plan)]
        if frames and claim(folder, "question"):
            write_record(folder, "question", {"place": _place(frames, plan)})
        if frames and plan.isolation:
            os._exit(1)
        return original(*args, **kwargs)

    def watch(stream: Any) -> None:
        for name in ("read", "readline"):
            setattr(stream, name, types.MethodType(ask, getattr(stream, name)))

    if sys.stdin and os.path.samestat(os.fstat(0), os.stat(os.devnull)):  # not one that a launcher feeds
        watch(sys.stdin)
