"""Tables that are merged and that refer to each other's values, by OmegaConf's rules."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from torchlint.project.tables import MAX_DEPTH, UNREADABLE, Entry, Table

MISSING = "???"
REFERENCE = re.compile(r"\$\{\s*(\.*)([\w/@-]+(?:\.[\w/@-]+)*)\s*\}")
_MAX_REFERENCES = 100
"""For one value. They may form a cycle, or double a text again and again."""


class Conflict(Exception):
    """A list and a table under one key, which can't be merged."""


def merged(tables: Sequence[Table]) -> Table:
    """Later ones override earlier ones."""

    @cache  # aliases lead to the same pair many times
    def both(old: Table, new: Table, depth: int) -> Table:
        if new.is_open:
            return new
        entries = dict(old.entries)
        for key, entry in new.entries.items():
            entries[key] = over(entries[key], entry, depth) if key in entries else entry
        return Table(entries, old.is_open)

    def over(old: Entry, new: Entry, depth: int) -> Entry:
        if {type(old.value), type(new.value)} == {Table, list}:
            raise Conflict
        if new.value == MISSING:  # a table that the old value refers to is copied, as it is at this moment
            return old._replace(value=UNREADABLE) if _has_references(old.value) else old
        if not isinstance(new.value, Table):
            return new
        if isinstance(old.value, Table):
            return new._replace(value=both(old.value, new.value, depth + 1) if depth < MAX_DEPTH else UNREADABLE)
        may_be_a_table = old.value is UNREADABLE or _has_references(old.value)
        return new._replace(value=Table(new.value.entries, is_open=True)) if may_be_a_table else new

    found = Table()
    for table in tables:
        found = both(found, table, 0)
    return found


def agreed(tables: Sequence[Table]) -> Table:
    """What holds whichever of them is used."""

    @cache
    def common(every: tuple[Table, ...], depth: int) -> Table:
        firsts = {key: entry for table in reversed(every) for key, entry in table.entries.items()}
        entries = {
            key: first._replace(value=value([each.entries.get(key) for each in every], depth))
            for key, first in firsts.items()
        }
        return Table(entries, any(each.is_open for each in every))

    def value(entries: list[Entry | None], depth: int) -> object:
        first, *others = values = [each.value if each else UNREADABLE for each in entries]
        if all(type(each) is type(first) for each in others):
            if all(each is first or (not isinstance(each, list) and each == first) for each in others):
                return first
            if isinstance(first, Table) and depth < MAX_DEPTH:
                return common(tuple(values), depth + 1)
        return UNREADABLE

    return common(tuple(tables), 0)


class Found(NamedTuple):
    keys: tuple[str, ...]
    """Where the references lead."""
    value: object
    """A table, a scalar or UNREADABLE."""
    entry: Entry | None = None
    is_open: bool = False


def look_up(root: Table, keys: tuple[str, ...], start: Table | None = None) -> Found | None:
    """None if nothing sets it. `keys` begin at `start`, a table somewhere below the root, if one is given."""
    return _Lookup(root).at(start or root, keys)[1]


class _Lookup:
    def __init__(self, root: Table) -> None:
        self._root = root
        self._followed = 0

    def at(self, start: Table, keys: tuple[str, ...]) -> tuple[Table, Found | None]:
        """With the table at which the keys that are found begin."""
        found = Found((), start, None, start.is_open)
        for key in keys:
            table, below = found.value, (*found.keys, key)
            if not isinstance(table, Table) or (found.is_open and key not in table.entries):
                return start, Found(below, UNREADABLE)
            if (entry := table.entries.get(key)) is None:
                return start, None
            value = entry.value
            if isinstance(value, str) and (whole := REFERENCE.fullmatch(value)):
                start, found = self._target(whole, start, below)
            elif _has_references(value):
                found = Found(below, self._text(value, start, below), entry)
            elif isinstance(value, list) or value == MISSING:
                found = Found(below, UNREADABLE)
            else:
                found = Found(below, value, entry, isinstance(value, Table) and (found.is_open or value.is_open))
        return start, found

    def _target(self, reference: re.Match[str], start: Table, keys: tuple[str, ...]) -> tuple[Table, Found]:
        levels, path = len(reference[1]), tuple(reference[2].split("."))
        self._followed += 1
        here, found = start, None
        if self._followed <= _MAX_REFERENCES and levels <= len(keys):
            start, found = self.at(start, (*keys[:-levels], *path)) if levels else self.at(self._root, path)
        if found is None or (start is here and found.keys == keys[: len(found.keys)]):  # not to a table that holds it
            return here, Found(keys, UNREADABLE)
        return start, found

    def _text(self, written: str, start: Table, keys: tuple[str, ...]) -> object:
        if "\\" in written or "${" in REFERENCE.sub("", written):  # an escape, or a resolver of the program's
            return UNREADABLE
        parts = [self._target(each, start, keys)[1].value for each in REFERENCE.finditer(written)]
        if any(each is UNREADABLE or isinstance(each, Table) for each in parts):
            return UNREADABLE
        return REFERENCE.sub(lambda _: str(parts.pop(0)), written)


def _has_references(value: object) -> bool:
    return isinstance(value, str) and "${" in value
