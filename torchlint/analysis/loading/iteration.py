"""How a loader is run through: restarted or cycled, and what becomes of its batches."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import libcst as cst

from torchlint.analysis.execution.repetition import Repetition, is_rebound_in, is_within, loops_around, repetition_of
from torchlint.analysis.loading.feeds import operand
from torchlint.analysis.loading.loaders import Loader, loader_of
from torchlint.analysis.loading.passes import loaders_in, passes_over
from torchlint.analysis.screening import has_fresh_iterator
from torchlint.analysis.semantic import hints
from torchlint.analysis.semantic.scopes import FunctionScope, ModuleScope
from torchlint.analysis.transfers.links import is_conversion, link_at
from torchlint.analysis.values import containers, names
from torchlint.analysis.values.frames import Evaluator, Ref
from torchlint.analysis.values.kinds import Object, Unknown, without_none
from torchlint.source.nodes import last_name, words_in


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
            if (iterator := operand(draw, "next")) is None:
                continue
            with evaluator.question(draw):
                opening = _made_for_one_draw(iterator)
                loader = operand(opening, "iter")
                if loader is None or not _may_repeat(draw) or _is_made_anew(loader) or not is_data_loader(loader):
                    continue
                found = repetition_of(draw, always=True)
                if found and (found.is_training or not _is_quick_to_restart(loader)):
                    yield Restart(draw, opening, loader, found)


def _is_quick_to_restart(loader: Ref) -> bool:
    """It has no workers to start, and gives other samples each time. That will do for a preview."""
    found = [(each, each.option("shuffle")) for each, _ in loaders_in(loader)]
    return bool(found) and all(each.has_no_workers and shuffle and shuffle.constant for each, shuffle in found)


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


def batch_upload(loader: Loader) -> Ref | None:
    """Where a loop over this loader sends its batches to the GPU."""
    for found in passes_over(loader.call) if loader.site.scope is loader.call.frame.scope else ():
        if found.loader.call.node is not loader.call.node or found.is_by_next or type(found.loop.node) is not cst.For:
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
