"""`--show-checked`: each timer and loader, and what was made of it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from torchlint.analysis.coverage import Status
from torchlint.display import Line
from torchlint.engine.checked import Checked
from torchlint.engine.places import shown_path, shown_position

_STYLES = {Status.FINE: "green", Status.UNKNOWN: "bold cyan", Status.FLAGGED: "bold yellow"}


def as_lines(checked: list[Checked]) -> Iterator[Line]:
    for each in checked:
        status, reason, next_step = each.verdict
        codes = f" ({', '.join(each.codes) or 'not reported'})" if status is Status.FLAGGED else ""
        yield [
            (f"{shown_position(each.site)}: ", "bold"),
            (f"{each.kind} ", ""),
            (f"{status!s}{codes}{' (measured)' * (each.is_measured and status is Status.FINE)}", _STYLES[status]),
            (f", because {reason}", ""),
        ]
        if next_step:
            yield [("    to settle it: ", "bold"), (next_step, "")]
    if not checked:
        yield [("No timer or loader was seen.", "")]


def as_dict(item: Checked) -> dict[str, Any]:
    return {
        "kind": item.kind,
        "filename": shown_path(item.site.path),
        "cell": item.site.cell_number,
        "location": item.site.shown.start._asdict(),
        "end_location": item.site.shown.end._asdict(),
        "status": str(item.verdict.status),
        "reason": item.verdict.reason,
        "next_step": item.verdict.next_step,
        "codes": list(item.codes),
        "is_measured": item.is_measured,
    }
