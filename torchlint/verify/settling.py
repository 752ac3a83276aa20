"""Bringing `--show-checked` up to date with a run, so that it lists all that the closing line calls fine."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from torchlint.analysis.coverage import Status, Verdict
from torchlint.analysis.running import site_on
from torchlint.engine.checked import Checked, with_findings
from torchlint.engine.checking import Engine
from torchlint.engine.diagnostic import Diagnostic, Excerpt
from torchlint.observations import Row
from torchlint.source.stack import on_large_stack
from torchlint.verify.diagnose.summary import Settled


def standing_rows(findings: Iterable[Diagnostic]) -> set[Row]:
    """All that the findings name, but for those that the run has cleared."""
    places = (place for each in findings if not each.is_cleared for place in (each.site, *each.related))
    return {Row(each.path, row) for each in places for row in range(each.span.start.row, each.span.end.row + 1)}


def with_run(
    static: list[Checked], settled: list[Settled], findings: list[Diagnostic], engine: Engine
) -> list[Checked]:
    standing = [each for each in findings if not each.is_cleared]
    entries = [_flagged(each, standing) for each in with_findings(static, findings)]
    for kind, site, is_fine, reason in settled:
        verdict = Verdict(Status.FINE if is_fine else Status.UNKNOWN, reason)
        there = (at for at, each in enumerate(entries) if each.kind == kind and _holds(each.site, site))
        if (at := next((at for at in there if not entries[at].is_measured), None)) is not None:
            if is_fine or not entries[at].codes:
                entries[at] = replace(entries[at], verdict=verdict, codes=(), is_measured=True)
        elif excerpt := on_large_stack(lambda site=site: _excerpt(site, engine)):  # type: ignore[misc]
            entries.append(Checked(kind, excerpt, verdict, is_measured=True))
    return sorted(entries, key=lambda each: (each.site.path.as_posix(), each.site.span))


def _flagged(entry: Checked, findings: list[Diagnostic]) -> Checked:
    """A timer's finding is at its stop, or at its start with the stop as a related place."""
    stop = entry.site.location
    about = [
        each
        for each in findings
        if entry.kind == "timer" and each.is_from_run and each.code.startswith("TL1")
        if each.site.location == stop
        or (entry.start in (None, each.site.location) and stop in (place.location for place in each.related))
    ]
    codes = tuple(dict.fromkeys((*entry.codes, *(each.code for each in about))))
    return replace(entry, verdict=Verdict(Status.FLAGGED, about[0].message), codes=codes) if about else entry


def _holds(excerpt: Excerpt, site: Row) -> bool:
    return excerpt.path == site.path and excerpt.span.start.row <= site.row <= excerpt.span.end.row


def _excerpt(row: Row, engine: Engine) -> Excerpt | None:
    site = site_on(engine.project_of(row.path), row, ("DataLoader", "elapsed_time"))
    return site and Excerpt.of(site.source, site.span)
