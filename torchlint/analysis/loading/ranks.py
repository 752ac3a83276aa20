"""Loaders that give every rank of a distributed model the whole data set."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import libcst as cst

from torchlint.analysis.loading.feeds import feeds_of
from torchlint.analysis.loading.loaders import Loader
from torchlint.analysis.loading.passes import Pass, calls_in, passes_over, trains
from torchlint.analysis.semantic import hints
from torchlint.analysis.semantic.scopes import FunctionScope
from torchlint.analysis.values import calls, classes, conditions, names, parameters
from torchlint.analysis.values.frames import Frame, Ref
from torchlint.analysis.values.kinds import Instance, Object, Sequence, Value, device_of, without_none
from torchlint.libraries.registry import known
from torchlint.source.nodes import last_name, literal, walk, words_in


def replicated_step(loader: Loader) -> Ref | None:
    """The call by which every rank's copy of a model trains on all of the loader's samples."""
    is_plain = loader.library_class is not None and loader.built is None and not loader.arguments.is_open
    if not is_plain or not all(map(_draws_everything, _samplers(loader))) or not loader.datasets:
        return None
    if _may_be_split(loader):
        return None
    for found in passes_over(loader.call):
        if found.loader.call.node is loader.call.node and trains(found) and not _may_need_no_split(found):
            step = next(filter(_runs_a_replica, calls_in(found.loop)), None)
            is_for_all = step and not any(_names_the_rank(guard.test) for guard in conditions.guards(step))
            if is_for_all and not _is_seeded_by_rank(loader, found.way) and not _is_split_after_loading(found):
                return step
    return None


def _samplers(loader: Loader) -> list[Ref]:
    return [each for name in ("sampler", "batch_sampler") if (each := loader.option(name))]


def _draws_everything(sampler: Ref) -> bool:
    """Whether it is shown to give every index once, whatever the rank."""
    return bool(sampler.values) and all(_ignores_the_rank(each) for each in without_none(sampler.values))


def _ignores_the_rank(sampler: Value) -> bool:
    if isinstance(sampler, Object):
        first = sampler.arguments.first
        if sampler.name in known.batch_samplers:
            return first is not None and _draws_everything(first)
        return sampler.name in known.whole_samplers and len([*sampler.arguments]) == 1
    if not isinstance(sampler, Instance) or sampler.arguments is None or not classes.method(sampler, "__iter__"):
        return False
    if any(not each.endswith((".Sampler", ".object")) for each in classes.library_bases(sampler.cls)):
        return False
    if any(_is_a_sampler(value) for each in sampler.arguments for value in each.values):
        return False
    # One that draws at random gives the ranks other samples as soon as their seeds differ.
    methods = list(_methods_of(sampler))
    draws = any(hints.RANDOMNESS.fits(last_name(call.func)) for each in methods for call in each.index.calls)
    return not draws and not _mention_the_rank(methods) and not _comes_from_the_rank(sampler.arguments)


def _is_a_sampler(value: Value) -> bool:
    if isinstance(value, Object):
        return hints.SAMPLER.fits(value.name)
    return isinstance(value, Instance) and bool(classes.method(value, "__iter__"))


def _is_split_after_loading(found: Pass) -> bool:
    """By a wrapper that skips the other ranks' batches, or by taking the rank's part of each."""
    wrappers = (each for each in feeds_of(found.draw) if each.value != found.feed.value)
    if any(_skips_by_rank(each.value) for each in wrappers) or _is_wrapped_for_a_rank(found.draw):
        return True
    loop = found.loop.node
    batch = set(words_in(loop.target)) if isinstance(loop, (cst.For, cst.CompFor)) else set()
    parts = (each for each in walk(loop) if type(each) is cst.Subscript and batch.intersection(words_in(each.value)))
    return any(_names_the_rank(found.loop.at(index)) for each in parts for index in each.slice)


def _skips_by_rank(wrapper: Value) -> bool:
    frame = wrapper.producer if isinstance(wrapper, Sequence) else None
    yields = (Ref(each, frame) for each in frame.scope.index.yields) if isinstance(frame, Frame) else ()
    return any(_names_the_rank(guard.test) for each in yields for guard in conditions.guards(each))


def _is_wrapped_for_a_rank(draw: Ref) -> bool:
    """As in `islice(loader, rank, None, count)`. A progress bar's `disable=rank > 0` splits nothing."""
    written = (node for each in (draw, *names.definitions(draw)) for node in walk(each.node))
    given = (arg.keyword or arg.value for node in written if type(node) is cst.Call for arg in node.args[1:])
    return any(_is_about_ranks(word) for each in given for word in words_in(each))


def _may_need_no_split(found: Pass) -> bool:
    """Where the loop may run through another loader that has a split, this one is for evaluation or one process."""
    has_a_twin = any(not _draws_everything(sampler) for each in found.rivals for sampler in _samplers(each))
    return has_a_twin or found.may_be_prepared or found.may_be_for_evaluation or _has_one_rank(found.root)


def _has_one_rank(frame: Frame) -> bool:
    starts = frame.scope.module.calls_named({"init_process_group"})
    counts = [calls.arguments_of(Ref(node, frame.evaluator.frame(scope))).get("world_size") for node, scope in starts]
    return bool(counts) and all(each and literal(each.node) == 1 for each in counts)


def _runs_a_replica(call: Ref) -> bool:
    models = [each.callee for each in calls.invocations(call) if classes.is_network(each.callee)]
    if any(device and device.is_replicated for device in map(device_of, models)):
        return True
    made = {each.call.node for each in models if isinstance(each, (Object, Instance)) and each.call}
    return bool(made) and any(each.call and each.call.node in made for each in _sharded_in_place(call))


def _sharded_in_place(step: Ref) -> Iterator[Object | Instance]:
    """The models that `fully_shard` is given, on the way to a step."""
    for frame in step.frame.callers():
        spellings = frame.scope.module.file.spellings(known.replicating_functions.endings)
        for call in (Ref(each, frame) for each in frame.scope.index.calls_named(spellings)):
            model = calls.arguments_of(call).first
            if model and known.replicating_functions.has_any(calls.library_names(call)):
                yield from (each for each in model.values if isinstance(each, (Object, Instance)))


def _may_be_split(loader: Loader) -> bool:
    """By the dataset or by what it is made from; or this loader is the one for a single process."""
    for dataset in loader.datasets:
        kinds = dataset.library_classes
        if known.tables.has_any(kinds):  # they share a stream out among workers, but not among ranks
            continue
        if known.stream_bases.has_any(kinds) or known.shards_itself.has_any(kinds):
            return True
    if any(_names_the_rank(guard.test) for guard in conditions.guards(loader.call)):
        return True
    arguments = (ref for each in loader.datasets for ref in each.value.arguments or ())
    if _comes_from_the_rank([*filter(None, [loader.option("dataset")]), *arguments]):
        return True
    own = (each.value for each in loader.datasets if isinstance(each.value, Instance))
    return _mention_the_rank(method for each in own for method in _methods_of(each))


def _is_seeded_by_rank(loader: Loader, frames: list[Frame]) -> bool:
    """A shuffle of its own for each rank is a way to share the data out."""
    if not loader.option("shuffle") and not _samplers(loader):
        return False
    seeding = (Ref(call, each) for each in frames for call in each.scope.index.calls if "seed" in last_name(call.func))
    return _comes_from_the_rank([*seeding, *filter(None, [loader.option("generator")])])


def _comes_from_the_rank(given: Iterable[Ref]) -> bool:
    sources = [each.at(each.node) for each in given]
    for source in sources:
        if _names_the_rank(source):
            return True
        for part in map(source.at, walk(source.node)):
            if type(part.node) is cst.Call:
                called = (each.scope for each in calls.entered(part) if each.scope.name != "__init__")
                if _mention_the_rank(each for each in called if isinstance(each, FunctionScope)):
                    return True
            elif type(part.node) is cst.Name:
                bound, _ = names.bindings_at(part.node.value, part.frame)
                found = [*names.definitions(part), *(part.at(each.source) for each in bound if not each.imported)]
                found += filter(None, [parameters.argument(part.node.value, part.frame)])
                sources += [each.at(each.node) for each in found if each.at(each.node) not in sources]
    return False


def _methods_of(instance: Instance) -> Iterator[FunctionScope]:
    return (method for cls in classes.lineage(instance.cls) for method in cls.scope.methods.values())


def _mention_the_rank(functions: Iterable[FunctionScope]) -> bool:
    return any(_is_about_ranks(word) for each in functions for word in words_in(each.body))


def _names_the_rank(ref: Ref) -> bool:
    return any(map(_is_about_ranks, words_in(ref.node)))


def _is_about_ranks(word: str) -> bool:
    return hints.RANK.fits(word) or hints.DISTRIBUTED.fits(word) or hints.SHARE.fits(word)
