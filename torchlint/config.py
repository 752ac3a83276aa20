"""Settings: the nearest `torchlint.toml` or `[tool.torchlint]`, with the command line's flags on top."""

from __future__ import annotations

import difflib
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from torchlint import registry
from torchlint.errors import UsageError
from torchlint.rule import Severity

_FILE_NAMES = ("torchlint.toml", ".torchlint.toml", "pyproject.toml")
_RULE_KEYS = ("select", "extend-select", "ignore")
_KEYS = (*_RULE_KEYS, "fail-on")


@dataclass(frozen=True)
class Settings:
    folder: Path | None = None
    """Where the settings file is, if there is one."""
    codes: frozenset[str] = field(default_factory=registry.default_codes)
    fail_on: Severity = Severity.NOTE

    def updated(self, options: Mapping[str, Any]) -> Settings:
        """These settings with one more layer: a file's table, or the command line's flags."""
        for key, value in options.items():
            _validate(key, value)
        codes = self.codes if "select" not in options else frozenset({registry.UNREADABLE_FILE.code})
        # As in ruff, the more specific selector wins, and `ignore` wins a tie.
        steps = [(selector, key == "ignore") for key in _RULE_KEYS for selector in options.get(key, ())]
        for selector, removes in sorted(steps, key=lambda step: (_specificity(step[0]), step[1])):
            chosen = registry.codes_for([selector])
            codes = codes - chosen if removes else codes | chosen
        fail_on = Severity[options["fail-on"].upper()] if "fail-on" in options else self.fail_on
        return replace(self, codes=codes, fail_on=fail_on)


def _specificity(selector: str) -> int:
    return 0 if selector.upper() == "ALL" else len(selector) if selector.isalnum() else 100


def _validate(key: str, value: object) -> None:
    if key not in _KEYS:
        nearest = difflib.get_close_matches(key, _KEYS, 1, 0.4)
        hint = f"did you mean `{nearest[0]}`?" if nearest else f"the keys are {', '.join(_KEYS)}"
        raise UsageError(f"unknown key `{key}`; {hint}")
    if key == "fail-on":
        if value not in [str(each) for each in Severity]:
            raise UsageError(f'`fail-on` must be "note", "warning" or "error", not {value!r}')
    elif not isinstance(value, (list, tuple)) or not all(isinstance(each, str) for each in value):
        raise UsageError(f"`{key}` must be a list of strings, not {value!r}")


@dataclass
class Configuration:
    """Finds the settings for each file."""

    flags: Mapping[str, Any] = field(default_factory=dict)
    is_isolated: bool = False
    _by_folder: dict[Path, Settings] = field(default_factory=dict)

    @cached_property
    def defaults(self) -> Settings:
        return Settings().updated(self.flags)

    def for_folder(self, folder: Path) -> Settings:
        if self.is_isolated:
            return self.defaults
        if folder not in self._by_folder:
            found = next(filter(None, (self._read(folder / name) for name in _FILE_NAMES)), None)
            is_top = folder.parent == folder
            self._by_folder[folder] = found or (self.defaults if is_top else self.for_folder(folder.parent))
        return self._by_folder[folder]

    def _read(self, path: Path) -> Settings | None:
        try:
            table = _table_in(path)
            found = None if table is None else Settings(folder=path.parent).updated(table)
        except UsageError as error:
            raise UsageError(f"{path}: {error}") from error
        return found and found.updated(self.flags)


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
