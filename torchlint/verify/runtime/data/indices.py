"""The indices that a loader draws in an epoch, as it draws them."""

from __future__ import annotations

import contextlib
import gc
import operator
from collections.abc import Iterator
from types import FrameType, GeneratorType
from typing import Any

from ..collect.batches import length_of
from ..collect.fingerprints import checksum
from ..device import torch
from .records import Share

HEAD = 256
MOST_DRAWN = 1 << 15
_MOST_PEEKED, _MOST_KEPT = 2_000_000, 8192
_MAX_DEPTH = 6
_OVER_A_SEQUENCE: tuple[type, ...] = (type(iter([])), type(iter(range(0))))


def samplers(loader: Any) -> Iterator[Any]:
    """From the one that the loader asks, inwards."""
    sampler = loader._index_sampler
    for _ in range(_MAX_DEPTH):
        yield sampler
        held = getattr(sampler, "__dict__", {})
        others = (each for each in held.values() if issubclass(type(each), torch().utils.data.Sampler))
        if (sampler := held.get("batch_sampler", held.get("sampler", next(others, None)))) is None:
            return


def may_shuffle(sampler: Any) -> bool:
    return all(
        each is not False for name, each in getattr(sampler, "__dict__", {}).items() if name.strip("_") == "shuffle"
    )


def as_numbers(drawn: Any) -> list[int]:
    """Of one batch. A key that is no whole number gets one."""
    drawn = drawn.tolist() if hasattr(drawn, "tolist") else drawn
    keys = drawn if isinstance(drawn, (list, tuple, range)) else [drawn]
    try:
        return list(map(operator.index, keys))
    except TypeError:
        return [checksum(repr(each)) for each in keys]


def whole_order(iterator: Any, first: list[int], length: int) -> list[int] | None:
    """Most samplers make an epoch's list at once. Asking one again could use up random numbers, so this only looks."""
    level = [iterator]
    for _ in range(_MAX_DEPTH):
        for each in level:
            order = each.__reduce__()[1][0] if type(each) in _OVER_A_SEQUENCE else ()
            if abs(len(order) - length) < len(first) and as_numbers(order[: len(first)]) == first:
                return as_numbers(order[:_MOST_PEEKED])
        inner = (each for each in level if type(each) in (GeneratorType, FrameType, list) or _is_of_itertools(each))
        level = [
            part for each in inner if type(each) is not list or len(each) < HEAD for part in gc.get_referents(each)
        ]
    return None


def _is_of_itertools(value: Any) -> bool:
    return type(value).__module__ == "itertools"


def base_of(dataset: Any) -> tuple[Any, list[Any]]:
    """What is under its subsets, and their indices. Ranks may have split it differently."""
    subsets = []
    while type(dataset) is torch().utils.data.Subset:
        subsets.append(dataset.indices)
        dataset = dataset.dataset
    return dataset, subsets


def describe_sampler(share: Share, loader: Any, batch: int) -> None:
    data, chain = torch().utils.data, list(samplers(loader))
    with contextlib.suppress(Exception):  # the job itself may never ask
        share.size = len(loader.dataset)
    share.length = batch * (length_of(loader) or 0)
    share.is_split = any(hasattr(each, "num_replicas") for each in chain)
    *batching, shuffle = chain
    is_plain = type(shuffle) in (data.RandomSampler, data.SubsetRandomSampler) and not vars(shuffle).get("replacement")
    if is_plain and all(type(each) is data.BatchSampler for each in batching):
        share.shuffle_seed = (shuffle.generator or torch().default_generator).initial_seed()


def keep_indices(share: Share, drawn: list[int], subsets: list[Any]) -> None:
    for indices in subsets:
        table = as_numbers(indices)
        drawn = [table[each] for each in drawn]
    share.drawn, share.head = len(drawn), drawn[:HEAD]
    share.stride = 1 << (len(drawn) // _MOST_KEPT).bit_length()
    share.kept = [each for each in drawn if each % share.stride == 0]
