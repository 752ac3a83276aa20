"""Findings that a project has accepted for now, recorded so that moving their lines doesn't bring them back."""

from __future__ import annotations

import json
import os
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from torchlint.engine.diagnostic import Diagnostic
from torchlint.engine.outcome import Outcome
from torchlint.errors import UsageError

VERSION = 1


class Entry(NamedTuple):
    path: str
    """From the baseline's folder."""
    code: str
    definition: str
    source: str
    is_from_run: bool = False
    """Only `--verify -- COMMAND` finds it, so a run without one says nothing about it."""


_TEXTS = Entry._fields[:4]


class Baseline:
    def __init__(self, file: Path, counts: Counter[Entry]) -> None:
        self.file = file
        self.counts = counts
        self._folder = Path(os.path.abspath(file)).parent

    @classmethod
    def read(cls, file: Path, *, may_be_missing: bool = False) -> Baseline:
        if not file.exists():
            if may_be_missing:
                return cls(file, Counter())
            raise UsageError(f"the baseline `{file}` doesn't exist; make it with `--write-baseline`")
        try:
            if not file.is_file():
                raise UsageError("it isn't a regular file")
            raw = file.read_bytes()
            return cls(file, Counter() if may_be_missing and not raw else parse(raw))
        except OSError as error:
            raise UsageError(f"can't read the baseline `{file}`: {error.strerror}") from error
        except UsageError as error:
            raise UsageError(f"`{file}` isn't a usable baseline: {error}") from error

    def without_known(self, outcome: Outcome) -> Outcome:
        new, _ = self._matched(outcome.diagnostics)
        count = outcome.baselined_count + len(outcome.diagnostics) - len(new)
        return replace(outcome, diagnostics=new, baselined_count=count)

    def stale_count(self, diagnostics: list[Diagnostic], was_checked: Callable[[Path, str], bool]) -> int:
        """The entries that this run would have matched, or whose file is gone."""
        from_run = _merged(
            Counter({each: n for each, n in self.counts.items() if each.is_from_run}), definition="", is_from_run=False
        )
        left = self._matched(diagnostics)[1] - from_run
        paths = ((self._path_of(each), each.code, count) for each, count in left.items())
        return sum(count for path, code, count in paths if not os.path.lexists(path) or was_checked(path, code))

    def _matched(self, diagnostics: list[Diagnostic]) -> tuple[list[Diagnostic], Counter[Entry]]:
        """The new findings, and the entries that are left over, without their definitions.

        An entry stands for as many findings as its count, first in its own definition, then in a renamed one.
        """
        unclaimed = _merged(self.counts, is_from_run=False)
        unmatched = [each for each in diagnostics if not _claim(unclaimed, self._entry(each))]
        unmatched = [each for each in unmatched if not self._claims_former_places(unclaimed, each)]
        anywhere = _merged(unclaimed, definition="")
        return [each for each in unmatched if not _claim(anywhere, self._entry(each)._replace(definition=""))], anywhere

    def _path_of(self, entry: Entry) -> Path:
        return Path(os.path.normpath(self._folder / entry.path))

    def _claims_former_places(self, unclaimed: Counter[Entry], diagnostic: Diagnostic) -> bool:
        former = [replace(diagnostic, site=site, definition=name) for site, name in diagnostic.former_places]
        return bool(former) and all(_claim(unclaimed, self._entry(each)) for each in former)

    def write(
        self, diagnostics: Iterable[Diagnostic], was_checked: Callable[[Path, str], bool], *, has_run: bool = False
    ) -> None:
        """Entries for the files and rules that this run didn't check are kept, unless their file is gone."""
        from torchlint.source.rewriting import write_atomically

        kept: Counter[Entry] = Counter()
        for entry, count in self.counts.items():
            path = self._path_of(entry)
            if os.path.lexists(path) and (not was_checked(path, entry.code) or (entry.is_from_run and not has_run)):
                kept[entry] = count
        self.counts = kept | Counter(self._entry(each)._replace(is_from_run=each.is_from_run) for each in diagnostics)
        try:
            self.file.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(self.file, serialize(self.counts))
        except OSError as error:
            raise UsageError(f"can't write the baseline `{self.file}`: {error.strerror}") from error

    def _entry(self, diagnostic: Diagnostic) -> Entry:
        path = Path(os.path.relpath(diagnostic.site.path, self._folder)).as_posix()
        return Entry(path, diagnostic.code, diagnostic.definition, diagnostic.site.essence)


def _merged(counts: Counter[Entry], **same: Any) -> Counter[Entry]:
    found: Counter[Entry] = Counter()
    for entry, count in counts.items():
        found[entry._replace(**same)] += count
    return found


def _claim(counts: Counter[Entry], entry: Entry) -> bool:
    is_known = counts[entry] > 0
    counts[entry] -= is_known
    return is_known


def serialize(counts: Counter[Entry]) -> bytes:
    """One entry to a line, so that changes merge well."""
    items = (
        {**dict(zip(_TEXTS, entry, strict=False)), "count": count, **({"from_run": True} if entry.is_from_run else {})}
        for entry, count in sorted(counts.items())
    )
    lines = [f"\n    {json.dumps(each)}" for each in items]
    return f'{{\n  "version": {VERSION},\n  "findings": [{",".join(lines)}\n  ]\n}}\n'.encode()


def parse(raw: bytes) -> Counter[Entry]:
    try:
        document = json.loads(raw)
    except (ValueError, RecursionError) as error:
        has_markers = b"\n<<<<<<< " in raw
        raise UsageError("it has an unresolved merge conflict" if has_markers else f"invalid JSON: {error}") from error
    if not isinstance(document, dict) or "version" not in document:
        raise UsageError("it has no `version`")
    if document["version"] != VERSION:
        raise UsageError(f"it has version {document['version']!r}, and this torchlint reads version {VERSION}")
    if not isinstance(document.get("findings"), list):
        raise UsageError("it has no list of `findings`")
    counts: Counter[Entry] = Counter()
    for number, item in enumerate(document["findings"], 1):
        has_text = isinstance(item, dict) and all(isinstance(item.get(name), str) for name in _TEXTS)
        if not has_text or type(item.get("count")) is not int or item["count"] < 1:
            raise UsageError(f"finding {number} needs {', '.join(_TEXTS)} as text, and a positive count")
        counts[Entry._make((*(item[name] for name in _TEXTS), item.get("from_run") is True))] += item["count"]
    return counts
