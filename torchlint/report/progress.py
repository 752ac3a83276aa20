"""Messages and progress, on standard error so that they never mix with a report."""

from __future__ import annotations

import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial

from torchlint.report.text import printable

_QUIET_SECONDS = 1.0


class Progress:
    def __init__(self, *, is_quiet: bool = False, is_verbose: bool = False) -> None:
        self._is_quiet, self._is_verbose = is_quiet, is_verbose

    def say(self, message: str) -> None:
        if not self._is_quiet:
            self.warn(message)

    def warn(self, message: str) -> None:
        print(f"torchlint: {printable(message)}", file=sys.stderr, flush=True)

    def quote(self, lines: list[str]) -> None:
        for line in lines:
            print(f"  | {printable(line.expandtabs(4))}", file=sys.stderr, flush=True)

    def echo(self, output: bytes) -> None:
        """The job's own, as it is, so that its progress bars work."""
        with suppress(OSError):  # or the job would block on its full pipe
            sys.stderr.buffer.write(output)
            sys.stderr.buffer.flush()

    @contextmanager
    def doing(self, activity: str) -> Iterator[Callable[[str], None]]:
        """A spinner in a terminal. A log gets a line when the activity changes, other than in its count of steps."""
        if sys.stderr.isatty() and not self._is_quiet and not self._is_verbose:
            with _display(activity, None) as update:
                yield lambda text: update(description=printable(text))
            return
        said = {"measuring"}

        def show(text: str) -> None:
            if (kind := re.sub(r" step \d+|,.*", "", text)) not in said:
                said.add(kind)
                self.say(text)

        yield show

    @contextmanager
    def checking(self, total: int) -> Iterator[Callable[[int], None]]:
        """A bar in a terminal, once the work has taken a while. Yields a function that takes the count done."""
        began, is_seen = time.monotonic(), sys.stderr.isatty() and not self._is_quiet
        with ExitStack() as stack:
            bars: list[Callable[..., None]] = []

            def show(done: int) -> None:
                if not bars and is_seen and time.monotonic() - began >= _QUIET_SECONDS:
                    bars.append(stack.enter_context(_display("checking", total)))
                for update in bars:
                    update(completed=done)

            yield show


@contextmanager
def _display(title: str, total: int | None) -> Iterator[Callable[..., None]]:
    from rich import progress
    from rich.console import Console

    columns = (progress.SpinnerColumn(), progress.TextColumn("{task.description}", markup=False))
    counters = () if total is None else (progress.BarColumn(), progress.MofNCompleteColumn())
    console = Console(stderr=True)
    with progress.Progress(
        *columns, *counters, progress.TimeElapsedColumn(), console=console, transient=True
    ) as display:
        yield partial(display.update, display.add_task(printable(title), total=total))
