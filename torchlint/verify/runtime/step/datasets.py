"""Which of a dataset's lines take the time."""

from __future__ import annotations

import contextlib
import sys
from collections import defaultdict
from itertools import islice
from types import FrameType
from typing import Any

from ..collect.batches import is_stream
from ..device import now_ms
from ..experiments.variants import keeping_random_states, resumed, variant_of
from ..plan import Plan
from ..sites import Sites
from ..spans.places import Places
from ..spans.tracing import Meter, Tracer
from .ledger import SampleCost

_TRACED_SAMPLES = 16
_TIMEOUT_SECONDS = 30


def sample_costs(loader: Any, plan: Plan) -> list[SampleCost]:
    """In a worker of its own, so that a file which the dataset opens isn't inherited by the job's later workers."""
    variant = variant_of(loader, 1, False)
    vars(variant).update(collate_fn=_Timing(loader.collate_fn, plan), timeout=_TIMEOUT_SECONDS)
    # It fails for a dataset that needs the GPU. The loader's own line is then named.
    with contextlib.suppress(Exception), keeping_random_states():
        if not is_stream(loader) and loader.batch_sampler is not None:
            vars(variant)["batch_sampler"] = [list(each)[:_TRACED_SAMPLES] for each in islice(loader.batch_sampler, 2)]
        costs = list(islice(resumed(variant, 0), 2))[1]
        scale = 1 if is_stream(loader) else max(1, (loader.batch_size or 1) / _TRACED_SAMPLES)
        return [SampleCost(each.place, each.ms * scale) for each in costs]
    return []


class _Timing(Meter):
    """Stands for the collate function. The first batch warms up, and the second is its own lines' times."""

    def __init__(self, collate: Any, plan: Plan) -> None:
        self._collate, self._plan = collate, plan
        self._tracer: Tracer | None = None
        self._times: dict[int, float] = defaultdict(float)
        self._span: int | None = None

    def __call__(self, samples: Any) -> list[SampleCost]:
        try:
            self._collate(samples)
        finally:
            if tracer := self._tracer:
                tracer.end()
        if tracer:
            costs = (SampleCost(tracer.spans[span].place, ms) for span, ms in self._times.items())
            return [each for each in costs if each.place.lines]
        self._tracer = Tracer(Places(Sites(self._plan)))
        self._tracer.until = sys._getframe(1).f_code
        self._tracer.begin(self, None)
        return []

    def start(self, span: int, frame: FrameType) -> None:
        self._span, self._began = span, now_ms()

    def stop(self) -> None:
        if self._span is not None:
            self._times[self._span] += now_ms() - self._began
        self._span = None
