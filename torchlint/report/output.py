"""Writing a run's outcome in the chosen format."""

from __future__ import annotations

import io
import os
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from torchlint.engine import Outcome
from torchlint.errors import UsageError
from torchlint.report import concise, full, json_format
from torchlint.report.text import Line, counted, write_lines

FORMATS = ("full", "concise", "json", "html")


@contextmanager
def report_stream(path: Path | None) -> Iterator[TextIO]:
    """A path that can't be written is refused before the run, and an earlier report survives a run that fails."""
    if path is None:
        yield sys.stdout
        return
    nearest = next(each for each in (path, *path.absolute().parents) if each.exists())
    if not os.access(nearest, os.W_OK) or (nearest != path and not nearest.is_dir()):
        raise UsageError(f"can't write the report to `{path}`")
    buffer = io.StringIO()
    yield buffer
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(buffer.getvalue(), "utf-8", "backslashreplace")
    except OSError as error:
        sys.stdout.write(buffer.getvalue())
        raise UsageError(f"can't write the report to `{path}`: {error.strerror}") from error


def write_report(outcome: Outcome, output_format: str, stream: TextIO) -> None:
    if output_format == "json":
        stream.write(json_format.render(outcome.diagnostics))
    elif output_format == "html":
        from torchlint.report import html

        stream.write(html.render(outcome.diagnostics).encode("ascii", "xmlcharrefreplace").decode())
    else:
        render = full.render if output_format == "full" else concise.render
        write_lines([*render(outcome.diagnostics), _summary(outcome)], stream)


def _summary(outcome: Outcome) -> Line:
    files = counted(outcome.file_count, "file")
    counts = Counter(each.severity for each in outcome.diagnostics)
    found = ", ".join(counted(counts[each], str(each)) for each in sorted(counts, reverse=True))
    verdicts = Counter(each.verification.verdict for each in outcome.diagnostics if each.verification)
    measured = ", ".join(f"{count} {verdict}" for verdict, count in verdicts.most_common())
    line = f"Found {found} in {files}{': ' * bool(measured)}{measured}." if found else f"No findings in {files}."
    return [(line, "bold")]
