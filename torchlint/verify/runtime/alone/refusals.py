"""A script's own refusal to run, such as an exit because its output exists. It is never cut away or skipped."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from ..records import Line

_ASKS_FOR_FILE = frozenset(
    {"exists", "lexists", "isfile", "isdir", "is_file", "is_dir", "listdir", "iterdir", "glob", "getsize"}
)
_EXITS = frozenset({"exit", "_exit", "quit", "error", "abort"})


def _needs_file(test: ast.AST) -> set[bool]:
    """For each file that a test asks about: whether its being there makes the test true."""
    if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
        return {not each for each in _needs_file(test.operand)}
    if isinstance(test, ast.Call) and _called(test) in _ASKS_FOR_FILE:
        return {True}
    found: set[bool] = set().union(*map(_needs_file, ast.iter_child_nodes(test)))
    if isinstance(test, ast.Compare) and isinstance(test.ops[0], (ast.Eq, ast.Is)):
        is_nothing = not getattr(test.comparators[0], "value", True)
        return {each != is_nothing for each in found}
    return found


def _called(call: ast.Call) -> str:
    return getattr(call.func, "attr", None) or getattr(call.func, "id", "")


def _stops(statement: ast.AST) -> bool:
    if isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Call):
        return _called(statement.value) in _EXITS
    if isinstance(statement, ast.Return):  # nothing or a status, and not what it has loaded
        return statement.value is None or isinstance(statement.value, ast.Constant)
    return isinstance(statement, ast.Raise)


def _stops_by_file(tree: ast.AST, *, is_there: bool) -> Iterator[ast.stmt]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Assert) and (not is_there) in _needs_file(node.test):
            yield node
        elif isinstance(node, ast.If):
            asked = _needs_file(node.test)
            branches = [*(node.body if is_there in asked else ()), *(node.orelse if (not is_there) in asked else ())]
            yield from (e for branch in branches for e in ast.walk(branch) if isinstance(e, ast.stmt) and _stops(e))


def output_checks(tree: ast.AST) -> list[ast.stmt]:
    """The statements that stop the code because a file is there."""
    for_lack = set(_stops_by_file(tree, is_there=False))
    return [each for each in _stops_by_file(tree, is_there=True) if each not in for_lack]


def _conditional_stops(tree: ast.AST) -> set[ast.stmt]:
    """Those under any test, unless it is plainly for want of a file or an argument."""
    tests = (each for each in ast.walk(tree) if isinstance(each, ast.If))
    own = (each for each in tests if not re.search(r"\b(argv|__name__)\b", ast.unparse(each.test)))
    stops = {statement for each in own for statement in (*each.body, *each.orelse) if _stops(statement)}
    return stops.difference(_stops_by_file(tree, is_there=False))


def is_refusal(error: BaseException, line: Line | None, *, any_exit: bool) -> bool:
    """`line` is the project's that raised it. With `any_exit`, so is an exit for some other reason of its own."""
    if line is None or isinstance(error, FileExistsError):
        return line is not None
    with open(line.path, "rb") as file:
        try:
            tree = ast.parse(file.read())
        except SyntaxError:  # a notebook, or a file that is itself the error
            return False

    has_failed = any_exit and isinstance(error, SystemExit) and bool(error.code)
    stops = [*output_checks(tree), *(_conditional_stops(tree) if has_failed else ())]
    return any(each.lineno <= line.row <= (each.end_lineno or 0) for each in stops)
