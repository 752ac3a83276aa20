"""Refusing code that would overflow a parser's stack or fill the memory, before the parser sees it."""

from __future__ import annotations

import re

from torchlint.source.file import SourceError
from torchlint.source.lexing import COMMENT, STRING

MAX_BRACKETS = 200
"""Python's own limit."""
MAX_DEPTH = 2500
"""Each operator, call, attribute or string of one expression is a level, and so is each branch of an `if`."""
MAX_TOKENS = 250_000
"""Operators, brackets, commas, strings and lines in code that is parsed at once."""

_OPERATOR = r"\*\*|//|<<|>>|[-+*/%@&|^~]|\.(?!\d)|\b(?:if|elif|not|and|or|lambda|await|yield)\b"
_TOKEN = rf"{STRING}|{COMMENT}|\\\n|\n[ \t\f]*(?:elif\b|(?=[^\s#]))|[][(){{}},;:]|{_OPERATOR}"


class LimitError(SourceError):
    """The code may be valid, but it is past a limit."""


class _Bracket:
    chained = 0
    """The operators since the last comma."""
    inner = 0
    """The depth of the deepest bracket since the last comma."""
    deepest = 0
    open_lambdas = 0

    def next_item(self) -> None:
        self.deepest = max(self.deepest, self.chained + self.inner)
        self.chained = self.inner = 0


def check_limits(text: str) -> None:
    """Measures an upper bound on the syntax tree's depth. Raises LimitError past a limit."""
    if len(text) <= MAX_DEPTH and sum(map(text.count, "([{")) <= MAX_BRACKETS:
        return
    brackets = [_Bracket()]
    branches: dict[int, int] = {}  # the `elif`s so far, by indentation
    for number, match in enumerate(re.finditer(_TOKEN, text)):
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
                current = brackets[0] = _Bracket()
                current.chained = sum(branches.values())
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
        if len(brackets) > MAX_BRACKETS + 1:
            reason = f"code nests deeper than the limit of {MAX_BRACKETS} brackets"
        elif current.chained + current.inner > MAX_DEPTH:
            reason = f"code nests deeper than the limit of {MAX_DEPTH:,} levels"
        elif number == MAX_TOKENS:
            reason = f"code that has to be parsed in one piece is longer than the limit of {MAX_TOKENS:,} tokens"
        else:
            continue
        raise LimitError(reason, text.count("\n", 0, match.end()) + 1)


def _deepest_field(string: str) -> int:
    """The operators in an f-string's longest field, with whatever is nested in it."""
    deepest = count = depth = 0
    for match in re.finditer(rf"[(\[{{}}]|{_OPERATOR}", string):
        depth = max(depth + (match[0] == "{") - (match[0] == "}"), 0)
        count = count + 1 if depth else 0
        deepest = max(deepest, count)
    return deepest
