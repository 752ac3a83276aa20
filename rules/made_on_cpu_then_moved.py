"""Checks for a large tensor that is made on the CPU and then moved, on every step.

## Why it matters

The CPU fills the tensor and then copies it, and the copy also waits for all the GPU's queued work. With `device=`, it
is one quick kernel.

## Example

```python
import torch

net = torch.nn.Linear(4096, 4096).cuda()
for _ in range(200):
    net(torch.zeros(1024, 4096).cuda())
```

## Use instead

```python
import torch

net = torch.nn.Linear(4096, 4096).cuda()
for _ in range(200):
    net(torch.zeros(1024, 4096, device="cuda"))
```

## Measured effect

For the example on an H200 with PyTorch 2.11, it takes 1.7 ms as written, and 0.012 ms on the device. `python
benchmarks/effects.py TL302` reproduces it.

## Details

This covers `zeros`, `ones`, `full`, `empty`, `eye`, `arange`, `linspace` and the random factories, in a loop that
runs a model, in a `forward`, in what those call, or in a timed interval that doesn't also make a model. One-off set-up,
values that are cached, the set-up for many calls of one model (as in a benchmark over batch sizes), a search for a size
under `try`, a model that its project never uses, test files, and a self-test of up to ten steps in a `__main__` block
are left alone. It is a note in an untimed loop that isn't shown to train, to go over data or to have 50 rounds.

The tensor may be reshaped, repeated, stacked, filled with numbers or put through arithmetic before it is moved, also in
a helper. One that is filled with the host's data or in a loop, or that the host uses too, is left alone.

The code must show that it is large, by literals, defaults or settings. The rest is left to TL309, which is opt-in.

| Sizes | Large |
|---|---|
| All known | From 250,000 elements |
| Some unknown | If the known ones multiply to 10,000 |
| Some unknown, in four dimensions | If three, or the last two, are unknown or at least 16. Only a first 1 counts |

Four dimensions aren't enough for a thumbnail such as `(n, 2, h // 8, w // 8)`. They give only a note for the first
state of a `forward` that then calls one module again and again. A move in a loop to `x.device` is a note too, unless
`x` is shown to be on a GPU.

`--verify` measures the real tensor, and a command's run also reports the smaller ones whose fix shortens the step.

The fix is unsafe for random factories, since the GPU has another stream of numbers, for fractional steps, for a float64
that is cast away (MPS has none), and in timed code, where the upload may be the subject. So is one that would drop or
reorder an argument that may have an effect. So is one where other operations come before the move. There is none where
a timer relies on the upload's wait, or where a helper makes the tensor.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from torchlint.analysis import triggers
from torchlint.observations import Suspicion
from torchlint.probes import ExpressionProbe, Unmeasurable
from torchlint.rule import Finding, Observer, Related, Severity, for_each, rule

if TYPE_CHECKING:
    from torchlint.analysis.module import Module
    from torchlint.analysis.transfers.uploads import Upload


def _suspected(module: Module, seen: Suspicion) -> Iterator[Finding]:
    """The code doesn't show that these are large."""
    return for_each(lambda module: module.moved_factories(large=False))(made_then_moved)(module)


@rule(
    "TL302",
    "made-on-cpu-then-moved",
    Severity.WARNING,
    trigger=triggers.moved_factories,
    observer=Observer(Suspicion, _suspected),
)
@for_each(lambda module: module.moved_factories(large=True))
def check(module: Module, upload: Upload) -> Iterator[Finding]:
    return made_then_moved(module, upload, may_be_a_note=True)


def made_then_moved(module: Module, upload: Upload, *, may_be_a_note: bool = False) -> Iterator[Finding]:
    from torchlint.analysis.execution.repetition import repetition_of
    from torchlint.analysis.transfers.stakes import is_slowed_by_upload
    from torchlint.repair.transfers import made_on_device

    site, repetition = upload.call.site, repetition_of(upload.call, always=False, only_hot=True)
    if repetition is None and not module.is_timed_apart_from_loading(site):
        return
    assert upload.fresh is not None
    elsewhere = [each.site for each in upload.fresh.factories if each.site.statement != site.statement]
    related = [Related(repetition.cause, repetition.description)] if repetition else []
    if upload.factory is None:
        related += [Related(each, "made here") for each in elsewhere[:1]]
    # Outside a model, a tensor whose device is borrowed may as well be on the CPU.
    is_unshown = repetition is not None and repetition.loop is not None and not upload.is_bound_for_a_gpu
    is_small = repetition is not None and not is_slowed_by_upload(repetition, upload.fresh.size)
    is_minor = may_be_a_note and (is_unshown or is_small)
    fix, rewrite = made_on_device(upload, is_timed=module.is_timed(site))
    yield Finding(
        site,
        f"this tensor is made on the CPU and then moved, {'on every step' if repetition else 'in timed code'}",
        help=f"make it on the device, with `device={upload.link.device_text}`",
        severity=Severity.NOTE if is_minor and not module.is_timed_apart_from_loading(site) else None,
        related=related,
        fix=None if module.is_awaited_for_a_timer(site) else fix,
        probe=ExpressionProbe(rewrite)
        if rewrite
        else Unmeasurable(
            "the device can't be named where the tensor is made" if upload.factory else "it is made in several steps"
        ),
    )
