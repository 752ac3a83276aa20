"""The calls that lead to flagged code, back to a script or to a function that nothing calls."""

from __future__ import annotations

import re
from collections.abc import Container, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from torchlint.analysis.files import Project
from torchlint.analysis.semantic.scopes import ClassScope, FunctionScope, ModuleScope, Scope, Site
from torchlint.analysis.semantic.testing import is_test_file
from torchlint.analysis.values import callers, conditions
from torchlint.analysis.values.frames import Evaluator, Ref
from torchlint.source.file import Location

_MAX_LENGTH = 7
_MAX_ROUTES = 24
_MAX_FILES = 6


@dataclass(frozen=True)
class Route:
    scope: Scope
    """Where the flagged code is."""
    calls: tuple[Site, ...] = ()
    """Innermost first."""
    direct_calls: int = 0
    """How many of the first calls are plain calls. A later one may only hand the function to something else."""

    @property
    def top(self) -> Scope:
        return self.calls[-1].scope if self.calls else self.scope

    @property
    def script(self) -> ModuleScope | None:
        return self.top if isinstance(self.top, ModuleScope) else None

    @property
    def direct(self) -> Route:
        return Route(self.scope, self.calls[: self.direct_calls], self.direct_calls)

    def starting_in(self, files: Container[Path]) -> Route:
        length = max((n for n, call in enumerate(self.calls, 1) if call.scope.module.file.path in files), default=0)
        return Route(self.scope, self.calls[:length], min(length, self.direct_calls))


def scope_at(project: Project, site: Location, *, is_decorator: bool = False) -> Scope | None:
    """The innermost function that holds a place, or that a decorator there belongs to."""
    module = project.scope(site.path)
    row = site.span.start.row

    def within(scope: Scope) -> Scope:
        for inner in scope.nested.values():
            span = Site(inner.node, scope).span
            decorators = [Site(each, scope).span.start.row for each in getattr(inner.node, "decorators", ())]
            if is_decorator and decorators and decorators[0] <= row < span.start.row:
                return inner
            if isinstance(inner, ClassScope):
                if (found := within(inner)) is not inner:
                    return found
            elif isinstance(inner, FunctionScope):
                rows = inner.deferred
                is_inside = rows.first <= row <= rows.last if rows else span.start < site.span.start < span.end
                if is_inside:
                    return within(inner)
        return scope

    return module and within(module)


def routes_to(scope: Scope, checked: Container[Path]) -> list[Route]:
    """The best first: from a script, by plain calls, within one file, and short. Each starts in a checked file."""
    evaluator = Evaluator(scope.module.file)
    found = [Route(scope)]
    with evaluator.question(scope):
        found = [each.starting_in(checked) for each in islice(_extended(found[0], evaluator), _MAX_ROUTES)] or found
    return sorted(
        found,
        key=lambda r: (not r.script, r.direct_calls < len(r.calls), r.top.module is not scope.module, len(r.calls)),
    )


def _extended(route: Route, evaluator: Evaluator) -> Iterator[Route]:
    top = route.top
    visited = {route.scope, *(call.scope for call in route.calls)}
    if not isinstance(top, FunctionScope) or len(route.calls) >= _MAX_LENGTH:
        yield route
        return
    direct = [frame.call.site for frame in callers.frames_of(top, evaluator) if frame.call]
    sites = [
        site
        for site in direct or _mentions(top, evaluator)
        if site.scope not in visited and not is_test_file(site.scope.module.file)
    ]
    is_direct = bool(direct) and route.direct_calls == len(route.calls)
    for site in dict.fromkeys(sites):
        yield from _extended(Route(route.scope, (*route.calls, site), route.direct_calls + is_direct), evaluator)
    if not sites:
        yield route


def _mentions(function: FunctionScope, evaluator: Evaluator) -> Iterator[Site]:
    """Where a function, or a method's class, is named: a framework or a module's `__call__` may then run it."""
    if function.name == "<lambda>":
        yield Site(function.node, function.parent)
        return
    name = function.parent.name if isinstance(function.parent, ClassScope) else function.name
    project, home = evaluator.project, function.module
    importers = map(project.scope, project.importers_mentioning(home.file.path, name))
    for module in (home, *islice(filter(None, importers), _MAX_FILES)):
        for scope in module.search(re.compile(rf"\b{re.escape(name)}\b")):
            is_own = scope.parent is function.parent and isinstance(function.parent, ClassScope)
            if is_own or isinstance(scope, ClassScope):
                continue
            for node in scope.index.names.get(name, ()):
                is_definition = type(scope.index.parents[node]).__name__ in ("FunctionDef", "ClassDef")
                if not is_definition and conditions.is_live(Ref(node, evaluator.frame(scope))):
                    yield Site(node, scope)
