"""Timers that stop while the GPU is still at work."""

from __future__ import annotations

from collections.abc import Iterator

from torchlint.observations import EarlyStop, Row
from torchlint.source.file import Location, Position, Span
from torchlint.verify.diagnose.comparisons import CLEARLY_LONGER
from torchlint.verify.diagnose.diagnosis import Conclusion, Context, Diagnosis, Fine, Observed
from torchlint.verify.diagnose.verdicts import least_reassuring
from torchlint.verify.recording import Recording
from torchlint.verify.runtime.collect.timers import Timer, Timers
from torchlint.verify.runtime.plan import Clock


def diagnose(recording: Recording, context: Context) -> Iterator[Conclusion]:
    fine: dict[tuple[int, int], Fine] = {}  # by their reads, so that a helper counts once
    for ranks in recording.by_key(Timer):
        timer, judged = ranks[0], least_reassuring((each for each in ranks if _is_a_duration(each)), recording)
        if judged is None:
            continue
        # Nothing in the code points at such a timer, so the tail of one last launch isn't worth a finding.
        if judged.result.upholds_finding and (judged.result.ratio or 0) >= CLEARLY_LONGER:
            start, stop = (_location(recording.clocks[each], context) for each in (timer.start, timer.stop))
            site = context.row(timer.use) or Row(stop.path, stop.span.start.row)
            yield Observed(EarlyStop(site, start, stop), judged.result)
        else:
            fine[timer.start, timer.stop] = Fine()
    yield from fine.values()


def _is_a_duration(timer: Timer) -> bool:
    """Whether it is no "elapsed so far" log, and no first reading of a meter."""
    return not timer.is_cumulative and not (timer.stops_a_meter and len(timer.corrected) == 1)


def _location(clock: Clock, context: Context) -> Location:
    return Location(context.checked[clock.path], Span(Position(*clock.start), Position(*clock.end)))


def _has_run(recording: Recording) -> bool:
    return any(map(_is_a_duration, recording.of(Timer)))


DIAGNOSIS = Diagnosis(EarlyStop, (Timers,), diagnose, "timer", _has_run, needs_gpu=True)
