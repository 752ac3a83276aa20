"""What iterating over an expression draws from, through generators, progress bars and other wrappers."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import libcst as cst

from torchlint.analysis.execution.repetition import loops_around
from torchlint.analysis.loading.loaders import loader_of
from torchlint.analysis.queries import query
from torchlint.analysis.values import calls, classes, conditions, summaries
from torchlint.analysis.values.frames import Arguments, Frame, Ref
from torchlint.analysis.values.kinds import Instance, Object, Sequence, Value, is_unknown
from torchlint.libraries.registry import known
from torchlint.source.nodes import last_name, method_call


class Feed(NamedTuple):
    value: Value
    source: Ref
    """The expression that has this value, perhaps among others."""
    restarted_by: Ref | None = None
    """A wrapper's loop that goes through it again and again."""


@query(on_cycle=[])
def feeds_of(ref: Ref) -> list[Feed]:
    """Its own values, then all that they wrap. The search ends at a loader."""
    found = [Feed(value, ref) for value in ref.values]
    wrapped = [each for value in ref.values if not loader_of(value) for each in _wrapped_by(value, ref)]
    if type(ref.node) is cst.Call and ref.known is None and is_unknown(ref.values) and not calls.entered(ref):
        wrapped += [(each, None) for each in _handed_on(last_name(ref.node), calls.arguments_of(ref))]
    for inner, loop in wrapped:
        found += [each._replace(restarted_by=each.restarted_by or loop) for each in feeds_of(inner)]
    return found


def _wrapped_by(value: Value, at: Ref) -> Iterator[tuple[Ref, Ref | None]]:
    if isinstance(value, Object) and not value.is_network and value.name not in known.ranges:
        yield from ((each, None) for each in _handed_on(value.short_name, value.arguments))
    elif isinstance(value, Sequence) and isinstance(value.producer, Frame):
        yield from _opened_in(value.producer)
    elif isinstance(value, Instance):
        method = classes.method(value, "__iter__")
        frame = summaries.frame_for(method, Arguments(), at) if method else None
        if frame is None or frame.scope.calls_any({"super"}):
            yield from ((each, None) for each in _handed_on("", classes.library_base_arguments(value) or Arguments()))
        elif frame.scope.index.yields:
            yield from _opened_in(frame)
        else:
            yield from ((Ref(each.value, frame), None) for each in frame.scope.index.returns if each.value)
            yield from (each for body in (frame, *classes.constructor_frames(value)) for each in _opened_in(body))


def _handed_on(callee: str, arguments: Arguments) -> list[Ref]:
    """What code that is out of sight may go through. One that prepares a loader also replaces its sampler."""
    if callee in known.preparing_methods:
        return []
    return list(arguments.positional if callee in known.joiners.endings else filter(None, [arguments.first]))


def _opened_in(frame: Frame) -> Iterator[tuple[Ref, Ref | None]]:
    """What a wrapper's code starts to go through, each with the loop that makes it start again."""
    scope = frame.scope
    opened = [operand(Ref(each, frame), "iter") for each in scope.index.calls_named(("iter", "__iter__"))]
    for node in scope.index.yields:
        opened += [Ref(node.value.item, frame)] if isinstance(node.value, cst.From) else []
        opened += [Ref(each.iter, frame) for each in loops_around(Ref(node, frame)) if type(each) is cst.For]
    for each in filter(conditions.is_live, dict.fromkeys(filter(None, opened))):
        loop = next(loops_around(each), None)
        is_endless = isinstance(loop, cst.While) or (loop is not None and _counts(each.at(loop.iter)))
        yield each, each.at(loop) if loop and is_endless else None


def _counts(over: Ref) -> bool:
    return any(isinstance(each, Object) and each.name in known.ranges | known.counters for each in over.values)


def operand(call: Ref, builtin: str) -> Ref | None:
    """`x` in `next(x)`, `x.next()` or `x.__next__()`, and likewise for `iter`."""
    node, method = call.node, method_call(call.node)
    if method is not None:
        return call.at(method[0]) if method[1].strip("_") == builtin else None
    if type(node) is not cst.Call or last_name(node.func) != builtin or not node.args:
        return None
    return call.at(node.args[0].value) if len(node.args) == 1 or builtin == "next" else None
