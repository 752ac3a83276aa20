"""Files that a dataset opens before the workers start, and that its samples are read from."""

from __future__ import annotations

import libcst as cst

from torchlint.analysis.loading import caches, reach
from torchlint.analysis.semantic.scopes import Site
from torchlint.analysis.values import calls, classes, conditions
from torchlint.analysis.values.frames import Frame, Ref
from torchlint.analysis.values.kinds import Instance, Object, of_kind
from torchlint.libraries.registry import known
from torchlint.source.nodes import last_name, method_call


def shared_by_samples(dataset: Instance, frames: list[Frame]) -> Site | None:
    """Where it is opened."""
    reached = list(reach.reached(frames))
    sampling = {ref.node: ref for ref in reached}
    for ref in reached:
        call = method_call(ref.node)
        if call and call[1] in ("fileno", "close"):
            continue  # a read at a given position shares none
        used = of_kind(ref.at(call[0]).values if call else reach.indexed(ref), Object)
        opens = [each.call for each in used if each.name in known.shared_handles and each.call]
        if any(each.node in sampling and _precedes_the_first_read(sampling[each.node], frames) for each in opens):
            continue  # the worker opens one of its own
        for opened in opens:
            if not _is_closed_again(opened) and _runs_in_construction(opened, dataset):
                return opened.site
    return None


def _precedes_the_first_read(opened: Ref, frames: list[Frame]) -> bool:
    """Opening it again at the end of the file comes too late."""
    way = list(reach.way_to(opened, frames))
    guards = [each for step in way for each in conditions.guards(step)]
    return not guards or caches.is_done_once(way) or any(caches.tests_state_set_by(e, opened.frame) for e in guards)


def is_opened_again(handle: Site, starting: list[Frame]) -> bool:
    """By a `worker_init_fn`. Its dataset is unknown, so the method that opens the file is told by its name."""
    called = (each for each in reach.reached(starting) if type(each.node) is cst.Call)
    return any(
        last_name(each.node) == handle.scope.name or known.shared_handles.has_any(calls.library_names(each))
        for each in called
    )


def _is_closed_again(opened: Ref) -> bool:
    return type(next(opened.frame.scope.ancestors(opened.node), None)) is cst.WithItem


def _runs_in_construction(opened: Ref, dataset: Instance) -> bool:
    """What a method stores on `self` is found without its caller, so the constructor is searched for it."""
    return opened.frame.is_constructing or any(
        each.node is opened.node for each in reach.reached(classes.constructor_frames(dataset))
    )
