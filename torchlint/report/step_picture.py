"""A job's step in HTML: its parts as one bar, over the corrected step on the same scale."""

from __future__ import annotations

from collections.abc import Iterator

from torchlint.account import Account, Cause, Part
from torchlint.report import step
from torchlint.report.markup import plain, prose

STYLE = """
.step h2 { font-size: 1.15rem; margin: 0 0 .9rem } .step figure { margin: 0 } .step figure p { margin: .3rem 0 }
.stack + .stack { margin-top: .35rem }
.stack { display: flex; height: 2.4rem; border-radius: 5px; overflow: hidden; background: #8882 }
.stack span, .key { color: #fff; font-weight: 600; font-size: 13px; display: grid; place-items: center }
.stack span { flex: none; overflow: hidden; box-shadow: inset -2px 0 Canvas }
.stack .corrected { background-color: var(--good) } .key { width: 1.4rem; height: 1.4rem; border-radius: 4px }
.stack .estimated { background-image: repeating-linear-gradient(135deg, #0000 0 7px, #fff4 7px 10px) }
.legend { list-style: none; margin: 1.1rem 0 .5rem; padding: 0; font-variant-numeric: tabular-nums }
.legend li { display: grid; grid-template-columns: 1.4rem 8.5rem 4rem 2.6rem minmax(0, 1fr); gap: 0 .6rem;
  align-items: baseline; padding: .3rem 0; border-top: 1px solid var(--line) }
.legend .figure { text-align: right } .legend .where { padding-left: .6rem; overflow-wrap: anywhere }
.where > * { display: inline-block; margin-right: .5rem } .where b { font-size: 13px }
@media (max-width: 40rem) {
  .legend li { grid-template-columns: 1.4rem minmax(0, 1fr) 4rem 2.6rem }
  .legend .where { grid-column: 2 / -1; padding: 0 }
}
"""
# Each is dark enough for a white number, and stands out from a light page and a dark one.
_COLOURS = {
    Cause.COMPUTING: "#3572b0",
    Cause.LAUNCHING: "#6b7280",
    Cause.HOST_WORK: "#8659c4",
    Cause.READS: "#cc4238",
    Cause.WAITS: "#cc4238",
    Cause.UPLOADS: "#a86a0c",
    Cause.SMALL_LAUNCHES: "#bd4592",
    Cause.SLOW_RANK: "#8659c4",
    Cause.LOADING: "#12808c",
    Cause.EPOCH_START: "#8c6247",
    Cause.PADDING: "#727c1c",
    Cause.RECOMPILING: "#5d62d6",
    Cause.DEBUGGING: "#a8506a",
}
_LEAST_NUMBERED = 0.03
"""A narrower part has no room for its number on a phone. The legend is in the bar's order."""


def colour(cause: Cause) -> str:
    return _COLOURS.get(cause, "var(--soft)")


def render(account: Account) -> Iterator[str]:
    parts = step.shown_parts(account)
    scale = max(account.step_ms, account.corrected_ms or 0, sum(each.ms for each in parts)) or 1
    segments = "".join(_segment(number, each, scale) for number, each in enumerate(parts, 1) if each.ms > 0)
    described = ", ".join(f"{each.cause} {step.duration(each.ms)}" for each in parts) or "The step"
    whole = f'<span style="width: {account.step_ms / scale:.2%}; background: var(--soft)"></span>'
    yield f'<section class="step"><h2>{plain(step.headline(account))}</h2><figure>'
    yield f"<p>As written: {step.duration(account.step_ms)}</p>"
    yield f'<div class="stack" role="img" aria-label="{described}">{segments or whole}</div>'
    if account.corrected_ms is not None:
        style = "corrected" if account.is_measured else "corrected estimated"
        yield f'<div class="stack"><span class="{style}" style="width: {account.corrected_ms / scale:.2%}">'
        yield f"</span></div><p>{step.outlook(account)}</p>"
    yield '<ol class="legend">'
    yield from (_entry(number, each, account) for number, each in enumerate(parts, 1))
    yield "</ol></figure>"
    yield from (f"<p>{prose(each)}</p>" for each in account.notes)
    yield "</section>\n"


def _segment(number: int, part: Part, scale: float) -> str:
    share = part.ms / scale
    return (
        f'<span style="width: {share:.2%}; background: {colour(part.cause)}" '
        f'title="{part.cause}, {step.duration(part.ms)}">{number if share >= _LEAST_NUMBERED else ""}</span>'
    )


def _entry(number: int, part: Part, account: Account) -> str:
    where = (
        ("<code>{}</code>", plain(step.places(part))),
        ("<b>{}</b>", plain(" ".join(part.codes))),
        ('<span class="soft">{}</span>', prose(step.detail(part))),
    )
    return (
        f'<li><span class="key" style="background: {colour(part.cause)}">{number}</span><span>{part.cause}</span>'
        f'<b class="figure">{step.duration(part.ms)}</b>'
        f'<span class="figure soft">{step.share(part.ms, account):.0%}</span>'
        f'<span class="where">{" ".join(tag.format(text) for tag, text in where if text)}</span></li>'
    )
