"""A job's step as the table that opens a report in the terminal."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator

from torchlint.account import Account, Part
from torchlint.display import Line
from torchlint.report import step
from torchlint.report.text import printable, width

_COLUMNS = 100
_WIDEST_PLACES = 36
_WIDEST_BAR, _NARROWEST_BAR = 20, 10
_GAP = "  "


def as_lines(account: Account) -> Iterator[Line]:
    yield from _wrapped(step.headline(account), "bold")
    yield from _rows(step.shown_parts(account))
    yield from _wrapped(step.outlook(account), "bold")
    for note in account.notes:
        yield from _wrapped(note, "")
    yield []


def _wrapped(text: str, style: str, indent: str = "") -> Iterator[Line]:
    wrapper = textwrap.TextWrapper(_COLUMNS, indent, indent or _GAP, break_long_words=False, break_on_hyphens=False)
    return ([(each, style)] for each in wrapper.wrap(printable(text)))


def _rows(parts: list[Part]) -> Iterator[Line]:
    causes = _aligned([str(each.cause) for each in parts])
    places = _aligned([_places(each) for each in parts])
    times = _aligned([step.duration(each.ms) for each in parts], is_right=True)
    codes = _aligned([" ".join(each.codes) for each in parts])
    details = [printable(step.detail(each)) for each in parts]
    room = _COLUMNS - sum(max(map(width, each), default=0) for each in (causes, places, times, codes))
    # The bars give way to the details, and then a detail takes a line of its own.
    spare = room - max(map(width, details), default=0) - 2 * len(_GAP)
    bars = _aligned(_bars(parts, min(max(spare, _NARROWEST_BAR), _WIDEST_BAR)))
    for part, detail, *cells in zip(parts, details, causes, places, times, bars, codes, strict=True):
        styles = ("", "", "bold", "red", "bold yellow") if part.codes else ("", "dim", "bold", "cyan", "")
        row = list(zip(cells, styles, strict=True))
        if width("".join(cells) + _GAP + detail) <= _COLUMNS:
            yield [*row, (_GAP + detail, "dim")]
        else:
            yield row
            yield from _wrapped(detail, "dim", " " * width(cells[0] + _GAP))


def _aligned(cells: list[str], *, is_right: bool = False) -> list[str]:
    """One column, with the gap before it. An empty one takes no room."""
    widest = max(map(width, cells), default=0)
    padded = ((each, " " * (widest - width(each))) for each in cells)
    return [_GAP * bool(widest) + (pad + each if is_right else each + pad) for each, pad in padded]


def _places(part: Part) -> str:
    choices = [printable(step.places(part, most)) for most in range(step.MOST_NAMED, 0, -1)]
    return next((each for each in choices if width(each) <= _WIDEST_PLACES), choices[-1])


def _bars(parts: list[Part], widest: int) -> list[str]:
    longest = max((each.ms for each in parts), default=0)
    return ["█" * round(widest * each.ms / longest) or "▏" if each.ms > 0 else "" for each in parts]
