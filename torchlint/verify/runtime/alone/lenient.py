"""Rewriting set-up code so that a statement which fails is skipped, and the flagged code is still reached.

The flagged statements themselves are left as they are. Line numbers are kept.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator

from ..plan import Leniency

HELPER = "_torchlint_isolated_"
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_JUMPS = (ast.Return, ast.Break, ast.Continue, ast.Pass, ast.Global, ast.Nonlocal)


class Lenient:
    def __init__(self, rows: Leniency) -> None:
        self._route, self._flagged, self._functions = rows.route, rows.flagged, rows.functions

    def module(self, tree: ast.Module) -> ast.Module:
        for node in ast.walk(tree):
            if isinstance(node, _FUNCTIONS) and (node.lineno in self._functions or _loads_weights(node)):
                node.body = self._block(node.body)
        is_future = [getattr(each, "module", "") == "__future__" for each in tree.body]
        start = max((at + 1 for at, found in enumerate(is_future) if found), default=0)
        tree.body[start:] = self._block(tree.body[start:])
        return ast.fix_missing_locations(tree)

    def _block(self, body: list[ast.stmt]) -> list[ast.stmt]:
        for first, last, replay in self._flagged:
            overlapping = (
                at for at, each in enumerate(body) if each.lineno <= last and first <= (each.end_lineno or 0)
            )
            found = [at for at in overlapping if not _encloses(body[at], first, last)]
            if found:
                flagged = body[found[0] : found[-1] + 1]
                if replay is not None:
                    flagged = [_filled(f"while {HELPER}.again({replay}): pass", flagged[0], flagged)]
                return [*self._block(body[: found[0]]), *flagged, *self._block(body[found[-1] + 1 :])]
        return [self._statement(statement) for statement in body]

    def _statement(self, statement: ast.stmt) -> ast.stmt:
        is_on_route = any(statement.lineno <= row <= (statement.end_lineno or 0) for row in self._route)
        if isinstance(statement, _JUMPS) or (is_on_route and not hasattr(statement, "body")):
            return statement
        if is_on_route and not isinstance(statement, (*_FUNCTIONS, ast.ClassDef)):
            return self._on_route(statement)
        if isinstance(statement, (ast.If, ast.With)) and self._route:
            self._descend(statement)
        return _skipped_on_failure(statement)

    def _descend(self, statement: ast.stmt) -> None:
        for part in ("body", "orelse", "finalbody"):
            if getattr(statement, part, None):
                setattr(statement, part, self._block(getattr(statement, part)))

    def _on_route(self, statement: ast.stmt) -> ast.stmt:
        if isinstance(statement, (ast.If, ast.While)):
            is_in_body = any(statement.lineno <= row <= (statement.body[-1].end_lineno or 0) for row in self._route)
            statement.test = _deferred("towards", statement.test, ast.Constant(is_in_body))
        elif isinstance(statement, ast.With):
            for item in statement.items:
                item.context_expr = _deferred("manager", item.context_expr)
        self._descend(statement)
        if isinstance(statement, ast.For):
            unpack = ast.Assign([statement.target], ast.Name("_torchlint_item_", ast.Load()), lineno=statement.lineno)
            statement.body.insert(0, _skipped_on_failure(ast.copy_location(unpack, statement.target), rebinds=True))
            statement.target = ast.Name("_torchlint_item_", ast.Store())
            statement.iter = _deferred("items", statement.iter)
        return statement


def _loads_weights(function: ast.FunctionDef | ast.AsyncFunctionDef) -> bool:
    """A model runs as fast with the weights it was made with, so an absent checkpoint needn't stop the run."""
    calls = (node.func for node in ast.walk(function) if isinstance(node, ast.Call))
    return any(getattr(each, "attr", "") == "load_state_dict" for each in calls)


def _encloses(statement: ast.stmt, first: int, last: int) -> bool:
    body = getattr(statement, "body", None)
    return bool(body) and statement.lineno < first and last <= (statement.end_lineno or 0)


def _located(node: ast.AST, like: ast.AST) -> None:
    for each in ast.walk(node):
        ast.copy_location(each, like)


def _filled(template: str, like: ast.stmt, body: list[ast.stmt]) -> ast.stmt:
    node = ast.parse(template).body[0]
    _located(node, like)
    node.body = body  # type: ignore[attr-defined]
    return node


def _deferred(method: str, expression: ast.expr, *more: ast.expr) -> ast.expr:
    if any(isinstance(each, (ast.NamedExpr, ast.Await, ast.Yield)) for each in ast.walk(expression)):
        return expression
    call = ast.parse(f"{HELPER}.{method}(lambda: 0)", mode="eval").body
    assert isinstance(call, ast.Call) and isinstance(call.args[0], ast.Lambda)
    call.args += more
    _located(call, expression)
    call.args[0].body = expression
    return call


def _skipped_on_failure(statement: ast.stmt, rebinds: bool = False) -> ast.stmt:
    """A name that the statement would have bound keeps the value it has, or else is marked as missing."""
    read = (each for each in ast.walk(statement) if isinstance(getattr(each, "ctx", None), ast.Load))
    used = sorted({getattr(each, "id", "") or getattr(each, "attr", "") for each in read})
    lines = ["try: pass", "except (Exception, SystemExit) as _torchlint_error_:"]
    targets = list(dict.fromkeys(_targets(statement)))
    lines.append(f" _torchlint_missing_ = {HELPER}.skipped(_torchlint_error_, {used!r}, {targets!r})")
    for target in targets:
        assignment = f"{target} = {HELPER}.given.get({target!r}, _torchlint_missing_)"
        lines += [f" {assignment}"] if rebinds else [f" try: {target}", f" except Exception: {assignment}"]
    return _filled("\n".join(lines), statement, [statement])


def _targets(node: ast.AST) -> Iterator[str]:
    if isinstance(node, (*_FUNCTIONS, ast.ClassDef)):
        yield node.name
    elif isinstance(node, ast.alias) and node.name != "*":
        yield node.asname or node.name.partition(".")[0]
    elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store) and not node.id.startswith("_torchlint"):
        yield node.id
    elif (
        isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store) and getattr(node.value, "id", "") == "self"
    ):
        yield f"self.{node.attr}"
    elif not isinstance(node, (ast.Lambda, ast.comprehension)):
        for child in ast.iter_child_nodes(node):
            yield from _targets(child)
