"""A timer or loader that was seen, as `--show-checked` reports it: plain data that holds no syntax tree."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace

from torchlint.analysis.coverage import Status, Verdict
from torchlint.engine.diagnostic import Diagnostic, Excerpt
from torchlint.source.file import Location, Span


@dataclass(frozen=True)
class Checked:
    kind: str
    site: Excerpt
    verdict: Verdict
    start: Location | None = None
    codes: tuple[str, ...] = ()
    """Of the findings about it."""
    is_measured: bool = False
    """Its verdict is that of a run."""


def with_findings(seen: Iterable[Checked], diagnostics: list[Diagnostic]) -> list[Checked]:
    """One entry for each site, with the least reassuring of its verdicts."""
    found: dict[tuple[str, Span], Checked] = {}
    for each in sorted(seen, key=lambda each: -each.verdict.status):
        found.setdefault((each.site.path.as_posix(), each.site.span), each)
    return [_with_codes(found[key], diagnostics) for key in sorted(found)]


def _with_codes(item: Checked, diagnostics: list[Diagnostic]) -> Checked:
    if item.kind == "timer":
        about = [each for each in diagnostics if each.site.location in (item.site.location, item.start)]
        return replace(item, codes=tuple(each.code for each in about if item.verdict.status is Status.FLAGGED))
    about = [
        each for each in diagnostics if item.site.location in (place.location for place in (each.site, *each.related))
    ]
    verdict = Verdict(Status.FLAGGED, about[0].message) if about else item.verdict
    return replace(item, verdict=verdict, codes=tuple(dict.fromkeys(each.code for each in about)))
