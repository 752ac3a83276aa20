"""Whether the code shows that a cost on every step adds up to much. Where it doesn't, only a run can tell."""

from __future__ import annotations

from collections.abc import Iterator

import libcst as cst

from torchlint.analysis.execution import queue
from torchlint.analysis.execution.events import Enter, Launch, Opaque, Work
from torchlint.analysis.execution.repetition import (
    Repetition,
    header_of,
    is_over_data,
    repeats_a_model,
    repetition_of,
)
from torchlint.analysis.execution.timeline import Step, Timeline, timeline_of
from torchlint.analysis.transfers.sizes import Size, rounds_of
from torchlint.analysis.values import calls
from torchlint.analysis.values.frames import Ref

_MANY_ROUNDS = 50
_QUICK_MODULES = ("torch.", "builtins.", "gc.", "time.")
_SAVING = frozenset({"torch.save", "torch.load", "builtins.open"})


def is_slowed_by_upload(repetition: Repetition, size: Size) -> bool:
    """Four dimensions alone don't show it for the first state of a model that then iterates."""
    own = timeline_of(repetition.method) if repetition.method and not size.is_large_by_numbers else None
    return _has_many_rounds(repetition) and not (own and any(repeats_a_model(each, own) for each in own.loops))


def _has_many_rounds(repetition: Repetition) -> bool:
    """Steps over data do. A loop that only calls a model may as well go over a few settings."""
    loop = repetition.loop
    if loop is None or is_over_data(repetition):
        return True
    if isinstance(loop.node, cst.For) and rounds_of(header_of(loop)).shown >= _MANY_ROUNDS:
        return True
    outer = repetition_of(loop, always=False, only_hot=True)
    return outer is not None and outer.loop != loop and _has_many_rounds(outer)


def is_slowed_by_cleaning(repetition: Repetition) -> bool:
    """A training step is, and so is one plain call of a model. In a longer round the cleaning is lost."""
    if repetition.is_training:
        return True
    timeline = timeline_of(repetition.loop.frame) if repetition.loop else None
    loop = next((each for each in timeline.loops if each.ref == repetition.loop), None) if timeline else None
    if timeline is None or loop is None:
        return False
    steps = queue.steps_of(loop, timeline)
    if any(queue.inner_loops(loop, timeline)) or any(queue.called_loops(steps)):
        return False
    events = list(queue.all_events(steps, into_models=False))
    models = {each.ref for each in events if isinstance(each, Launch) and each.work is Work.MODEL}
    if len(models) != 1 or any(isinstance(each, Opaque) for each in events):
        return False
    helped = (step for each in _entered(steps, into_models=False) for step in each.steps)
    if any(_is_host_work(step.ref) for step in (*steps, *helped)):
        return False
    return not any(repeats_a_model(inner, each) for each in _entered(steps, into_models=True) for inner in each.loops)


def _entered(steps: list[Step], *, into_models: bool) -> Iterator[Timeline]:
    for event in queue.all_events(steps, into_models=into_models):
        if isinstance(event, Enter) and (into_models or not event.at_least) and (found := timeline_of(event.frame)):
            yield found


def _is_host_work(ref: Ref) -> bool:
    """Reading or saving a file, or a call into another library, as for a metric or a picture."""
    called = calls.library_names(ref) if type(ref.node) is cst.Call else []
    return any(each in _SAVING or not each.startswith(_QUICK_MODULES) for each in called)
