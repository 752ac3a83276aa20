"""Just enough of Python's lexical rules to tell code from strings and comments, in text that may not parse."""

from __future__ import annotations

import re
from collections.abc import Iterator

# A closing quote is optional, so that a string left open never makes the pattern backtrack.
STRING = "|".join(
    form.replace("Q", quote)
    for form in (r"QQQ[^Q\\]*(?:(?:\\[\s\S]|Q(?!QQ))[^Q\\]*)*(?:QQQ)?", r"Q[^Q\\\n]*(?:\\[\s\S][^Q\\\n]*)*Q?")
    for quote in "\"'"
)
COMMENT = r"#[^\n]*"
_STRING_OR_COMMENT = re.compile(f"{STRING}|{COMMENT}")
_LINE_REST = re.compile(r"[ \t]*(?:[#\n]|$)")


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


def without_prose(text: str) -> str:
    """With its comments and docstrings left out, and every line of code in its row."""

    def kept(token: re.Match[str]) -> str:
        start, end = token.span()
        if text[start] == "#":
            return ""
        is_alone = text[text.rfind("\n", 0, start) + 1 : start].strip() in ("", "r") and _LINE_REST.match(text, end)
        if is_alone and (text.startswith(("'''", '"""'), start) or not start or _opens_a_block(text, start)):
            return "\n" * token[0].count("\n")
        return token[0]

    return _STRING_OR_COMMENT.sub(kept, text)


def _opens_a_block(text: str, start: int) -> bool:
    return text[max(0, start - 200) : start].rstrip().endswith(":")


def without_comments(text: str) -> str:
    return re.sub(f"({STRING})|{COMMENT}", r"\1", text)


def ends_of(word: str, text: str) -> list[int]:
    """Searching for plain words is many times quicker than one pattern for them all."""
    found, at = [], text.find(word)
    while at >= 0:
        found.append(at + len(word))
        at = text.find(word, at + 1)
    return found


def has_word(text: str, word: str) -> bool:
    return any(_spans_of_word(text, word))


def may_read(code: str, name: str) -> bool:
    """The name stands somewhere other than after `def` or before `=`."""
    spans = _spans_of_word(code, name)
    return any(not code.endswith("def ", 0, start) and not code.startswith(" = ", end) for start, end in spans)


def may_bind(code: str, name: str) -> bool:
    """The name stands somewhere other than after a dot or before `as`."""
    spans = _spans_of_word(code, name)
    return any(not code.endswith(".", 0, start) and not code.startswith(" as ", end) for start, end in spans)


def _spans_of_word(text: str, word: str) -> Iterator[tuple[int, int]]:
    for end in ends_of(word, text):
        start = end - len(word)
        if not _is_in_a_name(text, start - 1) and not _is_in_a_name(text, end):
            yield start, end


def _is_in_a_name(text: str, at: int) -> bool:
    return 0 <= at < len(text) and (text[at].isalnum() or text[at] == "_")
