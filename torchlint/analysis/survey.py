"""Every timer and loader of a file, each with its verdict."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import libcst as cst

from torchlint.analysis import triggers
from torchlint.analysis.coverage import AT_A_LIMIT, Seen, Verdict
from torchlint.analysis.loading.coverage import of_loader
from torchlint.analysis.module import Module
from torchlint.analysis.semantic.scopes import ClassScope, Site
from torchlint.analysis.timing import coverage
from torchlint.analysis.timing.clock_names import may_be_timed
from torchlint.analysis.values.frames import Frame, Ref


def survey(module: Module) -> Iterator[Seen]:
    evaluator = module.evaluator()
    for interval in module.intervals:
        yield Seen(
            "timer",
            interval.stop,
            evaluator.within_limits(partial(coverage.of_interval, interval), AT_A_LIMIT),
            interval.start,
        )
    for timer in module.event_timers:
        yield Seen("timer", timer.read.site, evaluator.within_limits(partial(coverage.of_events, timer), AT_A_LIMIT))
    yield from _other_readings(module) if triggers.clocks(module.file) else ()
    if triggers.loaders(module.file):
        before = len(evaluator.abandoned)
        loaders = module.loaders
        yield from (
            Seen("loader", each.site, AT_A_LIMIT) for each in evaluator.abandoned[before:] if isinstance(each, Ref)
        )
        for loader in loaders:
            yield Seen("loader", loader.site, evaluator.within_limits(partial(of_loader, loader), AT_A_LIMIT))


def _other_readings(module: Module) -> Iterator[Seen]:
    evaluator = module.evaluator()
    paired = {step.ref.node for each in module.intervals for step in (each.opening, each.closing)}
    for scope in module.scope.search(partial(may_be_timed, module.file)):
        if isinstance(scope, ClassScope):
            continue
        found = evaluator.within_limits(partial(_readings_in, evaluator.frame(scope), paired), None)
        if found is None and scope.index.calls:
            yield Seen("timer", Site(scope.index.calls[0], scope), AT_A_LIMIT)
        yield from (Seen("timer", read.site, verdict) for read, verdict in found or ())


def _readings_in(frame: Frame, paired: set[cst.CSTNode]) -> list[tuple[Ref, Verdict]]:
    return list(coverage.other_readings(frame, paired))
