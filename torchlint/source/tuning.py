"""What libcst does in Python for every node and every class of node, and a reader of its trees can do without."""

from __future__ import annotations

import dataclasses
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, partial
from typing import Any


class _State(threading.local):
    is_parsing = False


_state = _State()
_dataclass: Any = dataclasses.dataclass


@cache
def import_libcst() -> None:
    """Its nodes are quickest if nothing has imported it before, and work alike either way."""
    dataclasses.dataclass = _plain_for_nodes
    try:
        from libcst import CSTNode
    finally:
        dataclasses.dataclass = _dataclass
    CSTNode.__post_init__ = _validate  # type: ignore[method-assign, assignment]
    _adjust(CSTNode)


@contextmanager
def unvalidated() -> Iterator[None]:
    """What the parser makes is valid. Nodes that other code makes are still validated."""
    _state.is_parsing = True
    try:
        yield
    finally:
        _state.is_parsing = False


def _plain_for_nodes(kind: Any = None, /, **options: bool) -> Any:
    """libcst discards the generated `__eq__` and `__repr__`, and a frozen class sets each field by a call."""
    if kind is None:
        return partial(_plain_for_nodes, **options)
    is_a_node = any((each.__module__, each.__name__) == ("libcst._nodes.base", "CSTNode") for each in kind.__mro__)
    return _dataclass(kind, **({**options, "eq": False, "repr": False, "frozen": False} if is_a_node else options))


def _validate(node: Any) -> None:
    if not _state.is_parsing:
        node._validate()


def _adjust(kind: Any) -> None:
    kind.__hash__, kind.__eq__ = object.__hash__, object.__eq__  # nodes are equal by identity either way
    kind.__dataclass_params__.frozen = True  # or other code couldn't derive a frozen class from it
    for each in kind.__subclasses__():
        _adjust(each)
