"""Checks for a timer that is charged for GPU work which was queued before it started.

## Why it matters

A blocking copy, `.item()` or `synchronize()` waits for everything in the queue. If that comes first in a timed
stretch, the timer reads the earlier work's time, which is why tiny copies get blamed for slow steps.

## Example

```python
import time
import torch

net = torch.nn.Linear(4096, 4096).cuda()
rows, labels = torch.rand(16384, 4096, device="cuda"), torch.zeros(16)
for _ in range(200):
    scores = net(rows)
    start = time.perf_counter()
    (labels + 1).cuda()
    print(time.perf_counter() - start)
```

## Use instead

```python
import time
import torch

net = torch.nn.Linear(4096, 4096).cuda()
rows, labels = torch.rand(16384, 4096, device="cuda"), torch.zeros(16)
for _ in range(200):
    scores = net(rows)
    torch.cuda.synchronize()
    start = time.perf_counter()
    (labels + 1).cuda()
    print(time.perf_counter() - start)
```

## Measured effect

For the example on an H200 with PyTorch 2.11, the timer reads 11 ms, and its own work takes 0.10 ms. `python
benchmarks/effects.py TL102` reproduces it.

## Details

The finding is at the starting read. A timer that holds the queued launch itself, such as one around a whole step, is
left alone, and so is one around nothing but a wait. It is a note when nothing shows that the work is on a GPU, or
when the work may be over by then: it is in an earlier cell, or the timed function first runs code that is out of sight.
The fix waits before the start, and is safe where TL101's is.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from torchlint.analysis import triggers
from torchlint.rule import Finding, Related, Severity, for_each, rule

from .unsynchronized_timer import probe_of

if TYPE_CHECKING:
    from torchlint.analysis.module import Module
    from torchlint.analysis.timing.intervals import Interval


@rule("TL102", "timer-inherits-queue", Severity.WARNING, trigger=triggers.clocks)
@for_each(lambda module: module.intervals)
def check(module: Module, interval: Interval) -> Iterator[Finding]:
    from torchlint.analysis.timing.starts import inheritance

    found = inheritance(interval)
    if found is None or any(each.stop == interval.start and each.unwaited_launch for each in module.intervals):
        return
    from torchlint.analysis.values.kinds import Place
    from torchlint.repair.timers import TimerRepair

    repair = TimerRepair(interval, found.launch, module.intervals, at_stop=False)
    is_shown = found.launch.device.place is Place.GPU
    yield Finding(
        interval.start,
        f"{'' if is_shown else 'if this runs on a GPU, the '}timer is charged for {found.launch.description}, "
        "which was queued before it started",
        help=repair.help,
        related=[
            Related(found.launch.ref.site, "still running at the start"),
            Related(found.wait.ref.site, "this waits for it"),
        ],
        severity=None if is_shown and found.is_prompt else Severity.NOTE,
        fix=repair.fix(),
        probe=probe_of(interval, found.launch, is_inherited=True),
    )
