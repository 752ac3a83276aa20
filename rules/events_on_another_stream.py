"""Checks for CUDA events that are recorded on one stream, while the work between them runs on another.

## Why it matters

An event marks a place in one stream's queue. If that stream doesn't wait for the one that does the work, it reaches the
end event at once, and the figure is about the time that the launches took. A `synchronize()` after the end is recorded
comes too late to change that.

## Example

```python
import torch

square = torch.randn(8192, 8192, device="cuda", dtype=torch.bfloat16)
side = torch.cuda.Stream()
start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
side.wait_stream(torch.cuda.current_stream())
start.record()
with torch.cuda.stream(side):
    for _ in range(20):
        square @ square
end.record()
torch.cuda.synchronize()
print(start.elapsed_time(end) / 20)
```

## Use instead

```python
import torch

square = torch.randn(8192, 8192, device="cuda", dtype=torch.bfloat16)
side = torch.cuda.Stream()
start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
side.wait_stream(torch.cuda.current_stream())
start.record(side)
with torch.cuda.stream(side):
    for _ in range(20):
        square @ square
end.record(side)
torch.cuda.synchronize()
print(start.elapsed_time(end) / 20)
```

For work on several streams, call `torch.cuda.current_stream().wait_stream(each)` for each before `end.record()`.

## Measured effect

On an H200 with PyTorch 2.11, events around products on another stream read 0.021 ms a call, for work of 1.52 ms.

## Details

The stream is followed through `with torch.cuda.stream(s)`, `with s`, `set_stream`, `event.record(s)` and
`s.record_event(event)`, also where it is kept on `self` or in a list, and where a helper holds the `with`.

A timer is left alone if:

- the end event's stream waits for another, or the host waits, before the end is recorded;
- a model, a kernel or a transfer also runs on the events' own stream, since the overlap is then deliberate;
- the other stream only gets copies, element-wise operations, a backward pass or an optimizer's step;
- a stream may be `None` or the current one, or can't be resolved;
- it holds something that may wait: an unresolved call, or a decorator or manager class of the project's;
- another function records its events, or TL103 or TL104 reports it.

There is no fix, since only the author knows which streams the figure should cover. With a command, `--verify` also
[finds](../timers.md) such work by watching the streams.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from torchlint.analysis import triggers
from torchlint.observations import OtherStream
from torchlint.probes import StreamsProbe
from torchlint.rule import Finding, Observer, Related, Severity, for_each, rule

if TYPE_CHECKING:
    from torchlint.analysis.module import Module
    from torchlint.analysis.timing.cuda_events import EventTimer

_HELP = "record both events on the work's stream, or wait for it with `wait_stream` before recording the end"


def _observed(module: Module, seen: OtherStream) -> Iterator[Finding]:
    from torchlint.analysis.timing.observed import ends_of

    start, stop = ends_of(module, seen)
    if stop:
        related = [Related(start, "timer starts here")] if start else []
        yield Finding(stop, "the time leaves out the work, which runs on another stream", help=_HELP, related=related)


@rule(
    "TL106",
    "events-on-another-stream",
    Severity.WARNING,
    trigger=triggers.mentions_all("elapsed_time"),
    observer=Observer(OtherStream, _observed),
)
@for_each(lambda module: module.event_timers)
def check(module: Module, timer: EventTimer) -> Iterator[Finding]:
    from torchlint.analysis.timing.event_streams import missed_work
    from torchlint.source.nodes import brief

    if missed := missed_work(timer):
        related = [Related(missed.switch.site, "the work's stream is chosen here")] if missed.switch else []
        related += [
            Related(missed.launch.site, "runs on another stream"),
            Related(missed.end_record.site, "recorded without waiting for it"),
        ]
        yield Finding(
            timer.read.site,
            f"the time leaves out `{brief(missed.launch.node)}`, which runs on another stream than the end event",
            help=_HELP,
            related=related,
            probe=StreamsProbe(timer.read.site.location),
        )
