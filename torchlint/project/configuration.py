"""A project's YAML, JSON and TOML files, read as data. One that is broken or too large has no known values."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable, Hashable
from functools import cached_property
from pathlib import Path
from typing import Any

from torchlint.project.tables import MAX_DEPTH, UNREADABLE, Entry, Table
from torchlint.source.discovery import project_files
from torchlint.source.file import Position, SourceError, SourceFile, Span
from torchlint.source.reading import read_bytes

SUFFIXES = (".yaml", ".yml", ".json", ".toml")
MAX_BYTES = 200_000
"""A larger file holds data, not settings."""
_START = Span(Position(1, 1), Position(1, 1))
_EXPONENT = re.compile(r"[-+]?[0-9][0-9_]*(\.[0-9_]*)?[eE][-+]?[0-9]+")
"""`1e-3` is a number to OmegaConf and in JSON, and a text to PyYAML."""


class ConfigurationFiles:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._documents: dict[Path, Entry | None] = {}
        self._contents: dict[Path, bytes | None] = {}
        self._derived: dict[Hashable, Table] = {}

    @cached_property
    def paths(self) -> list[Path]:
        return list(project_files(self._root, SUFFIXES))

    def _content(self, path: Path) -> bytes | None:
        if path not in self._contents:
            try:
                self._contents[path] = read_bytes(path, limit=MAX_BYTES)
            except SourceError:
                self._contents[path] = None
        return self._contents[path]

    def exists(self, path: Path) -> bool:
        return self._content(path) is not None or os.path.isfile(path)

    def paths_read(self) -> list[Path]:
        return list(self._contents)

    def document(self, path: Path) -> Entry | None:
        """All that the file holds."""
        if path not in self._documents and (raw := self._content(path)) is not None:
            source = SourceFile(path, raw, "utf-8", raw.decode("utf-8-sig", "replace"))
            self._documents[path] = (_from_toml if path.suffix == ".toml" else _from_yaml)(source)
        return self._documents.get(path)

    def table(self, path: Path) -> Table | None:
        document = self.document(path)
        return document.value if document and isinstance(document.value, Table) else None

    def derived(self, key: Hashable, make: Callable[[], Table]) -> Table:
        """A table that is made of others. It is made once, since tables are compared by identity."""
        if key not in self._derived:
            self._derived[key] = make()
        return self._derived[key]

    def mentioning(self, key: str) -> list[Path]:
        return [path for path in self.paths if key.encode() in (self._content(path) or b"")]

    def named(self, written: str, user: Path) -> Path | None:
        """The file that a path in `user` means: beside it, in a folder above it, or the only one that ends so."""
        tail = tuple(part for part in Path(written.replace("\\", "/")).parts if part not in ("/", ".."))
        fitting = [path for path in self.paths if tail and path.parts[-len(tail) :] == tail]
        near = (folder.joinpath(*tail) for folder in user.parents)
        return next((path for path in near if path in fitting), fitting[0] if len(fitting) == 1 else None)


def _from_yaml(source: SourceFile) -> Entry | None:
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
            if node.tag.endswith(":str") and not node.style and _EXPONENT.fullmatch(node.value):
                return UNREADABLE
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
        return entry(root) if root else Entry(Table(), source, _START)
    except (yaml.YAMLError, ValueError, KeyError, IndexError):  # the last three, for a tag that its value doesn't fit
        return None


def _from_toml(source: SourceFile) -> Entry | None:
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
        table = Table({key: entry(key, value, 0) for key, value in tomllib.loads(source.text).items()})
        return Entry(table, source, _START)
    except (ValueError, RecursionError):
        return None
