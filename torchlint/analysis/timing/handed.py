"""Timers that are handed their work: `timeit`, a test's fixture, a benchmark function."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import libcst as cst

from torchlint.analysis.semantic.scopes import FunctionScope
from torchlint.analysis.timing import figures
from torchlint.analysis.timing.intervals import Interval, handing_frame, intervals_of
from torchlint.analysis.timing.readings import ClockTimeline
from torchlint.analysis.values import callers, calls, containers
from torchlint.analysis.values.calls import Invocation
from torchlint.analysis.values.frames import Arguments, Evaluator, Frame, Ref
from torchlint.analysis.values.kinds import (
    Function,
    Method,
    Object,
    Symbol,
    Values,
)
from torchlint.libraries.python import TIMEIT_FUNCTIONS, TIMEIT_METHODS
from torchlint.libraries.registry import known
from torchlint.source.nodes import last_name, path_of


def under_timeit(frame: Frame) -> Iterator[Interval]:
    aliases = {each.alias for each in frame.scope.module.file.outline.imports if each.module == "timeit"}
    for node in frame.scope.index.calls_named({*TIMEIT_METHODS, *aliases}):
        call = Ref(node, frame)
        is_named = last_name(node.func) in TIMEIT_METHODS or isinstance(node.func, cst.Name)
        for invocation in calls.invocations(call) if is_named else ():
            arguments = _timeit_arguments(invocation)
            work = _timed_work(arguments, call) if arguments else None
            if work and (uses := figures.uses(call)):
                timeline = ClockTimeline(frame)
                timeline.as_helper(call, partial(_timing, timeline, work, call))
                yield Interval(timeline, timeline.steps[1], timeline.steps[-1], uses)


def _timing(timeline: ClockTimeline, work: tuple[Values, Arguments], call: Ref) -> None:
    timeline.add(call)
    timeline.calling(*work, call)
    timeline.add(call)


def _timeit_arguments(invocation: Invocation) -> Arguments | None:
    callee = invocation.callee
    if isinstance(callee, Method) and isinstance(callee.receiver, Object) and callee.receiver.name == "timeit.Timer":
        return callee.receiver.arguments
    return invocation.arguments if isinstance(callee, Symbol) and callee.name in TIMEIT_FUNCTIONS else None


def _timed_work(arguments: Arguments, call: Ref) -> tuple[Values, Arguments] | None:
    statement, setup, namespace = arguments.get("stmt", 0), arguments.get("setup", 1), arguments.get("globals")
    if statement is None or not isinstance(statement.constant, str):
        return (statement.values, Arguments()) if statement else None
    # Code in a string is read as the body of a function that takes the names it is given.
    entries = containers.as_mapping(namespace).entries if namespace else ()
    given = tuple((key, ref) for key, ref in entries if isinstance(key, str) and key.isidentifier())
    lines = textwrap.dedent(setup.constant).splitlines() if setup and isinstance(setup.constant, str) else []
    prelude = "\n".join(line for line in lines if "__main__" not in line)
    inner = f"def timed():\n{textwrap.indent(textwrap.dedent(statement.constant), ' ')}\nreturn timed"
    body = textwrap.indent(f"{prelude}\n{inner}", " ")
    try:
        node = cst.parse_statement(f"def set_up({', '.join(key for key, _ in given)}):\n{body}\n")
    except (cst.ParserSyntaxError, cst.CSTValidationError):
        return None
    set_up = Function(
        FunctionScope(cst.ensure_type(node, cst.FunctionDef), call.frame.scope, is_quoted=True), call.frame
    )
    return calls.result_of(Invocation(set_up, Arguments((), given), call)), Arguments()


def under_a_fixture(frame: Frame) -> Iterator[Interval]:
    """`benchmark(step, *arguments)` and `benchmark.pedantic(step)`, in a test."""
    scope = frame.scope
    fixtures = (
        known.benchmark_fixtures.intersection(getattr(scope, "parameters", ()))
        if scope.name.startswith("test_")
        else ()
    )
    for node in scope.index.calls if fixtures else ():
        call, spelled = Ref(node, frame), (path_of(node.func) or "").removesuffix(".pedantic")
        arguments = calls.arguments_of(call) if spelled in fixtures else Arguments()
        if arguments.positional:
            rest = (
                calls.spread(arguments.get("args"))
                if last_name(node) == "pedantic"
                else replace(arguments, positional=arguments.positional[1:])
            )
            timeline = ClockTimeline(frame)
            timeline.as_helper(call, partial(_timing, timeline, (arguments.positional[0].values, rest), call))
            yield Interval(timeline, timeline.steps[1], timeline.steps[-1], [call])


def for_each_caller(
    function: FunctionScope, evaluator: Evaluator, only: cst.CSTNode | None = None
) -> Iterator[Interval]:
    """The timers of a function that calls what it is handed, since one caller's step may wait and another's not."""
    handed = [call for call in function.index.calls if path_of(call.func) in function.parameters]
    for frame in callers.frames_of(function, evaluator) if handed else ():
        is_wanted = only is None or (frame.call is not None and frame.call.node is only)
        if is_wanted and any(handing_frame(Ref(call, frame)) for call in handed):
            timeline = ClockTimeline(frame)
            timeline.build()
            yield from intervals_of(timeline)
