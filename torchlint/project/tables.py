"""What a configuration file holds, with the place of each value."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from torchlint.source.file import SourceFile, Span

MAX_DEPTH = 40
UNREADABLE = object()
"""A value that only the program can make, such as one with a tag of its own."""


class Entry(NamedTuple):
    value: Any
    """A table, a list of entries, a scalar or UNREADABLE."""
    source: SourceFile
    span: Span

    def under(self, keys: list[str]) -> Entry:
        """Within a table for each of the keys."""
        entry = self
        for key in reversed(keys):
            entry = self._replace(value=Table({key: entry}))
        return entry


@dataclass(eq=False)
class Table:
    entries: dict[str, Entry] = field(default_factory=dict)
    is_open: bool = False
    """It and the tables below it may have more keys than these."""

    def within(self, *, dots_nest: bool = False) -> Iterator[Table]:
        """It and the tables below it, each once however many aliases lead there."""
        seen = {id(self)}
        pending: list[Table | list[Entry]] = [self]
        for each in pending:
            if isinstance(each, Table):
                yield (each := each.nested() if dots_nest else each)
            for value, _, _ in each.entries.values() if isinstance(each, Table) else each:
                if isinstance(value, (Table, list)) and id(value) not in seen:
                    seen.add(id(value))
                    pending.append(value)

    def nested(self) -> Table:
        """As jsonargparse reads it: `a.b` sets `b` in the table `a`, and a later plain `a` replaces that table."""
        entries: dict[str, Entry] = {}
        copied: set[Table] = set()
        for key, entry in self.entries.items():
            first, _, rest = key.partition(".")
            if not (first and rest) or key.count(".") > MAX_DEPTH:
                entries[key] = entry
                continue
            table = entries[first].value if first in entries else None
            if not isinstance(table, Table) or table not in copied:
                copied.add(table := Table(dict(table.entries) if isinstance(table, Table) else {}))
                entries[first] = entry._replace(value=table)
            table.entries.pop(rest, None)  # the order decides one level down too
            table.entries[rest] = entry
        return Table(entries) if copied else self


NOTHING_KNOWN = Table(is_open=True)
