"""Numbers that stand for values, and that are the same in every process. Taking one changes nothing."""

from __future__ import annotations

import enum
import marshal
import os
import zlib
from collections.abc import Iterator, Mapping
from typing import Any

from ..device import torch
from .batches import attributes

PLAIN = (str, bytes, int, float, complex, range, type(None))
_POINTS = 1024
_MOST_FIELDS, _MAX_DEPTH = 16, 4


def checksum(value: Any) -> int:
    """Of plain values, and lists of them."""
    return zlib.crc32(marshal.dumps(value, 2))  # later versions also write which objects are shared


def is_array(value: Any) -> bool:
    return any(each.__module__ == "numpy" and each.__name__ in ("ndarray", "generic") for each in type(value).__mro__)


def is_tensor(value: Any) -> bool:
    """`isinstance` would ask a lazy proxy for its class."""
    return issubclass(type(value), torch().Tensor)


def fingerprint(value: Any, points: int = _POINTS) -> int | None:
    """A whole number is its own. Of a large array, only some points count. None if it can't be read."""
    if is_tensor(value) or is_array(value):
        try:
            return _of_array(value, points)
        except (RuntimeError, TypeError, ValueError):  # such as sparse tensors, and arrays of objects
            return None
    kind = type(value)
    if kind in (int, bool) or (kind is float and value.is_integer()):
        return int(value)
    if issubclass(kind, (range, enum.Enum, os.PathLike)):
        return checksum(str(value))
    if kind in PLAIN or kind is bytearray:
        return checksum(value)
    if kind in (list, tuple) and all(type(each) in (int, float, str) for each in value):
        return checksum(value)
    is_picture = kind.__module__.startswith("PIL.") and hasattr(value, "tobytes")
    if is_picture and getattr(value, "fp", None) is not None:  # it isn't decoded yet
        return checksum(str(value.filename)) if getattr(value, "filename", "") else None
    if kind.__module__.startswith("pyarrow") and hasattr(value, "to_pylist"):
        return checksum([len(value), repr(value.slice(0, 2).to_pylist())])
    return zlib.crc32(value.tobytes()) if is_picture else None


def _of_array(value: Any, points: int) -> int | None:
    is_torch = is_tensor(value)
    if is_torch and value.device.type != "cpu":  # reading it would wait for the GPU
        return None
    size = value.numel() if is_torch else value.size
    if size == 1:
        return fingerprint(value.item())
    step = size // points | 1  # an odd one doesn't stay in one column
    read = value.detach().take(torch().arange(0, size, step, device="cpu")) if is_torch else value.flat[::step]
    return checksum([list(value.shape), read.tolist()])


def fields(sample: Any, depth: int = 0) -> Iterator[Any]:
    """Of a sample or a batch, such as its picture and its label. A long list of numbers is one."""
    parts: Any = ()
    if isinstance(sample, (list, tuple)):
        parts = sample if len(sample) <= _MOST_FIELDS or type(sample[0]) not in PLAIN else ()
    elif isinstance(sample, Mapping):
        parts = list(sample.values())
    elif not is_tensor(sample) and not is_array(sample) and not type(sample).__module__.startswith("PIL."):
        parts = () if isinstance(sample, enum.Enum) else list(attributes(sample).values())
    if not parts or depth >= _MAX_DEPTH:
        yield sample
        return
    for part in parts[:_MOST_FIELDS]:
        yield from fields(part, depth + 1)


def of_all(prints: list[int | None]) -> int | None:
    return None if None in prints else checksum(prints)
