"""The contexts that code is evaluated in."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import libcst as cst

from torchlint.analysis import limits
from torchlint.analysis.limits import LimitReached
from torchlint.analysis.queries import Queries
from torchlint.analysis.semantic.scopes import FunctionScope, Scope, Site
from torchlint.analysis.values.kinds import UNKNOWN, Config, Const, Function, Value, Values, hashed_once

if TYPE_CHECKING:
    from torchlint.analysis.files import File


_new = tuple.__new__
"""Half the cost of calling a named tuple's class."""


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
    def evaluator(self) -> Evaluator:
        return self.frame.evaluator

    @property
    def local(self) -> Ref:
        """With the values that can be found close by, as for a side question."""
        return self.holding(self.evaluator.locally(lambda: self.values))

    def at(self, node: cst.CSTNode) -> Ref:
        return _new(Ref, (node, self.frame, None))

    def holding(self, values: Values) -> Ref:
        return _new(Ref, (self.node, self.frame, values))

    @property
    def constant(self) -> object:
        """The value, if there is only one and it is a constant or a default; else None."""
        values = self.values
        return values[0].value if len(values) == 1 and isinstance(values[0], Const) else None


@hashed_once
@dataclass(frozen=True)
class Arguments:
    positional: tuple[Ref, ...] = ()
    keywords: tuple[tuple[str, Ref], ...] = ()
    is_open: bool = False
    """Whether there may be more, behind a `*` or `**` that couldn't be resolved."""
    rest: Config | None = None
    """What that `**` spreads, if it is a file that the command line picks."""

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
        return Arguments(
            self.positional + later.positional, keywords, self.is_open or later.is_open, later.rest or self.rest
        )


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
        evaluator.cyclic.append(self)
        self.evaluator = evaluator
        self.scope = scope
        self.parent = parent
        self.receiver = receiver
        self.arguments = arguments
        self.call = call
        self.depth: int = call.frame.depth + 1 if call else 0
        self.is_inside_forward: bool = call is not None and (scope.name == "forward" or call.frame.is_inside_forward)
        self.is_constructing: bool = scope.name == "__init__" or (call is not None and call.frame.is_constructing)

    def values(self, node: cst.CSTNode) -> Values:
        evaluator, key = self.evaluator, (self, node)
        if (found := evaluator.answers.get(key)) is not None:
            return found  # type: ignore[no-any-return]
        if (handler := evaluator.handlers.get(type(node))) is None:
            return UNKNOWN
        # A cycle adds no alternative.
        return evaluator.work_out(key, partial(handler, node, self), ())

    def callers(self) -> Iterator[Frame]:
        """This frame, then the one that called it, and so on."""
        frame: Frame | None = self
        while frame is not None:
            yield frame
            frame = frame.call.frame if frame.call else None


class Evaluator(Queries):
    def __init__(self, home: File) -> None:
        from torchlint.analysis.values.expressions import HANDLERS

        super().__init__()
        self.home = home
        """The file that the questions are about."""
        self.project = home.project
        home.evaluators.append(self)
        self.handlers = HANDLERS
        self._frames: dict[Hashable, Frame] = {}
        self._own_frames: dict[Scope, Frame] = {}

    def frame(self, scope: Scope) -> Frame:
        """`scope` with no particular caller."""
        if (frame := self._own_frames.get(scope)) is None:
            frame = self._own_frames[scope] = self.within(scope, self.frame(scope.parent) if scope.parent else None)
        return frame

    def within(self, scope: Scope, parent: Frame | None, receiver: Value | None = None) -> Frame:
        key = (scope, parent, receiver)
        if (frame := self._frames.get(key)) is None:
            frame = self._frames[key] = Frame(self, scope, parent, receiver)
            self.project.note_use(scope.module.file)
        return frame

    def enter(self, function: Function, arguments: Arguments | None, call: Ref | None) -> Frame | None:
        """The frame of one call, or None if it is recursive."""
        if arguments is None or call is None:
            return self.within(function.scope, function.closure, function.receiver)
        return self.shared((function, arguments, call), function, arguments, call)

    def shared(self, key: Hashable, function: Function, arguments: Arguments, call: Ref) -> Frame | None:
        """One frame for all the calls that have this key. Its `call` is the first of them."""
        frame = self._frames.get(key)
        if frame is None and not _is_recursive(function, call):
            if call.frame.depth >= limits.CALL_DEPTH:
                raise LimitReached
            self.spend(1)
            frame = Frame(self, function.scope, function.closure, function.receiver, arguments, call)
            self._frames[key] = frame
        return frame


def _is_recursive(function: Function, call: Ref) -> bool:
    """One level is allowed, for helpers that take a container apart and for wrappers that nest."""
    scope: FunctionScope = function.scope
    return sum(frame.scope is scope for frame in call.frame.callers()) > 1
