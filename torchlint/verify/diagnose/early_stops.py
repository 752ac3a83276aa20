"""Timers that stop while the GPU is still at work."""

from __future__ import annotations

from collections.abc import Iterator

from torchlint.observations import EarlyStop, Row
from torchlint.source.file import Location, Position, Span
from torchlint.verify.diagnose.comparisons import CLEARLY_LONGER
from torchlint.verify.diagnose.diagnosis import Caveat, Conclusion, Context, Diagnosis, Fine, Observed, name_of
from torchlint.verify.diagnose.verdicts import least_reassuring
from torchlint.verify.recording import Recording
from torchlint.verify.runtime.collect.timers import Timer, Timers
from torchlint.verify.runtime.plan import Clock


def diagnose(recording: Recording, context: Context) -> Iterator[Conclusion]:
    for ranks in recording.by_key(Timer):
        timer, durations = ranks[0], [each for each in ranks if _is_a_duration(each)]
        start, stop = (_location(recording.clocks[each], context) for each in (timer.start, timer.stop))
        site, judged = context.row(timer.use) or _row(stop), least_reassuring(durations, recording)
        # Nothing in the code points at such a timer, so the tail of one last launch isn't worth a finding.
        if judged and judged.result.upholds_finding and (judged.result.ratio or 0) >= CLEARLY_LONGER:
            yield Observed(EarlyStop(site, start, stop), judged.result)
        elif judged:
            yield Fine(site, "it read what its work took", context.row(timer.started) or _row(start))
        elif durations and context.flagged.isdisjoint((site, _row(start))):
            yield Caveat(f"{name_of('timer', site)} ran only while something else was measured")


def _is_a_duration(timer: Timer) -> bool:
    """Whether it is no "elapsed so far" log, and no first reading of a meter."""
    return not timer.is_cumulative and not (timer.stops_a_meter and len(timer.corrected) <= 1)


def _location(clock: Clock, context: Context) -> Location:
    return Location(context.checked[clock.path], Span(Position(*clock.start), Position(*clock.end)))


def _row(location: Location) -> Row:
    return Row(location.path, location.span.start.row)


def _has_run(recording: Recording) -> bool:
    return bool(recording.of(Timer))


DIAGNOSIS = Diagnosis(EarlyStop, (Timers,), diagnose, "timer", _has_run, needs_gpu=True)
