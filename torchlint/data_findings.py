"""What the rules share that make findings of what a job's loaders deliver."""

from __future__ import annotations

from collections.abc import Iterator

from torchlint.analysis.module import Module
from torchlint.analysis.running import site_on
from torchlint.bad_data import BadData
from torchlint.rule import Finding, Related


def finding_of(
    module: Module, seen: BadData, message: str, advice: str, *, names: tuple[str, ...] = (), loader: str = ""
) -> Iterator[Finding]:
    """`names` are the calls to point at, where a line has several. `loader` is said of the loader."""
    project = module.file.project
    site, made = site_on(project, seen.site, names or (seen.callee,)), site_on(project, seen.loader, (seen.callee,))
    if site := site or made:
        related = [Related(made, loader)] if made and loader and made.location != site.location else []
        yield Finding(site, message, help=advice, related=related)


def times(count: int) -> str:
    return "twice" if count == 2 else f"{count:,} times"
