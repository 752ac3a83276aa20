"""Planning a run of flagged code without its script. `runtime/alone/` carries the plan out."""

from __future__ import annotations

import ast
import builtins
import os
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from torchlint.analysis.files import File
from torchlint.analysis.semantic.scopes import ClassScope, FunctionScope, ModuleScope, Scope, Site
from torchlint.libraries.registry import known
from torchlint.source.edits import Edit
from torchlint.verify.plan.alone.given import CannotReachError, Given, given_for
from torchlint.verify.plan.alone.questions import Questions
from torchlint.verify.plan.alone.slicing import (
    FUNCTIONS,
    LOOPS,
    Slice,
    bound_names,
    free_names,
    holds,
    leaves,
    local_names,
)
from torchlint.verify.plan.routes import Route
from torchlint.verify.runtime.plan import NOTEBOOK_NAMES, Alone, Leniency

Function = ast.FunctionDef | ast.AsyncFunctionDef
_MODULE_NAMES = frozenset({"__file__", "__spec__", "__path__", "__builtins__", *NOTEBOOK_NAMES, *dir(builtins)})


def tree_of(file: File) -> ast.Module:
    if file.outline.rejection is not None:
        raise CannotReachError(f"{file.path.name} uses newer syntax than the Python that torchlint runs on")
    return file.remember("ast", lambda: ast.parse(file.source.text))


def function_of(scope: Scope) -> Function | None:
    while isinstance(scope, FunctionScope) and scope.name == "<lambda>":
        scope = scope.parent
    if not isinstance(scope, FunctionScope):
        return None
    row = Site(scope.node, scope.parent).span.start.row
    return next(n for n in ast.walk(tree_of(scope.module.file)) if isinstance(n, FUNCTIONS) and n.lineno == row)


def undefined_names(file: File) -> list[str]:
    """Names that the module's own statements use and nothing binds, as in pasted code."""
    tree = tree_of(file)
    if any(each.name == "*" for each in file.outline.imports):
        return []
    used = set().union(*(free_names(each) for each in tree.body if not isinstance(each, (*FUNCTIONS, ast.ClassDef))))
    declared = {name for node in ast.walk(tree) if isinstance(node, ast.Global) for name in node.names}
    return sorted(used - bound_names(tree) - declared - _MODULE_NAMES)


def import_name(path: Path) -> tuple[str, Path]:
    """A module's dotted name, and the folder that it is imported from."""
    parts, folder = [path.stem] if path.stem != "__init__" else [], path.parent
    while (folder / "__init__.py").exists() and folder.name.isidentifier():
        parts, folder = [folder.name, *parts], folder.parent
    return ".".join(parts), folder


def needs_package(file: File) -> bool:
    return any(each.module.startswith(".") for each in file.outline.imports)


@dataclass
class Isolation:
    route: Route
    rows: tuple[int, int]
    """The flagged statements."""
    timer: int | None
    """The probe's number, if it is a timer whose statements may be repeated."""
    cuts: dict[Path, list[Edit]] = field(default_factory=lambda: defaultdict(list))

    @cached_property
    def given(self) -> Given:
        file = self.route.scope.module.file
        return given_for(file.source.text, tree_of(file), function_of(self.route.scope))

    @cached_property
    def details(self) -> Alone:
        route = Route(self.route.scope) if self.given.code else self.route.direct
        self._refuse_behind_a_question(route if self.given.code else self.route)
        top = _outermost_function(route.top)
        file = top.module.file
        stops = [(route.scope, self.rows), *((call.scope, (call.span.start.row,) * 2) for call in route.calls)]
        files = self._lenient_files(stops)
        needed = set(self.given.uses)
        for scope, rows in stops[1:]:
            if caller := function_of(scope):
                kept = Slice.of(caller.body, rows, (), tree_of(scope.module.file))
                self.cuts[scope.module.file.path] += kept.cuts(scope.module.file.source.lines)
        owners = _owners(top)
        is_module = isinstance(top, ModuleScope)
        tree, top_rows = tree_of(file), stops[-1][1] if is_module else None
        module = Slice.of(tree.body, top_rows, needed | set(owners[:1]), tree, self.given.names)
        self._refuse_undefined(file, module)
        self.cuts[file.path] += module.cuts(file.source.lines)
        if isinstance(top.parent, ClassScope) and (constructor := top.parent.methods.get("__init__")):
            files[os.path.realpath(file.path)].functions.append(getattr(function_of(constructor), "lineno", 0))
        name, folder = import_name(file.path)
        users = (s.lineno for s, _ in leaves(module.body) if s in module.kept and free_names(s) & self.given.names)
        loops = (s.lineno for s in module.kept if isinstance(s, LOOPS) and free_names(s) & self.given.names)
        return Alone(
            path=os.path.realpath(file.path),
            module=name if needs_package(file) else file.path.stem,
            search=[os.path.realpath(each) for each in dict.fromkeys([file.path.parent, folder, file.project.root])],
            function=".".join(owners) or None,
            flagged_in=(os.path.realpath(self.route.scope.module.file.path), self.route.scope.name),
            given=self.given.code,
            given_names=sorted(self.given.names),
            given_row=min([*users, *loops], default=None) if is_module and self.given.code else None,
            imports={
                n: known.conventional_names[n]
                for n in module.needed - bound_names(tree_of(file))
                if n in known.conventional_names
            },
            files=files,
        )

    def _lenient_files(self, stops: list[tuple[Scope, tuple[int, int]]]) -> dict[str, Leniency]:
        files: dict[str, Leniency] = {}
        replay = self.timer
        for number, (scope, rows) in enumerate(stops):
            self.cuts.setdefault(scope.module.file.path, [])
            entry = files.setdefault(os.path.realpath(scope.module.file.path), Leniency())
            function = function_of(scope)
            entry.route.append(rows[1])
            entry.functions += [function.lineno] if function else []
            statements = [
                (s, above) for s, above in leaves((function or tree_of(scope.module.file)).body) if holds(s, rows[1])
            ]
            if any(isinstance(each, LOOPS) for _, above in statements for each in above):
                replay = None
            returns = any(isinstance(statement, ast.Return) for statement, _ in statements)
            if number == 0 or replay is not None:
                entry.flagged.append((*rows, None if returns else replay))
            replay = replay if returns else None
        return files

    def _refuse_behind_a_question(self, route: Route) -> None:
        stops = [(route.scope, self.rows[0]), *((call.scope, call.span.start.row) for call in route.calls)]
        questions = Questions()
        for scope, row in stops:
            file = scope.module.file
            body = (function_of(scope) or tree_of(file)).body
            if asked := questions.before(file, body, row, self.given.names):
                raise CannotReachError(
                    f"it isn't run alone, as it lies behind the question at {file.path.name}:{asked}"
                )

    def _refuse_undefined(self, file: File, module: Slice) -> None:
        lacking = [
            n
            for n in undefined_names(file)
            if n in module.needed and n not in {*self.given.names, *known.conventional_names}
        ]
        if lacking:
            example = "; ".join(f"{name} = ..." for name in lacking)
            listed = ", ".join(f"`{name}`" for name in lacking)
            raise CannotReachError(f"nothing defines {listed}; add `# torchlint: given {example}`")

    @property
    def parameters(self) -> list[str]:
        """What a `given` comment would have to supply."""
        function = function_of(self.route.scope)
        required = function.args.args[: len(function.args.args) - len(function.args.defaults)] if function else []
        return [each.arg for each in required if function and each.arg in local_names(function) - self.given.names]


def _outermost_function(scope: Scope) -> Scope:
    """A nested function can only be reached through the one that defines it."""
    found = scope
    while scope.parent is not None:
        found, scope = scope if isinstance(scope, FunctionScope) else found, scope.parent
    return found if isinstance(found, FunctionScope) and found.name != "<lambda>" else scope


def _owners(scope: Scope) -> list[str]:
    return [] if scope.parent is None else [*_owners(scope.parent), scope.name]
