"""Which stream is current at a step, and which streams an expression may be."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

import libcst as cst

from torchlint.analysis.execution import queue
from torchlint.analysis.execution.events import Enter
from torchlint.analysis.execution.timeline import Step, timeline_of
from torchlint.analysis.queries import Queries, query
from torchlint.analysis.semantic.scopes import FunctionScope, Scope
from torchlint.analysis.values import callers, calls
from torchlint.analysis.values.frames import Frame, Ref
from torchlint.analysis.values.kinds import Class, Function, Object, Sequence, Value
from torchlint.libraries import cuda_streams as facts
from torchlint.libraries.registry import known
from torchlint.source.nodes import code_of, last_name, literal, sole_index


class Stream(NamedTuple):
    maker: Ref | None
    """The call that makes it, and maybe others too. None for the default stream."""
    item: tuple[str, int] | None = None
    """The list that it is taken from, and its position there."""

    def may_be(self, other: Stream) -> bool:
        if self.maker is None or other.maker is None:
            return self.maker is other.maker
        are_neighbours = self.item and other.item and self.item[0] == other.item[0] and self.item != other.item
        return self.maker.node is other.maker.node and not are_neighbours


Streams = frozenset[Stream | None]
"""Alternatives. None is one that can't be resolved."""
DEFAULT: Streams = frozenset({Stream(None)})
UNRESOLVED: Streams = frozenset({None})
_NOTHING: Streams = frozenset()


def are_apart(some: Streams, others: Streams) -> bool:
    pairs = [(one, other) for one in some for other in others]
    return bool(pairs) and all(one and other and not one.may_be(other) for one, other in pairs)


def _either(alternatives: Iterable[Streams]) -> Streams:
    return _NOTHING.union(*alternatives)


class Run(NamedTuple):
    """A frame, and the call that it runs for. Frames are shared between calls on different streams."""

    frame: Frame
    caller: tuple[Run, Step] | None = None
    """With none, any of the project's callers."""

    @property
    def evaluator(self) -> Queries:
        return self.frame.evaluator

    def outwards(self) -> Iterator[Run]:
        yield self
        yield from self.caller[0].outwards() if self.caller else ()

    def steps_up_from(self, step: Step) -> list[Step]:
        """One of its steps, then the call that led to it, and so on."""
        return [step, *(each.caller[1] for each in self.outwards() if each.caller)]


@query(on_cycle=_NOTHING)
def current(run: Run, step: Step) -> Streams:
    """The stream that a step's work goes to."""
    manager = switch_around(step.ref)
    found, seen, pending = [], {step}, [step]
    while pending:
        later = pending.pop()
        if not later.before:
            found.append(_inherited(run))
        for earlier in (each for each in later.before if each not in seen):
            seen.add(earlier)
            if manager and manager not in managers_around(earlier.ref):
                found.append(_entered(run, manager))
            # Leaving a `with` undoes whatever was set inside it.
            elif switch_around(earlier.ref) == manager and (chosen := _set_by(run, earlier)):
                found.append(chosen)
            else:
                pending.append(earlier)
    return _either(found)


def named_by(run: Run, ref: Ref) -> Streams:
    return _either(_as_stream(run, ref, value) for value in ref.values) or UNRESOLVED


def is_stream(value: Value) -> bool:
    kinds = (facts.STREAM_CLASSES, facts.CURRENT_STREAM, facts.DEFAULT_STREAM, facts.OTHER_SWITCHES)
    return isinstance(value, Object) and any(value.name in each for each in kinds)


def _as_stream(run: Run, ref: Ref, value: Value) -> Streams:
    if not isinstance(value, Object) or value.call is None:
        return UNRESOLVED
    if value.name in facts.CURRENT_STREAM:
        return _current_at(run, value.call)
    if value.name in facts.DEFAULT_STREAM:
        return DEFAULT
    given = value.arguments
    is_new = not given.is_open and all(name in facts.NEW_STREAM_PARAMETERS for name, _ in given.keywords)
    if value.name in facts.STREAM_CLASSES and is_new:
        return frozenset({Stream(value.call, _item(ref, value.call))})
    return UNRESOLVED


def _item(ref: Ref, maker: Ref) -> tuple[str, int] | None:
    """`[Stream() for ...]` has another stream at each position."""
    if type(ref.node) is not cst.Subscript or type(maker.frame.scope.index.parents.get(maker.node)) is not cst.ListComp:
        return None
    position = literal(index) if (index := sole_index(ref.node)) else None
    return (code_of(ref.node.value), position) if isinstance(position, int) and position >= 0 else None


def _current_at(run: Run, call: Ref) -> Streams:
    asking = next((each for each in run.outwards() if each.frame is call.frame), None)
    # A helper's frame may stand for several calls, but a constructor's belongs to one instance.
    if asking is None and call.frame.call is not None and call.frame.scope.name != "__init__":
        return UNRESOLVED
    step = step_of(call)
    return current(asking or Run(call.frame), step) if step else UNRESOLVED


def step_of(ref: Ref) -> Step | None:
    timeline = timeline_of(ref.frame)
    return next((step for step in timeline.steps if step.ref.node is ref.node), None) if timeline else None


@query(on_cycle=())
def managers_around(ref: Ref) -> tuple[Ref, ...]:
    """Those of the `with` statements whose body holds `ref`, innermost first."""
    pairs = pairwise((ref.node, *ref.frame.scope.ancestors(ref.node)))
    statements = (parent for child, parent in pairs if type(parent) is cst.With and child is parent.body)
    return tuple(ref.at(each.item) for statement in statements for each in reversed(statement.items))


def switch_around(ref: Ref) -> Ref | None:
    """The innermost manager that may change the stream."""
    return next(filter(may_switch, managers_around(ref)), None)


@query(on_cycle=True)
def may_switch(manager: Ref) -> bool:
    return not manager.values or not all(map(_keeps_the_stream, manager.values))


def _keeps_the_stream(manager: Value) -> bool:
    if isinstance(manager, Object):
        return is_from_a_known_package(manager.name) and not _is_stream_manager(manager)
    if isinstance(manager, Sequence) and isinstance(manager.producer, Frame):
        frame = manager.producer
        around = (switch_around(Ref(each, frame)) for each in frame.scope.index.yields)
        timeline = timeline_of(frame)
        calls_one = timeline is None or any(_calls_a_setter(step.ref, step) for step in timeline.steps)
        return not any(around) and not setters_in(frame.scope) and not calls_one
    return False


def _is_stream_manager(value: Value) -> bool:
    return is_stream(value) or (isinstance(value, Object) and value.name in facts.STREAM_MANAGERS)


def is_from_a_known_package(name: str) -> bool:
    package = name.partition(".")[0]
    return package in known.packages or package in sys.stdlib_module_names


def setters_in(scope: Scope) -> list[cst.Call]:
    names = facts.STREAM_SETTERS.endings | facts.ENTERING_METHODS
    return [each for each in scope.index.calls if scope.module.imported_name(each.func) in names]


def changes_streams(frame: Frame) -> bool:
    """Whether the frame's own code may make another stream current."""
    items = (Ref(node.item, frame) for node in frame.scope.index.order if type(node) is cst.WithItem)
    return bool(setters_in(frame.scope)) or any(map(may_switch, items))


def _entered(run: Run, manager: Ref) -> Streams:
    def chosen_by(value: Value) -> Streams:
        if isinstance(value, Object) and value.name in facts.STREAM_MANAGERS and value.arguments.first:
            return named_by(run, value.arguments.first)
        if isinstance(value, Sequence) and isinstance(frame := value.producer, Frame):
            yields, call = frame.scope.index.yields, step_of(manager)
            inner = switch_around(Ref(yields[0], frame)) if len(yields) == 1 else None
            if call and inner and not setters_in(frame.scope) and all(e.frame is not frame for e in run.outwards()):
                return _entered(Run(frame, (run, call)), inner)
        return _as_stream(run, manager, value)

    return _either(map(chosen_by, manager.values)) or UNRESOLVED


def _set_by(run: Run, step: Step) -> Streams:
    """The stream that a step leaves current, if it changes that."""
    ref = step.ref
    if type(ref.node) is cst.Call and ref.node in setters_in(ref.frame.scope):
        given = calls.arguments_of(ref).first
        if given and last_name(ref.node) not in facts.ENTERING_METHODS:
            return named_by(run, given) if facts.STREAM_SETTERS.has_any(calls.library_names(ref)) else UNRESOLVED
        return UNRESOLVED
    return UNRESOLVED if _calls_a_setter(ref, step) else _NOTHING


@query(on_cycle=False)
def _calls_a_setter(ref: Ref, step: Step) -> bool:
    entered = (each for each in queue.all_events([step], into_models=False) if isinstance(each, Enter))
    return any(_leaves_a_stream_set(each.frame) for each in entered)


def _leaves_a_stream_set(frame: Frame) -> bool:
    """Whether it sets a stream, and doesn't end by going back to the default one or to one that it asked for."""
    setters = setters_in(frame.scope)
    given = calls.arguments_of(Ref(setters[-1], frame)).first if setters else None
    if given is None:
        return bool(setters)
    every = frame.scope.index.calls
    earlier = every[: every.index(setters[0])]

    def is_the_former(stream: Value) -> bool:
        if not isinstance(stream, Object) or stream.call is None:
            return False
        was_current = stream.name in facts.CURRENT_STREAM and stream.call.node in earlier
        return was_current or stream.name in facts.DEFAULT_STREAM

    return not all(map(is_the_former, given.values))


def _inherited(run: Run) -> Streams:
    if is_wrapped(run.frame):
        return UNRESOLVED
    if run.caller:
        return current(*run.caller)
    frame, scope = run.frame, run.frame.scope
    if not isinstance(scope, FunctionScope):
        return DEFAULT
    found = callers.Callers([frame]) if frame.call else callers.search(frame)
    if not found.are_all or _is_handed_over_on_a_stream(frame, scope):
        return UNRESOLVED
    steps = [step_of(each.call) if each.call else None for each in found.frames]
    return _either(current(Run(step.ref.frame), step) if step else UNRESOLVED for step in steps) if steps else DEFAULT


def _is_handed_over_on_a_stream(frame: Frame, scope: FunctionScope) -> bool:
    """A callback has no callers to ask, so the code that mentions it must leave the stream alone."""
    if isinstance(scope.node, cst.Lambda):
        return frame.parent is None or changes_streams(frame.parent)
    for user in scope.module.naming([scope.name]):
        index = user.index
        mentions = (each for each in index.order if type(each) in (cst.Name, cst.Attribute))
        passed = (each for each in mentions if last_name(each) == scope.name and type(index.parents[each]) is cst.Arg)
        if any(passed) and changes_streams(frame.evaluator.frame(user)):
            return True
    return False


def is_wrapped(frame: Frame) -> bool:
    """Whether it has a decorator of the project's, which may run the function on a stream, or wait after it."""
    nodes = (each.decorator for each in getattr(frame.scope.node, "decorators", ()))
    names = (node.func if type(node) is cst.Call else node for node in nodes)
    decorators = (value for node in names for value in (frame.parent.values(node) if frame.parent else ()))
    return any(isinstance(each, (Function, Class)) for each in decorators)


def may_be_left_current(run: Run, streams: Streams) -> bool:
    """Whether code that no call leads to, such as a set-up method, may have set one of these for good."""
    frame = run.frame
    older = frozenset(each for each in streams if each and each.maker and each.maker.frame.scope is not frame.scope)
    modules = {frame.scope.module, *(each.maker.frame.scope.module for each in older if each.maker)} if older else ()
    scopes = (each for module in modules for each in module.naming(module.file.spellings(facts.STREAM_SETTERS.endings)))
    others = (frame.evaluator.frame(each) for each in scopes if each is not frame.scope)
    setters = (Ref(call, each) for each in filter(_leaves_a_stream_set, others) for call in setters_in(each.scope))
    given = (calls.arguments_of(each).first for each in setters)
    return not all(each and are_apart(named_by(Run(each.frame), each), older) for each in given)
