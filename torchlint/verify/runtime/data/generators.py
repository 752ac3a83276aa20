"""The random generators in a worker, and whether it draws from them. Only copies are ever drawn from here."""

from __future__ import annotations

import copy
import pickle
import random
import sys
import zlib
from collections.abc import Callable
from typing import Any

from ..device import torch
from ..records import Line
from .records import Draws

_FIRST_WORDS, _MOST_WORDS, _MATCHED_WORDS = 1 << 10, 1 << 20, 4


def is_generator(value: Any) -> bool:
    numpy = sys.modules.get("numpy.random")
    kinds = (random.Random, torch().Generator, *((numpy.RandomState, numpy.Generator) if numpy else ()))
    if not issubclass(type(value), kinds) or issubclass(type(value), random.SystemRandom):
        return False
    return not isinstance(value, torch().Generator) or value.device.type == "cpu"


def global_generators() -> dict[str, Any]:
    numpy = sys.modules.get("numpy.random")
    found = {"random": vars(random)["_inst"], "torch": torch().default_generator}
    return {**found, **({"numpy": numpy.mtrand._rand} if numpy else {})}


def _state(generator: Any) -> int:
    if isinstance(generator, torch().Generator):
        return zlib.crc32(bytes(generator.get_state().tolist()))
    if isinstance(generator, random.Random):
        return zlib.crc32(repr(generator.getstate()).encode())
    state = generator.bit_generator.state if hasattr(generator, "bit_generator") else generator.get_state(legacy=False)
    return zlib.crc32(pickle.dumps(state))


def _words_of(generator: Any) -> Callable[[int], bytes]:
    """The raw output of a copy."""
    if isinstance(generator, random.Random):
        plain = random.Random()
        plain.setstate(random.Random.getstate(generator))
        return lambda count: plain.randbytes(4 * count)
    bits = copy.deepcopy(getattr(generator, "bit_generator", None) or generator._bit_generator)
    return lambda count: bytes(bits.random_raw(count).tobytes())


class Tracked:
    """Equal states don't show equal draws, since a dataset may seed its generator for each sample."""

    def __init__(self, generator: Any, name: str, line: Callable[[], Line | None], *, is_global: bool) -> None:
        self.generator, self._line = generator, line
        self._draws = Draws(name, is_global, None, [_state(generator)], goes_on=False)
        is_torch = isinstance(generator, torch().Generator)
        self._seed = generator.initial_seed() if is_torch else None
        self._words = None if is_torch else _words_of(generator)

    def note_batch(self) -> None:
        draws, state = self._draws, _state(self.generator)
        if state != draws.states[-1] and len(set(draws.states)) == 1:
            draws.line, draws.goes_on = self._line(), self._follows()
        draws.states.append(state)

    def _follows(self) -> bool:
        if self._words is None:
            return bool(self.generator.initial_seed() == self._seed)
        following, output, count = _words_of(self.generator)(_MATCHED_WORDS), b"", _FIRST_WORDS
        while following not in output and count <= _MOST_WORDS:
            output, count = output[-len(following) :] + self._words(count), 2 * count
        return following in output

    @property
    def draws(self) -> Draws | None:
        return self._draws if len(set(self._draws.states)) > 1 else None
