"""Samplers that a model is trained on for several epochs, and that no `set_epoch` can reach."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import libcst as cst

from torchlint.analysis.loading import samplers
from torchlint.analysis.loading.dependence import is_renewed_in, runs_in
from torchlint.analysis.loading.feeds import feeds_of
from torchlint.analysis.loading.loaders import Loader, loader_of
from torchlint.analysis.loading.passes import Pass, frames_below, may_train, passes_over, trains
from torchlint.analysis.loading.samplers import Sampler
from torchlint.analysis.queries import query
from torchlint.analysis.semantic import hints
from torchlint.analysis.semantic.scopes import FunctionScope, ModuleScope, Scope
from torchlint.analysis.semantic.testing import holds_tests
from torchlint.analysis.semantic.unused import is_never_used
from torchlint.analysis.values import calls, classes
from torchlint.analysis.values.frames import Arguments, Frame, Ref
from torchlint.analysis.values.kinds import UNKNOWN, Instance, Object, Super, Value, without_none
from torchlint.source.lexing import has_word
from torchlint.source.nodes import last_name, literal

_SETTER = "set_epoch"


class StuckSampler(NamedTuple):
    sampler: Ref
    loader: Loader
    epochs: Ref
    """The loop that trains on it again and again."""


def stuck_samplers(constructions: Iterable[Ref]) -> Iterator[StuckSampler]:
    for made in constructions:
        with made.evaluator.question(made):
            if found := next(_stuck(made), None):
                yield found


def _stuck(made: Ref) -> Iterator[StuckSampler]:
    if not any(each.may_shuffle for each in samplers.made_by(made)) or _may_be_told_at_home(made):
        return
    for found in passes_over(made):
        for sampler, feed in samplers.samplers_of(found.loader):
            if sampler.call.node is not made.node or not sampler.may_shuffle:
                continue
            epochs = feed.restarted_by or found.epochs
            if epochs is None or _is_made_afresh(sampler, epochs) or not (trains(found) or may_train(found)):
                continue
            if found.may_be_prepared or found.may_be_for_evaluation or _may_be_told(made, found):
                continue
            others = (other for each in found.rivals for other, _ in samplers.samplers_of(each))
            if not any(_may_be_told(each.call, found) or _is_reseeded(each, epochs) for each in others):
                yield StuckSampler(made, found.loader, epochs)


def is_lost_track_of(loader: Loader) -> bool:
    """Whether it shuffles by the epoch, and neither a `set_epoch` nor a loop over it is in sight."""
    shuffling = (each.call for each, _ in samplers.samplers_of(loader) if each.may_shuffle)
    untold = any(not _may_be_told_at_home(each) for each in shuffling)
    return untold and all(each.loader.call.node is not loader.call.node for each in passes_over(loader.call))


def _may_be_told_at_home(made: Ref) -> bool:
    told = (each for each in _told_in(made.frame.scope.module, made) if _may_reach(each, made))
    return any(not _is_in_an_unused_class(each.frame.scope) for each in told)


def _is_in_an_unused_class(scope: Scope) -> bool:
    return isinstance(scope, FunctionScope) and scope.owner is not None and is_never_used(scope.owner)


def _is_made_afresh(sampler: Sampler, epochs: Ref) -> bool:
    """Another seed or other data in each epoch do the job of `set_epoch`."""
    if not runs_in(sampler.call, epochs):
        return False
    dataset = sampler.option("dataset")
    return not sampler.is_standard or dataset is None or is_renewed_in(dataset, epochs) or _is_reseeded(sampler, epochs)


def _is_reseeded(sampler: Sampler, epochs: Ref) -> bool:
    seed = sampler.option("seed") if runs_in(sampler.call, epochs) else None
    return seed is not None and (seed.constant is None or is_renewed_in(seed, epochs))


def _may_be_told(made: Ref, found: Pass) -> bool:
    """By any code of the program that holds this pass. The project's other scripts have no say."""
    project = made.evaluator.project
    way = [*found.way, *made.frame.callers()]
    nearby = (each for frame in _as_called(found.root, way) for each in (*_told_by(frame), *_handed_over_by(frame)))
    if any(_may_reach(each, made) for each in nearby):
        return True
    on_the_way = {each.scope.module for each in way}
    root = found.root.scope.module.file.path
    starts = [root, *(each for each in project.importers(root) if not holds_tests(project, each))]
    program = {each.file.path for each in on_the_way}.union(*map(project.import_closure, starts))
    naming = (project.scope(each) for each in project.mentioning(_SETTER) if each in program)
    modules = dict.fromkeys([*sorted(on_the_way, key=lambda each: each.file.path), *filter(None, naming)])
    told = (each for module in modules for each in _told_in(module, made))
    return any(_may_run(each.frame.scope, program) and _may_reach(each, made) for each in told)


def _as_called(root: Frame, way: list[Frame]) -> Iterator[Frame]:
    """A function that is read alone may miss a caller, and a method takes `self` to be of its own class."""
    yield from (each for each in frames_below(root) if each.scope.name != _SETTER)
    for instance in dict.fromkeys(each.receiver for each in way):
        for cls in classes.lineage(instance.cls) if isinstance(instance, Instance) else ():
            naming = (each for each in cls.scope.methods.values() if _SETTER in each.code and each.name != _SETTER)
            yield from (root.evaluator.within(each, classes.class_frame(cls), instance) for each in naming)


def _may_run(scope: Scope, program: set[Path]) -> bool:
    """A shared file may hold a function that only other scripts call, or a class that none uses."""
    if not isinstance(scope, FunctionScope) or scope.parent is not scope.module or scope.decorator_names:
        return not _is_in_an_unused_class(scope)
    file = scope.module.file
    others = (each for each in file.project.mentioning(scope.name) if each in program and each != file.path)
    return file.words[scope.name] != 1 or any(has_word(file.project.code(each), scope.name) for each in others)


def _told_in(module: ModuleScope, asked: Ref) -> Iterator[Ref]:
    """What the file tells an epoch. A `set_epoch` that hands it on counts only where it is called itself."""
    for scope in module.naming([_SETTER, "epoch", "seed"]):
        if scope.name != _SETTER:
            yield from _told_by(asked.evaluator.frame(scope))


@query(on_cycle=[])
def _told_by(frame: Frame) -> list[Ref]:
    index, found = frame.scope.index, list[cst.CSTNode]()
    for node in index.order:
        if type(node) is cst.Attribute and node.attr.value == _SETTER:
            found.append(node.value)
        elif type(node) is cst.Attribute and node.attr.value in ("epoch", "seed") and _is_assigned(node, frame.scope):
            is_another_thing = last_name(node.value) == getattr(frame.scope, "self_name", None)
            values = () if is_another_thing else frame.values(node.value)
            if hints.SAMPLER.fits(last_name(node.value)) or any(map(samplers.sampler_of, values)):
                found.append(node.value)
        elif type(node) is cst.SimpleString and literal(node) == _SETTER:
            call = next((each for each in frame.scope.ancestors(node) if type(each) is cst.Call), None)
            if call is None or last_name(call.func) != "hasattr":
                found.append(call.args[0].value if call and last_name(call.func) == "getattr" else node)
        elif type(node) is cst.Call and type(node.func) is cst.Name and node.func.value == _SETTER:
            found.append(node)
    return [Ref(node, frame) for node in found]


def _handed_over_by(frame: Frame) -> Iterator[Ref]:
    """The samplers and loaders that go to `setattr(x, "epoch", ...)`, or to code out of sight named for the epoch."""
    for node in frame.scope.index.calls:
        call, name = Ref(node, frame), frame.scope.module.imported_name(node.func)
        is_written = name == "setattr" and any(literal(each.value) == "epoch" for each in node.args)
        if is_written or (hints.EPOCH.fits(name) and name != _SETTER and not calls.entered(call)):
            given = calls.arguments_of(call)
            yield from (
                ref for ref in given if any(samplers.sampler_of(each) or loader_of(each) for each in ref.values)
            )


def _is_assigned(node: cst.Attribute, scope: Scope) -> bool:
    parent = scope.index.parents[node]
    return type(parent) is cst.AssignTarget or (type(parent) is cst.AugAssign and parent.target is node)


@query(on_cycle=False)
def _may_reach(told: Ref, made: Ref) -> bool:
    if type(told.node) is cst.SimpleString:
        return True
    if type(told.node) is cst.Call and last_name(told.node) == _SETTER:
        entered = calls.entered(told)
        return not entered or any(_may_reach(each, made) for frame in entered for each in _told_by(frame))
    return any(_may_lead_to(value, told, made) for value in without_none(told.values) or UNKNOWN)


def _may_lead_to(value: Value, told: Ref, made: Ref) -> bool:
    if isinstance(value, Super):
        value = value.receiver
    if not isinstance(value, (Object, Instance)):
        name = last_name(told.node)
        return hints.SAMPLER.fits(name) or not (hints.NOT_A_SAMPLER.fits(name) or hints.NETWORK.fits(name))
    if isinstance(value, Instance):
        if value.call is None and any(_is_of(each.value, value) for each in samplers.made_by(made)):
            return True
        method = classes.method(value, _SETTER)
        if method and not (value.call and value.call.node is made.node):
            frame = told.evaluator.enter(method, Arguments(is_open=True), told)
            return frame is not None and any(_may_reach(each, made) for each in _told_by(frame))
    fed = [each.value for each in feeds_of(told.holding((value,)))]
    fed += [each.value for loader in filter(None, map(loader_of, fed)) for each, _ in samplers.samplers_of(loader)]
    return any(isinstance(each, (Object, Instance)) and each.call and each.call.node is made.node for each in fed)


def _is_of(sampler: Value, some: Instance) -> bool:
    return isinstance(sampler, Instance) and any(each.scope is some.cls.scope for each in classes.lineage(sampler.cls))
