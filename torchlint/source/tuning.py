"""Two things that libcst does in Python for every node, and that a reader of its trees can do without."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import libcst as cst


class _State(threading.local):
    is_parsing = False


_state = _State()


@contextmanager
def unvalidated() -> Iterator[None]:
    """What the parser makes is valid. Nodes that other code makes are still validated."""
    _state.is_parsing = True
    try:
        yield
    finally:
        _state.is_parsing = False


def _validate(node: cst.CSTNode) -> None:
    if not _state.is_parsing:
        node._validate()


def _use_native_identity(kind: Any) -> None:
    """Nodes are equal by identity either way."""
    kind.__hash__, kind.__eq__ = object.__hash__, object.__eq__
    for each in kind.__subclasses__():
        _use_native_identity(each)


cst.CSTNode.__post_init__ = _validate  # type: ignore[method-assign, assignment]
_use_native_identity(cst.CSTNode)
