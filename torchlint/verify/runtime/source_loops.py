"""The loops that hold what a frame is running."""

from __future__ import annotations

import ast
import functools
import linecache
from itertools import islice
from types import FrameType
from typing import NamedTuple

_STATEMENTS = (ast.For, ast.AsyncFor, ast.While)
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


class _Loop(NamedTuple):
    start: tuple[int, int]
    end: tuple[int, int]
    is_statement: bool


@functools.lru_cache(maxsize=8)
def tree_of(path: str, instrumented: str | None = None) -> ast.Module:
    try:
        return ast.parse(instrumented or "".join(linecache.getlines(path)))
    except SyntaxError:  # the file isn't what was run
        return ast.Module([], [])


class SourceLoops:
    def __init__(self, sources: dict[str, str]) -> None:
        self._sources = sources
        self._loops: dict[str, list[_Loop]] = {}

    def _over(self, path: str, row: int) -> list[_Loop]:
        if path not in self._loops:
            tree = tree_of(path, self._sources.get(path))
            self._loops[path] = sorted(
                _Loop((at.lineno, at.col_offset), (at.end_lineno or 0, at.end_col_offset or 0), type(at) in _STATEMENTS)
                for at in ast.walk(tree)
                if isinstance(at, (*_STATEMENTS, *_COMPREHENSIONS))
            )
        return [each for each in self._loops[path] if each.start[0] <= row <= each.end[0]]

    def around(self, path: str, frame: FrameType) -> list[tuple[int, int]]:
        """Where they start, the outermost first. Not a comprehension that is only among a call's arguments."""
        code, row, column = frame.f_code, frame.f_lineno or 0, None
        if hasattr(code, "co_positions"):  # from Python 3.11 on. Before, a comprehension has a frame of its own
            start, _, column, _ = next(islice(code.co_positions(), frame.f_lasti // 2, None))
            at = start or row, column or 0
        is_own_frame = code.co_name.endswith(("comp>", "expr>"))
        return [
            each.start
            for each in self._over(path, row)
            if each.is_statement or is_own_frame or (column is not None and each.start <= at < each.end)
        ]
