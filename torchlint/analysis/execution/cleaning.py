"""Calls that free memory on every step, as against those that keep a measurement clean."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from torchlint.analysis.execution.repetition import Repetition, is_over_data, is_within, repetition_of
from torchlint.analysis.semantic.scopes import Site
from torchlint.analysis.semantic.testing import is_test_file
from torchlint.analysis.values import calls
from torchlint.analysis.values.frames import Ref

_MEMORY_RESETS = ("reset_peak_memory_stats", "reset_max_memory_allocated", "reset_max_memory_cached")


def needless_cleaning(call: Ref, other_timers: Callable[[Site], Iterable[Site]]) -> Repetition | None:
    """What repeats the call on every step over data. `other_timers` gives the starts of those that leave it out."""
    repetition = None if is_test_file(call.frame.scope.module.file) else repetition_of(call, always=True)
    if repetition is None or not is_over_data(repetition):
        return None
    loop = repetition.loop
    if _measures_memory(call) or (loop and _measures_memory(loop)):
        return None
    if loop and not repetition.is_over_batches and not _updates_weights(loop):
        starts = (loop.at(each.node) for each in other_timers(call.site) if each.scope is loop.frame.scope)
        if any(is_within(each, loop.node) for each in starts):
            return None  # a benchmark cleans up between its rounds
    return repetition


def _updates_weights(loop: Ref) -> bool:
    return any(is_within(loop.at(each), loop.node) for each in loop.frame.scope.index.calls_named(["step"]))


def _measures_memory(ref: Ref) -> bool:
    """Whether the function around `ref`, or one that it calls, resets the allocator's statistics."""
    scope, project = ref.frame.scope, ref.evaluator.project
    if scope.index.calls_named(_MEMORY_RESETS):
        return True
    homes = (project.scope(path) for word in _MEMORY_RESETS for path in project.mentioning(word))
    modules = dict.fromkeys(filter(None, (scope.module, *homes)))
    helpers = {site.scope for module in modules for site in module.calls_named(_MEMORY_RESETS)}
    named = scope.index.calls_named({each.name for each in helpers})
    return any(frame.scope in helpers for call in named for frame in calls.entered(ref.at(call)))
