"""Reads that later samples don't repeat."""

from __future__ import annotations

import libcst as cst

from torchlint.analysis.semantic import hints
from torchlint.analysis.semantic.scopes import FunctionScope
from torchlint.analysis.values.conditions import Guard, default_truth, guards
from torchlint.analysis.values.frames import Frame, Ref
from torchlint.analysis.values.kinds import Const, Function, of_kind
from torchlint.source.nodes import brief, last_name, literal, path_of, walk, words_in


def is_done_once(way: list[Ref]) -> bool:
    """Whether a read is behind a cache, or opens something for later samples to use."""
    return any(_is_memoized(ref.frame) or any(map(_is_cache_test, guards(ref))) for ref in way)


def _is_memoized(frame: Frame) -> bool:
    scope = frame.scope
    for each in getattr(scope.node, "decorators", ()) if isinstance(scope, FunctionScope) and frame.parent else ():
        name = scope.module.imported_name(each.decorator)
        if frame.parent and ("cache" in name or hints.CACHE.fits(name)):
            written = each.decorator.func if type(each.decorator) is cst.Call else each.decorator
            own = of_kind(frame.parent.values(written), Function)
            if not own or any(_keeps_results(function.scope) for function in own):
                return True
    return False


def _keeps_results(decorator: FunctionScope) -> bool:
    for index in (each.index for each in decorator.search(lambda text: True)):
        called = (last_name(each) for each in index.calls)
        if index.altered or any(name == "setattr" or hints.CACHE.fits(name) for name in called):
            return True
    return False


def _is_cache_test(guard: Guard) -> bool:
    if tests_state_set_by(guard, guard.test.frame):
        return True
    is_named = any(map(hints.CACHE.fits, words_in(guard.test.node)))
    return is_named and not _may_be_switched_off(guard.test, guard.outcome)


def _may_be_switched_off(test: Ref, outcome: bool) -> bool:
    """Whether a default, or some caller, gives the test the outcome under which the file is read."""
    node = test.node
    if default_truth(node, test.frame) is outcome:
        return True
    if type(node) is cst.BooleanOperation:
        sides = (_may_be_switched_off(test.at(each), outcome) for each in (node.left, node.right))
        return any(sides) if isinstance(node.operator, cst.Or) is outcome else all(sides)
    return any(bool(each.value) is outcome for each in of_kind(test.values, Const)) and not any(
        bool(each.value) is not outcome for each in of_kind(test.values, Const)
    )


def tests_state_set_by(guard: Guard, filler: Frame) -> bool:
    """`if self.x is None` or `if key not in self.seen`, where that function then fills the attribute."""
    index = filler.scope.index
    for node in walk(guard.test.node):
        path = path_of(node) if type(node) is cst.Attribute else None
        if type(node) is cst.Call and last_name(node) == "hasattr" and len(node.args) == 2:
            path = f"{brief(node.args[0].value)}.{literal(node.args[1].value)}"
        if path and (index.bindings.get(path) or path in index.altered):
            return True
    return False
