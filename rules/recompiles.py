"""Checks a running job for a model that `torch.compile` compiles again and again.

## Why it matters

Each new shape takes seconds to compile. Once Dynamo has reached its limit, every other shape runs uncompiled.

## Details

Only `--verify -- COMMAND` [finds it](../step.md), by trying dynamic shapes on your job. The message has Dynamo's
reason. A model that is compiled for a few shapes and is no faster with dynamic ones is no finding. The fix passes
`dynamic=True`. It is unsafe, since not every model compiles that way.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from torchlint.rule import Finding, Severity, run_rule

if TYPE_CHECKING:
    from torchlint.analysis.module import Module
    from torchlint.costs import Recompiles


@run_rule("TL406", "recompiles", Severity.WARNING, "torchlint.costs:Recompiles")
def judge(module: Module, seen: Recompiles) -> Iterator[Finding]:
    from torchlint.analysis.running import calls_on
    from torchlint.cost_findings import finding_of
    from torchlint.repair import layout

    end = ", and now runs uncompiled" if seen.is_at_limit else ""
    call = next(iter(calls_on(module.file.project, seen.site, ("compile",))), None)
    edits = layout.with_keywords(call, {"dynamic": "True"}) if call else []
    yield from finding_of(
        module,
        seen,
        f"this was compiled {seen.count} times{end}: {seen.reason}",
        "pass `dynamic=True`, or pad the inputs to a few fixed shapes",
        names=("compile",),
        fix=layout.fix_of("pass `dynamic=True`", edits, call, is_safe=False) if call else None,
    )
