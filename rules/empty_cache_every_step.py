"""Checks for `torch.cuda.empty_cache()` on every step.

## Why it matters

It hands the allocator's cached blocks back to the driver, so the next step has to ask for them again, and both wait
for the GPU. It gives PyTorch no more memory: the allocator frees its cache by itself before it runs out.

## Example

```python
import torch

net = torch.nn.Linear(4096, 4096).cuda()
rows = torch.rand(8192, 4096, device="cuda")
for step in range(500):
    net(rows).square().mean().backward()
    torch.cuda.empty_cache()
```

## Use instead

```python
import torch

net = torch.nn.Linear(4096, 4096).cuda()
rows = torch.rand(8192, 4096, device="cuda")
for step in range(500):
    net(rows).square().mean().backward()
```

## Measured effect

For the example on an H200 with PyTorch 2.11, a step takes 12.3 ms, and 11.2 ms without the call. `python
benchmarks/effects.py TL304` reproduces it.

## Details

The call must run on every step of a training loop, or of a loop over a loader. A call once an epoch, under a condition,
after running out of memory, between models, between a benchmark's timed rounds, in a test or in code that measures
memory is left alone. The fix removes it. It is unsafe in timed code, since the call can wait, and where other code
would go with it, as in `backend().empty_cache()`.

It is a warning in training, and in an inference loop that does little but call one model. It is a note in an evaluation
hook, and where a round also holds another model call or a loop, saves files or calls other libraries: it is then likely
a small part of the round.

A command's run [tries the job without it](../step.md), also where static analysis can't see it.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from torchlint.analysis import triggers
from torchlint.probes import StepProbe
from torchlint.rule import Finding, Observer, Related, Severity, for_each, rule

if TYPE_CHECKING:
    from torchlint.analysis.module import Module
    from torchlint.analysis.values.frames import Ref
    from torchlint.costs import EmptiedCache

_MESSAGE = "the allocator's cache is emptied on every step"
_HELP = "remove the call, or make it once an epoch"


def _observed(module: Module, seen: EmptiedCache) -> Iterator[Finding]:
    from torchlint.cost_findings import finding_of

    return finding_of(module, seen, _MESSAGE, _HELP, names=("empty_cache",))


@rule(
    "TL304",
    "empty-cache-every-step",
    Severity.WARNING,
    trigger=triggers.mentions_all("empty_cache"),
    observer=Observer("torchlint.costs:EmptiedCache", _observed),
)
@for_each(lambda module: module.calls_to({"torch.cuda.empty_cache", "torch.accelerator.empty_cache"}))
def check(module: Module, call: Ref) -> Iterator[Finding]:
    from torchlint.analysis.transfers.stakes import is_slowed_by_cleaning
    from torchlint.repair.transfers import without_call

    if repetition := module.needless_cleaning(call):
        yield Finding(
            call.site,
            _MESSAGE,
            help=_HELP,
            severity=None if is_slowed_by_cleaning(repetition) else Severity.NOTE,
            related=[Related(repetition.cause, repetition.description)],
            fix=without_call(call, is_safe=not module.is_timed(call.site)),
            probe=StepProbe(((call.site.location, "None"),)),
        )
