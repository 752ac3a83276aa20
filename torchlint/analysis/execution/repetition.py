"""Whether code runs on every step of a training or inference loop, rather than once or once an epoch."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain, pairwise
from typing import NamedTuple

import libcst as cst

from torchlint.analysis import limits
from torchlint.analysis.execution import queue
from torchlint.analysis.execution.events import Launch, Work
from torchlint.analysis.execution.regularity import is_occasional
from torchlint.analysis.execution.timeline import Loop, Step, Timeline, timeline_of
from torchlint.analysis.semantic import hints
from torchlint.analysis.semantic.scopes import FunctionScope, Scope, Site
from torchlint.analysis.semantic.unused import is_never_used
from torchlint.analysis.values import callers, calls, conditions, names
from torchlint.analysis.values.classes import is_network
from torchlint.analysis.values.conditions import Guard
from torchlint.analysis.values.frames import Frame, Ref
from torchlint.analysis.values.kinds import Instance, Sequence, of_kind
from torchlint.libraries.registry import known
from torchlint.libraries.tensors import SHAPE_FACTORIES
from torchlint.source.nodes import COMPREHENSIONS, always_jumps, code_of, last_name, path_of, statements, walk, words_in

_STEPS_OF_A_SELF_TEST = 10


class Repetition(NamedTuple):
    cause: Site
    """The loop's header, or the name of a method that is called for each batch."""
    loop: Ref | None = None
    is_training: bool = False
    is_over_batches: bool = False
    method: Frame | None = None
    """Where there is no loop."""

    @property
    def description(self) -> str:
        return "this loop repeats it" if self.loop else "this runs for every batch"


def repetition_of(ref: Ref, *, always: bool, only_hot: bool = False) -> Repetition | None:
    """What repeats this code on every step, if anything does.

    With `always`, it must run on each of them; without, it may be one of the step's regular branches.
    With `only_hot`, a module's self-test doesn't count, nor an unused model, nor preparing many calls of one model.
    """
    return _repetition_of(ref, always, only_hot, depth=0)


def _repetition_of(ref: Ref, always: bool, only_hot: bool, depth: int) -> Repetition | None:
    scope = ref.frame.scope
    if any(type(above) is cst.ExceptHandler for above in scope.ancestors(ref.node)) or not conditions.is_live(ref):
        return None
    if only_hot and _is_in_an_unused_model(scope):
        return None
    for node in loops_around(ref):
        if (
            not _is_regular(ref, node, always)
            or _builds_a_model(ref.at(node))
            or _searches_for_a_size(ref.at(node))
            or (only_hot and is_a_self_test(ref.at(node)))
        ):
            return None
        if _plainly_trains(ref.at(node)):
            return Repetition(header_of(ref.at(node)).site, ref.at(node), is_training=True)
        timeline = timeline_of(ref.frame)
        loop = next((each for each in timeline.loops if each.ref.node is node), None) if timeline else None
        if timeline is None or loop is None:
            return None
        if found := _as_steps(loop, timeline):
            is_a_step = found.is_training or found.is_over_batches
            return None if only_hot and not is_a_step and _holds_repeated_calls(loop, timeline) else found
        if _holds_an_epoch(loop, timeline):
            return None
    if not isinstance(scope, FunctionScope) or not _is_regular(ref, scope.body, always):
        return None
    if scope.owner and scope.name in known.step_methods and isinstance(scope.node, cst.FunctionDef):
        cause = Site(scope.node.name, scope.parent)
        return Repetition(cause, None, "train" in scope.name, scope.name != "forward", ref.frame)
    if depth >= limits.CALLERS_UP or scope.name == "__init__" or any("cache" in name for name in scope.decorator_names):
        return None
    calls = (frame.call for frame in callers.frames_of(scope, ref.evaluator) if frame.call)
    found = next(filter(None, (_repetition_of(call, always, only_hot, depth + 1) for call in calls)), None)
    own = timeline_of(ref.frame) if found and only_hot else None
    return None if own and any(repeats_a_model(each, own) for each in own.loops) else found


def _is_in_an_unused_model(scope: Scope) -> bool:
    owner = scope.owner if isinstance(scope, FunctionScope) else None
    return owner is not None and not known.step_methods.isdisjoint(owner.methods) and is_never_used(owner)


def is_in_any_loop(ref: Ref, depth: int = 0) -> bool:
    """Whatever the loop does, and also by way of a caller or a framework."""
    scope = ref.frame.scope
    if any(type(each) in COMPREHENSIONS for each in scope.ancestors(ref.node)) or any(loops_around(ref)):
        return True
    if not isinstance(scope, FunctionScope):
        return False
    if scope.owner and scope.name in known.step_methods | {"__call__", "__next__"}:
        return True
    frames = callers.frames_of(scope, ref.evaluator) if depth < limits.CALLERS_UP else []
    return any(is_in_any_loop(each.call, depth + 1) for each in frames if each.call)


def loops_around(ref: Ref) -> Iterator[cst.For | cst.While]:
    """The loops whose body holds `ref`, innermost first."""
    for child, parent in pairwise((ref.node, *ref.frame.scope.ancestors(ref.node))):
        if isinstance(parent, (cst.For, cst.While)) and child is parent.body:
            yield parent


def is_within(ref: Ref, outer: cst.CSTNode) -> bool:
    return ref.node is outer or outer in ref.frame.scope.ancestors(ref.node)


def is_rebound_in(ref: Ref, loop: cst.CSTNode) -> bool:
    """Whether the loop assigns any variable or attribute that `ref` reads."""
    bindings = ref.frame.scope.index.bindings
    paths = {path for node in walk(ref.node) if (path := path_of(node))}
    return any(is_within(ref.at(each.statement), loop) for path in paths for each in bindings.get(path, ()))


def header_of(loop: Ref) -> Ref:
    node = loop.node
    return loop.at(node.test if isinstance(node, cst.While) else node.iter)  # type: ignore[attr-defined]


def _is_regular(ref: Ref, within: cst.CSTNode, always: bool) -> bool:
    around = set(ref.frame.scope.ancestors(ref.node))
    for guard in conditions.guards(ref):
        if not is_within(guard.test, within) or conditions.truth(guard.test.node, guard.test.frame) is not None:
            continue
        encloses = ref.frame.scope.index.parents[guard.test.node] in around
        if (always and encloses) or is_occasional(guard) or (encloses and _is_special_case(guard)):
            return False
    return True


def _is_special_case(guard: Guard) -> bool:
    """A test for the first step, for an early way out, or of state that is kept, as in `if key not in seen: ...`."""
    test, index = guard.test.node, guard.test.frame.scope.index
    if guard.outcome and _asks_for_zero(test):
        return True
    branch = index.parents[test]
    if guard.outcome and type(branch) is cst.If and branch.orelse is None and always_jumps(branch.body):
        return not any(hints.WANTS_CUDA.fits(word) or word == "training" for word in words_in(test))
    kept = (path_of(node) for node in walk(test) if type(node) is cst.Attribute)
    if any(index.bindings.get(path or "") for path in kept) or any(
        path_of(node) in index.growth for node in walk(test)
    ):
        return True
    compared = (node for node in walk(test) if type(node) is cst.ComparisonTarget)
    if any(type(each.operator) is cst.NotIn and path_of(each.comparator) in index.altered for each in compared):
        return True
    return any(word == "hasattr" or hints.CACHE.fits(word) for word in words_in(test))


def _asks_for_zero(test: cst.CSTNode) -> bool:
    if type(test) is cst.BooleanOperation and isinstance(test.operator, cst.And):
        return _asks_for_zero(test.left) or _asks_for_zero(test.right)
    compared = test.comparisons[0] if type(test) is cst.Comparison else None
    return compared is not None and type(compared.operator) is cst.Equal and code_of(compared.comparator) == "0"


def _builds_a_model(loop: Ref) -> bool:
    """Whether each iteration makes a model of its own, as in a search over sizes."""
    within = loop.frame.scope.index.calls_within(loop.node)
    made = (loop.at(call) for call in within if last_name(call.func)[:1].isupper())
    inside = (each for each in made if not hints.LOSS.fits(last_name(each.node)))
    if any(is_network(value) for each in inside for value in of_kind(each.local.values, Instance)):
        return True
    deleted = (node for node in walk(loop.node) if type(node) is cst.Del)
    return any(hints.NETWORK.fits(word) for node in deleted for word in words_in(node))


def _searches_for_a_size(loop: Ref) -> bool:
    """Whether it tries a tensor of another size in each round, and ends with the first that fails, or that works."""
    for attempt in statements(loop.node.body):  # type: ignore[attr-defined]
        if type(attempt) is not cst.Try or not attempt.handlers:
            continue
        blocks = (attempt.body, *(each.body for each in (*attempt.handlers, attempt.orelse) if each))
        if any(type(each) in (cst.Break, cst.Return) for block in blocks for each in statements(block)):
            made = (each for each in loop.frame.scope.index.calls_within(attempt) if last_name(each) in SHAPE_FACTORIES)
            if any(_is_set_by_the_loop(loop.at(arg.value), loop) for each in made for arg in each.args):
                return True
    return False


def _is_set_by_the_loop(size: Ref, loop: Ref) -> bool:
    """By its counter or by `size *= 2`, and not by the data of one round."""
    node = loop.node
    own = set(words_in(node.target)) if isinstance(node, cst.For) else set()
    own.update(word for each in walk(node) if type(each) is cst.AugAssign for word in words_in(each.target))
    words = set(words_in(size.node))
    return bool(own & words) and not any(type(each) in (cst.Attribute, cst.Call) for each in walk(size.node))


def is_a_self_test(loop: Ref) -> bool:
    """Whether the loop takes a few steps, and no epochs, right in the `__main__` block."""
    guards = (guard for guard in conditions.guards(loop) if guard.outcome)
    if not any("__name__" in words_in(guard.test.node) for guard in guards) or any(loops_around(loop)):
        return False
    over = header_of(loop).node
    if type(over) is not cst.Call or last_name(over.func) != "range" or len(over.args) != 1:
        return False
    count = loop.at(over.args[0].value).local.constant
    return isinstance(count, int) and count <= _STEPS_OF_A_SELF_TEST


def _plainly_trains(loop: Ref) -> bool:
    """Whether the loop calls `backward` itself, which spares working out what all its other calls do."""
    backward = map(loop.at, loop.frame.scope.index.calls_named(["backward"]))
    return any(next(loops_around(each), None) is loop.node for each in backward) and not _is_over_a_handful(loop)


def _is_over_a_handful(loop: Ref) -> bool:
    """Whether the loop goes over a few settings or phases."""
    over = header_of(loop).local.values if isinstance(loop.node, cst.For) else ()
    return any(isinstance(each, Sequence) and each.is_exact and each.items for each in over)


def _work_of(steps: list[Step]) -> set[Work]:
    events = queue.all_events(steps, into_models=False)
    return {event.work for event in events if isinstance(event, Launch)} & {Work.MODEL, Work.TRAINING}


def _is_stepping(loop: Loop, timeline: Timeline) -> bool:
    work = _work_of(queue.steps_of(loop, timeline))
    return Work.TRAINING in work or bool(work and queue.is_over_batches(loop))


def _calls_a_run(step: Step) -> bool:
    return any(_is_stepping(*each) for each in queue.called_loops([step]))


def _inner_runs(loop: Loop, timeline: Timeline) -> list[Loop]:
    return [each for each in queue.inner_loops(loop, timeline) if _is_stepping(each, timeline)]


def _holds_repeated_calls(loop: Loop, timeline: Timeline) -> bool:
    inner = ((each, timeline) for each in queue.inner_loops(loop, timeline))
    return any(repeats_a_model(*each) for each in chain(inner, queue.called_loops(queue.steps_of(loop, timeline))))


def repeats_a_model(loop: Loop, timeline: Timeline) -> bool:
    """Whether the loop calls one model again and again, and doesn't pass once through a list of layers."""
    called = (
        step.ref.at(step.ref.node.func)
        for step in queue.steps_of(loop, timeline)
        if type(step.ref.node) is cst.Call and _work_of([step])
    )
    return not _is_over_a_handful(loop.ref) and any(not is_rebound_in(each, loop.ref.node) for each in called)


def is_over_epochs(loop: Ref) -> bool:
    timeline = timeline_of(loop.frame)
    own = (each for each in timeline.loops if each.ref.node is loop.node) if timeline else ()
    return timeline is not None and any(_holds_an_epoch(each, timeline) for each in own)


def _holds_an_epoch(loop: Loop, timeline: Timeline) -> bool:
    return bool(_inner_runs(loop, timeline)) or any(map(_calls_a_run, queue.steps_of(loop, timeline)))


def _as_steps(loop: Loop, timeline: Timeline) -> Repetition | None:
    if _is_over_a_handful(loop.ref):
        return None
    inner = _inner_runs(loop, timeline)
    own = [
        s for s in queue.steps_of(loop, timeline) if not any(each in s.loops for each in inner) and not _calls_a_run(s)
    ]
    work = _work_of(own)
    if not work or (Work.TRAINING not in work and _holds_an_epoch(loop, timeline)):
        return None
    return Repetition(header_of(loop.ref).site, loop.ref, Work.TRAINING in work, queue.is_over_batches(loop))


def is_over_data(repetition: Repetition) -> bool:
    """Whether it trains, fetches batches, or hands a model one part of its data after another."""
    if repetition.is_training or repetition.is_over_batches:
        return True
    loop = repetition.loop
    if loop is None or not isinstance(loop.node, cst.For):
        return False
    counters = set(words_in(loop.node.target))
    given = (
        each
        for call in loop.frame.scope.index.calls
        if is_within(loop.at(call), loop.node.body)
        for each in calls.invocations(loop.at(call))
    )
    inputs = (ref for each in given if calls.is_model_call(each) for ref in each.arguments)
    parts = (
        node
        for ref in inputs
        for source in (ref, *names.definitions(ref))
        for node in walk(source.node)
        if type(node) is cst.Subscript
    )
    return any(counters.intersection(words_in(each)) for each in parts)
