"""Checks a running job for one rank that all the others wait for.

## Why it matters

Ranks meet in every step, to average their gradients. What one of them does alone, such as logging, saving or loading
longer samples, idles every other GPU for as long.

## Details

Only `--verify -- COMMAND` [finds it](../distributed.md), by comparing where the ranks on one machine spend their steps.
The site is the line where the slow rank spends the difference. The cost is measured, and the gain is an estimate: the
step if that line took as long as on the quickest rank. A rank that waits for its loader is reported as the loader's
finding.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from torchlint.rule import Finding, Severity, run_rule

if TYPE_CHECKING:
    from torchlint.analysis.module import Module
    from torchlint.costs import SlowRank


@run_rule("TL405", "slow-rank", Severity.WARNING, "torchlint.costs:SlowRank")
def judge(module: Module, seen: SlowRank) -> Iterator[Finding]:
    from torchlint.cost_findings import finding_of, how_long, where

    yield from finding_of(
        module,
        seen,
        f"the other ranks wait for rank {seen.rank}, which alone spends {how_long(seen)} here{where(seen)}",
        "share this work out evenly, or do it less often, or in another thread or process",
    )
