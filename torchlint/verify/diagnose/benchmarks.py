"""Timers that wait as they should, but hold a first call, miss another stream, or read the gaps between launches."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from statistics import median_low

from torchlint.observations import ColdStart, LaunchGaps, OtherStream, WrongFigure
from torchlint.results import Measurement, Verdict, Verification, Wording
from torchlint.verify.diagnose.diagnosis import Caveat, Conclusion, Context, Diagnosis, Fine, Observed, name_of
from torchlint.verify.diagnose.verdicts import unjudged
from torchlint.verify.recording import End, Recording
from torchlint.verify.runtime.benchmarks.events import EventTimers
from torchlint.verify.runtime.benchmarks.records import Benchmark, Reading
from torchlint.verify.runtime.benchmarks.rounds import Rounds
from torchlint.verify.runtime.benchmarks.starts import Starts
from torchlint.verify.runtime.collect.timers import Timers
from torchlint.verify.runtime.experiments.expression import NOTICEABLE_MS

_MUCH, _MOSTLY, _FAR = 1.25, 2, 10
_EMPTY_MS = 0.0005

Pairs = list[tuple[Reading, float]]
"""Readings, each with its true figure."""


def diagnose(recording: Recording, context: Context) -> Iterator[Conclusion]:
    for ranks in recording.by_key(Benchmark):
        first = ranks[0]
        start, stop = context.row(first.start), context.row(first.stop)
        if start is None or stop is None:
            continue
        found = next(filter(None, (list(_observed(each, recording, context)) for each in ranks)), [])
        yield from found
        if not found and any(_is_cold(each) for record in ranks for each in record.readings):
            yield Caveat(
                f"a reading of {name_of('timer', stop)} holds a first call, and should be dropped", ("timer", stop)
            )
        if found or not first.uses_events or not any(each.readings for each in ranks):
            continue
        if any(_may_read_gaps(each.readings) for each in ranks):
            name = name_of("timer", stop)
            yield Caveat(
                f"{name} may read launches and not kernels, which the run couldn't tell apart", ("timer", stop)
            )
        else:
            yield Fine(stop, "its events timed the work", start)


def _observed(record: Benchmark, recording: Recording, context: Context) -> Iterator[Observed]:
    """Most of its readings must be wrong, since the first of many may be dropped."""
    start, stop = context.any_row(record.start), context.any_row(record.stop)
    written = [each for each in record.readings if each.is_as_written]
    cold = [(each, each.warm) for each in written if each.warm and _is_cold(each)]
    missed = [(each, each.elsewhere) for each in written if each.elsewhere and _misses(each, each.elsewhere)]
    if 2 * len(missed) > len(written):
        wording = Wording("your timer reads", "the work takes", "longer")
        yield Observed(OtherStream(stop, start, stop), _verification(record, recording, missed, wording))
        return
    goes_on = record.is_followed or not (record.uses_events or recording.end is End.FINISHED)
    if 2 * len(cold) > len(written) and (
        cold[0][0].rounds > 1 or not goes_on
    ):  # one call may be timed to see it compile
        reading = cold[0][0]
        is_a_total = goes_on or (reading.rounds > 1 and not record.uses_events)
        wording = Wording(
            "your timer reads", "once it is warm" if reading.rounds > 1 else "without compiling", "shorter"
        )
        result = replace(_verification(record, recording, cold, wording), is_cut_short=reading.rounds == 1)
        yield Observed(ColdStart(start, start, stop, reading.has_compiled, reading.rounds, is_a_total), result)
    elif gaps := _gaps(record.readings):
        wording = Wording("your timer reads", "the kernels take", "shorter")
        yield Observed(LaunchGaps(stop, start, stop), _verification(record, recording, gaps, wording))


def _is_cold(reading: Reading) -> bool:
    return reading.is_as_written and bool(reading.warm) and reading.ms >= _MUCH * (reading.warm or 0)


def _misses(reading: Reading, work: float) -> bool:
    """Events on a stream that has work of its own may leave out a transfer beside it, on purpose."""
    is_idle = reading.ms <= 1.5 * reading.host + NOTICEABLE_MS / 2
    return work >= reading.ms * (1.5 if is_idle else _FAR) + NOTICEABLE_MS


def _gaps(readings: list[Reading]) -> Pairs:
    """A loop's reading has its own true figure. A single launch has that of the readings beside it."""
    own = [each for each in readings if each.has_only_kernels and each.warm is None]
    written, queued = [each for each in own if each.is_as_written], [each.queued for each in own if each.queued]
    if any(each.queued is not None for each in written):
        pairs = [(each, each.queued or each.ms) for each in written]
    else:
        pairs = [(each, median_low(queued)) for each in written[1:]] if len(queued) > 1 else []
    wrong = [(each, true) for each, true in pairs if each.ms >= _MOSTLY * true and true > _EMPTY_MS * each.rounds]
    return wrong if 2 * len(wrong) > len(pairs) else []


def _may_read_gaps(readings: list[Reading]) -> bool:
    is_untested = all(each.queued is None for each in readings)
    return is_untested and all(each.has_only_kernels and each.ms < _MOSTLY * each.host for each in readings)


def _verification(record: Benchmark, recording: Recording, pairs: Pairs, wording: Wording) -> Verification:
    written, true = zip(*((each.ms / each.rounds, ms / each.rounds) for each, ms in pairs), strict=True)
    rounds = pairs[0][0].rounds
    return replace(
        unjudged(record, recording),
        verdict=Verdict.CONFIRMED,
        wording=wording,
        as_written=Measurement.of(written),
        corrected=Measurement.of(true),
        notes=[f"these are for one of the loop's {rounds:,} rounds"] * (rounds > 1),
    )


def _has_run(recording: Recording) -> bool:
    return bool(recording.of(Benchmark))


DIAGNOSIS = Diagnosis(
    WrongFigure, (Timers, EventTimers), diagnose, "timer", _has_run, needs_gpu=True, helpers=(Rounds, Starts)
)
