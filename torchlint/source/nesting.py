"""Refusing code that nests too deeply, before a parser that would overflow its stack sees it."""

from __future__ import annotations

import re
from dataclasses import dataclass

from torchlint.source.file import SourceError
from torchlint.source.lexing import COMMENT, STRING

MAX_BRACKETS = 200
"""Python's own limit."""
MAX_DEPTH = 2500
"""Each operator, call, attribute or string of one expression is a level, and so is each branch of an `if`."""

_OPERATOR = r"\*\*|//|<<|>>|[-+*/%@&|^~]|\.(?!\d)|\b(?:if|elif|not|and|or|lambda|await|yield)\b"
_TOKEN = rf"{STRING}|{COMMENT}|\\\n|\n[ \t\f]*(?:elif\b|(?=[^\s#]))|[][(){{}},;:]|{_OPERATOR}"


@dataclass
class _Bracket:
    chained: int = 0
    """The operators since the last comma."""
    inner: int = 0
    """The depth of the deepest bracket since the last comma."""
    deepest: int = 0
    open_lambdas: int = 0

    def next_item(self) -> None:
        self.deepest = max(self.deepest, self.chained + self.inner)
        self.chained = self.inner = 0


def check_nesting(text: str) -> None:
    """Measures an upper bound on the syntax tree's depth. Raises SourceError past a limit."""
    if len(text) <= MAX_DEPTH and sum(map(text.count, "([{")) <= MAX_BRACKETS:
        return
    brackets = [_Bracket()]
    branches: dict[int, int] = {}  # the `elif`s so far, by indentation
    for match in re.finditer(_TOKEN, text):
        token, current = match[0], brackets[-1]
        if token in "([{":
            current.chained += 1
            brackets.append(_Bracket())
        elif token in ")]}" and len(brackets) > 1:
            brackets.pop().next_item()
            brackets[-1].inner = max(brackets[-1].inner, current.deepest)
            current = brackets[-1]
        elif token[0] == "\n":
            if len(brackets) == 1:
                margin = len(token.removesuffix("elif"))
                count = branches.get(margin, 0) + 1 if token.endswith("elif") else 0
                branches = {each: n for each, n in branches.items() if each < margin} | {margin: count}
                current = brackets[0] = _Bracket(chained=sum(branches.values()))
        elif token in ",;":
            if not current.open_lambdas:
                current.next_item()
        elif token == ":":
            current.open_lambdas -= current.open_lambdas > 0
        elif token[0] in "\"'":
            is_formatted = len(token) > MAX_DEPTH and re.search(r"[fFtT][rR]?$", text[: match.start()][-2:])
            current.chained += 1 + (_deepest_field(token) if is_formatted else 0)
        elif token[0] not in "#\\":
            current.chained += 1
            current.open_lambdas += token == "lambda"
        if len(brackets) > MAX_BRACKETS + 1 or current.chained + current.inner > MAX_DEPTH:
            limit = f"{MAX_BRACKETS} brackets" if len(brackets) > MAX_BRACKETS + 1 else f"{MAX_DEPTH:,} levels"
            raise SourceError(f"code nests deeper than the limit of {limit}", text.count("\n", 0, match.end()) + 1)


def _deepest_field(string: str) -> int:
    """The operators in an f-string's longest field, with whatever is nested in it."""
    deepest = count = depth = 0
    for match in re.finditer(rf"[(\[{{}}]|{_OPERATOR}", string):
        depth = max(depth + (match[0] == "{") - (match[0] == "}"), 0)
        count = count + 1 if depth else 0
        deepest = max(deepest, count)
    return deepest
