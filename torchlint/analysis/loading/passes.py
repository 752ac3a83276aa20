"""Where a loader's batches are drawn, what makes that happen again, and whether a model is trained on them."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

import libcst as cst

from torchlint.analysis import limits
from torchlint.analysis.execution.regularity import is_occasional
from torchlint.analysis.execution.repetition import is_within, loops_around
from torchlint.analysis.loading.dependence import is_picked_by, way_to
from torchlint.analysis.loading.feeds import Feed, feeds_of, operand
from torchlint.analysis.loading.loaders import Loader, loader_of
from torchlint.analysis.queries import query
from torchlint.analysis.semantic import hints
from torchlint.analysis.semantic.scopes import FunctionScope
from torchlint.analysis.values import callers, calls, classes, conditions, containers
from torchlint.analysis.values.frames import Arguments, Frame, Ref
from torchlint.analysis.values.kinds import SOMEWHERE, Class, Const, Instance, Mapping, Object, Sequence, Value, of_kind
from torchlint.libraries.registry import known
from torchlint.source.nodes import last_name, method_call, path_of, words_in

_DRAWING = ("for ", "next", "iter")
_WITHOUT_GRADIENTS = frozenset({"no_grad", "inference_mode"})


class Pass(NamedTuple):
    """A loop that takes a loader's batches, as a `for` or a comprehension over it, or by `next()`."""

    loop: Ref
    draw: Ref
    """What is iterated over, or given to `next`."""
    loader: Loader
    feed: Feed
    openings: tuple[Ref, ...]
    """What starts the loader from its beginning."""

    @property
    def is_by_next(self) -> bool:
        return self.draw.node is not getattr(self.loop.node, "iter", None)

    @property
    def root(self) -> Frame:
        """Where the search that found it began."""
        return [*self.loop.frame.callers()][-1]

    @property
    def epochs(self) -> Ref | None:
        """The nearest loop that goes through the loader again and again."""
        around = ((each, loop) for each in self.openings for loop in _loops_on_the_way(each))
        repeating = (loop for each, loop in around if not _is_over_phases(loop) and not is_picked_by(each, loop))
        return self.feed.restarted_by or next(repeating, None)

    @property
    def way(self) -> list[Frame]:
        """The functions between making the loader and drawing from it."""
        return list(dict.fromkeys(each.frame for ref in (self.draw, self.loader.call) for each in way_to(ref)))

    @property
    def rivals(self) -> list[Loader]:
        """The others that this loop serves in its place. The code may not show which of them it trains on."""
        same = (each for each in passes_from(self.root) if each.loop.node is self.loop.node)
        served = (each for each in same if each.feed.source.node is self.feed.source.node)
        others = [each for each in served if each.loader.call != self.loader.call]
        if others and _has_a_step(calls_in(self.loop), limits.CALLS_TO_A_STEP, self, _is_sure_to_run):
            others = [each for each in others if each.loop == self.loop]
        return [each.loader for each in others]

    @property
    def may_be_prepared(self) -> bool:
        """By an accelerator, which shares the data out and sets the epoch. An attribute may hold both forms."""
        modules = dict.fromkeys(each.scope.module for each in self.way)
        sites = (each for module in modules for each in module.calls_named(known.preparing_methods))
        preparing = (Ref(node, self.loop.evaluator.frame(scope)) for node, scope in sites if method_call(node))
        given = (ref for each in preparing if not calls.entered(each) for ref in calls.arguments_of(each))
        held = (loader for ref in given for loader, _ in loaders_in(ref))
        return self.loader.is_prepared or any(each.call.node is self.loader.call.node for each in held)

    def is_named(self, hint: hints.Hint) -> bool:
        refs = filter(None, (self.loader.option("dataset"), self.draw))
        return any(hint.fits(word) for ref in refs for word in words_in(ref.node))

    @property
    def may_be_for_evaluation(self) -> bool:
        """It is called so, and the loop's training step may be on other batches."""
        return self.is_named(hints.EVALUATION) and (self.is_by_next or bool(self.rivals))


def passes_over(made: Ref) -> Iterator[Pass]:
    """Those over any loader in the scope of `made`, in its callers, their classes, and what those call."""
    evaluator = made.evaluator
    frames = [evaluator.frame(made.frame.scope)]
    for frame in frames:
        if isinstance(frame.scope, FunctionScope) and len(frames) < limits.CALLERS:
            calling = [each.call.frame for each in callers.frames_of(frame.scope, evaluator) if each.call]
            frames += [each for each in dict.fromkeys(calling) if each not in frames]
    for frame in frames:
        yield from passes_from(frame)
    for method in dict.fromkeys(each for frame in frames for each in _sibling_methods(frame)):
        yield from passes_from(method)


def _sibling_methods(frame: Frame) -> Iterator[Frame]:
    """Those with a loop, inherited ones too."""
    owner = frame.scope.owner if isinstance(frame.scope, FunctionScope) else None
    if owner is None:
        return
    instance = Instance(Class(owner, frame.evaluator.frame(owner.parent)), None, None, SOMEWHERE)
    for name in dict.fromkeys(name for cls in classes.lineage(instance.cls) for name in cls.scope.methods):
        method = classes.method(instance, name)
        if method and name != "forward" and ("for " in method.scope.code or "while " in method.scope.code):
            yield frame.evaluator.within(method.scope, method.closure, method.receiver)


@query(on_cycle=[])
def passes_from(root: Frame) -> list[Pass]:
    frames = list(frames_below(root))
    found = []
    for frame in frames:
        for node in (each for each in frame.scope.index.order if type(each) is cst.For or type(each) is cst.CompFor):
            over = Ref(node.iter, frame)
            found += [Pass(over.at(node), over, loader, feed, (over,)) for loader, feed in loaders_in(over)]
    for draw in _operands(frames, "next"):
        stepping = next(_loops_on_the_way(draw), None)
        for loader, feed in loaders_in(draw) if stepping and last_name(draw.node) != "iter" else ():
            opened = ((each, loaders_in(each)) for each in _operands(frames, "iter"))
            openings = tuple(each for each, held in opened if any(other.call == loader.call for other, _ in held))
            found += [Pass(stepping, draw, loader, feed, openings)] if stepping else []
    return found


def loaders_in(ref: Ref) -> list[tuple[Loader, Feed]]:
    return [(loader, each) for each in feeds_of(ref) if (loader := loader_of(each.value))]


def _operands(frames: list[Frame], builtin: str) -> Iterator[Ref]:
    named = (Ref(call, each) for each in frames for call in each.scope.index.calls_named((builtin, f"__{builtin}__")))
    return filter(None, (operand(each, builtin) for each in named))


def frames_below(frame: Frame) -> Iterator[Frame]:
    """It and the functions that it calls which may draw batches."""
    yield frame
    for call in (Ref(each, frame) for each in frame.scope.index.calls) if frame.depth < limits.CALLS_DOWN else ():
        for inner in (*calls.entered(call), *_entered_by_next(call)):
            if inner.scope.name != "forward" and _may_draw(inner) and conditions.is_live(call):
                yield from frames_below(inner)


def _entered_by_next(call: Ref) -> Iterator[Frame]:
    iterator = None if method_call(call.node) else operand(call, "next")
    for each in of_kind(iterator.values, Instance) if iterator else ():
        method = classes.method(each, "__next__")
        if method and (frame := call.evaluator.enter(method, Arguments(), call)):
            yield frame


def _may_draw(frame: Frame) -> bool:
    """Close by, any function may have a loader of its own, or a global one. Further down, it must be given one."""
    assert frame.call is not None
    is_made = frame.scope.name == "__init__"
    if not is_made and frame.depth <= limits.CALLS_DOWN_UNLED and any(each in frame.scope.code for each in _DRAWING):
        return True
    if frame.receiver is not None and not is_made:
        is_own = frame.call.frame.scope.name != "__init__" and _is_on_self(frame.call)
        if is_own or _holds_a_loader(frame.receiver):
            return True
    return any(_holds_a_loader(value) for each in frame.arguments or () for value in each.values)


def _is_on_self(call: Ref) -> bool:
    method = method_call(call.node)
    return method is not None and last_name(method[0]) in ("super", getattr(call.frame.scope, "self_name", None))


def _holds_a_loader(value: Value, depth: int = 2) -> bool:
    if loader_of(value):
        return True
    if isinstance(value, Instance) and not classes.is_network(value):
        held = [each for ref in value.arguments or () for each in ref.values]
    elif isinstance(value, Sequence) and isinstance(value.producer, Frame):
        held = [each for ref in value.producer.arguments or () for each in ref.values]
    elif isinstance(value, Sequence):
        held = list(containers.elements((value,)))
    else:
        held = list(containers.entry(value, None)) if isinstance(value, Mapping) else []
    return depth > 0 and any(_holds_a_loader(each, depth - 1) for each in held)


def _loops_on_the_way(ref: Ref) -> Iterator[Ref]:
    return (each.at(loop) for each in way_to(ref) for loop in loops_around(each))


def _is_over_phases(loop: Ref) -> bool:
    """Or runs once. A count that the user may change doesn't."""
    node = loop.node
    if not isinstance(node, cst.For):
        return False
    counts = [loop.at(arg.value).values for arg in node.iter.args] if isinstance(node.iter, cst.Call) else []
    return counts == [(Const(1),)] or any(each.is_exact for each in of_kind(loop.at(node.iter).values, Sequence))


def trains(found: Pass) -> bool:
    if any(map(_is_without_gradients, way_to(found.draw))):
        return False
    if found.is_by_next and not _is_drawn_on_every_step(found):
        return False
    return _has_a_step(calls_in(found.loop), limits.CALLS_TO_A_STEP, found, conditions.is_live)


def may_train(found: Pass) -> bool:
    """Whether a `for` loop hands its batches to a method whose code isn't known. Their name then says what for."""
    if not found.is_named(hints.TRAINING) or found.is_named(hints.EVALUATION):
        return False
    if found.is_by_next or type(found.loop.node) is not cst.For or any(map(_is_without_gradients, way_to(found.draw))):
        return False
    batch = set(words_in(cst.ensure_type(found.loop.node, cst.For).target))
    for call in calls_in(found.loop):
        method = method_call(call.node)
        is_handed = method and any(path_of(each.node) in batch for each in calls.arguments_of(call))
        if method and is_handed and hints.LEARNER.fits(last_name(method[0])) and not calls.entered(call):
            return True
    return False


def calls_in(loop: Ref) -> list[Ref]:
    index, node = loop.frame.scope.index, loop.node
    body = node.body if isinstance(node, (cst.For, cst.While)) else index.parents[node]
    return [loop.at(each) for each in index.calls_within(body)]


def _is_drawn_on_every_step(found: Pass) -> bool:
    """As against a batch that a training loop takes now and then, to evaluate on."""
    for ref in way_to(found.draw):
        is_last = ref.frame is found.loop.frame
        guards = (each for each in conditions.guards(ref) if not is_last or is_within(each.test, found.loop.node))
        if any(map(is_occasional, guards)):
            return False
        if is_last:
            break
    return True


def _is_without_gradients(ref: Ref) -> bool:
    scope = ref.frame.scope
    managers = (item.item for each in scope.ancestors(ref.node) if type(each) is cst.With for item in each.items)
    return not _WITHOUT_GRADIENTS.isdisjoint([*getattr(scope, "decorator_names", ()), *map(last_name, managers)])


def _has_a_step(called: list[Ref], depth: int, found: Pass, runs: Callable[[Ref], bool]) -> bool:
    if found.is_by_next:
        called = [each for each in called if not _is_in_another_pass(each, found)]
    if any(_is_a_step(each) and runs(each) for each in called):
        return True
    for call in called if depth else ():
        for frame in calls.entered(call):
            if frame.scope.name == "forward" and not frame.scope.calls_any({"backward"}):
                continue
            inner = [Ref(each, frame) for each in frame.scope.index.calls]
            if runs(call) and _has_a_step(inner, depth - 1, found, runs):
                return True
    return False


def _is_sure_to_run(ref: Ref) -> bool:
    return all(conditions.truth(each.test.node, ref.frame) is each.outcome for each in conditions.guards(ref))


def _is_in_another_pass(call: Ref, found: Pass) -> bool:
    loop = next(loops_around(call), None)
    return isinstance(loop, cst.For) and loop is not found.loop.node and bool(loaders_in(call.at(loop.iter)))


def _is_a_step(call: Ref) -> bool:
    name, method = last_name(call.node), method_call(call.node)
    if method and name in ("step", "zero_grad"):
        receiver = call.at(method[0])
        is_known = known.optimizers.has_any(each.name for each in of_kind(receiver.values, Object))
        return is_known or any(map(hints.OPTIMIZER.fits, words_in(receiver.node)))
    return name == "backward" or (hints.TRAINING_STEP.fits(name) and not calls.entered(call))
