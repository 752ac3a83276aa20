"""Whether two sets of times differ, and the verdicts on experiments that took such sets."""

from __future__ import annotations

import math
import statistics
from dataclasses import replace

from torchlint.results import Measurement, Verdict, Verification
from torchlint.verify.runtime.errors import UNREADABLE_EVENTS
from torchlint.verify.runtime.experiments.expression import NOTICEABLE_MS
from torchlint.verify.runtime.plan import Kind
from torchlint.verify.runtime.records import LEAST_RATIO, EventReads, Samples

CLEARLY_LONGER = 1.2
_LEAST_SHARE_OF_STEP = 0.01
_STANDARD_ERROR = 1.86  # of a median, in half inter-quartile ranges, for one sample
NOISY = "a gain showed, but the times vary by more than that; run it again, on an idle machine"


def differ(one: Measurement, other: Measurement, step_ms: float | None = None) -> bool:
    """By more than the noise, by a tenth, and by enough to notice: 0.1 ms, or 1% of the enclosing step."""
    low, high = sorted((one.median, other.median))
    error = _STANDARD_ERROR * math.hypot(*(each.spread / math.sqrt(each.count) for each in (one, other)))
    noise = max(one.spread + other.spread, 3 * error)
    least = min(NOTICEABLE_MS, step_ms * _LEAST_SHARE_OF_STEP) if step_ms else NOTICEABLE_MS
    return high - low > noise and high >= low * LEAST_RATIO and high - low >= least


def compared(
    found: Verification, written: Measurement, corrected: Measurement, step_ms: float | None = None
) -> Verification:
    found, is_gain = replace(found, as_written=written, corrected=corrected), corrected.median < written.median
    if differ(written, corrected, step_ms):
        return replace(found, verdict=Verdict.CONFIRMED if is_gain else Verdict.FIX_IS_SLOWER)
    if is_gain and differ(replace(written, spread=0), replace(corrected, spread=0), step_ms):
        return replace(found, verdict=Verdict.NOT_VERIFIED, reason=NOISY)
    return replace(found, verdict=Verdict.NO_DIFFERENCE)


def judge_samples(found: Verification, record: Samples) -> Verification | None:
    kind, written, corrected = record.kind, record.as_written, record.corrected
    found = replace(found, series=written if kind is Kind.DRIFT else record.series)
    if kind is Kind.INHERITED:  # its untouched readings, against those that follow a wait
        written, corrected = record.series, record.as_written
    if not written or not corrected:
        return None
    if kind in (Kind.INTERVAL, Kind.INHERITED, Kind.DRIFT):
        if len(corrected) == 1:
            found = replace(found, notes=["only one cold sample exists, since the code ran once"])
        written, corrected = _warm(written), _warm(corrected)
    if kind is Kind.STREAMS:
        return _judge_timer(found, _warm(written), _warm(corrected))
    if kind is Kind.INTERVAL:
        return _judge_timer(replace(found, is_true_duration=True), written, corrected)
    if kind is Kind.DRIFT:  # a growing series has no noise to speak of, only its growth
        total, true = (Measurement(statistics.mean(side), 0, len(side)) for side in (written, corrected))
        verdict = Verdict.CONFIRMED if differ(total, true) else Verdict.NO_DIFFERENCE
        return replace(found, verdict=verdict, as_written=Measurement.of(written), corrected=Measurement.of(corrected))
    if kind is Kind.ELEMENTS:
        found = replace(found, notes=[f"this reads one element for each of the tensor's first {record.rows:,} rows"])
    step_ms = statistics.median(record.steps) if record.steps else None
    found = compared(found, Measurement.of(written), Measurement.of(corrected), step_ms)
    # Two readings of a timer are no two versions of the code, so neither is the slower one.
    is_moot = found.verdict is Verdict.FIX_IS_SLOWER and kind in (Kind.INHERITED, Kind.FIRST_CALL)
    return replace(found, verdict=Verdict.NO_DIFFERENCE) if is_moot else found


def _judge_timer(found: Verification, readings: list[float], durations: list[float]) -> Verification:
    """Each reading is paired with its own true duration, so only the gaps between the two have noise."""
    pairs = list(zip(readings, durations))
    reading, gap = Measurement.of(readings), Measurement.of([duration - read for read, duration in pairs])
    is_wrong = differ(replace(reading, spread=0), replace(gap, median=reading.median + gap.median))
    wrong = [(read, true) for read, true in pairs if differ(Measurement.of([read]), Measurement.of([true]))]
    # In a loop over sizes or models, the small ones may hide the large ones from a median.
    if not is_wrong and len(wrong) >= max(2, len(pairs) / 3) and sum(durations) >= sum(readings) * CLEARLY_LONGER:
        note = f"the work varies; these are the {len(wrong)} of {len(pairs)} calls whose reading is wrong"
        found, pairs, is_wrong = replace(found, notes=[note]), wrong, True
    written, corrected = (Measurement.of(side) for side in zip(*pairs))
    return replace(
        found, verdict=Verdict.CONFIRMED if is_wrong else Verdict.NO_DIFFERENCE, as_written=written, corrected=corrected
    )


def _warm(samples: list[float]) -> list[float]:
    return samples[2:] if len(samples) >= 7 else samples[1:] or samples


def judge_events(found: Verification, record: EventReads) -> Verification | None:
    """A read that raises nothing gives the right time, so there are no two times to compare."""
    if not (count := len(record.awaited)):
        return None
    if record.negative is not None:
        reason = f"it reads {record.negative:.3g} ms, a negative time"
        return replace(found, verdict=Verdict.CONFIRMED, reason=reason, checked=count)
    if record.error is None:
        reason = f"0 of {count} reads came before the GPU had finished, which doesn't rule a race out"
        return replace(found, reason=reason, checked=count)
    verdict = Verdict.CRASHES if UNREADABLE_EVENTS.search(record.error) else Verdict.NOT_VERIFIED
    return replace(found, verdict=verdict, reason=record.error, corrected=Measurement.of(_warm(record.awaited)))
