"""Cutting a module or a calling function down to what the flagged code depends on."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from torchlint.source.edits import Edit
from torchlint.source.file import Position, Span
from torchlint.verify.runtime.alone.refusals import output_checks

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_DEFINITIONS = (*FUNCTIONS, ast.ClassDef)
LOOPS = (ast.For, ast.While)
_SETS_UP = re.compile(r"load|init|set_?up|^set_|register|^add|update|merge|seed|config|freeze")
_DOES_THE_JOB = re.compile(r"^(fit|run|main|test|eval\w|train\w|predict|validate|generate|save|launch|backward|step)")
_CONFIGURES_PROCESS = re.compile(
    r"^(sys\.path|os\.(environ|chdir)|\w+\.backends|cudnn\.|.*\b(set_\w+|init_process_group)\()"
)


def holds(node: ast.stmt, row: int) -> bool:
    return _first_row(node) <= row <= (node.end_lineno or 0)


def _first_row(node: ast.stmt) -> int:
    return min((each.lineno for each in getattr(node, "decorator_list", ())), default=node.lineno)


def bound_names(node: ast.AST) -> set[str]:
    if isinstance(node, _DEFINITIONS):
        return {node.name}
    if isinstance(node, ast.alias):
        return {node.asname or node.name.partition(".")[0]}
    own = {node.id} if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store) else set()
    own |= {node.name} if isinstance(node, ast.ExceptHandler) and node.name else set()
    is_own_scope = isinstance(node, (ast.Lambda, ast.comprehension))
    return own if is_own_scope else own.union(*map(bound_names, ast.iter_child_nodes(node)))


def free_names(node: ast.AST) -> set[str]:
    if isinstance(node, ast.Name):
        return {node.id} if isinstance(node.ctx, ast.Load) else set()
    found = set().union(*map(free_names, ast.iter_child_nodes(node)))
    if isinstance(node, ast.AugAssign):
        return found | bound_names(node.target)
    if isinstance(node, (*FUNCTIONS, ast.Lambda)):
        return (found - local_names(node)) | free_names(node.args)
    return found.difference(*(bound_names(each.target) for each in getattr(node, "generators", ())))


def local_names(function: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda) -> set[str]:
    parameters = {each.arg for each in ast.walk(function.args) if isinstance(each, ast.arg)}
    body = function.body if isinstance(function.body, list) else []
    declared = {name for each in ast.walk(function) if isinstance(each, ast.Global) for name in each.names}
    return parameters.union(*map(bound_names, body)) - declared


def _blocks(statement: ast.AST) -> Iterator[list[ast.stmt]]:
    if not isinstance(statement, _DEFINITIONS):
        yield from filter(None, (getattr(statement, part, None) for part in ("body", "orelse", "finalbody")))
        yield from (each.body for each in (*getattr(statement, "handlers", ()), *getattr(statement, "cases", ())))


def leaves(body: list[ast.stmt], above: tuple[ast.stmt, ...] = ()) -> Iterator[tuple[ast.stmt, tuple[ast.stmt, ...]]]:
    """Each simple statement or definition, with the compound statements around it."""
    for statement in body:
        blocks = list(_blocks(statement))
        for block in blocks:
            yield from leaves(block, (*above, statement))
        if not blocks:
            yield statement, above


def _header_names(statement: ast.stmt) -> set[str]:
    parts = (each for each in ast.iter_child_nodes(statement) if isinstance(each, (ast.expr, ast.withitem)))
    return set().union(*map(free_names, parts))


def _root(node: ast.AST) -> str | None:
    while isinstance(node, (ast.Attribute, ast.Subscript, ast.Call)):
        node = node.func if isinstance(node, ast.Call) else node.value
    return node.id if isinstance(node, ast.Name) else None


def _shapes(statement: ast.stmt, needed: set[str]) -> bool:
    """Whether a statement binds or prepares something that is needed."""
    if bound_names(statement) & needed or isinstance(statement, (ast.Global, ast.Nonlocal)):
        return True
    if isinstance(statement, FUNCTIONS):
        return False
    if isinstance(statement, ast.ImportFrom):
        return statement.module == "__future__" or statement.names[0].name == "*"
    if isinstance(statement, ast.Import):
        return any("path" in each.name for each in statement.names)  # imported only to edit `sys.path`
    if isinstance(statement, (ast.Assign, ast.Expr)) and _CONFIGURES_PROCESS.match(ast.unparse(statement)):
        return True
    if isinstance(statement, ast.Assign):
        return any(_root(target) in needed for target in statement.targets)
    if not isinstance(statement, ast.Expr) or not isinstance(call := statement.value, ast.Call):
        return False
    name = getattr(call.func, "attr", None) or getattr(call.func, "id", "")
    if isinstance(call.func, ast.Attribute) and _root(call.func) in needed:
        return not _DOES_THE_JOB.match(name)
    return bool(_SETS_UP.search(name)) and any(_root(each) in needed for each in call.args)


def _trains(statement: ast.stmt) -> bool:
    return isinstance(statement, LOOPS) and any(getattr(each, "attr", "") == "backward" for each in ast.walk(statement))


def _refusals(body: list[ast.stmt], tree: ast.Module) -> set[ast.stmt]:
    """The statements that stop because the output exists, or that call a function of this file to check for that."""
    checks = set(output_checks(tree))
    functions = (each for each in ast.walk(tree) if isinstance(each, FUNCTIONS))
    checkers = {
        function.name
        for function in functions
        if any(each in checks and not isinstance(each, ast.Return) for each in ast.walk(function))
    }
    simple = (statement for statement, _ in leaves(body) if not isinstance(statement, _DEFINITIONS))
    return {each for each in simple if each in checks or free_names(each) & checkers}


@dataclass
class Slice:
    body: list[ast.stmt]
    needed: set[str]
    kept: set[ast.stmt] = field(default_factory=set)

    @classmethod
    def of(
        cls,
        body: list[ast.stmt],
        rows: tuple[int, int] | None,
        needed: Iterable[str],
        tree: ast.Module,
        given: frozenset[str] = frozenset(),
    ) -> Slice:
        """Keep these rows with their loop, and whatever they and `needed` depend on, except what is given.

        The code's own refusals to run stay too. `tree` is the whole file.
        """
        result = cls(body, set(needed))
        first, last = rows or (0, -1)
        every = list(leaves(body))
        loops = [loop for _, above in every for loop in above if isinstance(loop, LOOPS) and holds(loop, last)]
        if loops:
            first, last = min(first, max(loop.lineno for loop in loops)), min(loop.end_lineno or 0 for loop in loops)
        candidates = []
        refusals = _refusals(body, tree) if rows else set()
        for statement, above in every:
            is_in_header = any(each.lineno == last for each in above)
            is_refusal = statement in refusals and statement.lineno < first
            if is_refusal or is_in_header or (_first_row(statement) <= last and first <= (statement.end_lineno or 0)):
                result._keep(statement, above)
            elif rows is None or statement.lineno < first or isinstance(statement, _DEFINITIONS):
                is_elsewhere = any(_trains(each) and not holds(each, last) for each in above)
                is_replaced = bound_names(statement) & given and not free_names(statement) & given
                candidates += [] if is_elsewhere or is_replaced else [(statement, above)]
        while new := [each for each in candidates if each[0] not in result.kept and _shapes(each[0], result.needed)]:
            for statement, above in new:
                result._keep(statement, above)
        return result

    def _keep(self, statement: ast.stmt, above: tuple[ast.stmt, ...]) -> None:
        self.kept.update((statement, *above))
        self.needed |= free_names(statement).union(*map(_header_names, above))

    def cuts(self, lines: list[str], body: list[ast.stmt] | None = None) -> Iterator[Edit]:
        """Edits that blank the rest, keep every line's number, and open the main guard."""
        for statement in self.body if body is None else body:
            span = _span(statement, lines)
            is_elif = lines[span.start.row - 1][span.start.column - 1 :].startswith("elif")
            if statement not in self.kept and not is_elif:
                breaks = "\n" * (span.end.row - span.start.row)
                yield Edit(span, f"pass{breaks}" if hasattr(statement, "body") or not breaks else f"({breaks})")
                continue
            if isinstance(statement, ast.If) and statement not in self.kept:
                test = _span(statement.test, lines)
                yield Edit(test, "(" + "\n" * (test.end.row - test.start.row) + ")")
            elif isinstance(statement, ast.If) and ast.unparse(statement.test) == "__name__ == '__main__'":
                yield Edit(_span(statement.test, lines), "True")
            for block in _blocks(statement):
                yield from self.cuts(lines, block)


def _span(node: ast.stmt | ast.expr, lines: list[str]) -> Span:
    def position(row: int, offset: int) -> Position:
        return Position(row, len(lines[row - 1].encode()[:offset].decode()) + 1)

    first = _first_row(node) if isinstance(node, ast.stmt) else node.lineno
    return Span(position(first, node.col_offset), position(node.end_lineno or first, node.end_col_offset or 0))
