"""Checks a running job for uploads that are pageable or blocking.

## Why it matters

A blocking upload first waits for all the GPU's queued work, and the GPU then idles during the copy. From pageable
memory, that copy is several times slower than from pinned memory.

## Details

Only `--verify -- COMMAND` [finds it](../step.md), by trying pinned and non-blocking uploads on your job. Where a
library uploads the batch, the site is the loader. The fix adds `non_blocking=True`, and `pin_memory=True` to a loader
in the same file. It is unsafe: a pinned tensor must stay unchanged until its copy has run, and a timer may rely on the
wait.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from torchlint.rule import Finding, Severity, run_rule

if TYPE_CHECKING:
    from torchlint.analysis.module import Module
    from torchlint.costs import BlockingUpload


@run_rule("TL403", "blocking-upload", Severity.WARNING, "torchlint.costs:BlockingUpload")
def judge(module: Module, seen: BlockingUpload) -> Iterator[Finding]:
    from torchlint.cost_findings import finding_of, how_long
    from torchlint.repair.uploads import MOVES, without_blocking

    size = f"{seen.size / 1e6:,.0f} MB" if seen.size >= 1e6 else "data"
    source = "with a wait" if seen.is_pinned else "from pageable memory"
    pinning = "pass `pin_memory=True` to the loader" if seen.loader else "" if seen.is_pinned else "pin the tensor"
    moving = (
        "have the library upload with `non_blocking=True`" if seen.is_in_library else "upload with `non_blocking=True`"
    )
    yield from finding_of(
        module,
        seen,
        f"{size} is uploaded {source}, which costs {how_long(seen)}",
        ", and ".join(filter(None, (pinning, moving * seen.is_blocking))),
        names=(*MOVES, "DataLoader"),
        other="this uploads too",
        more=[(seen.loader, "this doesn't pin")],
        fix=without_blocking(module, seen),
    )
