"""What tells whether two ranks hold the same dataset, and in the same order."""

from __future__ import annotations

import dis
import os
from typing import Any

from ..collect.fingerprints import checksum, fingerprint, is_array, is_tensor
from ..collect.holdings import Holdings
from ..sites import Sites
from .records import Share

_HEAD, _MOST_MEMBERS = 8, 200_000


def describe_dataset(share: Share, dataset: Any, sites: Sites) -> None:
    if _ignores_its_index(dataset):  # it draws at random, so its indices say nothing
        share.ignores_indices = True
        return
    holdings = Holdings([dataset], sites)
    columns = [each.value for each in holdings.held if _length(each.value) == share.size > _HEAD]
    lists = [each for each in columns if type(each) is list and _is_a_name(each[0])]
    share.digest, share.orders = holdings.digest(), [checksum(repr(each[:_HEAD])) for each in lists]
    share.arrays = checksum([fingerprint(each) for each in columns if type(each) is not list])
    if lists and share.size <= _MOST_MEMBERS:
        share.members = sum(checksum(repr(member)) for each in lists for member in each)


def _ignores_its_index(dataset: Any) -> bool:
    code = getattr(getattr(type(dataset), "__getitem__", None), "__code__", None)
    if code is None or code.co_argcount != 2 or code.co_varnames[1] in code.co_cellvars:
        return False
    loads = (each.argval for each in dis.get_instructions(code) if "LOAD_FAST" in each.opname)
    return not any(code.co_varnames[1] in (each if isinstance(each, tuple) else (each,)) for each in loads)


def _length(value: Any) -> int | None:
    if is_tensor(value) or is_array(value):
        return int(value.shape[0]) if value.ndim else None
    is_table = type(value).__module__.startswith("pyarrow") and hasattr(value, "num_rows")
    return len(value) if type(value) is list or is_table else None


def _is_a_name(member: Any) -> bool:
    """Such as a path with its label, which prints the same in every process."""
    parts = member.values() if type(member) is dict else member if type(member) in (tuple, list) else [member]
    return all(isinstance(each, (str, int, float, os.PathLike)) for each in parts)
