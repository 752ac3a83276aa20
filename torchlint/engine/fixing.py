"""Applying fixes in memory and checking again, until nothing is left to fix."""

from __future__ import annotations

from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from torchlint.engine.checking import distinct
from torchlint.engine.diagnostic import Diagnostic, Excerpt
from torchlint.engine.outcome import Job, Outcome
from torchlint.source.file import Position, SourceError, Span, digest_of
from torchlint.source.placing import PlacedEdit, moved
from torchlint.source.reading import decode_source, read_bytes, unsaved
from torchlint.source.rewriting import CHANGED_SINCE_READ, RewriteError, rewritten, save_over
from torchlint.source.stack import on_large_stack

MAX_ROUNDS = 30
"""How often one file is edited before its fixes are taken to undo each other."""


class _Place(NamedTuple):
    code: str
    cell: int | None
    position: Position

    @classmethod
    def of(cls, diagnostic: Diagnostic) -> _Place:
        return cls(diagnostic.code, diagnostic.site.cell_number, diagnostic.site.shown.start)

    def after(self, edits: Sequence[PlacedEdit]) -> _Place:
        return self._replace(position=moved(self.position, [each.edit for each in edits if each.cell == self.cell]))


@dataclass
class Change:
    before: bytes
    after: bytes
    fixed: list[Diagnostic] = field(default_factory=list)
    history: list[Sequence[PlacedEdit]] = field(default_factory=list)
    """Each round's edits."""


class Fixer:
    def __init__(self, check: Callable[[list[Path]], Outcome], paths: list[Path], *, allows_unsafe: bool) -> None:
        self.changes: dict[Path, Change] = {}
        self._check = check
        self._paths = paths
        self._allows_unsafe = allows_unsafe
        self._editable = set(paths)
        self._failures: dict[str, None] = {}
        self._verified: list[Diagnostic] = []
        self._job: Job | None = None

    def fix(self, outcome: Outcome) -> Outcome:
        """What remains of `outcome` once `changes` are made. Nothing is written."""
        self._verified = [each for each in outcome.diagnostics if each.verification]
        self._job, is_whole = outcome.job, True
        while True:
            edited = on_large_stack(lambda: self._round(outcome.diagnostics))  # noqa: B023  it is called at once
            if not edited and is_whole:
                return self._concluded(outcome)
            # The edited files settle first. Then all are checked, as a fix can uncover a finding in another file.
            outcome, is_whole = self._checked(edited or self._paths), len(edited) in (0, len(self._paths))

    def save(self, outcome: Outcome) -> Outcome:
        """Write the changes. The findings of a file that can't be written are reported after all."""
        planned = len(self.changes)
        for path, change in list(self.changes.items()):
            try:
                save_over(path, change.before, change.after)
            except RewriteError as error:
                self._give_up(path, str(error))
        return outcome if len(self.changes) == planned else self._concluded(self._checked(self._paths))

    def _checked(self, paths: list[Path]) -> Outcome:
        import torchlint.analysis.module  # noqa: F401  once, rather than in each round's workers

        with unsaved({path: change.after for path, change in self.changes.items()}):
            outcome = self._check(paths)
        verified = {(each.site.path, self._place_now(each)): each for each in self._verified}
        found = [_with_verdict(d, verified.pop((d.site.path, _Place.of(d)), None)) for d in outcome.diagnostics]
        fixed = [each.identity for change in self.changes.values() for each in change.fixed]
        unseen = (each for each in verified.values() if each.is_from_run and each.identity not in fixed)
        return replace(outcome, diagnostics=distinct([*found, *map(self._carried, unseen)]), job=self._job)

    def _place_now(self, diagnostic: Diagnostic) -> _Place:
        place, change = _Place.of(diagnostic), self.changes.get(diagnostic.site.path)
        for edits in change.history if change else ():
            place = place.after(edits)
        return place

    def _carried(self, diagnostic: Diagnostic) -> Diagnostic:
        """A finding that checking again can't make, where the edits have left it."""

        def now(excerpt: Excerpt) -> Excerpt:
            change, span = self.changes.get(excerpt.path), excerpt.span
            if change is None:
                return excerpt
            for edits in change.history:
                span = Span(*(moved(each, [placed.edit for placed in edits]) for each in span))
            return Excerpt.of(decode_source(excerpt.path, change.after), span, excerpt.message)

        placed = replace(diagnostic, site=now(diagnostic.site), related=tuple(map(now, diagnostic.related)))
        return replace(placed, fix=None, edits=()) if diagnostic.site.path in self.changes else placed

    def _concluded(self, outcome: Outcome) -> Outcome:
        failures = list(dict.fromkeys([*outcome.failures, *self._failures]))
        return replace(outcome, failures=failures, fixed_count=sum(len(each.fixed) for each in self.changes.values()))

    def _round(self, diagnostics: Iterable[Diagnostic]) -> list[Path]:
        """Apply what can be applied together, and list the files whose content that changes."""
        by_file: dict[Path, list[Diagnostic]] = defaultdict(list)
        for each in diagnostics:
            if each.site.path in self._editable and each.is_fixable(allows_unsafe=self._allows_unsafe):
                by_file[each.site.path].append(each)
        edited = []
        for path, fixable in by_file.items():
            try:
                edited += [path] * self._edit(path, fixable)
            except (RewriteError, SourceError) as error:
                self._give_up(path, str(error))
                edited.append(path)
        return edited

    def _edit(self, path: Path, fixable: list[Diagnostic]) -> bool:
        change = self.changes.get(path) or Change(content := read_bytes(path), content)
        if {each.digest for each in fixable} != {digest_of(change.after)}:
            raise RewriteError(CHANGED_SINCE_READ)
        if len(change.history) == MAX_ROUNDS:
            codes = ", ".join(sorted({each.code for each in fixable}))
            raise RewriteError(f"the fixes for {codes} still change it after {MAX_ROUNDS} rounds")
        try:
            chosen, edits = compatible(fixable)
            after = rewritten(path, change.after, edits)
        except RewriteError:
            chosen, edits = compatible([each for each in fixable if self._holds_alone(each, change.after)])
            after = rewritten(path, change.after, edits) if edits else change.after
        if after == change.after:
            return False
        self.changes[path] = Change(change.before, after, [*change.fixed, *chosen], [*change.history, edits])
        return True

    def _holds_alone(self, diagnostic: Diagnostic, content: bytes) -> bool:
        try:
            rewritten(diagnostic.site.path, content, diagnostic.edits)
        except RewriteError as error:
            self._failures[f"didn't apply a fix for {diagnostic.code} to {diagnostic.site.path}: {error}"] = None
            return False
        return True

    def _give_up(self, path: Path, reason: str) -> None:
        self._failures[f"didn't fix {path}: {reason}"] = None
        self._editable.discard(path)
        self.changes.pop(path, None)


def _with_verdict(diagnostic: Diagnostic, verified: Diagnostic | None) -> Diagnostic:
    if verified is None or verified.verification is None:
        return diagnostic
    if verified.verification.workers is None:
        return replace(diagnostic, verification=verified.verification)
    # The static finding's own fix has a guessed count.
    is_current = verified.digest == diagnostic.digest
    fix, edits = (verified.fix, verified.edits) if is_current else (None, ())
    return replace(diagnostic, verification=verified.verification, help=verified.help, fix=fix, edits=edits)


def compatible(diagnostics: Iterable[Diagnostic]) -> tuple[list[Diagnostic], list[PlacedEdit]]:
    """The first fixes whose edits don't touch each other's, and those edits. One that fixes share appears once."""
    chosen: list[Diagnostic] = []
    edits: dict[PlacedEdit, None] = {}
    taken: list[tuple[int, Position, Position]] = []

    def touches_another(placed: PlacedEdit) -> bool:
        cell, (start, end) = placed.cell or 0, placed.edit.span
        at = bisect_left(taken, (cell, start))
        return any(
            other[0] == cell and other[1] <= end and start <= other[2] for other in taken[max(at - 1, 0) : at + 1]
        )

    for diagnostic in diagnostics:
        new = [each for each in diagnostic.edits if each not in edits]
        if not any(map(touches_another, new)):
            chosen.append(diagnostic)
            for each in new:
                edits[each] = None
                insort(taken, (each.cell or 0, *each.edit.span))
    return chosen, list(edits)
