"""Checks a running job for a loader whose workers the step waits for at the start of each epoch.

## Why it matters

By default, workers end with their epoch, and new ones start for the next. With short epochs, or a frequent evaluation,
that is much of the job's time.

## Details

Only `--verify -- COMMAND` [finds it](../step.md), by trying persistent workers on your job. They keep their own copy of
the dataset, so nothing is advised where the job is seen to change its dataset between epochs. For a loader that is made
again for each epoch, or whose epochs are too long to try, the gain is an estimate. The fix is unsafe, since workers
then also keep their random state.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from torchlint.rule import Finding, Severity, run_rule

if TYPE_CHECKING:
    from torchlint.analysis.module import Module
    from torchlint.costs import RestartedWorkers


@run_rule("TL216", "workers-restarted", Severity.WARNING, "torchlint.costs:RestartedWorkers")
def judge(module: Module, seen: RestartedWorkers) -> Iterator[Finding]:
    from torchlint.analysis.loading.observed import loader_on, option_of
    from torchlint.cost_findings import finding_of, how_long
    from torchlint.repair.loaders import keep_workers

    advice = f"pass `{option_of(seen.library or '', 'persistent_workers') or 'persistent_workers'}=True`"
    loader = None if seen.is_remade else loader_on(module, seen.site)
    yield from finding_of(
        module,
        seen,
        f"starting this loader's workers again costs {how_long(seen)}",
        f"make the loader once, and {advice}" if seen.is_remade else advice,
        names=(seen.callee,),
        fix=keep_workers(loader) if loader else None,
    )
