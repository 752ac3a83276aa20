"""Every timer in a file: clock reads, helpers, decorators, callback hooks and `timeit`."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator
from functools import partial

import libcst as cst

from torchlint.analysis import limits
from torchlint.analysis.semantic.scopes import ClassScope, FunctionScope, ModuleScope, Scope
from torchlint.analysis.semantic.testing import holds_tests
from torchlint.analysis.timing import call_effects, figures
from torchlint.analysis.timing.clock_names import clock_pattern, may_be_timed
from torchlint.analysis.timing.events import Event, Launch, Work
from torchlint.analysis.timing.intervals import Interval, intervals_of
from torchlint.analysis.timing.magics import under_magics
from torchlint.analysis.timing.readings import ClockTimeline
from torchlint.analysis.values import calls, classes, containers
from torchlint.analysis.values.calls import Invocation
from torchlint.analysis.values.frames import Arguments, Evaluator, Frame, Ref
from torchlint.analysis.values.kinds import (
    CPU,
    GPU,
    SOMEWHERE,
    Class,
    Device,
    Function,
    Instance,
    Method,
    Object,
    Place,
    Values,
    of_kind,
    strongest,
    union,
)
from torchlint.libraries.python import TIMEIT_FUNCTIONS, TIMEIT_METHODS
from torchlint.libraries.registry import known
from torchlint.source.nodes import code_of, last_name


def find_intervals(module: ModuleScope, evaluator: Evaluator) -> Iterator[Interval]:
    for scope in module.naming(["pass"]) if module.file.source.timing_magics else ():
        with evaluator.question(scope):
            yield from under_magics(evaluator.frame(scope)) if not isinstance(scope, ClassScope) else ()
    for scope in module.search(partial(may_be_timed, module.file)):
        with evaluator.question(scope):
            yield from _intervals_in(evaluator.frame(scope))


def _intervals_in(frame: Frame) -> Iterator[Interval]:
    scope = frame.scope
    pattern = clock_pattern(scope.module.file)
    if isinstance(scope, ClassScope):
        yield from _between_hooks(scope, frame.evaluator)
    elif any(pattern.search(code_of(node)) for node in _callees_and_managers(scope)):
        timeline = ClockTimeline(frame)
        timeline.build()
        yield from intervals_of(timeline)
    if "timeit" in scope.module.file.source.code:
        yield from _under_timeit(frame)
    for inner in scope.nested.values():
        for decorator in getattr(inner.node, "decorators", ()):
            if isinstance(inner, FunctionScope) and pattern.search(code_of(decorator.decorator)):
                yield from _under_decorator(inner, Ref(decorator.decorator, frame))


def _callees_and_managers(scope: Scope) -> Iterator[cst.CSTNode]:
    yield from (cst.Call(call.func) for call in scope.index.calls if not isinstance(call.func, cst.Call))
    yield from (node.item for node in scope.index.order if type(node) is cst.WithItem)


def _calling(timeline: ClockTimeline, callees: Values, arguments: Arguments, at: Ref) -> None:
    invocations = list(calls.invoking(callees, arguments, at))
    timeline.add(at, lambda: [event for each in invocations for event in call_effects.of_invocation(each)])


def _under_decorator(scope: FunctionScope, decorator: Ref) -> Iterator[Interval]:
    function: Values = (Function(scope, decorator.frame),)
    anything = Arguments(is_open=True)
    timeline = ClockTimeline(decorator.frame)
    applied = list(calls.invoking(decorator.values, Arguments((decorator.holding(function),)), decorator))
    wrappers = of_kind(union(map(calls.result_of, applied)), Function)
    if len(wrappers) == 1 and (frame := decorator.evaluator.enter(wrappers[0], anything, decorator)):
        timeline.splice(frame, decorator, None)
    else:  # a context manager can be used as a decorator too
        timeline.managed(
            decorator, lambda: timeline.as_helper(decorator, lambda: _calling(timeline, function, anything, decorator))
        )
    timeline.finish()
    yield from intervals_of(timeline)


def _between_hooks(scope: ClassScope, evaluator: Evaluator) -> Iterator[Interval]:
    for opening, closing in known.step_hooks:
        if opening not in scope.methods or closing not in scope.methods:
            continue
        instance = Instance(Class(scope, evaluator.frame(scope.parent)), None, None, SOMEWHERE)
        if not known.hook_owners.has_any(classes.library_bases(instance.cls)):
            continue
        first, second = (evaluator.frame(scope.methods[name]) for name in (opening, closing))
        hook = Ref(cst.ensure_type(first.scope.node, cst.FunctionDef).name, evaluator.frame(scope))
        timeline = ClockTimeline(evaluator.frame(scope))
        timeline.splice(first, None, (scope,))
        timeline.add(hook, partial(_framework_step, hook))
        timeline.splice(second, None, (scope,))
        timeline.finish()
        yield from (each for each in intervals_of(timeline) if each.opening.ref.frame is not each.closing.ref.frame)


def _framework_step(hook: Ref) -> list[Event]:
    return [Launch(hook, _trainer_device(hook.frame.scope.module, hook.evaluator), Work.STEP)]


def _trainer_device(module: ModuleScope, evaluator: Evaluator) -> Device:
    """A trainer takes the GPU unless it is told not to."""
    project = evaluator.project
    users = [each for each in project.importers_naming(module.file.path, "Trainer") if not holds_tests(project, each)]
    found = []
    for home in dict.fromkeys([module, *filter(None, map(project.scope, users[: limits.CALLER_FILES]))]):
        for call in home.calls_named({"Trainer"}):
            chosen = calls.arguments_of(Ref(call.node, evaluator.frame(call.scope))).get("accelerator")
            found.append(CPU if chosen and chosen.constant in ("cpu", "tpu", "mps") else GPU)
    return strongest(found) or Device(Place.LIKELY)


def _under_timeit(frame: Frame) -> Iterator[Interval]:
    for node in frame.scope.index.calls:
        call = Ref(node, frame)
        is_named = last_name(node.func) in TIMEIT_METHODS or isinstance(node.func, cst.Name)
        for invocation in calls.invocations(call) if is_named and _may_be_timeit(call, node) else ():
            arguments = _timeit_arguments(invocation)
            work = _timed_work(arguments, call) if arguments else None
            if work and (uses := figures.uses(call)):
                timeline = ClockTimeline(frame)
                timeline.as_helper(call, partial(_timing, timeline, work, call))
                yield Interval(timeline, timeline.steps[1], timeline.steps[-1], uses)


def _may_be_timeit(call: Ref, node: cst.Call) -> bool:
    name = last_name(node.func)
    return name in TIMEIT_METHODS or any(
        each.alias == name and each.module == "timeit" for each in call.frame.scope.module.file.outline.imports
    )


def _timing(timeline: ClockTimeline, work: tuple[Values, Arguments], call: Ref) -> None:
    timeline.add(call)
    _calling(timeline, *work, call)
    timeline.add(call)


def _timeit_arguments(invocation: Invocation) -> Arguments | None:
    callee = invocation.callee
    if isinstance(callee, Method) and isinstance(callee.receiver, Object) and callee.receiver.name == "timeit.Timer":
        return callee.receiver.arguments
    return invocation.arguments if getattr(callee, "name", "") in TIMEIT_FUNCTIONS else None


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
