"""Distributed samplers, which shuffle by the epoch that they are told."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

from torchlint.analysis.loading.iteration import passes_over, trains
from torchlint.analysis.loading.loaders import Loader
from torchlint.analysis.semantic.scopes import Scope
from torchlint.analysis.values import calls
from torchlint.analysis.values.frames import Ref
from torchlint.analysis.values.kinds import Object, of_kind
from torchlint.source.nodes import words_in

SAMPLERS = ("torch.utils.data.DistributedSampler", "torch.utils.data.distributed.DistributedSampler")


class StuckSampler(NamedTuple):
    sampler: Ref
    epochs: Ref
    """The loop that trains on it again and again."""


def stuck_samplers(constructions: Iterator[Ref]) -> Iterator[StuckSampler]:
    for made in constructions:
        with made.evaluator.question(made):
            if epochs := _epochs_without_set_epoch(made):
                yield StuckSampler(made, epochs)


def _epochs_without_set_epoch(made: Ref) -> Ref | None:
    arguments = calls.arguments_of(made)
    shuffle = arguments.get("shuffle", 3)
    if (
        arguments.is_open
        or (shuffle is not None and shuffle.constant is not True)
        or _sets_epoch(made.frame.scope.module)
    ):
        return None
    for found, loader in passes_over(made):
        epochs = found.outer_loop if _uses(loader, made) else None
        if epochs is None or not trains(found) or _is_made_each_epoch(made, epochs):
            continue
        on_the_way = {ref.frame.scope.module for ref in (found.loop, loader.call, *found.way)}
        inside = (each.scope for call in epochs.frame.scope.index.calls for each in calls.entered(epochs.at(call)))
        return None if loader.is_prepared or any(map(_sets_epoch, chain(on_the_way, inside))) else epochs
    return None


def _sets_epoch(outer: Scope) -> bool:
    def does(scope: Scope) -> bool:
        return "set_epoch" in words_in(scope.body) or any(
            each.endswith("sampler.epoch") for each in scope.index.bindings
        )

    return outer.module.file.remember(
        ("sets the epoch", outer), lambda: any(map(does, outer.naming(["set_epoch", "epoch"])))
    )


def _uses(loader: Loader, made: Ref) -> bool:
    given = [
        each
        for name in ("sampler", "batch_sampler")
        if (ref := loader.option(name))
        for each in of_kind(ref.values, Object)
    ]
    given += [
        each for outer in given if outer.arguments.first for each in of_kind(outer.arguments.first.values, Object)
    ]
    return any(each.call and each.call.node is made.node for each in given)


def _is_made_each_epoch(made: Ref, epochs: Ref) -> bool:
    """Then a seed can do the job of `set_epoch`."""
    return calls.arguments_of(made).get("seed") is not None and epochs.node in made.frame.scope.ancestors(made.node)
