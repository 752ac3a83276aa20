"""The clock reads that a run watches, and what static analysis knows of a timer that it has shown to stop early."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import libcst as cst

from torchlint.analysis.files import File
from torchlint.analysis.semantic.scopes import Scope, Site
from torchlint.analysis.timing import figures
from torchlint.analysis.timing.clock_names import clock_pattern, is_spelled_as_a_clock, may_be_timed, may_read_clock
from torchlint.analysis.timing.intervals import Interval
from torchlint.analysis.values.frames import Evaluator, Ref
from torchlint.observations import EarlyStop
from torchlint.source.nodes import last_name, path_of, walk

if TYPE_CHECKING:
    from torchlint.analysis.module import Module


class Watchable(NamedTuple):
    clocks: list[Site]
    helpers: list[Site]
    """Calls that may hand a reading on."""
    minuends: list[Site]
    """Where a reading may have an earlier one taken from it, for a figure that is used."""


def watchable(file: File) -> Watchable:
    """The run checks the values, so this may list too much."""
    found = Watchable([], [], [])
    if not may_read_clock(file) or not file.parses:
        return found
    pattern = clock_pattern(file)
    holders: dict[str, set[Scope]] = {}
    for scope in file.scope.search(partial(may_be_timed, file)):
        reads = set()
        for call in scope.index.calls:
            spelling = path_of(call.func) or last_name(call.func)
            if is_spelled_as_a_clock(file, spelling):
                found.clocks.append(Site(call, scope))
            elif not call.args and pattern.search(f"{spelling}("):
                found.helpers.append(Site(call, scope))
            else:
                continue
            reads.add(call)
        bound = ((path, each) for path, bindings in scope.index.bindings.items() for each in bindings)
        for path in (path for path, each in bound if reads & set(walk(each.source))):
            holders.setdefault(path.rpartition(".")[2].partition("[")[0], set()).add(scope)
    evaluator, calls = Evaluator(file), {each.node for each in (*found.clocks, *found.helpers)}
    for scope in file.scope.search(lambda text: may_be_timed(file, text) or any(each in text for each in holders)):
        for difference in scope.index.subtractions:
            if difference.left in calls or _may_hold_a_reading(difference.left, scope, holders):
                is_used = partial(figures.uses, Ref(difference, evaluator.frame(scope)))
                found.minuends.extend([Site(difference.left, scope)] * bool(evaluator.within_limits(is_used, [])))
    return found


def _may_hold_a_reading(node: cst.CSTNode, scope: Scope, holders: dict[str, set[Scope]]) -> bool:
    """A hook in a function that only shares the name would break it, if it is compiled."""
    binders = holders.get(last_name(node), set()) if path_of(node) else set()
    return scope in binders or (bool(binders) and not (type(node) is cst.Name and scope.has_local(node.value)))


def interval_of(module: Module, seen: EarlyStop) -> Interval | None:
    def is_it(interval: Interval) -> bool:
        is_used_there = interval.stop.span.start.row <= seen.site.row <= interval.stop.span.end.row
        reads = (interval.opening.ref.site.location, interval.closing.ref.site.location)
        uses = (interval.start.location, interval.stop.location)
        return is_used_there and (seen.start, seen.stop) in (reads, uses)

    return next(filter(is_it, module.intervals), None)
