"""Adding probes to a file's text. Every line keeps its number, so tracebacks stay true."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from torchlint.probes import (
    DriftProbe,
    EventProbe,
    ExpressionProbe,
    FirstCallProbe,
    IntervalProbe,
    Measurable,
    MoveProbe,
    StepProbe,
    StreamsProbe,
    TimerForm,
)
from torchlint.source.edits import Edit, apply_edits, insertion
from torchlint.source.file import Location, Position, Span
from torchlint.verify.runtime.plan import HOOKS_NAME as HOOKS


class Wrap(NamedTuple):
    site: Location
    before: str
    after: str
    replacement: str | None = None
    is_start: bool = False
    """Where one read both stops and starts a timer, the stop comes first."""


def wraps_for(number: int, probe: Measurable) -> Iterator[Wrap]:
    if isinstance(probe, IntervalProbe):
        yield from _timer_wraps(number, probe)
    elif isinstance(probe, ExpressionProbe):
        rewrite = probe.rewrite
        parameters = ", ".join(f"_{at}" for at in range(len(rewrite.operands)))
        sides = [f"lambda {parameters}: {_one_line(text)}" for text in (rewrite.written, rewrite.corrected)]
        arguments = [f"{number}, {rewrite.is_random, probe.is_host_work}", *sides, *map(_one_line, rewrite.operands)]
        span = probe.site.span
        yield Wrap(probe.site, f"{HOOKS}.compare(", "\n" * (span.end.row - span.start.row) + ")", ", ".join(arguments))
    elif isinstance(probe, StepProbe):
        yield from _step_wraps(number, probe)
    elif isinstance(probe, DriftProbe):
        yield Wrap(probe.start, f"({HOOKS}.mark({number}, {probe.uses_events}) or ", ")", is_start=True)
        yield Wrap(probe.site, f"({HOOKS}.read({number}) or ", ")")
        each_time = f"({HOOKS}.restart({number}) or (" if probe.is_while else f"{HOOKS}.restarting({number}, ("
        yield Wrap(probe.loop, each_time, "))")
    elif isinstance(probe, MoveProbe):
        yield Wrap(probe.site, f"{HOOKS}.convert({number}, ", ")")
        yield Wrap(probe.tensor, "", ", lambda _torchlint_tensor_: _torchlint_tensor_")
    elif isinstance(probe, (FirstCallProbe, EventProbe, StreamsProbe)):
        yield Wrap(probe.site, f"{HOOKS}.watch_call({number}, lambda: ", ")")
    else:
        yield Wrap(probe.site, f"{HOOKS}.watch({number}, ", ")")


def _step_wraps(number: int, probe: StepProbe) -> Iterator[Wrap]:
    for position, (site, corrected) in enumerate(probe.swaps):
        sides = f"lambda _0: {_one_line(corrected)}, lambda: {_one_line(probe.set_up)}"
        yield Wrap(site, f"({HOOKS}.swap({number}, {not position}, {sides}) or [", "])[0]")


def _timer_wraps(number: int, probe: IntervalProbe) -> Iterator[Wrap]:
    device = probe.device
    if probe.use is not None:
        yield Wrap(probe.use, f"{HOOKS}.using({number}, lambda: ", ")")
        yield Wrap(probe.start, f"({HOOKS}.start_if_used({number}) or ", ")", is_start=True)
        yield Wrap(probe.stop, f"({HOOKS}.stop_if_used({number}) or ", ")")
    elif probe.form is TimerForm.MAGIC:
        # The magic becomes the header of a loop, so that its code runs often enough to be measured.
        yield Wrap(probe.start, "", "", f"for _torchlint_turn_ in {HOOKS}.turns({number}, {device}): ")
        for row in range(probe.start.span.end.row + 1, probe.stop.span.end.row + 1):
            margin = Position(row, 1)
            yield Wrap(Location(probe.stop.path, Span(margin, margin)), "", " ")
    elif probe.form is TimerForm.READS:
        arguments = f"{number}, {device}" if device else number
        yield Wrap(probe.start, f"({HOOKS}.start({arguments}) or ", ")", is_start=True)
        yield Wrap(probe.stop, f"({HOOKS}.stop({number}) or ", ")")
    else:
        hook = {TimerForm.WITH: "timing", TimerForm.DECORATOR: "decorator", TimerForm.CALL: "repeated"}[probe.form]
        deferral = "lambda: " if probe.form is TimerForm.CALL else ""
        yield Wrap(probe.stop, f"{HOOKS}.{hook}({number}, {device}, {deferral}", ")")


def _one_line(text: str) -> str:
    return ast.unparse(ast.parse(f"({text}\n)", mode="eval"))


def contains(outer: Span, inner: Span) -> bool:
    return outer.start <= inner.start and inner.end <= outer.end


def compatible(probes: Mapping[int, Measurable]) -> dict[int, Measurable]:
    """Leave out a probe that stands inside an expression which another one rewrites."""
    rewritten = {n: probe.site for n, probe in probes.items() if isinstance(probe, ExpressionProbe)}

    def is_swallowed(number: int, site: Location) -> bool:
        others = (each for n, each in rewritten.items() if n != number and (each != site or n < number))
        return any(each.path == site.path and contains(each.span, site.span) for each in others)

    return {n: p for n, p in probes.items() if not any(is_swallowed(n, wrap.site) for wrap in wraps_for(n, p))}


def instrumented(
    probes: Mapping[int, Measurable],
    text_of: Callable[[Path], str],
    cuts: Mapping[Path, list[Edit]],
    hooks: Iterable[Wrap] = (),
) -> dict[Path, str]:
    """The text of each file that holds a probe, a cut or a hook."""
    wraps = defaultdict(list)
    rewritten = [probe.site for probe in probes.values() if isinstance(probe, ExpressionProbe)]
    for hook in hooks:
        if not any(each.path == hook.site.path and contains(each.span, hook.site.span) for each in rewritten):
            wraps[hook.site.path].append(hook)
    for number, probe in probes.items():
        for wrap in wraps_for(number, probe):
            wraps[wrap.site.path].append(wrap)
    return {path: apply_edits(text_of(path), _edits(wraps[path], cuts.get(path, []))) for path in {*wraps, *cuts}}


def _edits(wraps: list[Wrap], cuts: list[Edit]) -> list[Edit]:
    kept = [wrap for wrap in wraps if not any(contains(cut.span, wrap.site.span) for cut in cuts)]
    kept.sort(key=lambda wrap: wrap.is_start)
    kept.sort(key=lambda wrap: wrap.site.span.end, reverse=True)  # the outermost opens first, and closes last
    closings = [insertion(wrap.site.span.end, wrap.after) for wrap in reversed(kept)]
    openings = [insertion(wrap.site.span.start, wrap.before) for wrap in kept]
    replaced = [Edit(wrap.site.span, wrap.replacement) for wrap in kept if wrap.replacement is not None]
    return [*closings, *openings, *replaced, *cuts]
