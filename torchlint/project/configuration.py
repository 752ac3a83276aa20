"""A project's YAML, JSON and TOML files, read as data. One that is broken or too large has no known values."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from torchlint.source.discovery import project_files
from torchlint.source.file import Position, SourceError, SourceFile, Span
from torchlint.source.reading import read_bytes

SUFFIXES = (".yaml", ".yml", ".json", ".toml")
MAX_BYTES = 200_000
"""A larger file holds data, not settings."""
MAX_DEPTH = 40
UNREADABLE = object()
"""A value with a tag of its own, which only the program can make."""


class Entry(NamedTuple):
    value: Any
    """A table, a list of entries, a scalar or UNREADABLE."""
    source: SourceFile
    span: Span


@dataclass(eq=False)
class Table:
    entries: dict[str, Entry] = field(default_factory=dict)

    def within(self) -> Iterator[Table]:
        """It and the tables below it, each once however many aliases lead there."""
        seen = {id(self)}
        pending: list[Table | list[Entry]] = [self]
        for each in pending:
            for value, _, _ in each.entries.values() if isinstance(each, Table) else each:
                if isinstance(value, (Table, list)) and id(value) not in seen:
                    seen.add(id(value))
                    pending.append(value)
        return (each for each in pending if isinstance(each, Table))


class ConfigurationFiles:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._tables: dict[Path, Table | None] = {}
        self._contents: dict[Path, bytes] = {}

    @cached_property
    def paths(self) -> list[Path]:
        return list(project_files(self._root, SUFFIXES))

    def content(self, path: Path) -> bytes:
        if path not in self._contents:
            try:
                self._contents[path] = read_bytes(path, limit=MAX_BYTES)
            except SourceError:
                self._contents[path] = b""
        return self._contents[path]

    def paths_read(self) -> list[Path]:
        return list(self._contents)

    def table(self, path: Path) -> Table | None:
        if path not in self._tables:
            raw = self.content(path)
            source = SourceFile(path, raw, "utf-8", raw.decode("utf-8-sig", "replace"))
            found = (_from_toml if path.suffix == ".toml" else _from_yaml)(source) if raw else None
            self._tables[path] = found if isinstance(found, Table) else None
        return self._tables[path]

    def mentioning(self, key: str) -> list[Path]:
        return [path for path in self.paths if key.encode() in self.content(path)]

    def named(self, written: str, user: Path) -> Path | None:
        """The file that a path in `user` means: beside it, in a folder above it, or the only one that ends so."""
        tail = tuple(part for part in Path(written.replace("\\", "/")).parts if part not in ("/", ".."))
        fitting = [path for path in self.paths if tail and path.parts[-len(tail) :] == tail]
        near = (folder.joinpath(*tail) for folder in user.parents)
        return next((path for path in near if path in fitting), fitting[0] if len(fitting) == 1 else None)


def _from_yaml(source: SourceFile) -> object:
    """JSON is read as YAML too, which gives the lines of its values."""
    import yaml

    loader_class = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
    text = source.text.replace("\t", " ") if source.path.suffix == ".json" else source.text
    scalars = yaml.SafeLoader("")
    made: dict[yaml.Node, Entry] = {}

    def entry(node: yaml.Node) -> Entry:
        if node not in made:
            start, end = (Position(each.line + 1, each.column + 1) for each in (node.start_mark, node.end_mark))
            made[node] = Entry(UNREADABLE, source, Span(start, end))  # for an alias within its own anchor
            made[node] = made[node]._replace(value=value(node))
        return made[node]

    def value(node: yaml.Node) -> object:
        if isinstance(node, yaml.SequenceNode):
            return [entry(each) for each in node.value]
        if isinstance(node, yaml.ScalarNode):
            is_plain = node.tag.removeprefix("tag:yaml.org,2002:") in ("str", "int", "float", "bool", "null")
            return scalars.construct_object(node) if is_plain else UNREADABLE
        own = {key.value: entry(held) for key, held in node.value if isinstance(key, yaml.ScalarNode)}
        merged = own.pop("<<", None)
        bases = [] if merged is None else merged.value if isinstance(merged.value, list) else [merged]
        tables = (each.value for each in reversed(bases) if isinstance(each.value, Table))
        return Table({key: held for table in dict.fromkeys(tables) for key, held in table.entries.items()} | own)

    try:
        depth = 0
        for event in yaml.parse(text, loader_class):  # composing recurses, in native code
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_DEPTH:
                return None
        root = yaml.compose(text, loader_class)
        return root and entry(root).value
    except (yaml.YAMLError, ValueError, KeyError, IndexError):  # the last three, for a tag that its value doesn't fit
        return None


def _from_toml(source: SourceFile) -> object:
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib

    def entry(key: str, value: Any, after: int) -> Entry:
        """The parser gives no positions, so this takes the key's first line below its table's."""
        written = re.compile(rf"(?m)^[^#=\n]*(?<![\w-]){re.escape(key)}(?![\w-]).*").search(source.text, after)
        at = written.start() if written else after
        row = source.text.count("\n", 0, at) + 1
        if isinstance(value, dict):
            value = Table({name: entry(name, held, at) for name, held in value.items()})
        span = Span(Position(row, 1), Position(row, len(source.lines[row - 1]) + 1))
        return Entry(value if isinstance(value, (Table, str, int, float)) else UNREADABLE, source, span)

    try:
        return Table({key: entry(key, value, 0) for key, value in tomllib.loads(source.text).items()})
    except (ValueError, RecursionError):
        return None
