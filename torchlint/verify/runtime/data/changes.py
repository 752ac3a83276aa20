"""What the main process has changed since a loader's persistent workers got their copy."""

from __future__ import annotations

import weakref
from collections.abc import Iterator
from typing import Any

from ..collect.holdings import Holdings, next_look
from ..device import now_ms
from ..sites import Sites
from .assignments import changed_at
from .records import Change

_MOST_CHANGES = 24


class Copy:
    """To be made once the workers have started, since starting them may move tensors to shared memory."""

    def __init__(self, loader: Any, sites: Sites) -> None:
        self._sites, self._workers = sites, weakref.ref(loader._iterator)
        self._state, self._named, self._due = self._holdings(loader).state(), set[object](), 0.0

    def _holdings(self, loader: Any) -> Holdings:
        return Holdings([loader.dataset, loader.collate_fn], self._sites)

    def is_of(self, loader: Any) -> bool:
        """Not if the job has made it, or its workers, anew."""
        return loader._iterator is not None and loader._iterator is self._workers()

    def new_changes(self, loader: Any) -> Iterator[Change]:
        if (began := now_ms()) < self._due:
            return
        holdings = self._holdings(loader)
        state = holdings.state()
        self._due = next_look(began)
        for held in holdings.held:
            keys = [each[0] for each in held.path[1:] if isinstance(each, tuple) and isinstance(each[0], str)]
            key = keys[-1] if keys and held.is_item else None
            old, new = self._state.get(held.path), state[held.path]
            if old == new or not held.links or (old is None and held.is_item and key is None):  # a place in a cache
                continue
            if held.path not in self._state and (key is None or held.path[:-1] not in self._state):
                continue
            if (named := (held.links[-1].name, key)) not in self._named and len(self._named) < _MOST_CHANGES:
                self._named.add(named)
                yield Change(*named, changed_at(held.links, holdings, self._sites))
