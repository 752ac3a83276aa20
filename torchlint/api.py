"""torchlint from Python."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from torchlint.engine.checking import Engine
from torchlint.engine.diagnostic import Diagnostic
from torchlint.engine.fixing import Fixer
from torchlint.engine.outcome import Outcome
from torchlint.engine.selection import collect
from torchlint.engine.settings import Configuration
from torchlint.errors import UsageError
from torchlint.report.json_format import as_dict
from torchlint.rule import Severity
from torchlint.source.reading import encoding_for, unsaved

__all__ = [
    "Diagnostic",
    "InternalError",
    "Severity",
    "UsageError",
    "as_dict",
    "check",
    "check_source",
    "fix_source",
]

StrPath = str | os.PathLike[str]


class InternalError(Exception):
    """Some files couldn't be checked or fixed. `diagnostics` holds the findings of the rest."""

    def __init__(self, outcome: Outcome) -> None:
        super().__init__("\n".join(outcome.failures))
        self.diagnostics = outcome.diagnostics


def check(
    paths: StrPath | Iterable[StrPath], *, settings: Mapping[str, Any] | None = None, isolated: bool = False
) -> list[Diagnostic]:
    """The findings in files and folders. `settings` has the keys of a settings file, and overrides the nearest one."""
    configuration = Configuration(settings or {}, isolated)
    named = [paths] if isinstance(paths, (str, os.PathLike)) else paths
    return _findings(Engine(configuration).run(collect(map(Path, named), configuration)))


def check_source(
    source: str, filename: StrPath = "-", *, settings: Mapping[str, Any] | None = None, isolated: bool = False
) -> list[Diagnostic]:
    """The findings that `filename` would have with this text in it. The file needn't exist."""
    path = Path(os.path.abspath(filename))
    with unsaved({path: _encoded(source)}):
        return _findings(Engine(Configuration(settings or {}, isolated)).run([path]))


def fix_source(
    source: str,
    filename: StrPath = "-",
    *,
    unsafe: bool = False,
    settings: Mapping[str, Any] | None = None,
    isolated: bool = False,
) -> str:
    """The text after its fixes. Nothing is written."""
    path, configuration = Path(os.path.abspath(filename)), Configuration(settings or {}, isolated)
    fixer = Fixer(lambda paths: Engine(configuration).run(paths), [path], allows_unsafe=unsafe)
    with unsaved({path: _encoded(source)}):
        _findings(fixer.fix(Engine(configuration).run([path])))
    if path not in fixer.changes:
        return source
    return fixer.changes[path].after.decode(encoding_for(source), "surrogateescape")


def _encoded(source: str) -> bytes:
    return source.encode(encoding_for(source), "surrogateescape")


def _findings(outcome: Outcome) -> list[Diagnostic]:
    if outcome.failures:
        raise InternalError(outcome)
    return outcome.diagnostics
