"""Checks a running job for reads and other waits that keep the host from running ahead of the GPU.

## Why it matters

`.item()`, `if tensor:`, a mask as an index and a blocking upload all stop the host until the GPU has caught up. The GPU
then idles until the next kernels arrive. One wait is enough for that, so removing some of a step's waits often gains
nothing.

## Details

Only `--verify -- COMMAND` [finds it](../step.md). The waits that only gain together are one finding, and a wait that
costs nothing is none. The gain is an estimate: the step without them, and without a loop that only serves to read. A
`synchronize()` is spared where a timer may need it.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from torchlint.rule import Finding, Severity, run_rule

if TYPE_CHECKING:
    from torchlint.analysis.module import Module
    from torchlint.costs import Waits


@run_rule("TL402", "waits-idle-gpu", Severity.WARNING, "torchlint.costs:Waits")
def judge(module: Module, seen: Waits) -> Iterator[Finding]:
    from torchlint.cost_findings import finding_of, how_long, where

    times = "once" if seen.count == 1 else f"{seen.count:,} times"
    message = f"the host waits for the GPU {times} a step{where(seen)}, which costs {how_long(seen)}"
    names = ("item", "tolist", "cpu", "numpy", "float", "int", "synchronize", "to", "cuda")
    yield from finding_of(module, seen, message, _advice(seen), names=names, other="this waits too")


def _advice(seen: Waits) -> str:
    if "GradScaler" in seen.function:
        return "give the optimizer `fused=True`, or use bfloat16, which needs no scaler"
    these = "these" if seen.others else "this"
    parts = {
        f"keep the values on the GPU, and read {these} once every N steps, or all at once": seen.reads,
        "upload with `non_blocking=True`, or once before the loop": seen.uploads,
        "leave `synchronize()` out, unless a timer needs it": seen.synchronizes,
    }
    general = "make constants and indices on the GPU once, and use `torch.where` or a product in place of a mask"
    return "; ".join(text for text, applies in parts.items() if applies) or general
