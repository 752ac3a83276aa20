"""Checks for `gc.collect()` on every step.

## Why it matters

A full collection visits every object that Python tracks, and importing torch alone makes a great many. Nothing is
launched meanwhile, so the GPU runs out of work. Tensors are freed when their last reference goes, with no collection,
and Python collects cycles by itself.

## Example

```python
import gc

import torch

net = torch.nn.Linear(4096, 4096).cuda()
rows = torch.rand(8192, 4096, device="cuda")
for step in range(500):
    net(rows).square().mean().backward()
    gc.collect()
```

## Use instead

```python
import torch

net = torch.nn.Linear(4096, 4096).cuda()
rows = torch.rand(8192, 4096, device="cuda")
for step in range(500):
    net(rows).square().mean().backward()
```

## Details

The call must run on every step of a training loop, or of a loop over a loader. A call once an epoch, under a condition,
after running out of memory, between models, between a benchmark's timed rounds, in a test or in code that measures
memory is left alone. So are the cheap ones: `gc.collect(0)`, `gc.collect(1)`, and any in a file that calls
`gc.freeze()`. Outside training, it is a note unless the loop does little but call one model, as for TL304.

The fix removes the call. It is unsafe: what a reference cycle holds is then freed later, so its finalizers run later,
and a step that leaves GPU tensors in a cycle may run out of memory. Break that cycle. In a file that calls
`gc.disable()` there is no fix, since nothing else would collect.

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
    from torchlint.costs import Collection

_MESSAGE = "a full garbage collection runs on every step"
_HELP = "remove the call, or make it once an epoch"

_OLDEST_GENERATION = 2


def _observed(module: Module, seen: Collection) -> Iterator[Finding]:
    from torchlint.cost_findings import finding_of

    return finding_of(module, seen, _MESSAGE, _HELP, names=("collect",))


@rule(
    "TL312",
    "collect-every-step",
    Severity.WARNING,
    trigger=triggers.mentions_all("gc", "collect"),
    observer=Observer("torchlint.costs:Collection", _observed),
)
@for_each(lambda module: module.calls_to({"gc.collect"}))
def check(module: Module, call: Ref) -> Iterator[Finding]:
    from torchlint.analysis.transfers.stakes import is_slowed_by_cleaning
    from torchlint.repair.transfers import without_call

    if _is_full(call) and (repetition := module.needless_cleaning(call)) and not any(module.calls_to({"gc.freeze"})):
        is_the_only_one = any(module.calls_to({"gc.disable"}))
        yield Finding(
            call.site,
            _MESSAGE,
            help="make the call every few hundred steps" if is_the_only_one else _HELP,
            severity=None if is_slowed_by_cleaning(repetition) else Severity.NOTE,
            related=[Related(repetition.cause, repetition.description)],
            fix=None if is_the_only_one else without_call(call, is_safe=False),
            probe=StepProbe(((call.site.location, "0"),)),  # the code may use the count that it returns
        )


def _is_full(call: Ref) -> bool:
    from torchlint.analysis.values.calls import arguments_of

    arguments = arguments_of(call)
    generation = arguments.get("generation", 0)
    return generation.constant == _OLDEST_GENERATION if generation else not arguments.is_open
