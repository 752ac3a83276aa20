"""How a fix can name a package at some place, and where an import may be added if it can't."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from typing import NamedTuple

import libcst as cst

from torchlint.analysis.semantic.bindings import Binding
from torchlint.analysis.semantic.scopes import ModuleScope, Scope, Site
from torchlint.libraries.registry import known
from torchlint.repair import layout, names
from torchlint.source.edits import Edit, insertion
from torchlint.source.file import Position
from torchlint.source.nodes import last_name, statements, walk


class Spelling(NamedTuple):
    text: str
    edits: tuple[Edit, ...] = ()
    is_safe: bool = True
    """Not if a new import may load the package earlier than the program did, or where it never did."""


def spelled(dotted: str, at: Site, *, alias: str | None = None) -> Spelling | None:
    """`dotted` is a package or a name in one, such as `torch.cuda`. `alias` is what a new import would call it."""
    package, module = dotted.partition(".")[0], at.scope.module
    for name in _imported_names(at.scope):
        found = names.resolve(name, at)
        origins = {_origin(each) for each in found.bindings}
        origin = origins.pop() if len(origins) == 1 else None
        if origin and f"{dotted}.".startswith(f"{origin}.") and not found.may_be_parameter and _is_there(name, at):
            return Spelling(name + dotted[len(origin) :])
    name = alias or package
    found = names.resolve(name, at)
    if found.owner is None and _is_there(name, at):  # pasted code, or a name from `import *`
        return Spelling(name + dotted[len(package) :])
    if found.owner not in (None, module) or any(_origin(each) != package for each in _module_bindings(name, module)):
        return None
    place = _place_for(package, at)
    if place is None or module.global_writers(name):
        return None
    line = f"import {package}" + f" as {alias}" * bool(alias)
    return Spelling(name + dotted[len(package) :], (insertion(Position(place[0], 1), f"{line}\n"),), place[1])


def _imported_names(scope: Scope) -> Iterator[str]:
    """The package's own name first."""
    outline = scope.module.file.outline
    yield from dict.fromkeys(each.alias for each in sorted(outline.imports, key=lambda each: each.name is not None))


def _module_bindings(name: str, module: ModuleScope) -> list[Binding]:
    return module.index.bindings.get(name, [])


def _origin(binding: Binding) -> str | None:
    imported = binding.imported
    return imported and ".".join(filter(None, (imported.module, imported.name)))


def _is_there(name: str, at: Site) -> bool:
    if names.resolve(name, at).is_sure:
        return True
    module = at.scope.module
    if module.file.is_fragment and not _module_bindings(name, module):
        return any(scope.index.names.get(name) for scope in module.naming([name]))
    return any(names.holds_at(at.at(use), at) for use in at.scope.index.names.get(name, ()))


def _place_for(package: str, at: Site) -> tuple[int, bool] | None:
    """The row of a new import, and whether the package is sure to be harmless there."""
    module = at.scope.module
    above = _statements_above(at)
    if package in sys.stdlib_module_names:
        standard = [each for each in _opening_imports(above) if _packages_of(each) <= sys.stdlib_module_names]
        return _row_after(standard or _opening_imports(above), module), True
    for statement in above:
        if package in _packages_of(statement) and layout.ends_its_line(statement):
            is_first = layout.starts_its_line(statement) and statement.source.path.suffix != ".ipynb"
            return statement.span.start.row if is_first else statement.span.end.row + 1, True
    setting_up = [each for scope in module.naming(_SET_UP) for each in environment_changes(scope)]
    tops = {_top_statement(each).node for each in setting_up}
    if any(each.scope is not module for each in setting_up) or not tops <= {each.node for each in above}:
        return None
    last = [each for each in above if _packages_of(each) or each.node in tops]
    file = module.file
    is_first_to_run = package not in file.imported_packages and not file.project.importers(file.path)
    return _row_after(last, module), is_first_to_run or any(_loads(package, each) for each in last)


def _loads(package: str, statement: Site) -> bool:
    """Whether an import is known to load another package too."""
    if package == "torch" and _packages_of(statement) & known.loads_torch:
        return True
    module = statement.scope.module
    own = (
        each.imported for every in module.index.bindings.values() for each in every if each.statement is statement.node
    )
    homes = (module.file.project.resolve(module.file.path, each.module) for each in own if each)
    scopes = (module.file.project.scope(home) for home in homes if home and home.suffix == ".py")
    return any(
        package in _packages_of(Site(each, scope)) for scope in scopes if scope for each in statements(scope.body)
    )


_SET_UP = ("environ", "putenv")


def environment_changes(scope: Scope) -> Iterator[Site]:
    """Where the environment is changed, which a library reads as it is loaded."""
    index = scope.index
    for path, bindings in index.bindings.items():
        yield from (Site(each.statement, scope) for each in bindings if "environ[" in path)
    for path, changes in index.growth.items():
        yield from (Site(each, scope) for each in changes if path.endswith("environ"))
    yield from (Site(each, scope) for each in index.calls if last_name(each.func) == "putenv")


def _top_statement(site: Site) -> Site:
    while site.scope.parent is not None:
        site = Site(site.scope.node, site.scope.parent)
    tops = set(statements(site.scope.body))
    return site.at(next(each for each in (site.node, *site.scope.ancestors(site.node)) if each in tops))


def _statements_above(at: Site) -> list[Site]:
    top = _top_statement(at)
    every = statements(top.scope.body)
    return [top.at(each) for each in every[: every.index(top.node)]]


def _packages_of(statement: Site) -> set[str]:
    node = statement.node
    if isinstance(node, cst.ImportFrom):
        return {"." if node.relative or not node.module else _first_name(node.module)}
    return {_first_name(each.name) for each in node.names} if isinstance(node, cst.Import) else set()


def _first_name(dotted: cst.CSTNode) -> str:
    return next(each.value for each in walk(dotted) if isinstance(each, cst.Name))


def _is_docstring(statement: Site) -> bool:
    return isinstance(statement.node, cst.Expr) and isinstance(statement.node.value, cst.BaseString)


def _opening_imports(above: list[Site]) -> list[Site]:
    end = next((n for n, each in enumerate(above) if not _packages_of(each) and not _is_docstring(each)), len(above))
    return above[:end]


def _row_after(earlier: list[Site], module: ModuleScope) -> int:
    """After the last of these statements, or else above the first that isn't the docstring."""
    every = [Site(each, module) for each in statements(module.body)]
    ended = [each for each in earlier or filter(_is_docstring, every[:1]) if layout.ends_its_line(each)]
    return ended[-1].span.end.row + 1 if ended else layout.first_row(every[0])


def definition_above(at: Site, code: str) -> Edit | None:
    """A new function, after the imports that come before `at`."""
    imports = [each for each in _statements_above(at) if _packages_of(each)]
    module, source = at.scope.module, at.source
    row = _row_after(imports, module)
    ends_a_cell = row > 1 and source.ends_cell(row - 1)
    home = row - ends_a_cell
    if any(each.name == "timeit" and each.span.start.row <= home <= each.last_row for each in source.timing_magics):
        return None  # what a `%%timeit` cell defines is gone when it ends
    if ends_a_cell:
        return insertion(Position(home, len(source.lines[home - 1]) + 1), f"\n\n\n{code.rstrip()}")
    following = source.lines[row - 1 : row + 1]
    blank = next((n for n, line in enumerate(following) if line.strip()), len(following))
    return insertion(Position(row, 1), "\n\n" * (row > 1) + code + "\n" * (2 - blank))


def without_import(use: Site) -> list[Edit]:
    """Remove `from module import name`, if `use` is all that needs it and no other file may take it from here."""
    module, name = use.scope.module, last_name(use.node)
    bindings = _module_bindings(name, module)
    uses = [each for scope in module.naming([name]) for each in scope.index.names.get(name, ())]
    if (
        uses != [use.node]
        or len(bindings) != 1
        or any(module.file.project.importers_mentioning(module.file.path, name))
    ):
        return []
    statement = Site(bindings[0].statement, module)
    is_alone = isinstance(statement.node, cst.ImportFrom) and "," not in statement.text
    edit = layout.without_line(statement) if is_alone and statement.node in statements(module.body) else None
    return [edit] if edit else []
