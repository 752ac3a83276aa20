"""Checks for anomaly detection that is left on for training.

## Why it matters

It records a traceback for every operation of the forward pass, and tests every gradient of the backward pass for NaN.
Each test waits for the GPU. It is meant for finding one bug, and is easily forgotten once that is found.

## Example

```python
import torch

torch.autograd.set_detect_anomaly(True)
net = torch.nn.Sequential(*(torch.nn.Linear(1024, 1024) for _ in range(16))).cuda()
optimizer = torch.optim.SGD(net.parameters(), lr=0.01)
rows = torch.rand(1024, 1024, device="cuda")
for step in range(2000):
    optimizer.zero_grad()
    net(rows).square().mean().backward()
    optimizer.step()
```

## Use instead

```python
import argparse

import torch

parser = argparse.ArgumentParser()
parser.add_argument("--debug", action="store_true")
torch.autograd.set_detect_anomaly(parser.parse_args().debug)
net = torch.nn.Sequential(*(torch.nn.Linear(1024, 1024) for _ in range(16))).cuda()
optimizer = torch.optim.SGD(net.parameters(), lr=0.01)
rows = torch.rand(1024, 1024, device="cuda")
for step in range(2000):
    optimizer.zero_grad()
    net(rows).square().mean().backward()
    optimizer.step()
```

## Details

It covers `set_detect_anomaly(True)`, `with detect_anomaly():` and Lightning's `Trainer(detect_anomaly=True)`. Training
must be seen to run with it on: a backward pass in a loop, or a library's trainer, also in a file that imports this one.
Lightning's trainer sets the mode for itself, so a global switch before `fit` is left alone.

So are tests, a single backward pass, and a switch under a flag that is off by default or under a condition whose
outcome the code doesn't show, such as an environment variable.

The fix changes a literal `True` to `False`. It is unsafe, since a NaN gradient then raises no error, and the code may
count on that error to stop or to skip a batch.

A command's run [tries the job without it](../step.md), also where static analysis can't see it.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from torchlint.analysis import triggers
from torchlint.probes import Unmeasurable
from torchlint.rule import Finding, Fix, Observer, Related, Severity, for_each, rule
from torchlint.source.edits import Edit

if TYPE_CHECKING:
    from torchlint.analysis.execution.anomaly_mode import AnomalySwitch
    from torchlint.analysis.module import Module
    from torchlint.costs import AnomalyMode

_MESSAGE = "anomaly detection is on for training, and slows every step"
_HELP = "switch it off, or put it under a flag that is off by default"


def _switches(module: Module) -> list[AnomalySwitch]:
    from torchlint.analysis.execution.anomaly_mode import find_switches

    return find_switches(module.scope, module.evaluator())


def _observed(module: Module, seen: AnomalyMode) -> Iterator[Finding]:
    from torchlint.cost_findings import finding_of

    return finding_of(module, seen, _MESSAGE, _HELP, names=("set_detect_anomaly", "detect_anomaly"))


@rule(
    "TL313",
    "debug-mode-left-on",
    Severity.WARNING,
    trigger=triggers.anomaly_switches,
    observer=Observer("torchlint.costs:AnomalyMode", _observed),
)
@for_each(_switches)
def check(module: Module, switch: AnomalySwitch) -> Iterator[Finding]:
    from torchlint.analysis.execution.anomaly_mode import slowed_training

    if training := slowed_training(switch):
        yield Finding(
            switch.call.site,
            _MESSAGE,
            help=_HELP,
            related=[Related(training, "this trains with it on")],
            fix=_switched_off(switch),
            probe=Unmeasurable("only a run of the whole job can measure it; name your command after `--`"),
        )


def _switched_off(switch: AnomalySwitch) -> Fix | None:
    """Only in the call itself, since other code may read a variable or a table."""
    from torchlint.analysis.execution.repetition import is_within
    from torchlint.source.nodes import literal

    mode = switch.mode
    if mode is None or literal(mode.node) is not True or not is_within(mode, switch.call.node):
        return None
    return Fix("switch it off", (Edit(mode.site.span, "False"),), is_safe=False)
