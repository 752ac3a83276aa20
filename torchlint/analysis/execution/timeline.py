"""A body as a graph of steps in evaluation order. What a step does to the GPU is worked out only when asked."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property, partial

import libcst as cst

from torchlint.analysis.execution import call_effects, effects, managers
from torchlint.analysis.execution.events import Event
from torchlint.analysis.semantic.scopes import FunctionScope
from torchlint.analysis.values import conditions
from torchlint.analysis.values.conditions import Guard
from torchlint.analysis.values.frames import Frame, Ref
from torchlint.libraries.registry import known
from torchlint.source.nodes import COMPREHENSIONS, children, last_name, statements

_NO_OPERATIONS = frozenset({cst.Name, cst.Lambda, cst.SimpleString, cst.Integer, cst.Float})

Slot = tuple[Hashable, ...]
"""A place that can hold a clock reading: a variable, an attribute or item of one, or a call's result."""


@dataclass(eq=False)
class Loop:
    ref: Ref
    over: Ref | None
    """What a `for` iterates over."""
    first: int
    last: int = 0


@dataclass(eq=False)
class Step:
    ref: Ref
    order: int
    before: list[Step]
    guards: tuple[Guard, ...]
    loops: tuple[Loop, ...]
    use: Ref | None
    """Where the body's own code called the timer helper that this step belongs to."""
    find_events: Callable[[], list[Event]] = list
    after: list[Step] = field(default_factory=list)
    other_side: Step | None = None
    """For the step that begins one side of a branch."""

    @cached_property
    def events(self) -> list[Event]:
        return self.find_events()

    @property
    def site(self) -> Ref:
        return self.use or self.ref


class Timeline:
    """The steps of one frame. Loops are taken to run at least once, and exception handlers never."""

    def __init__(self, frame: Frame) -> None:
        frame.evaluator.cyclic.append(self)
        self.frame = frame
        self.steps: list[Step] = []
        self.loops: list[Loop] = []
        self._tips: list[Step] = []
        self._guards: tuple[Guard, ...] = ()
        self._open_loops: tuple[Loop, ...] = ()
        self._use: Ref | None = None
        self._returns: list[Step] = []
        self._breaks: list[Step] = []
        self._continues: list[Step] = []
        self.entry = self.add(Ref(frame.scope.node, frame))

    def build(self) -> None:
        self.function_body(self.frame)
        self.finish()

    def finish(self) -> None:
        self.exit = self.add(self.entry.ref)

    def add(self, ref: Ref, find_events: Callable[[], list[Event]] = list) -> Step:
        step = Step(ref, len(self.steps), [], self._guards, self._open_loops, self._use, find_events)
        self.frame.evaluator.spend(1)
        self.frame.evaluator.cyclic.append(step)
        self._link(step)
        self.steps.append(step)
        self._tips = [step]
        return step

    def _link(self, step: Step) -> None:
        for tip in dict.fromkeys(self._tips):
            step.before.append(tip)
            tip.after.append(step)

    def function_body(self, frame: Frame) -> None:
        outer, self._returns = self._returns, []
        scope = frame.scope
        if isinstance(scope, FunctionScope) and isinstance(scope.node, cst.Lambda):
            self.expression(Ref(scope.body, frame))
            self.on_return(Ref(scope.body, frame))
        else:
            self.block(Ref(scope.body, frame))
        self._tips, self._returns = self._tips + self._returns, outer

    def block(self, ref: Ref) -> None:
        for node in statements(ref.node):
            if self._tips:
                self._statement(ref.at(node))

    def _statement(self, ref: Ref) -> None:
        node = ref.node
        if type(node) is cst.If:
            self._if(ref, node)
        elif type(node) is cst.For or type(node) is cst.While:
            self._loop(ref, node)
        elif type(node) is cst.With:
            self.with_items(ref, list(node.items))
        elif type(node) is cst.Try or type(node) is cst.TryStar:
            with self.finishing(lambda: self.block(ref.at(node.finalbody.body)) if node.finalbody else None):
                self.block(ref.at(node.body))
                if node.orelse:
                    self.block(ref.at(node.orelse.body))
        elif type(node) is cst.Match:
            self.expression(ref.at(node.subject))
            start, ends = self._tips, []
            for case in node.cases:
                self._tips = start
                self.block(ref.at(case.body))
                ends += self._tips
            self._tips = ends
        elif type(node) is cst.Assign or type(node) is cst.AnnAssign:
            self._assignment(ref, node)
        elif type(node) is cst.Assert:
            self.test(ref.at(node.test))
        elif type(node) is not cst.FunctionDef and type(node) is not cst.ClassDef:
            self.expression(ref)
            self._jump(ref)

    def _jump(self, ref: Ref) -> None:
        node = ref.node
        if type(node) is cst.Return and node.value is not None:
            self.on_return(ref.at(node.value))
        destination = {cst.Return: self._returns, cst.Break: self._breaks, cst.Continue: self._continues}.get(
            type(node)
        )
        exits = type(node) is cst.Expr and type(node.value) is cst.Call and last_name(node.value) in ("exit", "quit")
        if destination is not None or type(node) is cst.Raise or exits:
            if destination is not None:
                destination += self._tips
            self._tips = []

    def _assignment(self, ref: Ref, node: cst.Assign | cst.AnnAssign) -> None:
        if node.value is None:
            return
        value = ref.at(node.value)
        self.expression(value)
        for target in [each.target for each in node.targets] if isinstance(node, cst.Assign) else [node.target]:
            if type(target) is cst.Subscript:
                for part in children(target):
                    self.expression(ref.at(part))
                self.add(ref.at(target), partial(effects.of_store, ref.at(target), value))
            self.on_assignment(ref.at(target), value)

    def _if(self, ref: Ref, node: cst.If) -> None:
        def otherwise() -> None:
            if isinstance(node.orelse, cst.If):
                self._if(ref, node.orelse)
            elif node.orelse is not None:
                self.block(ref.at(node.orelse.body))

        self.test(ref.at(node.test))
        self._branch(ref.at(node.test), lambda: self.block(ref.at(node.body)), otherwise)

    def _branch(self, test: Ref, if_true: Callable[[], None], if_false: Callable[[], None]) -> None:
        known = conditions.truth(test.node, test.frame)
        known = conditions.implied_by(self._guards, test) if known is None else known
        if known is not None:
            (if_true if known else if_false)()
            return
        start, guards, sides, ends = self._tips, self._guards, [], []
        for outcome, build in ((True, if_true), (False, if_false)):
            self._tips, self._guards = start, (*guards, Guard(test, outcome))
            sides.append(self.add(test))
            build()
            ends += self._tips
        sides[1].other_side, sides[0].other_side = sides
        self._tips, self._guards = ends, guards

    def _loop(self, ref: Ref, node: cst.For | cst.While) -> None:
        if isinstance(node, cst.For):
            self.expression(ref.at(node.iter))
        with self.looping(ref, ref.at(node.iter) if isinstance(node, cst.For) else None):
            self.block(ref.at(node.body))
            self._tips = self._tips + self._continues
            if isinstance(node, cst.While):
                self.test(ref.at(node.test))
        if node.orelse:
            self.block(ref.at(node.orelse.body))

    @contextmanager
    def looping(self, ref: Ref, over: Ref | None) -> Iterator[None]:
        loop = Loop(ref, over, len(self.steps))
        self.loops.append(loop)
        outer = self._open_loops, self._breaks, self._continues
        self._open_loops, self._breaks, self._continues = (*self._open_loops, loop), [], []
        head = self.add(ref, partial(call_effects.of_fetching, over, over) if over else list)
        yield
        self._link(head)
        loop.last = len(self.steps) - 1
        self._tips = self._tips + self._breaks
        self._open_loops, self._breaks, self._continues = outer

    @contextmanager
    def finishing(self, cleanup: Callable[[], None]) -> Iterator[None]:
        """Run `cleanup` after the body, and also on the way out of a `return` inside it."""
        outer, self._returns = self._returns, []
        yield
        returning, self._returns = self._returns, outer
        only_returns = not self._tips
        count = len(self.steps)
        tips = self._tips
        self._tips = tips + returning
        cleanup()
        if len(self.steps) == count:
            self._tips, self._returns = tips, self._returns + returning
        elif returning:
            self._returns = self._returns + self._tips
            self._tips = [] if only_returns else self._tips

    def with_items(self, statement: Ref, items: list[cst.WithItem]) -> None:
        for item in items:
            self.expression(statement.at(item.item))
        node = cst.ensure_type(statement.node, cst.With)
        self.block(statement.at(node.body))
        for left in (statement.at(each.item) for each in node.items if type(each.item) is cst.Call):
            if self._tips and statement.frame.scope.module.imported_name(left.node) in known.profilers.endings:
                self.add(left, partial(managers.of_leaving, left))

    def test(self, ref: Ref) -> None:
        self.expression(ref)
        if not isinstance(ref.node, cst.UnaryOperation):
            self.add(ref, lambda: effects.of_test(ref))

    def expression(self, ref: Ref) -> None:
        node = ref.node
        while type(node) is cst.Attribute or type(node) is cst.Arg:
            node = node.value
        kind = type(node)
        if kind in _NO_OPERATIONS:
            return
        ref = ref.at(node)
        if type(node) is cst.IfExp:
            self.test(ref.at(node.test))
            sides = ref.at(node.body), ref.at(node.orelse)
            self._branch(ref.at(node.test), lambda: self.expression(sides[0]), lambda: self.expression(sides[1]))
        elif type(node) is cst.BooleanOperation:
            self.test(ref.at(node.left))
            both = (lambda: self.expression(ref.at(node.right)), lambda: None)
            self._branch(ref.at(node.left), *(both if isinstance(node.operator, cst.And) else both[::-1]))
        elif type(node) is cst.UnaryOperation and isinstance(node.operator, cst.Not):
            self.test(ref.at(node.expression))
        elif kind in COMPREHENSIONS:
            clause, *results = children(node)
            self._comprehension(ref, cst.ensure_type(clause, cst.CompFor), results)
        else:
            for child in children(node):
                self.expression(ref.at(child))
            self.on_operation(ref)

    def _comprehension(self, ref: Ref, clause: cst.CompFor, results: Iterable[cst.CSTNode]) -> None:
        self.expression(ref.at(clause.iter))
        with self.looping(ref.at(clause), ref.at(clause.iter)):
            for condition in clause.ifs:
                self.test(ref.at(condition.test))
            if clause.inner_for_in is not None:
                self._comprehension(ref, clause.inner_for_in, results)
            else:
                for result in results:
                    self.expression(ref.at(result))

    def on_operation(self, ref: Ref) -> None:
        if type(ref.node) in effects.OPERATIONS:
            self.add(ref, lambda: effects.of_operation(ref))

    def on_assignment(self, target: Ref, value: Ref) -> None:
        """For a subclass that follows values."""

    def on_return(self, value: Ref) -> None:
        """For a subclass that follows values."""


def timeline_of(frame: Frame) -> Timeline | None:
    """The frame's timeline, or None while it is being built."""

    def build() -> Timeline | None:
        timeline = Timeline(frame)
        timeline.build()
        return timeline

    return frame.evaluator.remember(("timeline", frame), build, on_cycle=None)
