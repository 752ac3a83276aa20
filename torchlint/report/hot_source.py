"""The lines that a job's step goes to, in HTML, each among its neighbours and beside its cost."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from torchlint.account import Account
from torchlint.engine.places import shown_path
from torchlint.report import step
from torchlint.report.markup import plain
from torchlint.report.step import Cost
from torchlint.report.step_picture import colour
from torchlint.source.file import SourceError, SourceFile
from torchlint.source.reading import read_source

STYLE = """
.hot h3 { font: 600 13px ui-monospace, monospace; margin: .9rem 0 .3rem; overflow-wrap: anywhere }
.listing { background: #8881; border-radius: 6px; padding: .35rem 0; font-size: 13px; line-height: 1.45 }
.row { display: grid; grid-template-columns: 2.4rem minmax(0, 1fr) 16rem; gap: 0 .6rem; padding-right: .4rem }
.row > code { white-space: pre-wrap; overflow-wrap: anywhere; color: var(--soft) }
.row > :first-child { text-align: right; white-space: nowrap } .costly { background: #f5c5422b }
.costly > code { color: inherit } .gap { border-top: 1px dashed var(--line); margin: .35rem 0 }
.cost { grid-column: 3; display: grid; grid-template-columns: 3.6rem 4rem 1fr; gap: .45rem; align-items: center;
  align-self: start; white-space: nowrap } .cost b { text-align: right }
.cost i { display: block; height: .7rem; min-width: 1px; border-radius: 2px }
@media (max-width: 40rem) {
  .row { grid-template-columns: 2rem minmax(0, 1fr) } .row > code { font-size: 12px }
  .cost { grid-column: 2; padding-bottom: .15rem }
}
"""
_CONTEXT = 2
_MOST_LINES = 40
_WIDEST = 200


class _Row(NamedTuple):
    number: int
    """As its author counts: in a notebook, from the top of the cell."""
    text: str | None
    """None where the file no longer has it."""
    cell: int | None = None


def render(account: Account) -> Iterator[str]:
    costly = [each for each in step.costs(account) if _is_shown(each, account)][:_MOST_LINES]
    if not costly:
        return
    files: dict[Path, list[Cost]] = {}
    for each in costly:
        files.setdefault(each.line.path, []).append(each)
    yield '<section class="hot"><h2>The lines that take the time</h2>'
    for path, costs in sorted(files.items(), key=lambda file: -sum(each.line.ms for each in file[1])):
        yield from _file(path, costs, costly[0].line.ms or 1)
    yield "</section>\n"


def _is_shown(cost: Cost, account: Account) -> bool:
    is_blamed = bool(cost.part.codes) and cost.line in cost.part.lines[: step.MOST_NAMED]
    return is_blamed or step.is_noticeable(cost.line.ms, account)


def _file(path: Path, costs: list[Cost], longest: float) -> Iterator[str]:
    problem, costly = "", {each.line.row for each in costs}
    try:
        rows = _rows(read_source(path), costly)
    except SourceError as error:
        problem, rows = error.reason, {each: _Row(each, "") for each in sorted(costly)}
    indent = min((_indent(each.text) for each in rows.values() if each.text), key=len, default="")
    for cell, in_cell in groupby(rows, key=lambda at: rows[at].cell):
        yield f"<h3>{plain(shown_path(path))}{f', cell {cell}' if cell else ''}</h3>"
        yield problem and f'<p class="soft">The source isn\'t shown: {plain(problem)}.</p>'
        yield '<div class="listing">'
        for index, at in enumerate(in_cell):
            yield '<div class="gap"></div>' if index and at - 1 not in rows else ""
            figures = "".join(_cost(each, longest) for each in costs if each.line.row == at)
            yield f'<div class="row{" costly" * bool(figures)}"><code>{rows[at].number}</code>'
            yield f"{_code(rows[at].text, indent)}{figures}</div>"
        yield "</div>"


def _rows(source: SourceFile, costly: set[int]) -> dict[int, _Row]:
    """The costly rows and their context, in order."""
    found = {}
    for at in costly:
        found[at] = row = _row(source, at)
        for near in range(at - _CONTEXT, at + _CONTEXT + 1) if row.text is not None else ():
            other = _row(source, near)
            is_blank_edge = not other.text and abs(near - at) == _CONTEXT
            if other.text is not None and other.cell == row.cell and not is_blank_edge:
                found[near] = other
    return dict(sorted(found.items()))


def _row(source: SourceFile, at: int) -> _Row:
    last = len(source.lines) - (not source.lines[-1])
    if not 1 <= at <= last or not (written := source.written_lines(at, at)):
        return _Row(at, None)
    text, cell = written[0].expandtabs(4).rstrip(), source.cell_place(at)
    return _Row(at - cell.rows_above, text, cell.number) if cell else _Row(at, text)


def _indent(text: str) -> str:
    return text[: len(text) - len(text.lstrip())]


def _code(text: str | None, indent: str) -> str:
    if text is None:
        return '<span class="soft">The file no longer has this line.</span>'
    text = text.removeprefix(indent)
    return f"<code>{plain(text[:_WIDEST])}{'...' * (len(text) > _WIDEST)}</code>"


def _cost(cost: Cost, longest: float) -> str:
    ms, cause = cost.line.ms, cost.part.cause
    bar = f'<i style="width: {ms / longest:.1%}; background: {colour(cause)}"></i>' if ms > 0 else ""
    return f'<span class="cost"><b>{step.duration(ms)}</b><span>{bar}</span>{cause}</span>'
