"""Loaders that give every rank of a distributed model the whole data set."""

from __future__ import annotations

import libcst as cst

from torchlint.analysis.loading.iteration import passes_over, trains
from torchlint.analysis.loading.loaders import Loader
from torchlint.analysis.semantic import hints
from torchlint.analysis.values import calls, classes, conditions, names
from torchlint.analysis.values.frames import Ref
from torchlint.analysis.values.kinds import Instance, device_of
from torchlint.libraries.registry import known
from torchlint.source.nodes import last_name, walk, words_in


def replicated_step(loader: Loader) -> Ref | None:
    """The call by which every rank's copy of a model trains on all of the loader's samples."""
    is_plain = loader.library_class is not None and loader.built is None and not loader.arguments.is_open
    if (
        not is_plain
        or loader.option("sampler")
        or loader.option("batch_sampler")
        or not loader.datasets
        or _may_be_split(loader)
    ):
        return None
    for found, each in passes_over(loader.call):
        if each.call.node is loader.call.node and not each.is_prepared and trains(found):
            body = cst.ensure_type(found.loop.node, cst.For).body
            called = map(found.loop.at, found.loop.frame.scope.index.calls_within(body))
            step = next(filter(_runs_a_replica, called), None)
            if step and not any(_names_the_rank(guard.test) for guard in conditions.guards(step)):
                return step
    return None


def _runs_a_replica(call: Ref) -> bool:
    devices = (device_of(each.callee) for each in calls.invocations(call) if classes.is_network(each.callee))
    return any(each and each.is_replicated for each in devices)


def _may_be_split(loader: Loader) -> bool:
    """By the dataset, by what it is made from, or by seeds; or this loader is the one for a single process."""
    scope, given = loader.call.frame.scope, loader.option("dataset")
    if any(
        known.stream_bases.has_any(each.library_classes) or known.shards_itself.has_any(each.library_classes)
        for each in loader.datasets
    ):
        return True
    if any(_names_the_rank(guard.test) for guard in conditions.guards(loader.call)):
        return True
    sources = [*filter(None, [given]), *(ref for each in loader.datasets for ref in each.value.arguments or ())]
    sources += (
        Ref(call, loader.call.frame)
        for call in scope.index.calls
        if "seed" in last_name(call.func) and loader.option("shuffle")
    )
    for source in sources:
        if _names_the_rank(source):
            return True
        parts = (source.at(node) for node in walk(source.node) if type(node) is cst.Name)
        sources += [each for part in parts for each in names.definitions(part) if each not in sources]
    lineages = (classes.lineage(each.value.cls) for each in loader.datasets if isinstance(each.value, Instance))
    methods = (method for lineage in lineages for cls in lineage for method in cls.scope.methods.values())
    return any(
        hints.RANK.fits(word) or hints.DISTRIBUTED.fits(word) for each in methods for word in words_in(each.body)
    )


def _names_the_rank(ref: Ref) -> bool:
    return any(hints.RANK.fits(word) or hints.DISTRIBUTED.fits(word) for word in words_in(ref.node))
