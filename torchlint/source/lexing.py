"""Just enough of Python's lexical rules to tell code from strings and comments, in text that may not parse."""

from __future__ import annotations

import re

# A closing quote is optional, so that a string left open never makes the pattern backtrack.
STRING = "|".join(
    form.replace("Q", quote)
    for form in (r"QQQ[^Q\\]*(?:(?:\\[\s\S]|Q(?!QQ))[^Q\\]*)*(?:QQQ)?", r"Q[^Q\\\n]*(?:\\[\s\S][^Q\\\n]*)*Q?")
    for quote in "\"'"
)
COMMENT = r"#[^\n]*"


def logical_line_end(text: str, start: int) -> int:
    """The offset of the line break that ends the statement at `start`, or else of the end of the text."""
    depth = 0
    for token in re.compile(rf"{STRING}|{COMMENT}|\\\n|[][(){{}}\n]").finditer(text, start):
        if token[0] in "([{":
            depth += 1
        elif token[0] in ")]}":
            depth -= 1
        elif token[0] == "\n" and depth <= 0:
            return token.start()
    return len(text)


def without_comments(text: str) -> str:
    return re.sub(f"({STRING})|{COMMENT}", r"\1", text)
