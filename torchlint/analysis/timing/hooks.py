"""Timers that start in one hook and stop in another."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import libcst as cst

from torchlint.analysis.execution.events import Event, Launch, Work
from torchlint.analysis.semantic.scopes import ClassScope
from torchlint.analysis.timing.intervals import Interval, intervals_of
from torchlint.analysis.timing.readings import ClockTimeline
from torchlint.analysis.values import calls, classes, devices, trainers
from torchlint.analysis.values.frames import Arguments, Evaluator, Frame, Ref
from torchlint.analysis.values.kinds import (
    SOMEWHERE,
    UNKNOWN,
    Class,
    Instance,
)
from torchlint.libraries.pytorch import MODULE_HOOKS
from torchlint.libraries.registry import known
from torchlint.source.nodes import last_name, method_call


def around_steps(scope: ClassScope, evaluator: Evaluator) -> Iterator[Interval]:
    for opening, closing in known.step_hooks:
        if opening not in scope.methods or closing not in scope.methods:
            continue
        instance = Instance(Class(scope, evaluator.frame(scope.parent)), None, None, SOMEWHERE)
        if not known.hook_owners.has_any(classes.library_bases(instance.cls)):
            continue
        first, second = (evaluator.frame(scope.methods[name]) for name in (opening, closing))
        hook = Ref(cst.ensure_type(first.scope.node, cst.FunctionDef).name, evaluator.frame(scope))
        timeline = ClockTimeline(evaluator.frame(scope))
        timeline.splice(first, None, (scope,))
        timeline.add(hook, partial(_framework_step, hook))
        timeline.splice(second, None, (scope,))
        timeline.finish()
        yield from (each for each in intervals_of(timeline) if each.opening.ref.frame is not each.closing.ref.frame)


def _framework_step(hook: Ref) -> list[Event]:
    return [Launch(hook, trainers.device(hook.frame.evaluator.frame(hook.frame.scope.module)), Work.STEP)]


def around_modules(frame: Frame) -> Iterator[Interval]:
    """A pair of hooks that this scope registers on a module."""
    registering = [(last_name(each.func), Ref(each, frame)) for each in frame.scope.index.calls if each.args]
    for before, after in MODULE_HOOKS:
        pairs = zip(*([ref for name, ref in registering if name == wanted] for wanted in (before, after)), strict=False)
        for first, second in pairs:
            opening, closing = _hook_frame(first), _hook_frame(second)
            if opening is None or closing is None:
                continue
            timeline = ClockTimeline(frame)
            timeline.is_one_timer = True
            timeline.splice(opening, None, (frame, "owner"), (frame, "module"))
            timeline.add(second, partial(_module_call, second))
            timeline.splice(closing, None, (frame, "owner"), (frame, "module"))
            timeline.finish()
            yield from (each for each in intervals_of(timeline) if each.opening.ref.frame is not each.closing.ref.frame)


def _hook_frame(registration: Ref) -> Frame | None:
    hook = calls.arguments_of(registration).first
    given = Arguments((registration.holding(UNKNOWN),), is_open=True)
    frames = [calls.frame_of(each) for each in calls.invoking(hook.values, given, registration)] if hook else []
    return frames[0] if len(frames) == 1 else None


def _module_call(registration: Ref) -> list[Event]:
    call = method_call(registration.node)
    device = devices.of(registration.at(call[0]).values) if call else SOMEWHERE
    return [Launch(registration, device, Work.MODULE)]
