"""How many findings each rule has."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from torchlint.display import Line
from torchlint.engine.diagnostic import Diagnostic


class Tally(NamedTuple):
    code: str
    name: str
    findings: int
    fixable: int


def _tallies(diagnostics: list[Diagnostic], allows_unsafe: bool) -> list[Tally]:
    counts = Counter((each.code, each.name) for each in diagnostics)
    fixable = Counter(each.code for each in diagnostics if each.is_fixable(allows_unsafe=allows_unsafe))
    tallies = (Tally(code, name, count, fixable[code]) for (code, name), count in counts.items())
    return sorted(tallies, key=lambda each: (-each.findings, each.code))


def as_lines(diagnostics: list[Diagnostic], *, allows_unsafe: bool) -> Iterator[Line]:
    tallies = _tallies(diagnostics, allows_unsafe)
    for each in tallies:
        count = str(each.findings).rjust(len(str(tallies[0].findings)))
        remark = f" ({each.fixable} fixable)" if each.fixable else ""
        yield [(f"{count}  ", "bold"), (f"{each.code}  ", "bold cyan"), (each.name, ""), (remark, "dim")]


def as_json(diagnostics: list[Diagnostic], *, allows_unsafe: bool) -> str:
    return json.dumps([each._asdict() for each in _tallies(diagnostics, allows_unsafe)], indent=2) + "\n"
