"""What the rules share that make findings of a step's costs."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from torchlint.analysis.module import Module
from torchlint.analysis.running import site_on
from torchlint.costs import Cost
from torchlint.observations import Row
from torchlint.results import milliseconds
from torchlint.rule import Finding, Fix, Related


def finding_of(
    module: Module,
    seen: Cost,
    message: str,
    advice: str,
    *,
    names: tuple[str, ...] = (),
    other: str = "so does this",
    more: Iterable[tuple[Row | None, str]] = (),
    fix: Fix | None = None,
) -> Iterator[Finding]:
    """`names` are the calls to point at, where a line has several. `other` is said of the lines that hold the rest."""
    project, names = module.file.project, (*names, seen.function.rpartition(".")[2])
    rows: dict[Row | None, str] = {**dict.fromkeys(seen.callers, "by way of this"), **dict.fromkeys(seen.others, other)}
    rows.update(more)
    sites = ((site_on(project, row, names), text) for row, text in rows.items() if row and row != seen.site)
    if site := site_on(project, seen.site, names):
        yield Finding(site, message, help=advice, related=[Related(at, text) for at, text in sites if at], fix=fix)


def how_long(seen: Cost) -> str:
    if seen.period is None or seen.period < 2:
        return f"{milliseconds(seen.ms)} of each step"
    return f"{milliseconds(seen.ms * seen.period)} in every {seen.period:,} steps"


def where(seen: Cost) -> str:
    return f" in `{seen.function}`" if seen.function else ""
