"""Checks for a host clock that stops while the GPU is still running the work it was meant to time.

## Why it matters

CUDA calls return as soon as the work is queued. A timer that doesn't wait measures the launches, which can be tens of
times quicker than the work. Once the launch queue fills, the same timer starts to read the true time, so the mistake
often shows as a sudden slowdown after the first few dozen calls.

## Example

```python
import time
import torch

net = torch.nn.Linear(4096, 4096).cuda()
rows = torch.rand(16384, 4096, device="cuda")
for _ in range(50):
    start = time.perf_counter()
    net(rows)
    print(time.perf_counter() - start)
```

## Use instead

```python
import time
import torch

net = torch.nn.Linear(4096, 4096).cuda()
rows = torch.rand(16384, 4096, device="cuda")
for _ in range(50):
    torch.cuda.synchronize()
    start = time.perf_counter()
    net(rows)
    torch.cuda.synchronize()
    print(time.perf_counter() - start)
```

## Measured effect

For the example on an H200 with PyTorch 2.11, the timer reads 0.15 ms, and the work takes 11 ms. `python
benchmarks/effects.py TL101` reproduces it.

## Details

GPU work is a model's call, a backward pass, a heavy operation or a Triton kernel's launch. A custom
`autograd.Function`, and an extension's function that a benchmark repeats, give a note, since they may wait unseen.

Where a stopwatch, decorator, context manager, wrapper or hook holds the clock, the finding is at its use. A function
that times the step it is handed is reported at its stopping read. A wait counts only for the backend that it waits for;
one that only an option selects is left aside.
The finding is a note when nothing shows that the model is on a GPU. So it is where a loop that trains or fetches
waits only inside the timer: each reading then holds the end of the step before, less what ran during loading.

Anything that reads a result on the host is a wait (`.item()`, printing a tensor, a blocking copy). It excuses a timer
only where it must follow the last substantial launch:

| The wait is | The timer is |
|---|---|
| On every path, or on the one that the defaults take on a GPU | Fine |
| In only some of the possible models or callees | Reported |
| On only some steps, only when distributed, or under an option or a debugging switch | Reported |
| Under a test of the data, a `synchronize()` under an unknown condition, or out of sight | Unknown, and silent |

Clocks around a whole pass over a loader or a loop that waits on every round, step meters in a loop that waits once a
step, time-outs and the time to build a model are left alone. A loop that counts and never waits is a benchmark, and
so is a rate "so far" in one.

The fix waits before the start and before the stop, with the project's own function for that if the file has one at
hand, and still runs without a GPU wherever the code did. A wait of more than two lines that the file needs several
times, as for CUDA or MPS, is written once, as `_wait_for_gpu`. A timer helper in the same file is repaired once; for
one in another file, the help names it. The fix is unsafe where it would stall every training step or a request handler
(CUDA events don't), where a repaired helper is used by other files, and where the device can't be named at the timer.
An attribute, or a variable that other code may rebind, is tested as `str(device)`, which suits whatever it then holds.

With a command, `--verify` also [finds](../verify.md#what-a-run-finds) timers whose work static analysis can't see.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from torchlint.analysis import triggers
from torchlint.observations import EarlyStop
from torchlint.probes import IntervalProbe, TimerForm, Unmeasurable
from torchlint.rule import Finding, Observer, Related, Severity, for_each, rule
from torchlint.source.file import Location, Position, Span

if TYPE_CHECKING:
    from torchlint.analysis.execution.events import Launch
    from torchlint.analysis.module import Module
    from torchlint.analysis.timing.intervals import Interval


def _observed(module: Module, seen: EarlyStop) -> Iterator[Finding]:
    """The fix is unsafe, since static analysis can't tell which device the work is on."""
    from torchlint.analysis import running
    from torchlint.analysis.execution.events import Launch, Work
    from torchlint.analysis.timing.observed import interval_of
    from torchlint.analysis.values.kinds import CUDA
    from torchlint.repair.timers import TimerRepair

    project, interval = module.file.project, interval_of(module, seen)
    start, stop = running.call_at(project, seen.start), running.call_at(project, seen.stop)
    is_the_stop = seen.site == (seen.stop.path, seen.stop.span.start.row)
    site = interval.stop if interval else stop if is_the_stop else running.call_on(project, seen.site)
    repair = interval and TimerRepair(interval, Launch(interval.closing.site, CUDA, Work.KERNEL), module.intervals)
    if site is not None:
        fix = repair.fix() if repair else None
        yield Finding(
            site,
            "timer stops while the GPU is still running its work",
            help=repair.help if repair else "call `torch.cuda.synchronize()` before reading the clock",
            related=[
                Related(each, f"timer {verb} here") for each, verb in ((start, "starts"), (stop, "stops")) if each
            ],
            fix=fix and replace(fix, is_safe=False),
        )


@rule(
    "TL101", "unsynchronized-timer", Severity.WARNING, trigger=triggers.clocks, observer=Observer(EarlyStop, _observed)
)
@for_each(lambda module: module.intervals)
def check(module: Module, interval: Interval) -> Iterator[Finding]:
    launch = interval.unwaited_launch
    if launch is None:
        return
    from torchlint.analysis.execution.events import Work
    from torchlint.analysis.values.kinds import Place
    from torchlint.repair.timers import TimerRepair

    repair = TimerRepair(interval, launch, module.intervals)
    is_shown = launch.device.place is Place.GPU
    claim = "timer stops while the GPU is" if is_shown else "if this runs on a GPU, the timer stops while it is"
    if launch.work is Work.UNSEEN:
        claim = "unless the call waits by itself, the timer stops while the GPU is"
    yield Finding(
        interval.stop,
        f"{claim} still running {launch.description}",
        help=repair.help,
        related=[
            Related(
                interval.opening.ref.site if interval.start == interval.stop else interval.start,
                "timer starts here",
            ),
            Related(launch.ref.site, "nothing waits for this"),
            *([Related(interval.step_passed_at, "the step is passed here")] if interval.step_passed_at else []),
        ],
        severity=None if is_shown and not interval.absorbs_the_last_step else Severity.NOTE,
        fix=repair.fix(),
        probe=probe_of(interval, launch),
        former_site=interval.step_passed_at,
    )


def probe_of(interval: Interval, launch: Launch, *, is_inherited: bool = False) -> IntervalProbe | Unmeasurable:
    """With `is_inherited`, the launch comes before the timer's start."""
    from torchlint.analysis.timing.intervals import Form
    from torchlint.analysis.timing.magics import timed_statements
    from torchlint.analysis.values.kinds import SOME_INDEX
    from torchlint.repair.waits import device_at

    named, index = device_at(launch, interval.start), launch.device.index
    device = named.site.text if named else None if index in (None, SOME_INDEX) else str(index)
    opening, closing = interval.opening.ref.site, interval.closing.ref.site
    if magic := interval.stop.timing_magic:
        timed, top, path = timed_statements(interval.stop), magic.span.start, opening.source.path
        if magic.is_cell and ";" in opening.source.lines[top.row - 1].partition("#")[0]:
            return Unmeasurable("move the set-up from the `%%timeit` line to a cell above")
        header = Span(top, Position(top.row, top.column + len("pass")) if magic.is_cell else timed[0].span.start)
        body = Span(timed[0].span.start, timed[-1].span.end)
        return IntervalProbe(TimerForm.MAGIC, Location(path, header), Location(path, body), device)
    start, stop = interval.start.location, interval.stop.location
    queued = launch.ref.site.location if is_inherited else None
    if passed_at := interval.step_passed_at:
        return IntervalProbe(TimerForm.CALL, start, stop, use=passed_at.location, queued=queued)
    if interval.form is Form.WRAPPER:
        return IntervalProbe(TimerForm.READS, opening.location, closing.location)
    return IntervalProbe(TimerForm[interval.form.name], start, stop, device, queued=queued)
