"""Timers that wrap a function or an iterator."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import libcst as cst

from torchlint.analysis.semantic.scopes import FunctionScope, Scope
from torchlint.analysis.timing.clock_names import may_be_timed
from torchlint.analysis.timing.intervals import Interval, intervals_of
from torchlint.analysis.timing.readings import ClockTimeline, is_helper
from torchlint.analysis.values import calls, classes
from torchlint.analysis.values.frames import Arguments, Ref
from torchlint.analysis.values.kinds import (
    Function,
    Instance,
    Values,
    of_kind,
    union,
)


def under_decorator(scope: FunctionScope, decorator: Ref) -> Iterator[Interval]:
    function: Values = (Function(scope, decorator.frame),)
    anything = Arguments(is_open=True)
    timeline = ClockTimeline(decorator.frame)
    applied = list(calls.invoking(decorator.values, Arguments((decorator.holding(function),)), decorator))
    wrappers = of_kind(union(map(calls.result_of, applied)), Function)
    if len(wrappers) == 1 and (frame := decorator.evaluator.enter(wrappers[0], anything, decorator)):
        timeline.splice(frame, decorator, None)
    else:  # a context manager can be used as a decorator too
        timeline.managed(
            decorator, lambda: timeline.as_helper(decorator, lambda: timeline.calling(function, anything, decorator))
        )
    timeline.finish()
    yield from intervals_of(timeline)


def _may_be_a_wrapper(inner: Scope) -> bool:
    """It may read a clock, and the function around it does more with it than call it."""
    if not may_be_timed(inner.module.file, inner.code) or inner.parent is None:
        return False
    index = inner.parent.index
    uses = (index.parents[each] for each in index.names.get(inner.name, ()))
    return type(inner.node) is not cst.FunctionDef or any(type(each) is not cst.Call for each in uses)


def applied_by_hand(call: Ref) -> Iterator[Interval]:
    """`step = timed(step)`, `Timed(outputs)` and `for batch in timed(loader)`."""
    evaluator, above = call.evaluator, next(call.frame.scope.ancestors(call.node), None)
    frames = calls.entered(call) if type(above) not in (cst.Decorator, cst.WithItem) else []
    if len(frames) != 1:
        return
    timeline, scope = ClockTimeline(call.frame), frames[0].scope
    if scope.index.yields:
        if not is_helper(frames[0]):
            return
        body = above.body if type(above) is cst.For and above.iter is call.node else None
        timeline.around_generator(frames[0], call, lambda: timeline.block(call.at(body)) if body else None)
    else:
        values = call.values if scope.name == "__init__" or any(map(_may_be_a_wrapper, scope.nested.values())) else ()
        wrappers = [each for each in of_kind(values, Function) if each.scope.parent is scope]
        wrappers += filter(None, (classes.method(each, "__next__") for each in of_kind(values, Instance)))
        frame = evaluator.enter(wrappers[0], Arguments(is_open=True), call) if len(wrappers) == 1 else None
        if frame is None or not is_helper(frame):
            return
        timeline.splice(frame, call, (call.frame, call.node))
    timeline.finish()
    yield from (
        replace(each, is_wrapper=True)
        for each in intervals_of(timeline)
        if each.opening.use == each.closing.use == call
    )
