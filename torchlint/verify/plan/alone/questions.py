"""Finding where code asks its user something. What lies behind such a question is never run some other way."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from torchlint.analysis.files import File
from torchlint.verify.plan.alone.slicing import FUNCTIONS, bound_names, leaves

_PROMPTS = frozenset({
    "input", "getpass.getpass", "sys.stdin.read", "sys.stdin.readline", "click.confirm", "click.prompt",
    "typer.confirm", "typer.prompt", "rich.prompt.Confirm.ask", "rich.prompt.Prompt.ask", "questionary.confirm",
    "inquirer.confirm", "inquirer.prompt",
})  # fmt: skip


class Questions:
    def __init__(self) -> None:
        self._trees: dict[File, ast.Module] = {}

    def before(self, file: File, body: list[ast.stmt], row: int, given: frozenset[str]) -> int | None:
        """The row of the first one that is asked before `row`, unless a `given` comment supplies its answer."""
        for statement, above in leaves(body):
            if statement.lineno > row:
                break
            headers = (each for outer in above for each in ast.iter_child_nodes(outer) if isinstance(each, ast.expr))
            is_run = (statement.end_lineno or 0) < row and not isinstance(statement, (*FUNCTIONS, ast.ClassDef))
            parts: list[ast.expr | ast.stmt] = [
                *headers,
                *([statement] if is_run and not bound_names(statement) & given else []),
            ]
            if asking := next((each for each in parts if self._asks(file, each, set())), None):
                return asking.lineno
        return None

    def _asks(self, file: File, node: ast.AST, seen: set[ast.AST]) -> bool:
        for call in (each for each in ast.walk(node) if isinstance(each, ast.Call)):
            name = _imported_name(file, ast.unparse(call.func))
            if name in _PROMPTS:
                return True
            for home, function in self._definitions(file, name):
                if function not in seen:
                    seen.add(function)
                    if self._asks(home, function, seen):
                        return True
        return False

    def _definitions(self, file: File, name: str) -> Iterator[tuple[File, ast.AST]]:
        """The project's functions that this name may mean."""
        owner, _, last = name.rpartition(".")
        home: File | None = file
        if owner not in ("", "self", "cls"):
            path = file.project.resolve(file.path, owner)
            home = file.project.file(path) if path and path.is_file() else None
        if home is not None and home.outline.rejection is None:
            if home not in self._trees:
                self._trees[home] = ast.parse(home.source.text)
            functions = (each for each in ast.walk(self._trees[home]) if isinstance(each, FUNCTIONS))
            yield from ((home, each) for each in functions if each.name == last)


def _imported_name(file: File, dotted: str) -> str:
    first, dot, rest = dotted.partition(".")
    for each in file.outline.imports:
        if each.alias == first and each.name is not None:
            return f"{each.module}{'' if each.module.endswith('.') else '.'}{each.name}{dot}{rest}"
        if each.alias == first and first != each.module.partition(".")[0]:
            return f"{each.module}{dot}{rest}"
    return dotted
