"""Checking files in other processes, so that several cores are used and a crash costs only one file."""

from __future__ import annotations

import contextlib
import multiprocessing
import signal
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from multiprocessing.connection import Connection, wait
from pathlib import Path

from torchlint.engine import scheduling
from torchlint.engine.outcome import FileResult, describe_failure
from torchlint.errors import UsageError
from torchlint.source.reading import unsaved, unsaved_contents

Check = Callable[[Iterable[Path], Callable[[Path, FileResult], None]], None]
"""Checks files in this process, and hands over each result."""


def check_each(check: Check, pending: list[deque[Path]], record: Callable[[Path, FileResult], None]) -> None:
    busy: dict[Connection, _Worker] = {}

    def assign(worker: _Worker) -> None:
        busy[worker.connection] = worker
        worker.take_next()

    try:
        for share in pending:
            assign(_Worker(check, share))
        while busy:
            for worker in [busy[each] for each in wait(list(busy)) if isinstance(each, Connection)]:
                record(worker.path, worker.result())
                if not worker.share:
                    _take_half(max(pending, key=len), worker.share)
                if worker.has_died or not worker.share:
                    busy.pop(worker.connection).stop()
                if worker.share:
                    assign(_Worker(check, worker.share) if worker.has_died else worker)
    finally:
        for worker in busy.values():
            worker.stop()


def _take_half(longest: deque[Path], idle: deque[Path]) -> None:
    for _ in range((len(longest) + 1) // 2):
        idle.appendleft(longest.pop())


class _Worker:
    """Has one file at a time, so that it is known which one killed it."""

    path: Path

    def __init__(self, check: Check, share: deque[Path]) -> None:
        self.share = share
        self.has_died = False
        context = multiprocessing.get_context("fork") if scheduling.CAN_FORK else multiprocessing.get_context("spawn")
        self.connection, far_end = context.Pipe()
        arguments = (check, far_end, self.connection, dict(unsaved_contents()))
        self._process = context.Process(target=_serve, args=arguments, daemon=True)
        try:
            with _interrupts_held():
                self._process.start()
        except OSError as error:
            raise UsageError(f"can't start a process to check files in: {error.strerror}") from error
        far_end.close()

    def take_next(self) -> None:
        self.path = self.share.popleft()
        with contextlib.suppress(OSError):  # if it has died, waiting for its result shows that
            self.connection.send(self.path)

    def result(self) -> FileResult:
        try:
            answer: FileResult | UsageError = self.connection.recv()
        except (EOFError, OSError):
            self.has_died = True
            self._process.join()
            code = self._process.exitcode or 0
            ending = f"was killed ({signal.strsignal(-code)})" if code < 0 else f"exited with {code}"
            return f"internal error while checking {self.path}: its process {ending}"
        if isinstance(answer, UsageError):
            raise answer
        return answer

    def stop(self) -> None:
        """Killing it saves freeing every syntax tree."""
        self._process.kill()
        self._process.join()
        self.connection.close()


@contextlib.contextmanager
def _interrupts_held() -> Iterator[None]:
    """A new process inherits this, so Ctrl-C can't reach it before it has chosen to ignore that."""
    if not scheduling.CAN_FORK:
        yield
        return
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _serve(check: Check, connection: Connection, parents_end: Connection, contents: Mapping[Path, bytes]) -> None:
    parents_end.close()  # or this process would outlive a parent that is killed
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def requests() -> Iterator[Path]:
        while True:
            yield connection.recv()

    def reply(path: Path, result: FileResult) -> None:
        sys.stdout.flush()  # what a rule prints would be lost when the process is killed
        try:
            connection.send(result)
        except OSError:
            raise
        except Exception as error:  # a rule's finding may hold something that can't be pickled
            connection.send(describe_failure(path, error))

    with contextlib.suppress(EOFError, OSError), unsaved(contents):
        try:
            check(requests(), reply)
        except UsageError as error:
            connection.send(error)
