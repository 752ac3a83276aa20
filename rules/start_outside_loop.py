"""Checks for a timer that is started once before a loop, and read as if it timed each iteration.

## Why it matters

Each reading then holds all the iterations before it. The figures grow, which looks like a slowdown, and their sum or
mean means nothing.

## Example

```python
import torch

net = torch.nn.Linear(4096, 4096).cuda()
rows = torch.rand(16384, 4096, device="cuda")
start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
start.record()
for _ in range(50):
    net(rows)
    end.record()
    end.synchronize()
    print(start.elapsed_time(end))
```

## Use instead

```python
import torch

net = torch.nn.Linear(4096, 4096).cuda()
rows = torch.rand(16384, 4096, device="cuda")
start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
for _ in range(50):
    start.record()
    net(rows)
    end.record()
    end.synchronize()
    print(start.elapsed_time(end))
```

## Measured effect

For the example on an H200 with PyTorch 2.11, the median of the first readings is 240 ms, and an iteration takes 11
ms. `python benchmarks/effects.py TL104` reproduces it.

## Details

A host clock is reported only when its readings are summed, averaged or given to a meter, so an "elapsed so far" log
is left alone. The fix starts the timer again at the end of each iteration. It is unsafe, since the figure may be
meant to hold only a part of one.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from torchlint.analysis import triggers
from torchlint.probes import DriftProbe
from torchlint.rule import Finding, Related, Severity, for_each, rule
from torchlint.source.file import Location

if TYPE_CHECKING:
    from torchlint.analysis.module import Module
    from torchlint.analysis.semantic.scopes import Site
    from torchlint.analysis.timing.cuda_events import EventTimer
    from torchlint.analysis.timing.intervals import Interval
    from torchlint.analysis.values.frames import Ref


@rule(
    "TL104",
    "start-outside-loop",
    Severity.WARNING,
    trigger=triggers.either(triggers.clocks, triggers.mentions_all("elapsed_time")),
)
def check(module: Module) -> Iterator[Finding]:
    yield from _with_events(module)
    yield from _with_a_clock(module)


@for_each(lambda module: module.event_timers)
def _with_events(module: Module, timer: EventTimer) -> Iterator[Finding]:
    from torchlint.analysis.execution.repetition import header_of
    from torchlint.repair.starts import restarted

    loop, start, end = timer.outrun_loop, timer.start_record, timer.end_record
    if loop and start and end and not timer.untimed_events and not timer.is_read_early:
        yield Finding(
            timer.read.site,
            "the start event is recorded only once, so each reading holds all the iterations before it",
            help="record the start event again on each iteration",
            related=[Related(start.site, "recorded once"), Related(header_of(loop).site, "read on each iteration")],
            fix=restarted(start.site, loop),
            probe=_probe(start.site, end.site, loop, uses_events=True),
        )


@for_each(lambda module: module.intervals)
def _with_a_clock(module: Module, interval: Interval) -> Iterator[Finding]:
    from torchlint.analysis.timing.starts import drift, leaves_work_queued
    from torchlint.repair.starts import restarted

    if found := drift(interval):
        yield Finding(
            interval.stop,
            "the timer is started only once, so its readings overlap and their total is too large",
            help="start the timer again on each iteration",
            related=[Related(interval.start, "started once"), Related(found.total.site, "added up here")],
            fix=None if leaves_work_queued(interval) else restarted(interval.start, found.loop.ref),
            probe=_probe(interval.start, interval.stop, found.loop.ref, uses_events=False),
        )


def _probe(start: Site, stop: Site, loop: Ref, *, uses_events: bool) -> DriftProbe:
    import libcst as cst

    from torchlint.analysis.execution.repetition import header_of
    from torchlint.repair.layout import outer_span

    header = header_of(loop).site
    around = Location(header.source.path, outer_span(header))
    return DriftProbe(start.location, stop.location, around, isinstance(loop.node, cst.While), uses_events)
