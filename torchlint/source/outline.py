"""A file's imports and the rows of its definitions, taken with `ast`, which is far cheaper than libcst."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from torchlint.source.file import SourceError, SourceFile
from torchlint.source.lexing import without_prose
from torchlint.source.syntax import explain, top_level_blocks

_IMPORT_LINE = re.compile(
    r"\ufeff?[ \t\f]*((?:from[ \t]+[\w.]+[ \t]+)?import\b(?:[ \t]*\([^)]*\)|(?:\\\r?\n|[^\r\n])*))"
)
_PLAIN_FROM = re.compile(r"from ([\w.]+) import (\w+(?:, \w+)*|\((?:\s*\w+,)+\s*\))", re.ASCII)
"""Most import lines, which are then not worth a parser."""
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_SIMPLE = frozenset({ast.Assign, ast.Expr, ast.Return, ast.AnnAssign, ast.ImportFrom})


class Import(NamedTuple):
    module: str
    """Dotted, with a leading dot for each level of a relative import."""
    name: str | None
    """None for `import module`."""
    alias: str


class Definition(NamedTuple):
    name: str
    first: int
    last: int
    is_class: bool
    methods: tuple[Definition, ...] = ()
    decorators: tuple[str, ...] = ()
    bases: tuple[str, ...] = ()
    """Like the decorators, by their last names."""
    has_parameters: bool = False


class Body(NamedTuple):
    """The rows of a definition's body, which can be parsed apart from the rest of the file."""

    first: int
    last: int


@dataclass
class Outline:
    imports: list[Import] = field(default_factory=list)
    definitions: list[Definition] = field(default_factory=list)
    bodies: list[Body] = field(default_factory=list)
    classes: list[Body] = field(default_factory=list)
    """The bodies of the outermost classes, which hold some of those."""
    rejection: SourceError | None = None
    """Why `ast` refused the file. The syntax may only be newer than this Python, so libcst has the last word."""


def outline(source: SourceFile) -> Outline:
    result = Outline()
    try:
        for block in top_level_blocks(source.text):
            for statement in _statements(block, into_definitions=True):
                if type(statement) in (ast.Import, ast.ImportFrom):
                    result.imports.extend(_imports(statement))
            result.definitions += _definitions(block, source, result.bodies, result.classes)
    except SyntaxError as error:
        return Outline(imports=scan_imports(source.text), rejection=explain(error, source.text))
    result.bodies.sort()
    return result


def import_lines(text: str) -> Iterator[str]:
    """Import statements found without parsing the file. Lines of a string that look like one are included."""
    at = text.find("import")
    while at >= 0:
        match = _IMPORT_LINE.match(
            text, max(text.rfind("\n", max(0, at - 300), at), text.rfind("\r", max(0, at - 300), at)) + 1
        )
        if match and match.end() > at:
            yield match[1]
        at = text.find("import", max(at + 1, match.end() if match else 0))


def scan_imports(text: str) -> list[Import]:
    """Without those in docstrings. Only the text up to the last import is lexed, and that is mostly a file's top."""
    lines = list(import_lines(text))
    if lines and ('"""' in (top := text[: text.rfind(lines[-1]) + len(lines[-1])]) or "'''" in top):
        lines = list(import_lines(without_prose(top)))
    return [each for line in lines for each in _imports_in(line)]


@lru_cache(maxsize=20_000)
def _imports_in(line: str) -> list[Import]:
    if plain := _PLAIN_FROM.fullmatch(line):
        return [Import(plain[1], name, name) for name in re.findall(r"\w+", plain[2])]
    try:
        return [each for block in top_level_blocks(line) for statement in block for each in _imports(statement)]
    except (SyntaxError, SourceError):
        return []


def _statements(block: list[ast.stmt], *, into_definitions: bool) -> Iterator[ast.AST]:
    pending: list[ast.AST] = list(reversed(block))
    while pending:
        statement = pending.pop()
        yield statement
        if type(statement) not in _SIMPLE and (hasattr(statement, "body") or hasattr(statement, "cases")):
            if not into_definitions and isinstance(statement, (*_FUNCTIONS, ast.ClassDef)):
                continue
            for part in ("finalbody", "orelse", "handlers", "cases", "body"):
                pending.extend(reversed(getattr(statement, part, ())))


def _imports(statement: ast.AST) -> Iterator[Import]:
    if isinstance(statement, ast.Import):
        for each in statement.names:
            yield Import(each.name, None, each.asname or each.name.partition(".")[0])
    elif isinstance(statement, ast.ImportFrom):
        for each in statement.names:
            yield Import("." * statement.level + (statement.module or ""), each.name, each.asname or each.name)


def _last_name(node: ast.expr) -> str:
    while isinstance(node, (ast.Call, ast.Subscript)):
        node = node.func if isinstance(node, ast.Call) else node.value
    return node.id if isinstance(node, ast.Name) else getattr(node, "attr", "")


def _first_row(statement: ast.stmt, source: SourceFile) -> int:
    decorators = getattr(statement, "decorator_list", None)
    if not decorators:
        return statement.lineno
    row: int = decorators[0].lineno
    while row > 1 and not source.lines[row - 1].lstrip().startswith("@"):
        row -= 1
    return row


def _definitions(
    block: list[ast.stmt], source: SourceFile, bodies: list[Body], classes: list[Body]
) -> Iterator[Definition]:
    for node in _statements(block, into_definitions=False):
        if not isinstance(node, (*_FUNCTIONS, ast.ClassDef)):
            continue
        first, last = _first_row(node, source), node.end_lineno or node.lineno
        decorators = tuple(map(_last_name, node.decorator_list))
        if isinstance(node, ast.ClassDef):
            methods = tuple(_definitions(node.body, source, bodies, []))
            yield Definition(node.name, first, last, True, methods, decorators, tuple(map(_last_name, node.bases)))
        else:
            yield Definition(node.name, first, last, False, (), decorators, (), bool(node.args.args))
        opening = node.body[0]
        starts_its_line = not source.lines[opening.lineno - 1][: opening.col_offset].strip()
        row = _first_row(opening, source)
        if starts_its_line and not source.lines[row - 2].endswith("\\") and not source.lines[last - 1].endswith("\\"):
            (classes if isinstance(node, ast.ClassDef) else bodies).append(Body(row, last))
