"""Which setting of a loader to try next, which was the best, and timing one in an empty loop."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from statistics import median
from typing import Any

from ..collect.marks import Mark
from ..collect.steps import NOTICEABLE_IDLING, StepMeter
from ..device import now_ms
from ..errors import describe
from ..job import Job, Recorder
from ..records import Outlook, Pace, State, Sweep
from .variants import keeping_random_states, must_fork

_COUNTS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32)
_MOST_TRIALS = 5
_AS_GOOD = 1.05
_ALONE_MS = 500
_SWEEP_MS, _WAITED_FOR_MS = 60_000, 20_000

Consumer = Callable[[Any], None]


def most_workers(job: Job) -> int:
    return max(2, min(int(job.neighbours.cores() + 0.01), _COUNTS[-1]))


def add_pace(sweep: Sweep, pace: Pace) -> None:
    """The best has the fewest workers among those that are as good as any."""
    sweep.paces.append(pace)
    timed = {at: each for at, each in enumerate(sweep.paces) if at and each.steps}
    good = [at for at in timed if timed[at].overall <= _AS_GOOD * min(each.overall for each in timed.values())]
    sweep.best = min(good, key=lambda at: timed[at].workers, default=None)


def next_count(sweep: Sweep, most: int) -> int | None:
    """First as many as should be plenty; then more while the GPU still idles; then the fewest that may do as well."""
    written, *trials = sweep.paces
    tried = {each.workers for each in trials}
    counts = [each for each in (*_COUNTS, most) if written.workers < each <= most and each not in tried]
    if not counts or len(trials) >= _MOST_TRIALS or any(each.error for each in sweep.paces):
        return None
    step, wait = median(written.steps), median(written.waits)
    load = step * written.workers or wait  # what one batch takes one process
    if sweep.best is None:
        plenty = 1.5 * load / max(step - wait, step / most)
        return next((each for each in counts if each >= plenty), counts[-1])
    best = sweep.paces[sweep.best]
    if best.workers == max(tried) and best.idle_share > NOTICEABLE_IDLING and counts[-1] > best.workers:
        return next((each for each in counts if each >= 1.5 * best.workers), counts[-1])
    too_few = max((each for each in tried if each < best.workers), default=0)
    possible = (each for each in counts if load / each <= median(best.steps) * _AS_GOOD)
    return next((each for each in possible if too_few < each < best.workers), None)


def stand_in_loop(outlook: Outlook) -> Consumer:
    """Takes as long over a batch as the job would, whose host may be one step ahead of its GPU."""
    busy_until = 0.0

    def consume(batch: Any) -> None:
        nonlocal busy_until
        ahead = max(0.0, busy_until - now_ms())
        busy_until = now_ms() + ahead + outlook.step
        time.sleep(max(outlook.host, ahead) / 1000)

    return consume


def sweep_alone(recorder: Recorder[Sweep], variants: Iterator[Any], consume: Consumer = lambda batch: None) -> None:
    """Time each, the first being the loader as written, for as long as one probe's share of the time lasts."""
    recorder.job.scheduler.disturb()
    longest = _SWEEP_MS if recorder.job.neighbours.are_all_here() else _WAITED_FOR_MS
    sweep, last_ms, deadline = recorder.record, 0.0, now_ms() + min(longest, recorder.job.share_ms())
    sweep.paces = []
    for variant in variants:
        began = now_ms()
        sweep.is_timed_out = len(sweep.paces) > 1 and began + last_ms > deadline
        if sweep.is_timed_out:
            break
        sweep.is_forked_instead |= not sweep.paces and must_fork(variant)
        add_pace(sweep, time_alone(variant, (deadline - began) / _MOST_TRIALS, consume))
        last_ms = now_ms() - began
        recorder.save(State.MEASURING)


def time_alone(loader: Any, budget_ms: float, consume: Consumer = lambda batch: None) -> Pace:
    """One round is taken whatever the budget."""
    deadline = now_ms() + budget_ms
    meter = StepMeter(loader, lambda: Mark(now_ms()), _ALONE_MS, warm_up=1)

    def is_over() -> bool:
        meter.ask()
        return meter.is_complete or (meter.rounds > 0 and now_ms() > deadline)

    try:
        with keeping_random_states():
            while not _run_epoch(loader, meter, consume, is_over):
                pass
    except Exception as error:
        return Pace(int(loader.num_workers), bool(loader.pin_memory), error=describe(error))
    pace = meter.pace()
    pace.alone = pace.steps
    return pace


def _run_epoch(loader: Any, meter: StepMeter, consume: Consumer, is_over: Callable[[], bool]) -> bool:
    meter.begin()
    batches, is_empty = iter(loader), True
    try:
        for batch in batches:
            meter.receive()
            consume(batch)
            is_empty = False
            if is_over():
                return True
    finally:
        # Left to the garbage collector, a failed iterator's workers would hold up a later trial for seconds.
        getattr(batches, "_shutdown_workers", lambda: None)()
    if is_empty:
        raise ValueError("the loader gives no batches")
    meter.end()
    return False
