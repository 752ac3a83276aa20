"""`# torchlint: ignore[TL101]`, on any line of the statement."""

from __future__ import annotations

import contextlib
import io
import re
import tokenize
from collections.abc import Iterator
from typing import NamedTuple

from torchlint.rule import Rule

_DIRECTIVE = re.compile(r"#\s*torchlint\s*:\s*ignore(?![\w-])(?:\s*\[([^\]]*)\]?)?")


class Directive(NamedTuple):
    rows: range
    """The rows of the statement, or of a compound statement's header."""
    selectors: frozenset[str] | None
    """None for every rule."""

    def covers(self, rule: Rule, row: int) -> bool:
        is_named = self.selectors is None or not self.selectors.isdisjoint({rule.code, rule.name.upper()})
        return is_named and row in self.rows


def directives(text: str) -> list[Directive]:
    found = []
    for comment, rows in comments(text) if "torchlint" in text else ():
        for match in _DIRECTIVE.finditer(comment):
            selectors = None if match[1] is None else frozenset(re.split(r"[\s,]+", match[1].upper()))
            found.append(Directive(rows, selectors))
    return found


def comments(text: str) -> Iterator[tuple[str, range]]:
    """Each comment, with the rows of the logical line that it is on."""
    first: int | None = None
    held: list[str] = []
    # Newer syntax can stop this Python's tokenizer. The comments before that point still count.
    with contextlib.suppress(tokenize.TokenError, SyntaxError):
        for token in tokenize.generate_tokens(io.StringIO(text).readline):
            row = token.start[0]
            if token.type == tokenize.COMMENT:
                if first is None:
                    yield token.string, range(row, row + 1)
                else:
                    held.append(token.string)
            elif token.type == tokenize.NEWLINE:
                yield from ((comment, range(first or row, row + 1)) for comment in held)
                first, held = None, []
            elif first is None and token.type not in (tokenize.NL, tokenize.INDENT, tokenize.DEDENT):
                first = row
