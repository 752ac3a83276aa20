"""Checks a running job for batches that end in columns which their attention mask leaves out for every row.

## Why it matters

The model computes padding as it does text. The GPU looks busy, and most of its work is thrown away.

## Details

Only `--verify -- COMMAND` [finds it](../step.md), by trying your job with those columns cut off. A mask is a tensor of
the batch whose rows are ones and then zeros. The site is the call of a Hugging Face tokenizer that pads to a fixed
length, or else the loader. If the job fails with shorter batches, it is run again without this trial.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from torchlint.rule import Finding, Severity, run_rule

if TYPE_CHECKING:
    from torchlint.analysis.module import Module
    from torchlint.costs import Padding


@run_rule("TL217", "mostly-padding", Severity.WARNING, "torchlint.costs:Padding")
def judge(module: Module, seen: Padding) -> Iterator[Finding]:
    from torchlint.cost_findings import finding_of, how_long

    message = f"batches have {seen.columns:,} columns, of which {seen.used:,} are used; the rest costs {how_long(seen)}"
    how = ', with `padding="longest"` in the collate function' if seen.is_tokenizer else ""
    yield from finding_of(module, seen, message, f"pad each batch to its longest sample{how}", other="the loader")
