"""How a loader is run through: restarted, cycled, over several epochs, and what becomes of its batches."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import libcst as cst

from torchlint.analysis import limits
from torchlint.analysis.execution.repetition import Repetition, is_rebound_in, is_within, loops_around, repetition_of
from torchlint.analysis.loading.loaders import Loader, loader_of
from torchlint.analysis.queries import query
from torchlint.analysis.screening import has_fresh_iterator
from torchlint.analysis.semantic import hints
from torchlint.analysis.semantic.scopes import FunctionScope, ModuleScope, Scope
from torchlint.analysis.transfers.links import is_conversion, link_at
from torchlint.analysis.values import callers, calls, containers, names
from torchlint.analysis.values.frames import Evaluator, Frame, Ref
from torchlint.analysis.values.kinds import Object, Sequence, Unknown, of_kind, without_none
from torchlint.source.nodes import last_name, method_call, words_in


def loaders_in(ref: Ref) -> list[Loader]:
    """The loaders that iterating over `ref` draws from."""
    found = []
    for value in ref.values:
        if isinstance(value, Object) and value.name in ("builtins.enumerate", "builtins.zip"):
            found += [loader for each in value.arguments.positional for loader in loaders_in(each)]
        elif loader := loader_of(value):
            found.append(loader)
    return found


def is_data_loader(ref: Ref) -> bool:
    """Shown to be one, or else unresolved and called one. `list(loader)` is a list, though its items are the same."""
    if any(last_name(each.node) in ("list", "tuple") for each in (ref, *names.definitions(ref))):
        return False
    values = without_none(ref.values)
    is_named = all(isinstance(each, Unknown) for each in values) and hints.DATA_LOADER.fits(last_name(ref.node))
    return is_named or any(
        loader_of(each) or (isinstance(each, Object) and "DataLoader" in each.name) for each in values
    )


class Restart(NamedTuple):
    draw: Ref
    opening: Ref
    """`iter(loader)`."""
    loader: Ref
    repetition: Repetition


def find_restarts(module: ModuleScope, evaluator: Evaluator) -> Iterator[Restart]:
    for scope in module.search(has_fresh_iterator):
        for node in scope.index.calls:
            draw = Ref(node, evaluator.frame(scope))
            if (iterator := _operand(draw, "next")) is None:
                continue
            with evaluator.question(draw):
                opening = _made_for_one_draw(iterator)
                loader = _operand(opening, "iter")
                if loader is None or not _may_repeat(draw) or not is_data_loader(loader) or _is_made_anew(loader):
                    continue
                found = repetition_of(draw, always=True)
                if found and (found.is_training or not _is_quick_to_restart(loader)):
                    yield Restart(draw, opening, loader, found)


def _is_quick_to_restart(loader: Ref) -> bool:
    """It has no workers to start, and gives other samples each time. That will do for a preview."""
    found = [(each, each.option("shuffle")) for each in loaders_in(loader)]
    return bool(found) and all(each.has_no_workers and shuffle and shuffle.constant for each, shuffle in found)


def _operand(call: Ref, builtin: str) -> Ref | None:
    """`x` in `next(x)`, `x.next()` or `x.__next__()`, and likewise for `iter`."""
    node, method = call.node, method_call(call.node)
    if method is not None:
        return call.at(method[0]) if method[1].strip("_") == builtin else None
    is_it = type(node) is cst.Call and last_name(node.func) == builtin and len(node.args) == 1
    return call.at(node.args[0].value) if is_it and isinstance(node, cst.Call) else None


def _made_for_one_draw(iterator: Ref) -> Ref:
    """What a variable is given, if that happens in the same iteration as its only use."""
    sources = names.definitions(iterator)
    if len(sources) != 1 or sources[0].frame is not iterator.frame:
        return iterator
    uses = iterator.frame.scope.index.names[last_name(iterator.node)]
    return sources[0] if [*loops_around(sources[0])] == [*loops_around(iterator)] and len(uses) == 2 else iterator


def _may_repeat(draw: Ref) -> bool:
    return isinstance(draw.frame.scope, FunctionScope) or any(loops_around(draw))


def _is_made_anew(loader: Ref) -> bool:
    loop = next(loops_around(loader), None)
    if isinstance(loader.node, cst.Call) or loop is not None:
        return loop is None or isinstance(loader.node, cst.Call) or is_rebound_in(loader, loop)
    return any(each.frame is loader.frame and isinstance(each.node, cst.Call) for each in names.definitions(loader))


class Pass(NamedTuple):
    """A `for` loop over a loader."""

    loop: Ref
    way: tuple[Ref, ...]
    """The calls that lead to it from where the search began, outermost first."""

    @property
    def outer_loop(self) -> Ref | None:
        """The nearest loop that repeats it."""
        found = (ref.at(loop) for ref in (self.loop, *reversed(self.way)) for loop in loops_around(ref))
        return next((each for each in found if not _is_over_phases(each)), None)


def passes_over(made: Ref) -> Iterator[tuple[Pass, Loader]]:
    """The loops over any loader in the scope of `made`, in its callers, its class, and what those call."""
    scope, evaluator = made.frame.scope, made.evaluator
    frames = [evaluator.frame(scope)]
    for frame in frames:
        if isinstance(frame.scope, FunctionScope) and len(frames) < limits.CALLERS:
            calling = [each.call.frame for each in callers.frames_of(frame.scope, evaluator) if each.call]
            frames += [each for each in dict.fromkeys(calling) if each not in frames]
    for frame in dict.fromkeys([*frames, *map(evaluator.frame, _sibling_methods(scope))]):
        yield from _passes_from(frame)


@query(on_cycle=[])
def _passes_from(frame: Frame) -> list[tuple[Pass, Loader]]:
    return list(_passes_in(frame, ()))


def _sibling_methods(scope: Scope) -> list[FunctionScope]:
    owner = scope.owner if isinstance(scope, FunctionScope) else None
    return [each for each in owner.methods.values() if "for " in each.code] if owner else []


def _passes_in(frame: Frame, way: tuple[Ref, ...]) -> Iterator[tuple[Pass, Loader]]:
    index = frame.scope.index
    for node in index.order:
        if type(node) is cst.For:
            yield from ((Pass(Ref(node, frame), way), each) for each in loaders_in(Ref(node.iter, frame)))
    for call in (Ref(each, frame) for each in index.calls) if len(way) < limits.CALLS_DOWN else ():
        for inner in calls.entered(call):
            if inner.scope.name not in ("__init__", "forward") and "for " in inner.scope.code:
                yield from _passes_in(inner, (*way, call))


def _is_over_phases(loop: Ref) -> bool:
    node = loop.node
    if not isinstance(node, cst.For):
        return False
    over = loop.at(node.iter)
    is_once = isinstance(node.iter, cst.Call) and [loop.at(arg.value).constant for arg in node.iter.args] == [1]
    return is_once or any(each.is_exact for each in of_kind(over.values, Sequence))


def trains(found: Pass) -> bool:
    body = cst.ensure_type(found.loop.node, cst.For).body
    inside = [found.loop.at(each) for each in found.loop.frame.scope.index.calls_within(body)]
    entered = (frame.scope for call in inside for frame in calls.entered(call))
    return any(last_name(each.node) == "backward" for each in inside) or any(
        each.calls_any({"backward"}) for each in entered
    )


def batch_upload(loader: Loader) -> Ref | None:
    """Where a loop over this loader sends its batches to the GPU."""
    for found, each in passes_over(loader.call) if loader.site.scope is loader.call.frame.scope else ():
        if each.call.node is not loader.call.node:
            continue
        loop = cst.ensure_type(found.loop.node, cst.For)
        batch = set(words_in(loop.target))
        for node in found.loop.frame.scope.index.calls:
            call = found.loop.at(node)
            link = link_at(call) if is_conversion(node) and is_within(call, loop.body) else None
            is_batch = link and batch & {*words_in(link.receiver.node), *_sources(link.receiver)}
            if link and is_batch and link.asks.device and link.asks.device.is_gpu:
                held = containers.tensors_in(link.receiver.values)
                return None if any(tensor.device.is_gpu for tensor in held) else call
    return None


def _sources(ref: Ref) -> list[str]:
    found, _ = names.bindings_at(last_name(ref.node), ref.frame, ref.node)
    return [word for each in found for word in words_in(each.source)]
