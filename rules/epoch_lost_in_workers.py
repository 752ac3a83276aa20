"""Checks a running job for a change to a dataset that its loader's persistent workers never see.

## Why it matters

A worker gets a copy of the dataset when it starts. With `persistent_workers=True` it starts only once, so a later
`set_epoch`, a new transform or a reshuffled list stays in the main process. Every epoch then has the first one's
shuffle, crops or curriculum, and nothing raises.

## Details

`--verify -- COMMAND` [finds it](../data.md) once a second epoch begins. The site is the change. A value in shared
memory is left alone, and so is one that the workers never read, or that they keep up themselves.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from torchlint.rule import Finding, Severity, run_rule

if TYPE_CHECKING:
    from torchlint.analysis.module import Module
    from torchlint.bad_data import LostChange


@run_rule("TL213", "epoch-lost-in-workers", Severity.WARNING, "torchlint.bad_data:LostChange")
def judge(module: Module, seen: LostChange) -> Iterator[Finding]:
    from torchlint.data_findings import finding_of

    yield from finding_of(
        module,
        seen,
        f"persistent workers never see the dataset's `{seen.name}` change, so every epoch runs with its first value",
        "keep the value in shared memory, such as a `multiprocessing.Value`, or pass `persistent_workers=False`",
        loader="this loader keeps its workers",
    )
