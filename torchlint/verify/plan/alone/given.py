"""`# torchlint: given model = Encoder(128); x = torch.rand(32, 3, 224, 224)`."""

from __future__ import annotations

import ast
import re
from typing import NamedTuple

from torchlint.engine.suppression import comments
from torchlint.verify.plan.alone.slicing import FUNCTIONS, bound_names, free_names, holds

_DIRECTIVE = re.compile(r"#\s*torchlint\s*:\s*given\s+(.*)")


class CannotReachError(Exception):
    """Why flagged code can't be run, and what would let it."""


class Given(NamedTuple):
    code: str
    names: frozenset[str]
    uses: frozenset[str]


def given_for(text: str, tree: ast.Module, function: ast.FunctionDef | ast.AsyncFunctionDef | None) -> Given:
    """The function's own comments, and those of the module that name something it uses."""
    functions = [node for node in ast.walk(tree) if isinstance(node, FUNCTIONS)]
    mentioned = {getattr(node, "id", None) or getattr(node, "arg", None) for node in ast.walk(function or tree)}
    statements: list[ast.stmt] = []
    for comment, rows in comments(text):
        match = _DIRECTIVE.search(comment)
        is_own = function is not None and holds(function, rows[0])
        if match is None or not (is_own or not any(holds(each, rows[0]) for each in functions)):
            continue
        try:
            parsed = ast.parse(match[1].strip())
        except SyntaxError as error:
            raise CannotReachError(f"the `given` comment on line {rows[0]} isn't valid Python: {error.msg}") from error
        statements += parsed.body if is_own or bound_names(parsed) & mentioned else []
    module = ast.Module(statements, [])
    return Given(ast.unparse(module), frozenset(bound_names(module)), frozenset(free_names(module)))
