"""The clock reads and loops that a run watches, and what static analysis knows of a timer that it finds wrong."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import libcst as cst

from torchlint.analysis.files import File
from torchlint.analysis.running import site_on
from torchlint.analysis.semantic.scopes import Scope, Site
from torchlint.analysis.timing import figures
from torchlint.analysis.timing.clock_names import is_spelled_as_a_clock, may_be_timed, may_name_a_clock, may_read_clock
from torchlint.analysis.timing.intervals import Interval
from torchlint.analysis.values.frames import Evaluator, Ref
from torchlint.observations import EarlyStop, Row, WrongFigure
from torchlint.source.nodes import last_name, path_of, walk

if TYPE_CHECKING:
    from torchlint.analysis.module import Module

_TESTS = (cst.Comparison, cst.IfExp, cst.UnaryOperation)
_UNITS = (60, 3600, 1e3, 1e6, 1e9)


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
    holders: dict[str, set[Scope]] = {}
    for scope in file.scope.search(partial(may_be_timed, file)):
        reads = set()
        for call in scope.index.calls:
            spelling = path_of(call.func) or last_name(call.func)
            if is_spelled_as_a_clock(file, spelling):
                found.clocks.append(Site(call, scope))
            elif not call.args and may_name_a_clock(file, f"{spelling}("):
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


def counted_loops(file: File) -> Iterator[Site]:
    """The `range` of each loop beside a timer whose rounds should all take as long, since none tests the counter."""
    has_events = "elapsed_time" in file.source.code
    if not (has_events or may_read_clock(file)) or not file.parses:
        return
    for scope in file.scope.search(lambda text: may_be_timed(file, text) or (has_events and ".record" in text)):
        for loop in (each for each in scope.index.order if type(each) is cst.For):
            counters = scope.index.names.get(path_of(loop.target) or "", ())
            tests = (each for name in counters for each in scope.ancestors(name) if isinstance(each, _TESTS))
            is_tested = any(loop in scope.ancestors(each) for each in tests)
            if type(loop.iter) is cst.Call and path_of(loop.iter.func) == "range" and not is_tested:
                yield Site(loop.iter, scope)


def ends_of(module: Module, seen: WrongFigure) -> tuple[Site | None, Site | None]:
    """The start and the stop, as static analysis would name them."""
    for each in module.intervals:
        if all(_holds(site, row) for site, row in ((each.start, seen.start), (each.stop, seen.stop))):
            return each.start, each.stop
    project, clocks = module.file.project, ("time", "perf_counter", "monotonic", "default_timer", "now")
    return site_on(project, seen.start, ("record", *clocks)), site_on(project, seen.stop, ("elapsed_time", *clocks))


def _holds(site: Site, row: Row) -> bool:
    return site.source.path == row.path and site.span.start.row <= row.row <= site.span.end.row


def is_averaged(stop: Site, rounds: int) -> bool:
    """Whether the figure is divided by more than a unit, or divides, or leaves its function."""
    scope, waiting, seen = stop.scope, [stop.node], set[str]()
    while waiting:
        for parent in scope.ancestors(waiting.pop()):
            if type(parent) is cst.BinaryOperation and type(parent.operator) is cst.Divide:
                divisor = getattr(parent.right, "evaluated_value", None)
                if divisor == rounds or divisor not in _UNITS:
                    return True
            elif type(parent) is cst.Return:
                return True
            elif type(parent) is cst.Assign and (name := path_of(parent.targets[0].target) or "") not in seen:
                seen.add(name)
                waiting += scope.index.names.get(name, [])
    return False


def interval_of(module: Module, seen: EarlyStop) -> Interval | None:
    def is_it(interval: Interval) -> bool:
        is_used_there = interval.stop.span.start.row <= seen.site.row <= interval.stop.span.end.row
        reads = (interval.opening.ref.site.location, interval.closing.ref.site.location)
        uses = (interval.start.location, interval.stop.location)
        return is_used_there and (seen.start, seen.stop) in (reads, uses)

    return next(filter(is_it, module.intervals), None)
