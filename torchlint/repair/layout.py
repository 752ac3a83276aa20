"""Adding and removing statements, arguments and imports, in the style of the code around them."""

from __future__ import annotations

import re
from collections.abc import Iterable

import libcst as cst

from torchlint.analysis.scopes import FunctionScope, Scope, Site
from torchlint.rule import Fix
from torchlint.source.edits import Edit, insertion
from torchlint.source.file import Position, Span
from torchlint.source.nodes import keyword_argument, statements


def indentation(site: Site) -> str:
    line = site.source.lines[site.span.start.row - 1]
    return line[: len(line) - len(line.lstrip())].rpartition("\f")[2]


def starts_its_line(site: Site) -> bool:
    start = site.span.start
    lines = site.source.lines
    is_continuation = start.row > 1 and lines[start.row - 2].endswith("\\")
    return not lines[start.row - 1][: start.column - 1].strip() and not is_continuation


def _guarded(site: Site, condition: str, action: str) -> str:
    margin = indentation(site)
    return f"{margin}if {condition}:\n{margin}{indent_unit(site)}{action}"


def guarded_before(statement: Site, condition: str, action: str) -> Edit | None:
    """`if condition: action`, placed just before a statement."""
    if starts_its_line(statement) and not statement.text.startswith("elif"):
        return insertion(Position(statement.span.start.row, 1), _guarded(statement, condition, action) + "\n")
    if isinstance(statement.node, cst.BaseSmallStatement):
        return insertion(statement.span.start, f"{condition} and {action}; ")
    return None


def guarded_at_end(compound: Site, condition: str, action: str) -> Edit | None:
    """`if condition: action`, as the last statement of a block."""
    body = compound.node.body  # type: ignore[attr-defined]
    first, last = (compound.at(statements(body)[at]) for at in (0, -1))
    if isinstance(last.node, (cst.Return, cst.Break, cst.Continue, cst.Raise)):
        return None
    if not starts_its_line(first):
        return insertion(last.span.end, f"; {condition} and {action}")
    row = last.span.end.row
    return insertion(Position(row, len(compound.source.lines[row - 1]) + 1), "\n" + _guarded(first, condition, action))


def without_statement(statement: Site) -> Edit | None:
    """Remove a statement that has a line to itself, and keep its comment."""
    span, lines = statement.span, statement.source.lines
    rest = lines[span.end.row - 1][span.end.column - 1 :]
    if not starts_its_line(statement) or "#" in statement.text or rest.strip()[:1] not in ("", "#"):
        return None
    if rest.strip():
        return Edit(Span(span.start, Position(span.end.row, span.end.column + rest.index("#"))), "")
    above = span.start.row - 1
    return Edit(
        Span(Position(above, len(lines[above - 1]) + 1), Position(span.end.row, len(lines[span.end.row - 1]) + 1)), ""
    )


def with_keywords(call: Site, keywords: dict[str, str]) -> list[Edit]:
    """Give a call these keyword arguments, replacing the values of those it has."""
    node = cst.ensure_type(call.node, cst.Call)
    present = {name: arg for name in keywords if (arg := keyword_argument(node, name))}
    edits = [Edit(outer_span(call.at(arg.value)), keywords[name]) for name, arg in present.items()]
    added = [f"{name}={value}" for name, value in keywords.items() if name not in present]
    if not added:
        return edits
    if not node.args:
        end = call.span.end
        return [insertion(Position(end.row, end.column - 1), ", ".join(added))]
    last = call.at(node.args[-1])
    end = outer_span(call.at(node.args[-1].value)).end
    line = call.source.lines[end.row - 1]
    if starts_its_line(last) and line[end.column - 1 :].lstrip().startswith(",") and call.span.end.row > end.row:
        text = "".join(f"\n{indentation(last)}{each}," for each in added)
        return [*edits, insertion(Position(end.row, len(line) + 1), text)]
    return [*edits, insertion(end, "".join(f", {each}" for each in added))]


def outer_span(site: Site) -> Span:
    """An expression's span, with its own parentheses."""
    opening, closing = getattr(site.node, "lpar", ()), getattr(site.node, "rpar", ())
    if not opening or not closing:
        return site.span
    return Span(site.at(opening[0]).span.start, site.at(closing[-1]).span.end)


def imported(package: str, scope: Scope) -> tuple[str, list[Edit]]:
    """How code in `scope` can name a package, and the import to add if it can't yet."""
    module = scope.module
    visible: Scope | None = scope
    while visible is not None:
        for alias, bindings in visible.index.bindings.items():
            names_it = bindings and all(each.imported and each.imported[:2] == (package, None) for each in bindings)
            if names_it and (visible is module or isinstance(visible, FunctionScope)):
                return alias, []
        visible = visible.parent
    if module.file.is_fragment and f"{package}." in module.file.source.text:
        return package, []
    return package, [insertion(Position(_import_row(module), 1), f"import {package}\n")]


def _import_row(module: Scope) -> int:
    """After the opening run of imports, or before the first statement that isn't the docstring."""
    for position, node in enumerate(statements(module.body)):
        is_docstring = position == 0 and isinstance(node, cst.Expr) and isinstance(node.value, cst.BaseString)
        site = Site(node, module)
        if not is_docstring and not isinstance(node, (cst.Import, cst.ImportFrom)) and starts_its_line(site):
            if position:
                return Site(statements(module.body)[position - 1], module).span.end.row + 1
            decorators = getattr(node, "decorators", ())
            return site.at(decorators[0] if decorators else node).span.start.row
    return 1


def lines_before(statement: Site, *lines: str) -> Edit | None:
    """New statements just above one that starts its line."""
    if not starts_its_line(statement) or statement.text.startswith("elif"):
        return None
    return insertion(
        Position(statement.span.start.row, 1), "".join(f"{indentation(statement)}{each}\n" for each in lines)
    )


def line_after(statement: Site, line: str) -> Edit | None:
    if not starts_its_line(statement):
        return None
    row = statement.span.end.row
    return insertion(Position(row, len(statement.source.lines[row - 1]) + 1), f"\n{indentation(statement)}{line}")


def indent_unit(site: Site) -> str:
    return "\t" if "\t" in indentation(site) else site.scope.module.tree.skeleton.module.default_indent


def unused_name(wanted: str, site: Site) -> str:
    """A name that the file doesn't hold. The row keeps two fixes in one pass from choosing the same."""
    text = site.source.text
    is_free = not re.search(rf"\b{wanted}\b", text) and text.count(site.text) == 1
    return wanted if is_free else f"{wanted}_{site.span.start.row}"


def fix_of(title: str, edits: Iterable[Edit | None], site: Site, *, is_safe: bool) -> Fix | None:
    """None if an edit couldn't be placed, or would drop a comment."""
    found = list(edits)
    if not found or any(each is None or "#" in site.source.excerpt(each.span) for each in found):
        return None
    return Fix(title, tuple(filter(None, found)), is_safe=is_safe)
