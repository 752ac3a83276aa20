"""Where each cell's source stands in a notebook's JSON, so that it can be replaced and nothing else."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

_SPACE = re.compile(r"[ \t\r\n]*")
_LINE = re.compile(r"[^\n]*\n|[^\n]+")
_DECODER = json.JSONDecoder()


class Value(NamedTuple):
    key: str | None
    """None in a list."""
    start: int
    end: int


def source_values(document: str) -> list[Value | None]:
    """One for each cell of a document that is known to be a notebook. As in `json`, a repeated key's last use wins."""

    def member(start: int, key: str) -> Value | None:
        return {each.key: each for each in values_in(document, start)}.get(key)

    cells = member(_skip(document, 0), "cells") if document.strip() else None
    return [member(cell.start, "source") for cell in values_in(document, cells.start)] if cells else []


def values_in(document: str, start: int) -> Iterator[Value]:
    """The members of the object, or the items of the list, that opens at `start`."""
    at = _skip(document, start + 1)
    while document[at] not in "]}":
        key = None
        if document[start] == "{":
            key, at = _DECODER.raw_decode(document, at)
            at = _skip(document, _skip(document, at) + 1)
        end = _DECODER.raw_decode(document, at)[1]
        yield Value(key, at, end)
        at = _skip(document, end)
        at = _skip(document, at + (document[at] == ","))


def with_sources(document: str, sources: Mapping[int, str]) -> str:
    """The document with new text in some cells, which are numbered from 1."""
    pieces, done = [], 0
    for number, value in enumerate(source_values(document), 1):
        if value is not None and number in sources:
            pieces += [document[done : value.start], _in_the_style_of(document, value, sources[number])]
            done = value.end
    return "".join([*pieces, document[done:]])


def _in_the_style_of(document: str, old: Value, text: str) -> str:
    written = document[old.start : old.end]

    def literal(string: str) -> str:
        has_surrogate = re.search("[\ud800-\udfff]", string) is not None
        return json.dumps(string, ensure_ascii=written.isascii() or has_surrogate)

    if written.startswith('"'):
        return literal(text)
    items = list(values_in(written, 0))
    spellings = {json.loads(written[each.start : each.end]): written[each.start : each.end] for each in items}
    opening, closing = (written[: items[0].start], written[items[-1].end :]) if items else ("[", "]")
    separator = written[items[0].end : items[1].start] if len(items) > 1 else f",{opening[1:] or ' '}"
    return opening + separator.join(spellings.get(line) or literal(line) for line in _LINE.findall(text)) + closing


def _skip(document: str, at: int) -> int:
    space = _SPACE.match(document, at)
    return space.end() if space else at
