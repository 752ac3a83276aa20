"""Adding and removing statements, arguments and imports, in the style of the code around them."""

from __future__ import annotations

from collections.abc import Iterable

import libcst as cst

from torchlint.analysis.semantic.scopes import Site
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


def ends_its_line(site: Site) -> bool:
    end = site.span.end
    return site.source.lines[end.row - 1][end.column - 1 :].strip()[:1] in ("", "#")


def first_row(statement: Site) -> int:
    decorators = getattr(statement.node, "decorators", ())
    return statement.at(decorators[0] if decorators else statement.node).span.start.row


def before(statement: Site, lines: list[str], inline: str) -> Edit | None:
    """New lines just above a statement, or their `inline` form where it shares its line."""
    if starts_its_line(statement):
        return lines_before(statement, *lines)
    return (
        insertion(statement.span.start, f"{inline}; ") if isinstance(statement.node, cst.BaseSmallStatement) else None
    )


def last_statement(compound: Site) -> Site:
    return compound.at(statements(compound.node.body)[-1])  # type: ignore[attr-defined]


def at_end(compound: Site, lines: list[str], inline: str) -> Edit | None:
    """The same, as the last statement of a block."""
    first, last = compound.at(statements(compound.node.body)[0]), last_statement(compound)  # type: ignore[attr-defined]
    if isinstance(last.node, (cst.Return, cst.Break, cst.Continue, cst.Raise)):
        return None
    if not starts_its_line(first):
        return insertion(last.span.end, f"; {inline}")
    row = last.span.end.row
    end = Position(row, len(compound.source.lines[row - 1]) + 1)
    return insertion(end, "".join(f"\n{indentation(first)}{each}" for each in lines))


def without_line(statement: Site) -> Edit | None:
    """Remove a statement along with its line."""
    span = statement.span
    is_alone = (
        starts_its_line(statement) and not statement.source.lines[span.end.row - 1][span.end.column - 1 :].strip()
    )
    if not is_alone or span.start.row > 1:
        return without_statement(statement) if is_alone else None
    return Edit(Span(Position(1, 1), Position(span.end.row + 1, 1)), "")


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


def lines_before(statement: Site, *lines: str) -> Edit | None:
    """New statements just above one that starts its line."""
    if not starts_its_line(statement) or statement.text.startswith("elif"):
        return None
    return insertion(Position(first_row(statement), 1), "".join(f"{indentation(statement)}{each}\n" for each in lines))


def line_after(statement: Site, line: str) -> Edit | None:
    if not starts_its_line(statement):
        return None
    row = statement.span.end.row
    return insertion(Position(row, len(statement.source.lines[row - 1]) + 1), f"\n{indentation(statement)}{line}")


def indent_unit(site: Site) -> str:
    return "\t" if "\t" in indentation(site) else site.scope.module.tree.skeleton.module.default_indent


def fix_of(title: str, edits: Iterable[Edit | None], site: Site, *, is_safe: bool) -> Fix | None:
    """None if an edit couldn't be placed, or would drop a comment."""
    found = list(edits)
    if not found or any(each is None or "#" in site.source.excerpt(each.span) for each in found):
        return None
    return Fix(title, tuple(filter(None, found)), is_safe=is_safe)
