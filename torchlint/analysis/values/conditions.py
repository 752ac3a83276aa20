"""Which way a branch goes on a GPU machine, run the ordinary way."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

import libcst as cst

from torchlint.analysis.queries import query
from torchlint.analysis.semantic.scopes import FunctionScope, Scope
from torchlint.analysis.values.frames import Frame, Ref
from torchlint.analysis.values.kinds import Const, Function, Value
from torchlint.source.nodes import code_of, last_name, path_of, walk


class Guard(NamedTuple):
    """A condition that must have this outcome for some code to run."""

    test: Ref
    outcome: bool

    @property
    def text(self) -> tuple[str, bool]:
        node = self.test.node
        if type(node) is cst.UnaryOperation and isinstance(node.operator, cst.Not):
            return Guard(self.test.at(node.expression), not self.outcome).text
        printed = self.test.frame.scope.index.printed
        if node not in printed:
            printed[node] = "".join(code_of(node).split())
        return printed[node], self.outcome

    @property
    def opposite(self) -> Guard:
        return Guard(self.test, not self.outcome)

    @property
    def never_holds(self) -> bool:
        return truth(self.test.node, self.test.frame) is (not self.outcome)

    @property
    def fails_by_default(self) -> bool:
        return default_truth(self.test.node, self.test.frame) is (not self.outcome)


def truth(test: cst.CSTNode, frame: Frame) -> bool | None:
    """The test's outcome, where no flag or caller can change it."""
    return _truth(Ref(test, frame))


@query(on_cycle=None)
def _truth(test: Ref) -> bool | None:
    outcomes = {_certain_truth(value) for value in test.local.values}
    outcome = outcomes.pop() if len(outcomes) == 1 else None
    if outcome is None and type(test.node) is cst.BooleanOperation:
        decisive = isinstance(test.node.operator, cst.Or)  # whatever the other side is
        return decisive if decisive in (_truth(test.at(side)) for side in (test.node.left, test.node.right)) else None
    return None if outcome is None or _reads_a_shared_table(test.node, test.frame.scope) else outcome


def implied_by(around: Iterable[Guard], test: Ref) -> bool | None:
    """The outcome of a test of one variable that a branch around it has made already."""
    asked, node = Guard(test, True), test.node
    path = path_of(node.expression if type(node) is cst.UnaryOperation else node)
    if path is None or test.frame.scope.index.bindings.get(path):
        return None
    known = {each.text for each in around if each.test.frame is test.frame}
    return True if asked.text in known else False if asked.opposite.text in known else None


def _reads_a_shared_table(test: cst.CSTNode, scope: Scope) -> bool:
    """Values don't show the items that another function stores."""
    for node in (each for each in walk(test) if type(each) is cst.Subscript):
        table = node.value
        path = path_of(table)
        if path and not (path.isidentifier() and scope.has_local(path)):
            others = (each for each in scope.module.naming([last_name(table)]) if each is not scope)
            if any(isinstance(each, FunctionScope) and _may_store(each, path, path_of(node)) for each in others):
                return True
    return False


def _may_store(scope: Scope, table: str, item: str | None) -> bool:
    index = scope.index
    return table in index.growth or (bool(index.bindings.get(item)) if item else table in index.altered)


def default_truth(test: cst.CSTNode, frame: Frame) -> bool | None:
    """The test's outcome when every setting is left at its default."""
    if type(test) is cst.BooleanOperation:
        decisive = isinstance(test.operator, cst.Or)
        sides = {default_truth(test.left, frame), default_truth(test.right, frame)}
        return decisive if decisive in sides else None if None in sides else not decisive
    values = Ref(test, frame).local.values
    outcomes = {bool(value.value) if isinstance(value, Const) else None for value in values}
    return outcomes.pop() if len(outcomes) == 1 else None


def _certain_truth(value: Value) -> bool | None:
    if isinstance(value, Const):
        return bool(value.value) if value.setting is None else None
    return True if isinstance(value, Function) else None


def guards(ref: Ref) -> Iterator[Guard]:
    """The conditions around `ref` in its own scope, innermost first, with those of earlier `if ...: return`."""
    index = ref.frame.scope.index
    if ref.node not in index.guards:
        index.guards[ref.node] = list(_tests_around(ref.node, ref.frame.scope))
    return (Guard(ref.at(test), outcome) for test, outcome in index.guards[ref.node])


def _tests_around(node: cst.CSTNode, scope: Scope) -> Iterator[tuple[cst.CSTNode, bool]]:
    index = scope.index
    for child, parent in pairwise((node, *scope.ancestors(node))):
        if type(parent) is cst.If or type(parent) is cst.IfExp:
            if child is not parent.test:
                yield parent.test, child is parent.body
        elif type(parent) is cst.BooleanOperation and child is parent.right:
            yield parent.left, isinstance(parent.operator, cst.And)
        elif type(parent) is cst.IndentedBlock:
            yield from ((earlier.test, False) for earlier in index.ways_out_before(child))


def is_live(ref: Ref) -> bool:
    return not any(guard.never_holds for guard in guards(ref))
