"""Changes to a dataset between epochs, which the copies in its persistent workers miss."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

import libcst as cst

from torchlint.analysis import limits, triggers
from torchlint.analysis.loading import reach
from torchlint.analysis.loading.construction import find_loaders
from torchlint.analysis.loading.datasets import Dataset
from torchlint.analysis.loading.dependence import parts_behind, runs_in, varies_with, way_to
from torchlint.analysis.loading.loaders import Loader
from torchlint.analysis.loading.passes import Pass, passes_over
from torchlint.analysis.semantic import hints
from torchlint.analysis.semantic.scopes import FunctionScope, ModuleScope
from torchlint.analysis.values import calls, classes, conditions, configs
from torchlint.analysis.values.frames import Evaluator, Frame, Ref
from torchlint.analysis.values.kinds import Const, Instance, Object, Tensor, Value
from torchlint.libraries.registry import known
from torchlint.source.nodes import last_name, path_of, walk, words_in


class Change(NamedTuple):
    site: Ref
    name: str
    """Of the dataset's attribute."""
    is_new_each_time: bool


class MissedChange(NamedTuple):
    site: Ref
    name: str
    loader: Loader


def missed_changes(module: ModuleScope, evaluator: Evaluator) -> Iterator[MissedChange]:
    """Those that this file makes. The loader may be made in another."""
    for maker in filter(None, map(evaluator.project.scope, triggers.makers_of_lasting_workers(module.file))):
        for loader in list(find_loaders(maker, evaluator)):
            with evaluator.question(loader.call):
                found = (each for each in passes_over(loader.call) if each.loader.call.node is loader.call.node)
                lost = (each for one in found for each in _lost_in(one)) if _keeps_workers(loader) else ()
                yield from [each for each in lost if each.site.frame.scope.module is module]


def _keeps_workers(loader: Loader) -> bool:
    given = loader.option("persistent_workers")
    return given is not None and not loader.is_in_test and _is_on(given)


def _is_on(switch: Ref) -> bool:
    """By default. `workers > 0` is, wherever there are workers to miss a change."""
    node = switch.node
    if switch.known is None and type(node) is cst.Comparison and any(map(hints.WORKERS.fits, words_in(node.left))):
        return isinstance(node.comparisons[0].operator, cst.GreaterThan) and switch.at(node.left).constant != 0
    values = configs.settled(switch)
    return bool(values) and all(isinstance(each, Const) and each.value for each in values)


def _lost_in(found: Pass) -> Iterator[MissedChange]:
    loader, epochs = found.loader, found.epochs
    if epochs is None or not _keeps_workers(loader) or _may_get_new_workers(found, epochs):
        return
    for dataset in loader.datasets:
        is_plain = isinstance(dataset.value, Instance) and not classes.method(dataset.value, "__setattr__")
        changes = list(_changes_in(epochs, dataset.value)) if is_plain else []
        for change in changes:
            is_only = sum(each.name == change.name for each in changes) == 1
            is_new = change.is_new_each_time or (is_only and _starts_later(change.site, epochs))
            if is_new and _is_only_read(change.name, dataset):
                yield MissedChange(change.site, change.name, loader)


def _may_get_new_workers(found: Pass, epochs: Ref) -> bool:
    made = [each.call for each in found.feed.source.values if isinstance(each, (Instance, Object)) and each.call]
    if any(runs_in(each, epochs) for each in made) or "_iterator" in epochs.frame.scope.module.file.words:
        return True
    return any(_is_in_a_later_method(each, found) for each in (found.loader.call, *made))


def _is_in_a_later_method(made: Ref, found: Pass) -> bool:
    """One that may run at any time."""
    frame = [*made.frame.callers()][-1]
    scope = frame.scope
    return (
        isinstance(scope, FunctionScope) and bool(scope.owner) and scope.name != "__init__" and frame is not found.root
    )


def _starts_later(change: Ref, epochs: Ref) -> bool:
    """As in `if epoch == 90: dataset.augments = False`."""
    guards = (each for ref in way_to(change) for each in conditions.guards(ref) if runs_in(each.test, epochs))
    for guard in (each for each in guards if each.outcome and type(each.test.node) is cst.Comparison):
        test = cst.ensure_type(guard.test.node, cst.Comparison)
        bound = guard.test.at(test.comparisons[0].comparator)
        is_later = isinstance(test.comparisons[0].operator, (cst.Equal, cst.GreaterThan, cst.GreaterThanEqual))
        is_first = bound.constant in (0, 1) or last_name(bound.node) in words_in(_first_count(epochs))
        if is_later and not is_first and varies_with(guard.test.at(test.left), epochs):
            return True
    return False


def _first_count(epochs: Ref) -> cst.CSTNode:
    over = getattr(epochs.node, "iter", None)
    return over.args[0].value if isinstance(over, cst.Call) and len(over.args) > 1 else cst.Integer("0")


def _changes_in(epochs: Ref, dataset: Value) -> Iterator[Change]:
    assert isinstance(epochs.node, (cst.For, cst.While))
    yield from _changes_among(map(epochs.at, walk(epochs.node.body)), dataset, epochs, limits.CALLS_DOWN_UNLED)


def _changes_among(code: Iterator[Ref], dataset: Value, epochs: Ref, depth: int) -> Iterator[Change]:
    for ref in code:
        node = ref.node
        if type(node) in (cst.Assign, cst.AugAssign) or type(node) is cst.Call:
            changed, is_new = _changed_by(ref, epochs)
            if type(changed) is cst.Attribute and _is(ref.at(changed.value), dataset) and conditions.is_live(ref):
                yield Change(ref, changed.attr.value, is_new())
        if type(node) is cst.Call and depth:
            yield from _changes_by_a_call(ref, dataset, epochs, depth)


def _changes_by_a_call(call: Ref, dataset: Value, epochs: Ref, depth: int) -> Iterator[Change]:
    for frame in (each for each in calls.entered(call) if each.scope.name not in ("forward", "__init__")):
        is_own = frame.receiver is not None and _is(call.holding((frame.receiver,)), dataset)
        code = (Ref(each, frame) for each in frame.scope.index.order)
        for change in _changes_among(code, dataset, epochs, depth - 1 + is_own) if conditions.is_live(call) else ():
            yield change._replace(site=call) if is_own else change


def _changed_by(ref: Ref, epochs: Ref) -> tuple[cst.CSTNode | None, Callable[[], bool]]:
    """What a statement or a shuffle changes, and whether it does so in another way in each epoch."""
    node = ref.node
    if isinstance(node, cst.AugAssign):
        return node.target, lambda: True
    if isinstance(node, cst.Assign):
        return node.targets[0].target, lambda: varies_with(ref.at(node.value), epochs) or _is_random(ref.at(node.value))
    assert isinstance(node, cst.Call)
    is_shuffle = last_name(node.func) == "shuffle" and len(node.args) == 1
    return node.args[0].value if is_shuffle else None, lambda: True


def _is_random(value: Ref) -> bool:
    called = (value.at(each) for each in walk(value.node) if type(each) is cst.Call)
    return any(known.random_draws.has_any(calls.library_names(each)) for each in called)


def _is(ref: Ref, dataset: Value) -> bool:
    assert isinstance(dataset, Instance)
    made = dataset.call
    return made is not None and any(isinstance(each, Instance) and each.call == made for each in ref.values)


def _is_only_read(name: str, dataset: Dataset) -> bool:
    """By the workers' code, which doesn't keep it up itself, and not from shared memory or through a property."""
    assert isinstance(dataset.value, Instance)
    if classes.method(dataset.value, name) or _may_be_shared(name, dataset.value):
        return False
    frames = dict.fromkeys([*dataset.sample_frames, *(each.frame for each in reach.reached(dataset.sample_frames))])
    own = [
        each
        for each in frames
        if each.receiver is not None and _is(dataset.at.holding((each.receiver,)), dataset.value)
    ]
    paths = [(each, f"{getattr(each.scope, 'self_name', None)}.{name}") for each in own]
    if any(each.scope.index.bindings.get(path) or path in each.scope.index.altered for each, path in paths):
        return False
    return any(_reads(each, path) for each, path in paths)


def _may_be_shared(name: str, dataset: Instance) -> bool:
    """Also through a descriptor, a manager's proxy, or an array over a shared buffer."""
    for held in classes.stored(dataset, name):
        if isinstance(held, Tensor) or (isinstance(held, Object) and held.name in known.shared_memory):
            return True
        if isinstance(held, Instance) and classes.method(held, "__set__"):
            return True
    paths = ((each, f"{getattr(each.scope, 'self_name', None)}.{name}") for each in classes.constructor_frames(dataset))
    sources = (Ref(each.source, frame) for frame, path in paths for each in frame.scope.index.bindings.get(path, ()))
    called = (part for each in sources for part in parts_behind(each) if type(part.node) is cst.Call)
    return any(
        last_name(e.node) == "share_memory_" or known.shared_memory.has_any(calls.library_names(e)) for e in called
    )


def _reads(frame: Frame, path: str) -> bool:
    """Other than to report an error."""
    scope = frame.scope
    found = (node for node in scope.index.order if type(node) is cst.Attribute and path_of(node) == path)
    usual = (each for each in found if {cst.ExceptHandler, cst.Raise}.isdisjoint(map(type, scope.ancestors(each))))
    return any(conditions.is_live(Ref(node, frame)) for node in usual)
