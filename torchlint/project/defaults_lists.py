"""Hydra's lists of defaults: which files make up a configuration, in what order, and under which keys."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import Enum, auto
from pathlib import Path

from torchlint.project.configuration import ConfigurationFiles
from torchlint.project.merging import MISSING, REFERENCE, Conflict, agreed, merged
from torchlint.project.tables import MAX_DEPTH, NOTHING_KNOWN, Entry, Table

_MAX_FILES = 300
"""In one composition. A file may be included many times."""
_MAX_COMPOSITIONS = 64
"""Where the command line has a choice."""
_ARGUMENT = re.compile(r"[\w/-]+(@[\w-]+(\.[\w-]+)*)?")
"""A group that the command line can name."""
_SELF = "_self_"
_OWN = "hydra"
_OWN_GROUPS = {
    "output": "default", "launcher": "basic", "sweeper": "basic", "help": "default", "hydra_help": "default",
    "hydra_logging": "default", "job_logging": "default", "callbacks": None, "env": "default",
}  # fmt: skip
_OWN_FILES = re.compile(
    r"hydra/((output|help|hydra_help|env)/default|(hydra|job)_logging/(default|none|disabled)"
    r"|hydra_logging/hydra_debug|job_logging/stdout)(\.yaml)?"
)
"""They hide a project's files of the same names."""

Option = str | list[str] | None


class Version(Enum):
    FIRST = auto()
    """Before 1.1. It is read as 1.1, except that the primary file comes before its defaults."""
    LEGACY = auto()
    CURRENT = auto()
    """From 1.2."""


class _NotUnderstood(Exception):
    """Hydra would refuse the layout, or it needs more than the project's files."""


class _Unchosen(Exception):
    """The command line must choose an option. The arguments are the group's key and its folder."""


def composed(files: ConfigurationFiles, folder: Path, name: str | None, versions: tuple[Version, ...]) -> Table:
    """What holds under each of the versions, whatever the command line picks where it must."""

    def compose() -> Table:
        pending: list[tuple[str, Version, dict[str, Option]]] = [
            (each, version, {}) for each in ([name] if name else _options(files, folder)) for version in versions
        ]
        tables = []
        for primary, version, chosen in pending:
            if len(pending) > _MAX_COMPOSITIONS:
                return NOTHING_KNOWN
            try:
                tables.append(_Composer(files, folder, version, chosen).table(primary))
            except _Unchosen as unchosen:
                key, group = unchosen.args
                pending += [(primary, version, {**chosen, key: each}) for each in _options(files, folder / group)]
            except (_NotUnderstood, Conflict):
                return NOTHING_KNOWN
        return agreed(tables) if tables else NOTHING_KNOWN

    return files.derived((folder, name, versions), compose)


def _options(files: ConfigurationFiles, folder: Path) -> list[str]:
    return sorted(path.stem for path in files.paths if path.suffix == ".yaml" and path.parent == folder)


@dataclass(frozen=True)
class _Default:
    """An item of a list: `group@package: option`, or a file's path, which is split at its last slash."""

    group: str
    option: Option
    package: str | None = None
    is_group: bool = False
    """Only a group's option can be overridden or referred to."""
    is_optional: bool = False
    is_override: bool = False
    parent_folder: str = ""
    parent_package: str = ""

    @property
    def folder(self) -> str:
        if self.group.startswith("/"):
            return self.group[1:]
        return "/".join(filter(None, (self.parent_folder, self.group)))

    @property
    def path(self) -> str:
        return f"{self.folder}/{self.option}" if self.folder else str(self.option)

    @property
    def usual_package(self) -> str:
        return self.folder.replace("/", ".")

    def at(self, path: str) -> _Default:
        group, slash, option = path.rpartition("/")
        return replace(self, group=group or slash, option=option, is_group=False)

    def below(self, folder: str, package: str) -> _Default:
        placed = replace(self, parent_folder=folder, parent_package=package)
        if self.package and "_group_" in self.package:
            return replace(placed, package=f"_global_.{self.package.replace('_group_', placed.usual_package)}")
        return placed


class _Composer:
    def __init__(self, files: ConfigurationFiles, top: Path, version: Version, chosen: dict[str, Option]) -> None:
        self._files = files
        self._top = top
        self._version = version
        self._is_legacy = version is not Version.CURRENT
        self._overrides = dict(chosen)
        self._used: set[str] = set()
        self._choices: dict[str, Option] = {}
        self._leaves: set[str] = set()
        self._count = 0
        self._searches_elsewhere = False

    def table(self, name: str) -> Table:
        _require(not self._files.exists(self._top / _OWN / "config.yaml"))  # it would replace _OWN_GROUPS
        # Hydra works from the last item to the first, so that an override is known before the item that it replaces.
        tables = self._expanded(_Default("", None).at(name), 0, is_deferred=False)
        for group, option in reversed(_OWN_GROUPS.items()):
            own = _Default(group, option, is_group=True).below(_OWN, _OWN)
            for each in reversed(self._chosen(own)):
                tables[:0] = self._expanded(each, 1, is_deferred=False)
        # A plugin may have added groups below Hydra's, such as `hydra/sweeper/sampler`.
        _require(all(key in self._used or re.fullmatch(rf"{_OWN}/\w+/[\w/]+", key) for key in self._overrides))
        whole = merged(tables)
        return Table({key: entry for key, entry in whole.entries.items() if key != _OWN})

    def _expanded(self, default: _Default, depth: int, *, is_deferred: bool) -> list[Table]:
        """The file and those that it includes, each under its package."""
        self._count += 1
        _require(depth < MAX_DEPTH and self._count < _MAX_FILES)
        key = self._key(default)
        if default.is_group:
            _require(self._choices.setdefault(key, default.option) == default.option)
        if default.option == MISSING:
            _require(default.is_group and bool(_ARGUMENT.fullmatch(key)))
            _require(bool(_options(self._files, self._top / default.folder)))
            raise _Unchosen(key, default.folder)
        if default.option is None or (document := self._document(default, depth)) is None:
            return []
        package = self._package(default, self._header(default, document))
        listed = []
        if isinstance(document.value, Table):
            entries = dict(document.value.entries)
            listed = list(self._listed(entries.pop("defaults"))) if "defaults" in entries else []
            document = document._replace(value=Table(entries))
            if not depth and _OWN in entries and isinstance(settings := entries[_OWN].value, Table):
                self._searches_elsewhere = "searchpath" in settings.entries
        if default.is_group and all(each.is_override for each in listed):
            _require(key not in self._leaves)
            self._leaves.add(key)
        items = self._without_overrides([each.below(default.folder, package) for each in listed], is_deferred)
        selves = sum(each.option == _SELF for each in items)
        _require(selves < 2)
        if not selves:
            items.insert(0 if self._version is Version.FIRST and not depth else len(items), _Default("", _SELF))
        return self._included(items, _placed(document, package), depth, is_deferred=is_deferred)

    def _included(self, items: list[_Default], own: Table, depth: int, *, is_deferred: bool) -> list[Table]:
        parts: list[list[Table]] = []
        deferred = {}
        for item in reversed(items):
            for each in reversed(self._chosen(item)):
                if "${" in each.path:
                    deferred[len(parts)] = each
                    parts.append([])
                elif each.option == _SELF:
                    _require(each == _Default("", _SELF).below(each.parent_folder, each.parent_package))
                    parts.append([own])
                else:
                    parts.append(self._expanded(each, depth + 1, is_deferred=is_deferred))
        for at, each in [(at, self._interpolated(each)) for at, each in deferred.items()]:
            parts[at] = self._expanded(each, depth + 1, is_deferred=True)
        return [table for part in reversed(parts) for table in part]

    def _without_overrides(self, listed: list[_Default], is_deferred: bool) -> list[_Default]:
        """Takes note of the overrides. Of several for one group, the first that is seen wins."""
        items, has_ended = [], False
        for each in listed:
            if each.is_override or (self._is_legacy and each.is_group and each.group.startswith(f"{_OWN}/")):
                _require(not is_deferred)
                self._overrides.setdefault(self._key(each), each.option)
                has_ended |= each.is_override
            else:
                _require(not has_ended or each.option == _SELF)
                items.append(each)
        return items

    def _chosen(self, default: _Default) -> list[_Default]:
        if default.is_group and (key := self._key(default)) in self._overrides:
            self._used.add(key)
            default = replace(default, option=self._overrides[key])
        if not isinstance(default.option, list):
            return [default]
        _require(not any("${" in each for each in default.option))
        return [default.at(f"{default.group}/{each}") for each in default.option]

    def _interpolated(self, default: _Default) -> _Default:
        """An option refers to the options of other groups, and not to values."""

        def choice(reference: re.Match[str]) -> str:
            key = reference[2]
            _require(not reference[1] and "." not in key and self._choices.get(key) is not None)
            return str(self._choices[key])

        text = REFERENCE.sub(choice, str(default.option) if default.is_group else default.path)
        _require("${" not in text and "\\" not in text)
        return replace(default, option=text) if default.is_group else default.at(text)

    def _key(self, default: _Default) -> str:
        """The name by which a group is overridden."""
        package = self._package(default, None)
        return default.folder if package == default.usual_package else f"{default.folder}@{package or '_global_'}"

    def _package(self, default: _Default, header: str | None) -> str:
        package = header if default.package is None else default.package
        if package is None:
            package = default.group.removeprefix("/").replace("/", ".")
        if self._is_legacy and isinstance(default.option, str):
            package = package.replace("_name_", default.option)
        whole = ".".join(filter(None, (default.parent_package, package)))
        return whole.rpartition("_global_")[2][1:] if "_global_" in whole else whole

    def _document(self, default: _Default, depth: int) -> Entry | None:
        """None if the file is left out, or holds only Hydra's own settings."""
        name = default.path
        if not name.endswith((".yaml", ".yml") if self._is_legacy else ".yaml"):
            name += ".yaml"
        _require(name.isprintable())
        path = Path(os.path.normpath(self._top / name))
        if _OWN_FILES.fullmatch(default.path):
            return None
        if not self._files.exists(path):
            is_built_in = default.folder.startswith(f"{_OWN}/")
            _require(depth > 0 and (is_built_in or (default.is_optional and not self._searches_elsewhere)))
            return None
        document = self._files.document(path)
        _require(document is not None and isinstance(document.value, (Table, list) if depth else Table))
        return document

    def _header(self, default: _Default, document: Entry) -> str | None:
        """The package that the file asks for. Any other comment ends the header."""
        package = None
        for line in filter(str.strip, document.source.raw.decode("utf-8", "replace")[:512].splitlines()):
            if not re.match(r"\s*#\s*@", line):
                break
            words = line.strip().lstrip("#").split()
            _require(len(words) == 2)
            package = words[1] if words[0] == "@package" else package
        if package is None or (self._is_legacy and package == "_group_"):
            return None
        return f"_global_.{package.replace('_group_', default.usual_package) if self._is_legacy else package}"

    def _listed(self, defaults: Entry) -> Iterator[_Default]:
        _require(isinstance(defaults.value, list))
        for item, _, _ in defaults.value:
            if isinstance(item, str):
                path, package = _split(item)
                yield _Default("", None, package).at(path)
                continue
            _require(isinstance(item, Table))
            entries = dict(item.entries)
            flag = entries.pop("optional", None) if self._is_legacy and len(entries) > 1 else None
            _require(len(entries) == 1)
            ((key, (option, _, _)),) = entries.items()
            if isinstance(option, list):
                option = [each.value for each in option]
                _require(all(isinstance(each, str) for each in option))
            written, package = _split(key)
            *keywords, group = written.split(" ")
            _require(option is None or isinstance(option, (str, list)))
            _require(bool(group.strip("/")) and {"optional", "override"}.issuperset(keywords))
            is_optional = "optional" in keywords or bool(flag and flag.value)
            yield _Default(group, option, package, True, is_optional, "override" in keywords)


def _split(written: str) -> tuple[str, str | None]:
    name, at, package = written.partition("@")
    return name, None if not at else "" if package == "_here_" else package.partition(":")[0]


def _placed(document: Entry, package: str) -> Table:
    table: Table = document.under(package.split(".") if package else []).value
    _require(isinstance(table, Table) and "[" not in package)
    return table


def _require(is_met: bool) -> None:
    if not is_met:
        raise _NotUnderstood
