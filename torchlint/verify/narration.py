"""Telling the terminal what a run is doing, and what it met."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Protocol

from torchlint.engine.places import shown_path
from torchlint.verify.runtime import blame
from torchlint.verify.runtime.denials import Denial, Denied
from torchlint.verify.runtime.outcome import End, Run
from torchlint.verify.runtime.plan import DONE, Record

_MOST_LISTED = 5


class Progress(Protocol):
    def say(self, message: str) -> None: ...
    def warn(self, message: str) -> None: ...
    def quote(self, lines: list[str]) -> None: ...
    def doing(self, activity: str) -> AbstractContextManager[Callable[[str], None]]: ...


class Narrator:
    def __init__(self, progress: Progress, *, has_command: bool) -> None:
        self._progress, self._has_command = progress, has_command
        self._told: set[Denial] = set()

    def tell_denials(self, denials: list[Denial]) -> None:
        """At once, since a job may go on trying a connection for minutes."""
        for each in denials:
            is_news = each not in self._told and len(self._told) < _MOST_LISTED
            if is_news and each.kind in (Denied.CONNECTION, Denied.VISITOR, Denied.PROCESS):
                self._told.add(each)
                self._progress.say(blame.sentence(each))

    def tell_of(self, title: str, run: Run, *, is_wanting: bool) -> None:
        """On the terminal, which alone gets the job's own words."""
        self.tell_denials(run.denials)
        if run.redirected:
            self._progress.say(f"the program's changes to these went to the scratch folder: {_listed(run.redirected)}")
        if refused := list(dict.fromkeys(each.target for each in blame.writes(run.denials))):
            self._progress.say(f"writes to these were refused; `--verify-allow-write` opens them: {_listed(refused)}")
        if run.changed:
            self._progress.warn(f"these were changed for real while the program ran: {_listed(run.changed)}")
        if self._has_command and (run.end is End.FAILED or run.child_error):
            failure = (
                f"one of the processes of {title} {run.child_error}" if run.child_error else f"{title} {run.ending}"
            )
            self._progress.warn(f"{failure}. Its output ends:" if run.last_lines else failure)
            self._progress.quote(run.last_lines)
        elif is_wanting or self._has_command:
            lines = run.last_lines[-1:] if run.end is End.FAILED else []
            for line in dict.fromkeys([*run.messages[-_MOST_LISTED:], *lines]):
                self._progress.say(f"{title} met this: {line}")


def activity(records: Mapping[str, Record]) -> str:
    open_ones = [each for each in records.values() if each["state"] != DONE]
    doing = sorted(each["doing"] for each in open_ones if "doing" in each)
    done = f"{len(records) - len(open_ones)} of {len(records)} measured"
    return doing[0] if doing else f"measuring, {done}"


def _listed(paths: list[str]) -> str:
    more = f" and {len(paths) - _MOST_LISTED} more" * (len(paths) > _MOST_LISTED)
    return ", ".join(shown_path(Path(each)) for each in paths[:_MOST_LISTED]) + more
