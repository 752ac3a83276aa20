"""Checks for a synchronized benchmark that times a model's first call.

## Why it matters

The first call loads kernels, picks algorithms and allocates memory. It can take hundreds of times as long as the
following ones, and so spoils even a mean over many calls.

## Example

```python
import time
import torch

net = torch.nn.Conv2d(3, 64, 7).cuda().eval()
picture = torch.rand(1, 3, 512, 512, device="cuda")
torch.cuda.synchronize()
start = time.perf_counter()
net(picture)
torch.cuda.synchronize()
print(time.perf_counter() - start)
```

## Use instead

```python
import time
import torch

net = torch.nn.Conv2d(3, 64, 7).cuda().eval()
picture = torch.rand(1, 3, 512, 512, device="cuda")
net(picture)
torch.cuda.synchronize()
start = time.perf_counter()
net(picture)
torch.cuda.synchronize()
print(time.perf_counter() - start)
```

## Measured effect

For the example on an H200 with PyTorch 2.11, the first call takes 110 ms, and the later ones 0.26 ms. `python
benchmarks/effects.py TL105` reproduces it.

## Details

The model must be made in the function that times it, since one that is passed in may have run before. Training loops
are left alone, as are loops that print each reading, drop the first ones or take a median. The fix calls the model
once before. It is unsafe, since a model may keep state.

With a command, `--verify` also [finds](../timers.md) a compilation or a first call in any benchmark, by a clock or by
events. Having measured that the figure is wrong, it reports a warning.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from torchlint.analysis import triggers
from torchlint.observations import ColdStart
from torchlint.probes import FirstCallProbe
from torchlint.rule import Finding, Observer, Related, Severity, for_each, rule

if TYPE_CHECKING:
    from torchlint.analysis.module import Module
    from torchlint.analysis.timing.intervals import Interval


def _observed(module: Module, seen: ColdStart) -> Iterator[Finding]:
    from torchlint.analysis.timing.observed import ends_of, is_averaged

    start, stop = ends_of(module, seen)
    if start and stop and (not seen.may_be_a_total or is_averaged(stop, seen.rounds)):
        yield Finding(
            start,
            f"much of what this timer reads is {'a compilation' if seen.has_compiled else 'the first call'}",
            help="run the same work a few times before starting the timer",
            related=[Related(stop, "it is read here")],
            severity=Severity.WARNING,
        )


@rule(
    "TL105",
    "benchmark-without-warm-up",
    Severity.NOTE,
    trigger=triggers.clocks,
    observer=Observer(ColdStart, _observed),
)
@for_each(lambda module: module.intervals)
def check(module: Module, interval: Interval) -> Iterator[Finding]:
    from torchlint.analysis.timing.starts import cold_call
    from torchlint.repair.starts import warmed_up

    if launch := cold_call(interval):
        yield Finding(
            interval.start,
            f"this times the first call of {launch.description}, with its one-off start-up",
            help="call the model a few times before starting the timer",
            related=[Related(launch.ref.site, "first call")],
            fix=warmed_up(interval, launch),
            probe=FirstCallProbe(launch.ref.site.location),
        )
