"""Every library's facts in one place. A module of this package joins by defining `LIBRARY`."""

from __future__ import annotations

import importlib
import pkgutil
from collections.abc import Iterable
from typing import NamedTuple

from torchlint import libraries
from torchlint.libraries.library import FILE, Library, Names
from torchlint.libraries.pytorch import LOADER_PARAMETERS


def _built_in() -> Library:
    names = (each.name for each in pkgutil.iter_modules(libraries.__path__) if each.name != "registry")
    modules = (importlib.import_module(f"{libraries.__name__}.{name}") for name in names)
    return Library.of_all([each.LIBRARY for each in modules if hasattr(each, "LIBRARY")])


known = _built_in()


class Vocabulary(NamedTuple):
    """What a project's settings add. Each entry is a dotted name, or the end of one, such as `timing.now`."""

    waiting_functions: frozenset[str] = frozenset()
    clocks: frozenset[str] = frozenset()
    loader_classes: frozenset[str] = frozenset()
    costly_readers: frozenset[str] = frozenset()

    def as_library(self) -> Library:
        return Library(
            synchronizers=_ending_in(self.waiting_functions),
            clocks=_ending_in(self.clocks),
            loaders={LOADER_PARAMETERS: _ending_in(self.loader_classes)},
            readers={FILE: _ending_in(self.costly_readers)},
        )


def _ending_in(names: Iterable[str]) -> Names:
    return Names(" ".join(f"{each} *.{each}" for each in sorted(names)))
