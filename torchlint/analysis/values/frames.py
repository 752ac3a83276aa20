"""The contexts that code is evaluated in, and the budget that keeps evaluation bounded."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import libcst as cst

from torchlint.analysis.semantic.scopes import FunctionScope, Scope, Site
from torchlint.analysis.values.kinds import UNKNOWN, Const, Function, Value, Values

if TYPE_CHECKING:
    from torchlint.analysis.files import Project

MAX_CALL_DEPTH = 9
MAX_NESTING = 200
FUEL = 30_000
"""How many expressions one question may evaluate. Past it, the answer is unknown."""

SEARCHES = 16
"""How many functions' callers it may look for. In a large library, one search leads to the next."""

GLANCE = 240
"""How many a side question may evaluate, such as which way a branch goes. Those that take more are rarely answered."""

T = TypeVar("T")
U = TypeVar("U")


class _GlanceOver(Exception):
    """Unwinds a side question, so that nothing half-evaluated is remembered."""


class Ref(NamedTuple):
    """An expression in a frame. Its values are worked out only when someone asks."""

    node: cst.CSTNode
    frame: Frame
    known: Values | None = None

    @property
    def values(self) -> Values:
        return self.frame.values(self.node) if self.known is None else self.known

    @property
    def site(self) -> Site:
        return Site(self.node, self.frame.scope)

    @property
    def at_a_glance(self) -> Ref:
        return self.holding(self.frame.evaluator.glance(self))

    def at(self, node: cst.CSTNode) -> Ref:
        return Ref(node, self.frame)

    def holding(self, values: Values) -> Ref:
        return Ref(self.node, self.frame, values)

    @property
    def constant(self) -> object:
        """The value, if there is only one and it is a constant or a default; else None."""
        values = self.values
        return values[0].value if len(values) == 1 and isinstance(values[0], Const) else None


@dataclass(frozen=True)
class Arguments:
    positional: tuple[Ref, ...] = ()
    keywords: tuple[tuple[str, Ref], ...] = ()
    is_open: bool = False
    """Whether there may be more, behind a `*` or `**` that couldn't be resolved."""

    def get(self, name: str | None, position: int | None = None) -> Ref | None:
        for keyword, ref in reversed(self.keywords):
            if keyword == name:
                return ref
        return self.positional[position] if position is not None and position < len(self.positional) else None

    @property
    def first(self) -> Ref | None:
        return next(iter(self), None)

    def __iter__(self) -> Iterator[Ref]:
        yield from self.positional
        yield from (ref for _, ref in self.keywords)

    def then(self, later: Arguments) -> Arguments:
        keywords = self.keywords + later.keywords
        return Arguments(self.positional + later.positional, keywords, self.is_open or later.is_open)


class Frame:
    """A scope, with what is known of the call that entered it. With no `arguments`, any caller may have."""

    def __init__(
        self,
        evaluator: Evaluator,
        scope: Scope,
        parent: Frame | None,
        receiver: Value | None = None,
        arguments: Arguments | None = None,
        call: Ref | None = None,
    ) -> None:
        self.evaluator = evaluator
        self.scope = scope
        self.parent = parent
        self.receiver = receiver
        self.arguments = arguments
        self.call = call
        self.depth: int = call.frame.depth + 1 if call else 0
        self._values: dict[cst.CSTNode, Values] = {}

    def values(self, node: cst.CSTNode) -> Values:
        known = self._values.get(node)
        if known is not None:
            return known
        evaluator = self.evaluator
        if evaluator.fuel <= 0 or evaluator.nesting > MAX_NESTING:
            return evaluator.cut_short.get((self, node), UNKNOWN)
        if evaluator.fuel <= evaluator.reserve:
            raise _GlanceOver
        evaluator.fuel -= 1
        evaluator.nesting += 1
        self._values[node] = ()  # a cycle adds no alternative
        try:
            found = evaluator.evaluate(node, self)
        finally:
            evaluator.nesting -= 1
            del self._values[node]
        if found and evaluator.fuel > 0:
            self._values[node] = found
        elif found:
            evaluator.cut_short[self, node] = found
        return found

    def callers(self) -> Iterator[Frame]:
        """This frame, then the one that called it, and so on."""
        frame: Frame | None = self
        while frame is not None:
            yield frame
            frame = frame.call.frame if frame.call else None


class Evaluator:
    """The memory of one analysis of one file. Sharing it wider would let cut-offs depend on the order of files."""

    def __init__(self, project: Project) -> None:
        from torchlint.analysis.values.expressions import evaluate

        self.project = project
        self.evaluate = evaluate
        self.refuel()
        self.nesting = self.reserve = 0
        self.memo: dict[Hashable, Any] = {}

    def refuel(self) -> None:
        self.fuel, self.searches = FUEL, SEARCHES
        # Kept for this question only, so that asking twice gives one answer, and the next question starts afresh.
        self.cut_short: dict[tuple[Frame, cst.CSTNode], Values] = {}

    @property
    def is_spent(self) -> bool:
        """Then anything may have come out as unknown, so that finding no objection proves nothing."""
        return self.fuel <= 0

    def remember(self, key: Hashable, compute: Callable[[], T], *, on_cycle: U) -> T | U:
        if key not in self.memo:
            if self.nesting > MAX_NESTING:
                return on_cycle
            self.memo[key] = on_cycle
            self.nesting += 1
            try:
                self.memo[key] = compute()
            except _GlanceOver:
                del self.memo[key]
                raise
            finally:
                self.nesting -= 1
        found: T = self.memo[key]
        return found

    def glance(self, ref: Ref) -> Values:
        """The values of `ref`, or unknown if they take long to find."""
        if ("too far", ref) in self.memo:
            return UNKNOWN
        outer = self.reserve
        allowance = min(GLANCE, (self.fuel - outer) * 2 // 3)
        self.reserve = self.fuel - allowance
        try:
            return ref.values
        except _GlanceOver:
            if outer or allowance == GLANCE:
                self.memo["too far", ref] = True
            else:  # it wasn't too far: the main question had too little left
                self.fuel = 0
            return UNKNOWN
        finally:
            self.reserve = outer

    def spend(self, fuel: int) -> None:
        """Charge for work other than evaluating, such as parsing another file's code."""
        self.fuel -= fuel
        if self.reserve and self.fuel <= self.reserve:
            raise _GlanceOver

    def frame(self, scope: Scope) -> Frame:
        """`scope` with no particular caller."""
        return self.within(scope, self.frame(scope.parent) if scope.parent else None)

    def within(self, scope: Scope, parent: Frame | None, receiver: Value | None = None) -> Frame:
        key = (scope, parent, receiver)
        if key not in self.memo:
            self.memo[key] = Frame(self, scope, parent, receiver)
        frame: Frame = self.memo[key]
        return frame

    def enter(self, function: Function, arguments: Arguments | None, call: Ref | None) -> Frame | None:
        """The frame of a call, or None if it is recursive or too deep."""
        if arguments is None or call is None:
            return self.within(function.scope, function.closure, function.receiver)
        key = (function, arguments, call)
        if key not in self.memo:
            if call.frame.depth >= MAX_CALL_DEPTH or self.is_spent or _is_recursive(function, call):
                return None
            self.fuel -= 1
            self.memo[key] = Frame(self, function.scope, function.closure, function.receiver, arguments, call)
        frame: Frame = self.memo[key]
        return frame


def _is_recursive(function: Function, call: Ref) -> bool:
    """One level is allowed, for helpers that take a container apart and for wrappers that nest."""
    scope: FunctionScope = function.scope
    return sum(frame.scope is scope for frame in call.frame.callers()) > 1
