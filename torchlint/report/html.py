"""One self-contained page, with the job's step and then the largest measured effect first."""

from __future__ import annotations

import difflib
from collections import Counter
from collections.abc import Iterator, Mapping
from datetime import datetime
from pathlib import Path

from torchlint import __version__, display
from torchlint.display import counted
from torchlint.engine.diagnostic import Diagnostic, Excerpt
from torchlint.engine.outcome import Job
from torchlint.engine.places import shown_position
from torchlint.report import ending, hot_source, plots, ranking, step_picture
from torchlint.report.markup import plain, prose
from torchlint.results import Verdict, Verification
from torchlint.source.file import SourceError, digest_of
from torchlint.source.reading import decode_source, read_bytes, unsaved
from torchlint.source.rewriting import RewriteError, rewritten

_STYLE = """
:root { color-scheme: light dark; --line: #8884; --bad: #d1453b; --good: #1f8a5b; --soft: #7a7a82; --warn: #b7791f }
@media (prefers-color-scheme: dark) { :root { --soft: #9c9ca6 } }
body { font: 15px/1.5 system-ui, sans-serif; max-width: 54rem; margin: 2rem auto; padding: 0 1rem }
section { border: 1px solid var(--line); border-radius: 8px; padding: 1rem 1.25rem; margin: 1.25rem 0 }
h1 { margin-bottom: 0 } h2 { font-size: 1.05rem; margin: .4rem 0; overflow-wrap: anywhere }
p { margin: .5rem 0; overflow-wrap: anywhere } code, pre { font: 13px/1.45 ui-monospace, monospace }
pre { background: #8881; padding: .4rem .75rem; border-radius: 6px; overflow-x: auto; margin: .15rem 0 .5rem }
mark { background: #f5c54255; color: inherit } .soft { color: var(--soft); font-size: 13px }
.verdict { color: #fff; background: var(--good); border-radius: 4px; padding: .1rem .5rem; font-weight: 600 }
.confirmed, .crashes { background: var(--bad) } .not-verified { background: var(--warn) }
dl { display: grid; grid-template-columns: auto 1fr; gap: .15rem 1rem } dt { color: var(--soft) }
dd { margin: 0; overflow-wrap: anywhere } ins, del { text-decoration: none } ins { color: var(--good) }
del { color: var(--bad) } figure { margin: .75rem 0 } figcaption { color: var(--soft); font-size: 13px }
.bars { display: grid; grid-template-columns: 9.5rem 1fr minmax(0, 19rem); gap: .3rem .6rem; align-items: center }
.bars i { display: block; height: 1.2rem; min-width: 2px; border-radius: 2px; background: var(--soft) }
.bars i.bad { background: var(--bad) } .bars i.good { background: var(--good) }
svg { display: block; width: 100%; height: 7rem; border-bottom: 1px solid var(--line) }
svg * { fill: none; stroke-width: 2; vector-effect: non-scaling-stroke } svg polyline { stroke: var(--bad) }
svg line { stroke: var(--good); stroke-dasharray: 5 4 }
@media (max-width: 40rem) {
  section { padding: .75rem } .bars { grid-template-columns: auto 1fr; grid-auto-flow: dense }
  .bars i { grid-column: 1 / -1; height: .8rem } pre { white-space: pre-wrap; overflow-wrap: anywhere }
}
"""


def render(
    diagnostics: list[Diagnostic], job: Job | None = None, before_fixes: Mapping[Path, bytes] | None = None
) -> str:
    verdicts = Counter(each.verification.verdict for each in diagnostics if each.verification)
    summary = ", ".join([counted(len(diagnostics), "finding"), *(f"{n} {name}" for name, n in verdicts.most_common())])
    summary += ", but the job wasn't measured" if job and job.is_unmeasured else ""
    ranked, style, opening = ranking.by_effect(diagnostics), _STYLE, ""
    if job and job.account:
        ranked, style = ranking.by_gain(ranked), _STYLE + step_picture.STYLE + hot_source.STYLE
        with unsaved(before_fixes or {}):  # the account's rows are those of the code that ran
            opening = "".join([*step_picture.render(job.account), *hot_source.render(job.account)])
    sections = "\n".join("".join(_section(each)) for each in ranked)
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        """<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">"""
        f"<title>torchlint report</title><style>{style}</style></head>\n"
        f'<body><h1>torchlint report</h1><p class="soft">{summary} · torchlint {__version__}</p>\n'
        f"{opening}{_about(job) if job else ''}{sections}\n</body></html>\n"
    )


def _about(job: Job) -> str:
    facts = {
        "Command": job.command and f"<code>{plain(job.command)}</code>",
        "Date": f"{datetime.now().astimezone():%Y-%m-%d %H:%M %Z}",
        "Machine": plain(job.machine),
        "Run": prose(job.watched),
        "Trouble": job.trouble and f"<b>{prose(ending.sentence(job))}</b>",
    }
    return f"<dl>{''.join(f'<dt>{name}</dt><dd>{text}</dd>' for name, text in facts.items() if text)}</dl>\n"


def _section(diagnostic: Diagnostic) -> Iterator[str]:
    result = diagnostic.verification
    yield "<section><p>"
    if result:
        yield f'<span class="verdict {result.verdict}">{result.verdict}</span> <b>{result.effect}</b> '
    yield f'<span class="soft">{diagnostic.severity!s} {plain(diagnostic.code)} {plain(diagnostic.name)}</span></p>'
    yield f"<h2>{prose(diagnostic.message)}</h2>"
    if result:
        yield from _measurement(result)
    for excerpt in sorted((diagnostic.site, *diagnostic.related), key=lambda each: (each.path, each.start)):
        yield from _source(excerpt)
    yield f"<p><b>Help:</b> {prose(diagnostic.help)}</p>"
    yield from _diff(diagnostic) if diagnostic.is_fixable(allows_unsafe=True) else ()
    yield "</section>"


def _diff(diagnostic: Diagnostic) -> Iterator[str]:
    path = diagnostic.site.path
    try:
        before = read_bytes(path)
        after = rewritten(path, before, diagnostic.edits) if digest_of(before) == diagnostic.digest else before
    except (SourceError, RewriteError):
        return
    old, new = (decode_source(path, each).lines for each in (before, after))
    if lines := [each for each in list(difflib.unified_diff(old, new, n=1))[2:] if not each.startswith("@@")]:
        yield f'<div class="soft">{"Fix" if diagnostic.is_fixable() else "Unsafe fix"}</div><pre>'
        for line in lines:
            tag = {"+": "ins", "-": "del"}.get(line[0], "span")
            yield f"<{tag}>{plain(line.expandtabs(4))}</{tag}>\n"
        yield "</pre>"


def _source(excerpt: Excerpt) -> Iterator[str]:
    yield f'<div class="soft">{plain(shown_position(excerpt))} {plain(excerpt.message)}</div>'
    if excerpt.lines:
        line, start, end = excerpt.lines[0], excerpt.start.column - 1, excerpt.span.end
        stop = end.column - 1 if end.row == excerpt.start.row else len(line)
        before, marked, after = (
            plain(p.replace("\t", " ")) for p in (line[:start].lstrip(), line[start:stop], line[stop:])
        )
        yield f"<pre>{before}<mark>{marked}</mark>{after}</pre>"


def _measurement(result: Verification) -> Iterator[str]:
    if reason := result.reason_on_one_line:
        yield f"<p>{'As written: ' * (result.verdict is Verdict.CRASHES)}{prose(reason)}</p>"
    if result.samples:
        yield plots.comparison(result) if result.headline[1] else ""
        if alone := display.expression_times(result):
            yield f'<p class="soft">{plain(alone[0].upper() + alone[1:])}.</p>'
        yield plots.series(result) if len(result.series) > 4 else ""
        yield plots.sweep(result) if len(result.trials) > 2 * bool(result.steps) else ""
        yield f'<p class="soft">{_method(result)}</p>'
    yield from (f'<p class="soft">Stand-in: {prose(each)}</p>' for each in result.stand_ins)
    yield from (f'<p class="soft">Note: {prose(each)}</p>' for each in result.notes)


def _method(result: Verification) -> str:
    conditions = plain(display.conditions(result))
    if result.is_estimate:
        return f"The cost was measured on {conditions}. The corrected step is estimated from it."
    return f"Measured on {conditions}.{' Medians, with half the inter-quartile range.' if result.headline[1] else ''}"
