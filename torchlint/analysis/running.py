"""From a line that a run names to the call there."""

from __future__ import annotations

from collections.abc import Iterator

import libcst as cst

from torchlint.analysis.files import Project
from torchlint.analysis.semantic.scopes import Scope, Site
from torchlint.observations import Row
from torchlint.source.file import Location
from torchlint.source.nodes import last_name


def call_on(project: Project, place: Row, names: tuple[str, ...] = ()) -> Site | None:
    """Of the calls that are running when a frame is at this line: one by these names, else the outermost."""
    running = [each for each in _calls_over(project, place) if place.row in _rows_of(each)]
    running.sort(key=lambda each: (last_name(each.node) not in names, -len(each.text)))
    return running[0] if running else None


def call_at(project: Project, location: Location) -> Site | None:
    over = _calls_over(project, Row(location.path, location.span.start.row))
    return next((each for each in over if each.span == location.span), None)


def _rows_of(call: Site) -> tuple[int, int]:
    """Python gives a call's first line, or for a method the line of its name."""
    return call.span.start.row, call.at(cst.ensure_type(call.node, cst.Call).func).span.end.row


def _calls_over(project: Project, place: Row) -> Iterator[Site]:
    module = project.scope(place.path)
    for scope in _scopes_over(module, place.row) if module else ():
        sites = (Site(call, scope) for call in scope.index.calls)
        yield from (each for each in sites if each.span.start.row <= place.row <= each.span.end.row)


def _scopes_over(scope: Scope, row: int) -> Iterator[Scope]:
    rows = getattr(scope, "deferred", None)
    if rows is None or rows.first <= row <= rows.last:
        yield scope
        for each in scope.nested.values():
            yield from _scopes_over(each, row)
