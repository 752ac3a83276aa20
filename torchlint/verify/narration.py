"""Telling the terminal what a run is doing, and what it met."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Protocol

from torchlint.engine.places import shown_path
from torchlint.verify.launch import blame
from torchlint.verify.launch.kernel.protection import NO_CONSENT, Protection, user_agrees
from torchlint.verify.launch.outcome import Run
from torchlint.verify.launch.supervise import Audience
from torchlint.verify.plan.machine import Machine
from torchlint.verify.plan.planner import Options
from torchlint.verify.plan.targets import Attempt
from torchlint.verify.recording import End
from torchlint.verify.runtime.records import Record
from torchlint.verify.runtime.sandbox.denials import Denial, Denied

_MOST_LISTED = 5


class Progress(Protocol):
    def say(self, message: str) -> None: ...
    def warn(self, message: str) -> None: ...
    def quote(self, lines: list[str]) -> None: ...
    def echo(self, output: bytes) -> None: ...
    def doing(self, activity: str) -> AbstractContextManager[Callable[[str], None]]: ...


class Narrator(Audience):
    def __init__(self, progress: Progress, options: Options) -> None:
        self._progress, self._options, self.wants_output = progress, options, options.is_verbose
        self._told: set[Denial] = set()

    def obstacle(self, machine: Machine, protection: Protection) -> str | None:
        """Why the code may not be run. Either that is said, or what running it means."""
        options = self._options
        if machine.problem:
            self._progress.say(f"can't verify: {machine.problem} in {machine.python}; {machine.advice}")
            return machine.problem
        if protection.gap and not (options.accepts_gaps or user_agrees(protection.gap)):
            self._progress.warn(f"nothing is run without `--verify-unprotected`. {protection.gap}")
            return NO_CONSENT
        promise = protection.promise([shown_path(each) for each in options.writable], list(options.network))
        self._progress.say(f"verifying runs your code. {promise}")
        return None

    @contextmanager
    def running(self, title: str) -> Iterator[None]:
        self._progress.say(f"running {title}")
        with self._progress.doing(f"starting {title}") as self._show:
            yield

    def on_records(self, records: list[Record]) -> None:
        activities = [each.activity for each in records if each.activity]
        measured = f"measuring, {sum(each.is_complete for each in records)} of {len(records)} measured"
        self._show(min(activities, default=measured))

    def on_output(self, chunk: bytes) -> None:
        if self.wants_output:
            self._progress.echo(chunk)

    def on_denials(self, denials: list[Denial]) -> None:
        """At once, since a job may go on trying a connection for minutes."""
        for each in denials:
            is_news = each not in self._told and len(self._told) < _MOST_LISTED
            if is_news and each.kind in (Denied.CONNECTION, Denied.VISITOR, Denied.PROCESS):
                self._told.add(each)
                self._progress.say(blame.sentence(each))

    def tell_of(self, attempt: Attempt, run: Run) -> None:
        """On the terminal, which alone gets the job's own words."""
        title, has_command = attempt.title, bool(self._options.command)
        self.on_denials(run.denials)
        if run.redirected:
            self._progress.say(f"the program's changes to these went to the scratch folder: {_listed(run.redirected)}")
        if refused := list(dict.fromkeys(each.target for each in blame.writes(run.denials))):
            self._progress.say(f"writes to these were refused; `--verify-allow-write` opens them: {_listed(refused)}")
        if run.changed:
            self._progress.warn(f"these were changed for real while the program ran: {_listed(run.changed)}")
        if has_command and (run.end is End.FAILED or run.child_error):
            failure = (
                f"one of the processes of {title} {run.child_error}" if run.child_error else f"{title} {run.ending}"
            )
            self._progress.warn(f"{failure}. Its output ends:" if run.last_lines else failure)
            self._progress.quote(run.last_lines)
        elif has_command or not all(each.judged for each in attempt.targets):
            lines = run.last_lines[-1:] if run.end is End.FAILED else []
            for line in dict.fromkeys([*run.messages[-_MOST_LISTED:], *lines]):
                self._progress.say(f"{title} met this: {line}")


def _listed(paths: list[str]) -> str:
    more = f" and {len(paths) - _MOST_LISTED} more" if len(paths) > _MOST_LISTED else ""
    return ", ".join(shown_path(Path(each)) for each in paths[:_MOST_LISTED]) + more
