"""Checks a running benchmark for CUDA events that read mostly the gaps between launches.

## Why it matters

Events time the GPU's stream, whether it works or waits. Python takes several microseconds to launch a kernel, so a
shorter kernel is over before the next arrives. The events then read how fast the host launches, and every such kernel
seems equally fast.

## Details

Only `--verify -- COMMAND` [finds it](../timers.md), by queueing some of the launches behind a kernel that only sleeps,
so that they run back to back. The site is the `elapsed_time` call. A model is left alone, since its launches are part
of its latency.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from torchlint.observations import LaunchGaps
from torchlint.rule import Finding, Related, Severity, run_rule

if TYPE_CHECKING:
    from torchlint.analysis.module import Module


@run_rule("TL107", "events-time-the-launches", Severity.WARNING, LaunchGaps)
def judge(module: Module, seen: LaunchGaps) -> Iterator[Finding]:
    from torchlint.analysis.timing.observed import ends_of

    start, stop = ends_of(module, seen)
    if stop:
        yield Finding(
            stop,
            "the kernels are shorter than their launches, so these events time the gaps between them",
            help="replay the launches as a CUDA graph, as `triton.testing.do_bench_cudagraph` does, or use a profiler",
            related=[Related(start, "timer starts here")] if start else [],
        )
