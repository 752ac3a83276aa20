"""The calls and subscripts that run when something is called."""

from __future__ import annotations

from collections.abc import Iterator

import libcst as cst

from torchlint.analysis import limits
from torchlint.analysis.limits import LimitReached
from torchlint.analysis.values import calls, classes, conditions, containers
from torchlint.analysis.values.calls import Invocation
from torchlint.analysis.values.frames import Arguments, Frame, Ref
from torchlint.analysis.values.kinds import UNKNOWN, Function, Instance, Object, Partial, Symbol, Value, Values, of_kind
from torchlint.libraries.python import BUILTINS_WITH_CALLBACKS, RUNS_THROUGH
from torchlint.libraries.registry import known
from torchlint.source.nodes import last_name, path_of

_INDEXING: dict[type, str] = {cst.Subscript: "value", cst.For: "iter", cst.CompFor: "iter", cst.From: "item"}
"""Each with the field that holds its subject."""


def frames_for(callable_: Ref, argument_count: int = 1) -> list[Frame]:
    """The project functions that run when a library calls `callable_` with values of its own."""
    arguments = Arguments((callable_.holding(UNKNOWN),) * argument_count)
    invocations = calls.invoking(tuple(stages(callable_.values)), arguments, callable_)
    return [frame for each in invocations if (frame := calls.frame_of(each))]


def stages(values: Values, within: Values = ()) -> Iterator[Value]:
    """These callables, with each `Compose` replaced by what it holds."""
    for value in values:
        if (
            not isinstance(value, Object)
            or value in within
            or not (value.name in known.transform_containers or value.short_name == "Lambda")
        ):
            yield value
            continue
        for ref in value.arguments.positional or tuple(value.arguments)[:1]:
            held = (
                containers.elements(ref.values)
                if value.short_name != "Lambda" and not of_kind(ref.values, Object)
                else ref.values
            )
            yield from stages(held, (*within, value))


def reached(frames: list[Frame]) -> Iterator[Ref]:
    """Breadth first, so that a function's own operations come before its helpers'."""
    seen = set(frames)
    for _ in range(limits.SAMPLE_DEPTH):
        below = []
        for frame in frames:
            for ref in _operations(frame):
                yield ref
                below += [each for each in _entered(ref) if each not in seen]
                seen.update(below)
        frames = below
    if frames:
        raise LimitReached


def _operations(frame: Frame) -> Iterator[Ref]:
    index = frame.scope.index
    # What `__iter__` returns is run through.
    handed_on = index.returns if frame.scope.name == "__iter__" else ()
    for node in (*index.calls, *(each for each in index.order if type(each) in _INDEXING), *handed_on):
        ref = Ref(node, frame)
        is_handling_error = any(type(above) is cst.ExceptHandler for above in frame.scope.ancestors(node))
        if not is_handling_error and conditions.is_live(ref):
            yield ref


def subject(ref: Ref) -> Ref | None:
    """What a subscript indexes, or what is run through."""
    node = ref.node
    if type(node) is cst.Call:
        position = RUNS_THROUGH.get(last_name(node.func), len(node.args))
        is_builtin = type(node.func) is cst.Name or (path_of(node.func) or "").startswith("itertools.")
        return ref.at(node.args[position].value) if is_builtin and position < len(node.args) else None
    inner = getattr(node, _INDEXING.get(type(node), "value"))
    return ref.at(inner) if inner else None


def indexed(ref: Ref) -> Values:
    found = subject(ref)
    return found.values if found else ()


def _entered(ref: Ref) -> Iterator[Frame]:
    for owner in of_kind(indexed(ref), Instance):
        for name in ("__getitem__",) if type(ref.node) is cst.Subscript else ("__iter__", "__next__"):
            method = classes.method(owner, name)
            is_running = (
                method is not None and method.scope is ref.frame.scope and method.receiver == ref.frame.receiver
            )
            if method and not (is_running and name == "__iter__"):
                yield from filter(None, [ref.evaluator.enter(method, Arguments((ref.holding(UNKNOWN),)), ref)])
    if type(ref.node) is not cst.Call:
        return
    for callee, arguments, _ in calls.invocations(ref):
        for each in calls.invoking(tuple(stages((callee,))), arguments, ref):
            if frame := calls.frame_of(each):
                yield frame
        if isinstance(callee, Symbol) and _may_call_back(callee):
            yield from _callbacks(Invocation(callee, arguments, ref))


def _may_call_back(callee: Symbol) -> bool:
    package, _, name = callee.name.rpartition(".")
    if package == "builtins":
        return name in BUILTINS_WITH_CALLBACKS
    return "partial" not in callee.name and name[0].islower()


def _callbacks(invocation: Invocation) -> Iterator[Frame]:
    """A function handed to `map` or `tree_map` runs too."""
    for argument in invocation.arguments:
        if isinstance(argument.node, (cst.Name, cst.Attribute, cst.Lambda)):
            functions = tuple(value for value in argument.values if isinstance(value, (Function, Partial)))
            yield from frames_for(argument.holding(functions))


def way_to(ref: Ref, roots: list[Frame]) -> Iterator[Ref]:
    """`ref`, then each call that led to it from one of `roots`."""
    yield ref
    while ref.frame not in roots and ref.frame.call is not None:
        ref = ref.frame.call
        yield ref
