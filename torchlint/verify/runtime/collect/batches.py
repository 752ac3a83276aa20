"""Counting a loader's batches, and looking inside one, whatever holds its tensors."""

from __future__ import annotations

import copy
import dataclasses
import math
from collections.abc import Callable, Iterator, MutableMapping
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


def prefetched(loader: Any) -> int:
    """How many batches its workers can have ready."""
    return int(loader.num_workers * (loader.prefetch_factor or 0))


def attributes(value: Any) -> dict[str, Any]:
    is_slotted = dataclasses.is_dataclass(value) and not hasattr(value, "__dict__")
    names = [each.name for each in dataclasses.fields(value)] if is_slotted else []
    return {name: getattr(value, name) for name in names} or getattr(value, "__dict__", {})


def leaves(batch: Any, depth: int = 0) -> Iterator[Any]:
    if isinstance(batch, (list, tuple)):
        parts = batch
    else:
        held = batch if isinstance(batch, dict) else {} if torch().is_tensor(batch) else attributes(batch)
        parts = list(held.values())
    if not parts or depth >= _MAX_DEPTH:
        yield batch
        return
    for part in parts:
        yield from leaves(part, depth + 1)


def tensors(batch: Any) -> list[Any]:
    return [each for each in leaves(batch) if torch().is_tensor(each)]


def mapped(batch: Any, change: Callable[[Any], Any], depth: int = 0) -> Any:
    """In new containers of the same types, with `change` applied to its tensors."""
    if torch().is_tensor(batch):
        return change(batch)
    if depth >= _MAX_DEPTH:
        return batch
    if isinstance(batch, tuple):
        new: Any = tuple.__new__(type(batch), [mapped(each, change, depth + 1) for each in batch])
    elif isinstance(batch, (list, MutableMapping)):
        new = copy.copy(batch)
        for key in range(len(new)) if isinstance(new, list) else list(new):
            new[key] = mapped(new[key], change, depth + 1)
        return new
    elif not tensors(batch):
        return batch
    else:
        new = copy.copy(batch)
    if not hasattr(batch, "__copy__"):  # a class with its own knows best what to share
        for name, value in attributes(batch).items():
            object.__setattr__(new, name, mapped(value, change, depth + 1))
    return new


def _unfinished(source: Any) -> float:
    """Of the batches that its workers were asked for. Infinite unless they were asked for all that they can be."""
    try:
        is_full = source._send_idx - source._rcvd_idx >= source._num_workers * source._prefetch_factor
        return source._tasks_outstanding - source._data_queue.qsize() if is_full else math.inf
    except (AttributeError, NotImplementedError):  # it has no workers, or this is macOS
        return math.inf


def keeps_up(source: Any, delivered: int) -> bool:
    """Whether most workers have finished all that they were asked for, so that no burst needs waiting out."""
    return 2 * _unfinished(source) <= min(delivered, getattr(source, "_num_workers", 0))


def is_ahead(source: Any) -> bool:
    """Whether each worker has no more left to do than the batch that it is making."""
    return bool(_unfinished(source) <= getattr(source, "_num_workers", 0))


def are_equal(one: Any, other: Any) -> bool:
    first, second = list(leaves(one)), list(leaves(other))
    return len(first) == len(second) and all(map(_is_same_leaf, first, second))


def _is_same_leaf(one: Any, other: Any) -> bool:
    if type(one) is not type(other) or getattr(one, "shape", None) != getattr(other, "shape", None):
        return False
    if hasattr(one, "shape"):
        return bool(((one == other) | ((one != one) & (other != other))).all())  # NaN is its own equal here
    return not isinstance(one, (str, bytes, int, float)) or bool(one == other)
