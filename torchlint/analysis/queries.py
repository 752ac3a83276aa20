"""Memoizing, cycles and the work limit, for every analysis."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar

from torchlint.analysis import limits
from torchlint.analysis.limits import LimitReached

T = TypeVar("T")
U = TypeVar("U")
P = ParamSpec("P")
_MISSING: Any = object()


class _Mode:
    def __init__(self) -> None:
        self.answers: dict[Hashable, Any] = {}
        """Those that depend on the mode."""
        self.open: dict[Hashable, Any] = {}
        """What a cycle gets from each query that is under way."""
        self.in_cycles: set[Hashable] = set()
        self.provisional: dict[Hashable, Any] = {}
        """Empty answers that a cycle may have caused. They hold until that cycle's first query is answered."""
        self.endless: set[Hashable] = set()
        """Those that used up most of a question's work, and still had no answer."""


class Queries:
    """The answers for one file. A cycle's answer depends on where it was entered, so no other file may see it."""

    def __init__(self) -> None:
        self.abandoned: list[Any] = []
        """The subjects of the questions that reached a limit."""
        self.answers: dict[Hashable, Any] = {}
        """Those that hold in both modes."""
        self._mode = self._whole = _Mode()
        self._local = _Mode()
        self._work_left = limits.WORK
        self._has_run_out = False
        self._depth = self._cycles = self._mode_uses = 0
        self.cyclic: list[object] = []
        """Parts of answers that refer to each other."""

    def close(self) -> None:
        """Free the answers now. Finding them among the syntax trees would take the collector as long as making them."""
        for each in (*self.cyclic, self):
            vars(each).clear()

    @contextmanager
    def question(self, subject: object) -> Iterator[None]:
        """Everything that is asked about one candidate for a finding. At a limit, the rest of the block is skipped."""
        self._work_left = limits.WORK
        try:
            yield
        except (LimitReached, RecursionError):
            self.abandoned.append(subject)
            self._has_run_out |= self._work_left < 0

    def within_limits(self, compute: Callable[[], T], otherwise: U) -> T | U:
        """A question of its own, for what a finding can do without, such as its fix."""
        with self.question(compute):
            return compute()
        return otherwise

    def remember(self, key: Hashable, compute: Callable[[], T], *, on_cycle: U) -> T | U:
        found: T = self.answers.get(key, _MISSING)
        return self.work_out(key, compute, on_cycle) if found is _MISSING else found

    def work_out(self, key: Hashable, compute: Callable[[], T], on_cycle: U) -> T | U:
        """As `remember`, for a caller that has looked in `answers`."""
        mode = self._mode
        found: T
        if (found := mode.answers.get(key, _MISSING)) is not _MISSING:
            self._mode_uses += 1
        elif (found := mode.open.get(key, _MISSING)) is not _MISSING:
            self._cycles += 1
            mode.in_cycles.add(key)
        elif mode.provisional and (found := mode.provisional.get(key, _MISSING)) is not _MISSING:
            self._cycles += 1
        else:
            found = self._compute(key, compute, on_cycle)
        return found

    def _compute(self, key: Hashable, compute: Callable[[], T], on_cycle: object) -> T:
        self._work_left = work_left = self._work_left - 1
        mode, cycles, mode_uses = self._mode, self._cycles, self._mode_uses
        if work_left < 0 or self._depth >= limits.NESTING or (mode.endless and key in mode.endless):
            raise LimitReached
        mode.open[key] = on_cycle
        self._depth += 1
        try:
            found = compute()
            if found or self._cycles == cycles:
                (self.answers if self._mode_uses == mode_uses else mode.answers)[key] = found
                if mode.in_cycles and key in mode.in_cycles:
                    mode.provisional.clear()
            else:
                mode.provisional[key] = found
            return found
        except LimitReached:
            if self._has_run_out and work_left - self._work_left > limits.WORK // 2:
                mode.endless.add(key)
            raise
        finally:
            self._depth -= 1
            del mode.open[key]
            if not mode.open:
                mode.provisional.clear()
                mode.in_cycles.clear()

    def assume(self, key: Hashable, partial: object) -> None:
        """What a cycle gets from now on, from a query that is under way."""
        self._mode.open[key] = partial

    def spend(self, work: int) -> None:
        self._work_left -= work
        if self._work_left < 0:
            raise LimitReached

    def locally(self, compute: Callable[[], T]) -> T:
        """A side question, such as which way a branch goes. It stays close by: few that don't are ever answered."""
        outer, mode_uses, cycles = self._mode, self._mode_uses, self._cycles
        self._mode = self._local
        try:
            return compute()
        finally:
            self._mode, self._mode_uses = outer, mode_uses
            if outer is self._whole:
                self._cycles = cycles

    def may_look_far(self) -> bool:
        """Into long functions, and for callers in other files."""
        self._mode_uses += 1
        return self._mode is self._whole


class _Subject(Protocol):
    @property
    def evaluator(self) -> Queries: ...


S = TypeVar("S", bound=_Subject)


def query(*, on_cycle: Any) -> Callable[[Callable[Concatenate[S, P], T]], Callable[Concatenate[S, P], T]]:
    """Make a function of an expression or a frame a query, so that it can call itself without a limit of its own."""

    def decorate(function: Callable[Concatenate[S, P], T]) -> Callable[Concatenate[S, P], T]:
        @wraps(function)
        def ask(subject: S, /, *args: P.args, **kwargs: P.kwargs) -> T:
            key = (function, subject, *args, *kwargs.items())
            found: T = subject.evaluator.remember(key, lambda: function(subject, *args, **kwargs), on_cycle=on_cycle)
            return found

        return ask

    return decorate
