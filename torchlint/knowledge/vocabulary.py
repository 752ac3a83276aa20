"""What a project's settings add to the tables."""

from __future__ import annotations

from typing import NamedTuple


class Vocabulary(NamedTuple):
    """Each entry is a dotted name, or the end of one: `wait_for_gpu`, or `ourlib.timing.now`."""

    waiting_functions: frozenset[str] = frozenset()
    clocks: frozenset[str] = frozenset()
    loader_classes: frozenset[str] = frozenset()
    costly_readers: frozenset[str] = frozenset()
