"""One line for each finding."""

from __future__ import annotations

from collections.abc import Iterator

from torchlint.display import Line
from torchlint.engine.diagnostic import Diagnostic
from torchlint.engine.places import shown_position
from torchlint.rule import Severity

STYLES = {Severity.ERROR: "bold red", Severity.WARNING: "bold yellow", Severity.NOTE: "bold cyan"}


def heading(diagnostic: Diagnostic) -> Line:
    return [
        (f"{shown_position(diagnostic.site)}: ", "bold"),
        (f"{diagnostic.severity!s} {diagnostic.code} ", STYLES[diagnostic.severity]),
        (diagnostic.message, ""),
    ]


def render(diagnostics: list[Diagnostic]) -> Iterator[Line]:
    for each in diagnostics:
        yield [*heading(each), *([(f" [{each.verification.brief}]", "dim")] if each.verification else [])]
