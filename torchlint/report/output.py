"""Writing a run's outcome in the chosen format."""

from __future__ import annotations

import io
import os
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import NamedTuple, TextIO

from torchlint.display import Line, counted
from torchlint.engine.outcome import Outcome
from torchlint.errors import UsageError
from torchlint.report import concise, ending, full
from torchlint.report.text import write_lines

TEXT_FORMATS = ("full", "concise")
FORMATS = (*TEXT_FORMATS, "json", "html", "github", "gitlab", "sarif")


class Style(NamedTuple):
    output_format: str = "full"
    shows_statistics: bool = False
    is_quiet: bool = False
    allows_unsafe: bool = False
    adds_ignores: bool = False


@contextmanager
def report_stream(path: Path | None, default: TextIO) -> Iterator[TextIO]:
    """A path that can't be written is refused before the run, and an earlier report survives a run that fails."""
    if path is None:
        yield default
        return
    nearest = next(each for each in (path, *path.absolute().parents) if each.exists())
    if not os.access(nearest, os.W_OK) or (nearest != path and not nearest.is_dir()):
        raise UsageError(f"can't write the report to `{path}`")
    content = io.BytesIO()
    stream = io.TextIOWrapper(content, "utf-8", "backslashreplace", write_through=True)
    yield stream
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.getvalue())
    except OSError as error:
        default.buffer.write(content.getvalue())
        raise UsageError(f"can't write the report to `{path}`: {error.strerror}") from error


def write_report(
    outcome: Outcome, style: Style, stream: TextIO, before_fixes: Mapping[Path, bytes] | None = None
) -> None:
    """`before_fixes` has the content of each file that was rewritten after the job ran."""
    if style.output_format not in TEXT_FORMATS:
        stream.write(_document(outcome, style, before_fixes))
        return
    if style.shows_statistics:
        from torchlint.report import statistics

        lines = statistics.as_lines(outcome.diagnostics, allows_unsafe=style.allows_unsafe)
    else:
        lines = _findings(outcome, style)
    if outcome.checked is not None:
        from torchlint.report import checked

        lines = chain(lines, checked.as_lines(outcome.checked))
    write_lines([*lines, *(() if style.is_quiet else _summary(outcome, style))], stream)


def _findings(outcome: Outcome, style: Style) -> Iterator[Line]:
    diagnostics = outcome.diagnostics
    if outcome.job and outcome.job.account:
        from torchlint.report import ranking, step_table

        diagnostics = ranking.by_gain(diagnostics)
        yield from () if style.is_quiet else step_table.as_lines(outcome.job.account)
    yield from (full if style.output_format == "full" else concise).render(diagnostics)


def _document(outcome: Outcome, style: Style, before_fixes: Mapping[Path, bytes] | None) -> str:
    from torchlint.report import github, gitlab, json_format, sarif, statistics

    diagnostics = outcome.diagnostics
    if style.shows_statistics:
        return statistics.as_json(diagnostics, allows_unsafe=style.allows_unsafe)
    if outcome.checked is not None:
        return json_format.render_with_checked(diagnostics, outcome.checked, outcome.job)
    if style.output_format == "html":
        from torchlint.report import html

        return html.render(diagnostics, outcome.job, before_fixes).encode("ascii", "xmlcharrefreplace").decode()
    if style.output_format == "sarif":
        return sarif.render(outcome)
    render = {"json": json_format.render, "github": github.render, "gitlab": gitlab.render}[style.output_format]
    return render(diagnostics, outcome.job)


def _summary(outcome: Outcome, style: Style) -> Iterator[Line]:
    if outcome.fixed_count:
        yield [(f"{'Ignored' if style.adds_ignores else 'Fixed'} {counted(outcome.fixed_count, 'finding')}.", "bold")]
    files = counted(outcome.file_count, "file")
    if outcome.baselined_count:
        files += f" ({outcome.baselined_count:,} more in the baseline)"
    counts = Counter(each.severity for each in outcome.diagnostics)
    found = ", ".join(counted(counts[each], str(each)) for each in sorted(counts, reverse=True))
    verdicts = Counter(each.verification.verdict for each in outcome.diagnostics if each.verification)
    measured = ", ".join(f"{count} {verdict}" for verdict, count in verdicts.most_common())
    left = " left" * bool(outcome.fixed_count)
    line = (
        f"Found {found}{left} in {files}{': ' * bool(measured)}{measured}."
        if found
        else f"No findings{left} in {files}."
    )
    job = outcome.job
    if job and job.is_unmeasured and not found:
        yield from [[(job.watched, "")]] if job.watched else []
        yield [(f"{line[:-1]}, but the job wasn't measured: {job.trouble}.", "bold")]
        return
    yield [(line, "bold")]
    if job and job.watched:
        yield [(job.watched, "")]
    safe = sum(each.is_fixable() for each in outcome.diagnostics)
    unsafe = sum(each.is_fixable(allows_unsafe=True) for each in outcome.diagnostics) - safe
    offers = [f"{safe:,} fixable with `--fix`"] * bool(safe)
    offers += [f"{unsafe:,} {'more' if safe else 'fixable'} with `--fix --unsafe-fixes`"] * bool(unsafe)
    if offers and not style.adds_ignores:
        yield [(f"{', '.join(offers)}.", "")]
    if trouble := ending.sentence(job):
        yield [(trouble, "bold")]
