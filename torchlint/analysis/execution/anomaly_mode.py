"""Where autograd's anomaly detection is switched on in an ordinary run, and the training that it slows."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import dropwhile, islice
from pathlib import Path
from typing import NamedTuple

import libcst as cst

from torchlint.analysis import limits
from torchlint.analysis.execution.repetition import is_a_self_test, is_within, loops_around, repetition_of
from torchlint.analysis.files import Project
from torchlint.analysis.queries import query
from torchlint.analysis.semantic.scopes import FunctionScope, ModuleScope, Scope, Site
from torchlint.analysis.semantic.testing import holds_tests, is_test_file
from torchlint.analysis.values import callers, calls, conditions
from torchlint.analysis.values.conditions import Guard
from torchlint.analysis.values.frames import Evaluator, Frame, Ref
from torchlint.analysis.values.kinds import Method, Object
from torchlint.libraries.library import role_of
from torchlint.libraries.registry import known
from torchlint.source.nodes import last_name, statements, words_in


class AnomalySwitch(NamedTuple):
    call: Ref
    mode: Ref | None
    """The argument that says on or off, if it takes one."""
    block: cst.With | None
    """The statement that it holds for, as a context manager."""
    is_a_trainer: bool


def find_switches(module: ModuleScope, evaluator: Evaluator) -> list[AnomalySwitch]:
    """Those that turn it off too."""
    if is_test_file(module.file):
        return []
    endings = {name for names in known.anomaly_switches.values() for name in names.endings}
    found = []
    for site in module.calls_named(module.file.spellings(endings)):
        call = Ref(site.node, evaluator.frame(site.scope))
        with evaluator.question(call):
            found.append(_as_switch(call))
    return [each for each in found if each]


def _as_switch(call: Ref) -> AnomalySwitch | None:
    for name in calls.library_names(call):
        if (switch := role_of(name, known.anomaly_switches)) is not None:
            statement = call.site.statement.node
            block = statement if type(statement) is cst.With else None
            mode = calls.arguments_of(call).get(switch.parameter, switch.position) if switch.parameter else None
            if mode or (block and not switch.parameter):
                return AnomalySwitch(call, mode, block, name in known.trainers)
    return None


def slowed_training(switch: AnomalySwitch) -> Site | None:
    """Some training that runs with the mode on, when every setting is left at its default."""
    for call in _default_runs(switch.call):
        own = _as_switch(call)
        if own and _is_on(own) and (found := _training_under(own)):
            return found
    return None


def _is_on(switch: AnomalySwitch) -> bool:
    return switch.mode is None or conditions.default_truth(switch.mode.node, switch.mode.frame) is True


def _default_runs(ref: Ref) -> Iterator[Ref]:
    """`ref` in each frame in which it needs no flag. A condition that the code doesn't show may be one."""
    scope = ref.frame.scope
    if any(type(each) in (cst.ExceptHandler, cst.MatchCase) for each in scope.ancestors(ref.node)):
        return
    for frame in _entries(scope, ref.evaluator):
        there = Ref(ref.node, frame)
        is_unguarded = all(_holds(guard, there) for guard in conditions.guards(there))
        if is_unguarded and (frame.call is None or _runs_by_default(frame.call)):
            yield there


@query(on_cycle=False)
def _runs_by_default(ref: Ref) -> bool:
    return any(_default_runs(ref))


def _entries(scope: Scope, evaluator: Evaluator) -> list[Frame]:
    """A function that nothing calls is taken to be called from outside, unless its call has been disabled."""
    own = evaluator.frame(scope)
    if not isinstance(scope, FunctionScope):
        return [own]
    found = callers.search(own)
    if found.frames or not found.are_all:
        return found.frames
    project = evaluator.project
    users = _nearest(project, project.importers_naming(scope.module.file.path, scope.name))
    named = (site for module in (scope.module, *users) for site in module.calls_named([scope.name]))
    return [own] if all(conditions.is_live(Ref(node, evaluator.frame(place))) for node, place in named) else []


def _nearest(project: Project, importers: Iterable[Path]) -> Iterator[ModuleScope]:
    paths = (each for each in importers if not holds_tests(project, each))
    return filter(None, map(project.scope, islice(paths, limits.CALLER_FILES)))


def _holds(guard: Guard, ref: Ref) -> bool:
    if _is_about_main(guard):
        return True
    if (outcome := conditions.default_truth(guard.test.node, guard.test.frame)) is not None:
        return outcome is guard.outcome
    branch = ref.frame.scope.index.parents[guard.test.node]
    if type(branch) is not cst.If or is_within(ref, branch):
        return False
    # A way out that gives up on the run or skips a batch is no other way to train.
    return type(statements(branch.body)[-1]) is not cst.Return and not _first_training(ref, branch.body, None, True)


def _is_about_main(guard: Guard) -> bool:
    return type(guard.test.node) is cst.Comparison and "__name__" in words_in(guard.test.node)


def _training_under(switch: AnomalySwitch) -> Site | None:
    call = switch.call
    if switch.is_a_trainer:
        return _training_after(call, call.node)
    repetition = repetition_of(call, always=False, only_hot=True)
    if repetition and repetition.is_training:
        return repetition.cause
    if switch.block:
        return _first_training(call, switch.block.body, None)
    order = call.frame.scope.index.order
    ends = []
    for other in find_switches(call.frame.scope.module, call.evaluator):
        if other.block or other.is_a_trainer or other.call.node is call.node or _is_on(other):
            continue
        if other.call.frame.scope is not call.frame.scope or any(loops_around(other.call)):
            return None  # it may last for only a few steps
        if order[other.call.node] > order[call.node]:
            ends.append(order[other.call.node])
    if ends:
        return _search(((each, False) for each in _calls_after(call) if order[each.node] < min(ends)), None)
    return _training_after(call, None)


def _calls_after(ref: Ref) -> Iterator[Ref]:
    later = dropwhile(lambda each: each is not ref.node, ref.frame.scope.index.calls)
    return map(ref.at, islice(later, 1, None))


@query(on_cycle=None)
def _training_after(ref: Ref, trainer: cst.CSTNode | None) -> Site | None:
    """In the rest of its scope, and then in whatever called or imported that."""
    frame, evaluator = ref.frame, ref.evaluator
    if found := _search(((each, False) for each in _calls_after(ref)), trainer):
        return found
    if frame.call:
        later = (_training_after(each, trainer) for each in _default_runs(frame.call))
    elif isinstance(frame.scope, ModuleScope) and not any(map(_is_about_main, conditions.guards(ref))):
        importers = _nearest(evaluator.project, evaluator.project.importers(frame.scope.file.path))
        bodies = (Ref(each.body, evaluator.frame(each)) for each in importers)
        later = (_first_training(each, each.node, trainer) for each in bodies)
    else:
        return None
    return next(filter(None, later), None)


def _first_training(ref: Ref, body: cst.CSTNode, trainer: cst.CSTNode | None, is_repeated: bool = False) -> Site | None:
    return _search(((ref.at(each), is_repeated) for each in ref.frame.scope.index.calls_within(body)), trainer)


def _search(start: Iterable[tuple[Ref, bool]], trainer: cst.CSTNode | None) -> Site | None:
    """Through these calls and those below them, the nearest first. Each comes with whether a caller repeats it.

    With a `trainer`, only the runs of what that call made count.
    """
    pending, seen = deque(start), set()
    while pending:
        call, is_repeated = pending.popleft()
        if not conditions.is_live(call):
            continue
        is_repeated = is_repeated or any(not is_a_self_test(call.at(each)) for each in loops_around(call))
        if is_repeated and trainer is None and last_name(call.node) == "backward":
            return call.site
        for invocation in calls.invocations(call):
            if _is_a_run(invocation, trainer):
                return call.site
            frame = None if calls.is_model_call(invocation) else calls.frame_of(invocation)
            if frame and (frame.scope, is_repeated) not in seen:
                seen.add((frame.scope, is_repeated))
                pending += ((Ref(each, frame), is_repeated) for each in frame.scope.index.calls)
    return None


def _is_a_run(invocation: calls.Invocation, trainer: cst.CSTNode | None) -> bool:
    method = invocation.callee
    if not isinstance(method, Method) or not isinstance(owner := method.receiver, Object):
        return False
    if f"{owner.name}.{method.name}" not in known.training_runs:
        return False
    if trainer is None:  # one with a switch of its own overrides the global one
        return role_of(owner.name, known.anomaly_switches) is None
    return owner.call is not None and owner.call.node is trainer
