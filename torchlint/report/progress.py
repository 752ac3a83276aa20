"""Messages and progress, on standard error so that they never mix with a report."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager

from torchlint.report.text import printable

_QUIET_SECONDS = 1.0


class Progress:
    def __init__(self, *, is_quiet: bool = False) -> None:
        self._is_quiet = is_quiet

    def say(self, message: str) -> None:
        if not self._is_quiet:
            self.warn(message)

    def warn(self, message: str) -> None:
        print(f"torchlint: {printable(message)}", file=sys.stderr, flush=True)

    @contextmanager
    def running(self, title: str, total: int, *, after: float = 0.0) -> Iterator[Callable[[int], None]]:
        """A bar in a terminal, once the work has taken `after` seconds. Yields a function that takes the count done."""
        began, is_seen = time.monotonic(), sys.stderr.isatty() and not self._is_quiet
        with ExitStack() as stack:
            bars: list[Callable[[int], None]] = []

            def show(done: int) -> None:
                if not bars and is_seen and time.monotonic() - began >= after:
                    bars.append(stack.enter_context(_bar(title, total)))
                for bar in bars:
                    bar(done)

            show(0)
            yield show

    def checking(self, total: int) -> AbstractContextManager[Callable[[int], None]]:
        return self.running("checking", total, after=_QUIET_SECONDS)


@contextmanager
def _bar(title: str, total: int) -> Iterator[Callable[[int], None]]:
    from rich import progress
    from rich.console import Console

    columns = (progress.SpinnerColumn(), progress.TextColumn("{task.description}", markup=False), progress.BarColumn())
    counters = (progress.MofNCompleteColumn(), progress.TimeElapsedColumn())
    with progress.Progress(*columns, *counters, console=Console(stderr=True), transient=True) as display:
        task = display.add_task(printable(title), total=total)
        yield lambda done: display.update(task, completed=done)
