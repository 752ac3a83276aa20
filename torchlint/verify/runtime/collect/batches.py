"""Counting a loader's batches, and looking inside one, whatever holds its tensors."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from ..device import torch

_MAX_DEPTH = 4


def is_stream(loader: Any) -> bool:
    return isinstance(loader.dataset, torch().utils.data.IterableDataset)


def length_of(loader: Any) -> int | None:
    try:
        return len(loader if is_stream(loader) else loader._index_sampler)
    except Exception:  # the job itself may never ask
        return None


def leaves(batch: Any, depth: int = 0) -> Iterator[Any]:
    if isinstance(batch, (list, tuple)):
        parts = batch
    else:
        held = batch if isinstance(batch, dict) else {} if torch().is_tensor(batch) else getattr(batch, "__dict__", {})
        parts = list(held.values())
    if not parts or depth >= _MAX_DEPTH:
        yield batch
        return
    for part in parts:
        yield from leaves(part, depth + 1)


def tensors(batch: Any) -> list[Any]:
    return [each for each in leaves(batch) if torch().is_tensor(each)]


def are_equal(one: Any, other: Any) -> bool:
    first, second = list(leaves(one)), list(leaves(other))
    return len(first) == len(second) and all(map(_is_same_leaf, first, second))


def _is_same_leaf(one: Any, other: Any) -> bool:
    if type(one) is not type(other) or getattr(one, "shape", None) != getattr(other, "shape", None):
        return False
    if hasattr(one, "shape"):
        return bool(((one == other) | ((one != one) & (other != other))).all())  # NaN is its own equal here
    return not isinstance(one, (str, bytes, int, float)) or bool(one == other)
