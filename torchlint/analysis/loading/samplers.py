"""Distributed samplers, which shuffle by the epoch that they are told."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from torchlint.analysis.files import File
from torchlint.analysis.loading.iteration import passes_over, trains
from torchlint.analysis.loading.loaders import Loader
from torchlint.analysis.values import calls
from torchlint.analysis.values.frames import Ref
from torchlint.analysis.values.kinds import Object, of_kind

SAMPLERS = ("torch.utils.data.DistributedSampler", "torch.utils.data.distributed.DistributedSampler")
_SETS_EPOCH = re.compile(r"""^[^#\n]*(\.set_epoch\b|['"]set_epoch|sampler\.epoch *=)""", re.MULTILINE)


class StuckSampler(NamedTuple):
    sampler: Ref
    epochs: Ref
    """The loop that trains on it again and again."""


def stuck_samplers(constructions: Iterator[Ref]) -> Iterator[StuckSampler]:
    for made in constructions:
        arguments = calls.arguments_of(made)
        shuffle = arguments.get("shuffle", 3)
        if arguments.is_open or (shuffle is not None and shuffle.constant is not True):
            continue
        if _may_set_epoch(made.frame.scope.module.file):
            continue
        for found, loader in passes_over(made):
            epochs = found.outer_loop if _uses(loader, made) else None
            if epochs is None or not trains(found) or _is_made_each_epoch(made, epochs):
                continue
            on_the_way = {ref.frame.scope.module.file for ref in (found.loop, loader.call, *found.way)}
            inside = (each for call in epochs.frame.scope.index.calls for each in calls.entered(epochs.at(call)))
            if not any(_may_set_epoch(file) for file in on_the_way) and not any(
                _SETS_EPOCH.search(frame.scope.text) for frame in inside
            ):
                yield StuckSampler(made, epochs)
            break


def _may_set_epoch(file: File) -> bool:
    return bool(_SETS_EPOCH.search(file.source.text))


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
