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
    running = _running(project, place)
    running.sort(key=lambda each: (last_name(each.node) not in names, -len(each.text)))
    return running[0] if running else None


def site_on(project: Project, place: Row, names: tuple[str, ...] = ()) -> Site | None:
    """What to point at on a line: a call, else its statement, else what its loop or branch tests."""
    if call := call_on(project, place, names):
        return call
    module = project.scope(place.path)
    for scope in reversed(list(_scopes_over(module, place.row))) if module else ():
        heads = (_head(node) for node in scope.index.order)
        sites = (Site(node, scope) for node in heads if node is not None)
        if site := next((each for each in sites if each.span.start.row <= place.row <= each.span.end.row), None):
            return site
    return None


def _head(node: cst.CSTNode) -> cst.CSTNode | None:
    if isinstance(node, (cst.For, cst.If, cst.While)):
        return node.iter if isinstance(node, cst.For) else node.test
    return node if isinstance(node, (cst.BaseSmallStatement, cst.WithItem)) else None


def calls_on(project: Project, place: Row, names: tuple[str, ...]) -> list[Site]:
    return [each for each in _running(project, place) if last_name(each.node) in names]


def call_at(project: Project, location: Location) -> Site | None:
    over = _calls_over(project, Row(location.path, location.span.start.row))
    return next((each for each in over if each.span == location.span), None)


def _running(project: Project, place: Row) -> list[Site]:
    return [each for each in _calls_over(project, place) if place.row in _rows_of(each)]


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
