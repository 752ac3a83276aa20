"""Settings: the nearest `torchlint.toml` or `[tool.torchlint]`, with the command line's flags on top."""

from __future__ import annotations

import glob
import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from torchlint.engine import registry
from torchlint.errors import UsageError, nearest
from torchlint.libraries.registry import Vocabulary
from torchlint.rule import Severity
from torchlint.source.patterns import Patterns

_FILE_NAMES = ("torchlint.toml", ".torchlint.toml", "pyproject.toml")
_RULE_KEYS = ("select", "extend-select", "ignore")
_VOCABULARY_KEYS = tuple(name.replace("_", "-") for name in Vocabulary._fields)
KEYS = (*_RULE_KEYS, "per-file-ignores", "exclude", "extend-exclude", "fail-on", "src", "baseline", *_VOCABULARY_KEYS)


@dataclass(frozen=True)
class Settings:
    folder: Path | None = None
    """What the settings file's paths are relative to, if there is such a file."""
    codes: frozenset[str] = field(default_factory=registry.default_codes)
    fail_on: Severity = Severity.NOTE
    exclude: tuple[Patterns, ...] = ()
    extend_exclude: tuple[Patterns, ...] = ()
    per_file_ignores: tuple[tuple[Patterns, frozenset[str]], ...] = ()
    source_folders: tuple[Path, ...] = ()
    vocabulary: Vocabulary = field(default_factory=Vocabulary)
    baseline: Path | None = None

    def updated(self, options: Mapping[str, Any], folder: Path) -> Settings:
        """These settings with one more layer: a file's table, or the command line's flags."""
        for key, value in options.items():
            _validate(key, value)
        ignores = options.get("per-file-ignores", {}).items()
        taught = {key.replace("-", "_"): frozenset(options[key]) for key in _VOCABULARY_KEYS if key in options}
        return replace(
            self,
            codes=_chosen_codes(self.codes, options),
            fail_on=Severity[options["fail-on"].upper()] if "fail-on" in options else self.fail_on,
            exclude=(_patterns(folder, options["exclude"]),) if "exclude" in options else self.exclude,
            extend_exclude=(*self.extend_exclude, _patterns(folder, options.get("extend-exclude", ()))),
            per_file_ignores=(
                *self.per_file_ignores,
                *((_ignored_files(folder, pattern), registry.codes_for(rules)) for pattern, rules in ignores),
            ),
            source_folders=_source_folders(folder, options["src"]) if "src" in options else self.source_folders,
            vocabulary=self.vocabulary._replace(**taught),
            baseline=folder / options["baseline"] if "baseline" in options else self.baseline,
        )

    def codes_for(self, path: Path) -> frozenset[str]:
        return self.codes.difference(*(codes for files, codes in self.per_file_ignores if files.match(path)))

    def excludes(self, path: Path, *, is_folder: bool = False, named_folder: Path | None = None) -> bool:
        """A pattern that matches a folder which the user named doesn't apply within it."""
        every = (*self.exclude, *self.extend_exclude)
        applied = (each.sparing(named_folder) if named_folder else each for each in every if each.lines)
        return any(each.match(path, is_folder=is_folder) for each in applied)


def _chosen_codes(codes: frozenset[str], options: Mapping[str, Any]) -> frozenset[str]:
    if "select" in options:
        codes = frozenset({registry.UNREADABLE_FILE.code})
    # As in ruff, the more specific selector wins, and `ignore` wins a tie.
    steps = [(selector, key == "ignore") for key in _RULE_KEYS for selector in options.get(key, ())]
    for selector, removes in sorted(steps, key=lambda step: (_specificity(step[0]), step[1])):
        chosen = registry.codes_for([selector])
        codes = codes - chosen if removes else codes | chosen
    return codes


def _specificity(selector: str) -> int:
    rule = registry.matching(selector)[0]
    return 0 if selector.upper() == "ALL" else len(rule.code if selector == rule.name else selector)


def _patterns(folder: Path, written: list[str]) -> Patterns:
    try:
        return Patterns.of(folder, written)
    except ValueError as error:
        raise UsageError(f"malformed pattern in {written!r}: {error}") from error


def _ignored_files(folder: Path, pattern: str) -> Patterns:
    """As in ruff, `!pattern` stands for every other file."""
    if not pattern.startswith("!"):
        return _patterns(folder, [pattern])
    (line,) = _patterns(folder, [pattern[1:]]).lines
    return Patterns(folder, ("*", f"!{line}", f"!{'' if '/' in line.rstrip('/') else '**/'}{line.rstrip('/')}/**"))


def _source_folders(folder: Path, written: list[str]) -> tuple[Path, ...]:
    found = []
    for each in written:
        matches = [path for path in sorted(glob.glob(each or ".", root_dir=folder)) if (folder / path).is_dir()]
        if not matches:
            raise UsageError(f"`src` names `{each}`, which isn't a folder")
        found += [Path(os.path.normpath(folder / path)) for path in matches]
    return tuple(found)


def _validate(key: str, value: Any) -> None:
    if key not in KEYS:
        meant = nearest(key, KEYS, 0.4)
        hint = f"did you mean `{meant}`?" if meant else f"the keys are {', '.join(KEYS)}"
        raise UsageError(f"unknown key `{key}`; {hint}")
    if key == "fail-on":
        if value not in [str(each) for each in Severity]:
            raise UsageError(f'`fail-on` must be "note", "warning" or "error", not {value!r}')
    elif key == "baseline":
        if not isinstance(value, str) or not value or "\0" in value:
            raise UsageError(f"`baseline` must be a file's path, not {value!r}")
    elif key == "per-file-ignores":
        if not isinstance(value, dict) or not all(map(_is_list_of_strings, value.values())):
            raise UsageError(f"`{key}` must be a table of patterns, each with a list of rules, not {value!r}")
    elif not _is_list_of_strings(value):
        raise UsageError(f"`{key}` must be a list of strings, not {value!r}")
    for name in value if key in _VOCABULARY_KEYS else ():
        if not all(part.isidentifier() for part in name.split(".")):
            raise UsageError(f"`{key}` takes names such as `package.module.name`, not {name!r}")


def _is_list_of_strings(value: object) -> bool:
    return isinstance(value, (list, tuple)) and all(isinstance(each, str) for each in value)


@dataclass
class Configuration:
    """Finds the settings for each file."""

    flags: Mapping[str, Any] = field(default_factory=dict)
    is_isolated: bool = False
    file: Path | None = None
    """Settings for every file, in place of the nearest ones. As in ruff, its paths start at the working folder."""
    workspace: Path | None = None
    """An editor's folder. It stands in for the process's working folder, which doesn't outlast being deleted."""
    cache_folder: Path | None = None
    _by_folder: dict[Path, Settings] = field(default_factory=dict)

    @property
    def working_folder(self) -> Path:
        return self.workspace or Path.cwd()

    @cached_property
    def defaults(self) -> Settings:
        if self.file is None:
            return Settings().updated(self.flags, self.working_folder)
        found = self._read(self.file, self.working_folder)
        if found is None:
            raise UsageError(f"`{self.file}` {'has no `[tool.torchlint]`' if self.file.is_file() else 'is not a file'}")
        return found

    def for_folder(self, folder: Path) -> Settings:
        if self.is_isolated or self.file:
            return self.defaults
        if folder not in self._by_folder:
            found = next(filter(None, (self._read(folder / name, folder) for name in _FILE_NAMES)), None)
            is_top = folder.parent == folder
            self._by_folder[folder] = found or (self.defaults if is_top else self.for_folder(folder.parent))
        return self._by_folder[folder]

    def files_for(self, folder: Path) -> list[Path]:
        """Where the settings for `folder` may come from."""
        nearest_ones = (
            [] if self.is_isolated else [each / name for each in (folder, *folder.parents) for name in _FILE_NAMES]
        )
        return [self.file] if self.file else nearest_ones

    def _read(self, path: Path, folder: Path) -> Settings | None:
        try:
            table = _table_in(path)
            found = None if table is None else Settings(folder=folder).updated(table, folder)
        except UsageError as error:
            raise UsageError(f"{path}: {error}") from error
        return found and found.updated(self.flags, self.working_folder)


def _table_in(path: Path) -> Mapping[str, Any] | None:
    is_shared = path.name == "pyproject.toml"
    try:
        if not path.is_file():
            return None
        raw = path.read_bytes()
    except OSError as error:
        raise UsageError(f"can't read the file: {error.strerror}") from error
    if is_shared and b"torchlint" not in raw.replace(b"\0", b""):
        return None
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib
    try:
        document = tomllib.loads(raw.decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        raise UsageError("TOML must be saved as UTF-8") from error
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"invalid TOML: {error}") from error
    tools = document.get("tool")
    table = tools.get("torchlint") if isinstance(tools, dict) else None
    if table is not None and not isinstance(table, dict):
        raise UsageError("`tool.torchlint` must be a table")
    return table if is_shared or table is not None else document
