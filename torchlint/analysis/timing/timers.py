"""Every timer in a file: clock reads, helpers, wrappers, hooks and benchmark functions."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import libcst as cst

from torchlint.analysis.semantic.scopes import ClassScope, FunctionScope, ModuleScope, Scope
from torchlint.analysis.timing import handed, hooks, wrappers
from torchlint.analysis.timing.clock_names import may_be_timed, may_name_a_clock
from torchlint.analysis.timing.intervals import Form, Interval, intervals_of
from torchlint.analysis.timing.magics import under_magics
from torchlint.analysis.timing.readings import ClockTimeline, may_read_clock_at
from torchlint.analysis.values.frames import Evaluator, Frame, Ref
from torchlint.libraries.pytorch import MODULE_HOOKS
from torchlint.source.nodes import code_of, path_of


def find_intervals(module: ModuleScope, evaluator: Evaluator) -> Iterator[Interval]:
    for scope in module.naming(["pass"]) if module.file.source.timing_magics else ():
        with evaluator.question(scope):
            yield from under_magics(evaluator.frame(scope)) if not isinstance(scope, ClassScope) else ()
    for scope in module.search(partial(may_be_timed, module.file)):
        with evaluator.question(scope):
            yield from _intervals_in(evaluator.frame(scope))
    for scope in module.naming([after for _, after in MODULE_HOOKS]):
        with evaluator.question(scope):
            yield from hooks.around_modules(evaluator.frame(scope))


def _intervals_in(frame: Frame) -> Iterator[Interval]:
    scope = frame.scope
    names_a_clock = partial(may_name_a_clock, scope.module.file)
    if isinstance(scope, ClassScope):
        yield from hooks.around_steps(scope, frame.evaluator)
    elif any(map(names_a_clock, _callees_and_managers(scope))):
        yield from _read_in(frame)
    if "timeit" in scope.module.file.source.code:
        yield from handed.under_timeit(frame)
    yield from handed.under_a_fixture(frame)
    for node in scope.index.calls:
        if node.args and may_read_clock_at(Ref(node, frame), node, is_in_helper=False):
            yield from wrappers.applied_by_hand(Ref(node, frame))
    for inner in scope.nested.values():
        for decorator in getattr(inner.node, "decorators", ()):
            if isinstance(inner, FunctionScope) and names_a_clock(code_of(decorator.decorator)):
                yield from wrappers.under_decorator(inner, Ref(decorator.decorator, frame))


def _read_in(frame: Frame) -> Iterator[Interval]:
    timeline = ClockTimeline(frame)
    timeline.build()
    found = list(intervals_of(timeline))
    yield from found
    if found and isinstance(frame.scope, FunctionScope):
        yield from handed.for_each_caller(frame.scope, frame.evaluator)
    # A benchmark function in another file is reported when either file is checked.
    calls = {each.stop.node: each.closing.ref.frame.scope for each in found if each.form is Form.CALL}
    for node, helper in calls.items():
        if isinstance(helper, FunctionScope) and helper.module is not frame.scope.module:
            yield from handed.for_each_caller(helper, frame.evaluator, only=node)


def _callees_and_managers(scope: Scope) -> Iterator[str]:
    callees = (call.func for call in scope.index.calls if type(call.func) is not cst.Call)
    yield from (f"{path_of(each) or code_of(each)}()" for each in callees)
    yield from (code_of(node.item) for node in scope.index.order if type(node) is cst.WithItem)
