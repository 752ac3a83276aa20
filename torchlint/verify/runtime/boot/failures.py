"""Noting what stops a job's processes, and whether the job asked its user anything."""

from __future__ import annotations

import contextlib
import os
import signal
import sys
import types
from collections.abc import Callable, Iterator
from typing import Any

from ..alone.refusals import is_refusal
from ..errors import describe
from ..job import Hook
from ..missing import MissingInputError
from ..patching import wrap
from ..records import Failure, Line
from ..storing import add_note, claim, save

_CRASHES = ("SIGSEGV", "SIGBUS", "SIGABRT", "SIGILL", "SIGFPE")


class Failures(Hook):
    def install(self) -> None:
        wrap(sys, "excepthook", self._print_error)
        self.on_import("multiprocessing.process", lambda module: wrap(module, "BaseProcess._bootstrap", self._run))
        if os.name == "posix":
            wrap(os, "waitpid", self._wait)
        if sys.stdin and os.path.samestat(os.fstat(0), os.stat(os.devnull)):  # not one that a launcher feeds
            for name in ("read", "readline"):
                setattr(sys.stdin, name, types.MethodType(self._ask, getattr(sys.stdin, name)))

    def _print_error(self, original: Callable[..., None], kind: type, error: BaseException, trace: Any) -> None:
        self.call(self._report, error)
        original(kind, error, trace)

    def _run(self, original: Callable[..., Any], process: Any, *args: Any, **kwargs: Any) -> Any:
        """`multiprocessing` prints a child's error itself, and its parent needn't look."""
        process.run = self.reporting(Exception)(process.run)
        return original(process, *args, **kwargs)

    def _wait(self, original: Callable[..., tuple[int, int]], *args: Any) -> tuple[int, int]:
        process, status = original(*args)
        for name in _CRASHES:
            if process and os.WIFSIGNALED(status) and os.WTERMSIG(status) == getattr(signal, name):
                self.call(self._record, Failure(f"was killed by {name}"))
        return process, status

    def _ask(self, original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        """Nobody answers. Code that is run alone skips what fails, so there a question ends the run."""
        if line := self.job.sites.calling_line(sys._getframe()):
            self.call(add_note, self.job.folder, "questions", self._place(line))
            if self.job.plan.alone:
                os._exit(1)
        return original(*args, **kwargs)

    @contextlib.contextmanager
    def reporting(self, kind: type[BaseException]) -> Iterator[None]:
        try:
            yield
        except kind as error:
            self.call(self._report, error)
            raise

    def _place(self, line: Line | None) -> str:
        return f" at {os.path.relpath(line.path, self.job.plan.project)}:{line.row}" if line else ""

    def _record(self, failure: Failure) -> None:
        if claim(self.job.folder, "failure"):
            save(self.job.folder, failure)

    def _report(self, error: BaseException) -> None:
        """Of the exits, only a script's own refusals say more than its status."""
        line = self.job.sites.raised_at(error)
        refuses, place = is_refusal(error, line, any_exit=self.job.plan.alone is None), self._place(line)
        if isinstance(error, MissingInputError):
            self._record(Failure(f"needs {error.cause}", refuses))
        elif not isinstance(error, SystemExit):
            self._record(Failure(f"fails{place} with {describe(error)}", refuses, isinstance(error, FileNotFoundError)))
        elif refuses:
            self._record(Failure(f"stops itself{place}", is_refusal=True))
