"""Checks for `elapsed_time` on CUDA events that can't give a time yet, or ever.

## Why it matters

Recording an event only queues it. `elapsed_time` raises if either event hasn't been reached by the GPU, and if either
was made without `enable_timing=True`.

## Example

```python
import torch

net = torch.nn.Linear(4096, 4096).cuda()
rows = torch.rand(16384, 4096, device="cuda")
start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
for _ in range(50):
    start.record()
    net(rows)
    end.record()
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

For the example on an H200 with PyTorch 2.11, the first read raises; after a wait, it gives 11 ms. `python
benchmarks/effects.py TL103` reproduces it.

## Details

Any wait after the end event is recorded will do, but a wait for the start event will not. Code that polls with
`query()` is left alone, and so is an event that another function records. The fix waits for the end event, and adds
`enable_timing=True`. It is unsafe where it would drop or repeat code that may have an effect, as in `ends[next(step)]`.

`end.elapsed_time(start)`, with the events swapped, gives a negative time and is reported too.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from torchlint.analysis import triggers
from torchlint.probes import EventProbe
from torchlint.rule import Finding, Related, Severity, for_each, rule

if TYPE_CHECKING:
    from torchlint.analysis.module import Module
    from torchlint.analysis.timing.cuda_events import EventTimer


@rule("TL103", "event-read-too-early", Severity.ERROR, trigger=triggers.mentions_all("elapsed_time"))
@for_each(lambda module: module.event_timers)
def check(module: Module, timer: EventTimer) -> Iterator[Finding]:
    from torchlint.repair.starts import readable_events

    if timer.untimed_events:
        message, advice = "these events keep no time, so this raises", "make both with `enable_timing=True`"
        related = [Related(each.site, "made without timing") for each in timer.untimed_events]
    elif timer.is_swapped and timer.start_record:
        message, advice = (
            "the events are the wrong way round, so the time is negative",
            "call `start.elapsed_time(end)`",
        )
        related = [Related(timer.start_record.site, "this one is recorded last")]
    elif timer.is_read_early and timer.end_record:
        message = "the time is read before the GPU has reached the end event, which raises"
        advice = f"call `{timer.end.site.text}.synchronize()` first"
        related = [Related(timer.end_record.site, "nothing waits for this")]
    else:
        return
    site = timer.read.site
    probe = EventProbe(site.location, timer.start_record.site.location if timer.start_record else None)
    yield Finding(site, message, help=advice, related=related, fix=readable_events(timer), probe=probe)
