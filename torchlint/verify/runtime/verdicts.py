"""From a probe's samples to a verdict."""

from __future__ import annotations

import statistics
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from .errors import PREDICTED_CRASH, UNREADABLE_EVENTS
from .outcome import End, Run
from .phases import NOTICEABLE_IDLING, best_of, overall_ms, steps_as_written
from .plan import DONE, Record
from .stats import Measurement, differ

CONFIRMED, NO_DIFFERENCE, CRASHES = "confirmed", "no-difference", "crashes"
FIX_IS_SLOWER, NOT_VERIFIED = "fix-is-slower", "not-verified"

FEWEST_TO_CLEAR = 3
"""Warm samples."""
_CLEARLY_LONGER = 1.2
_READINGS = ("inherited", "drift", "first-call")
"""These compare two readings of a timer, so the corrected one can't be the slower code."""
_FORKED = "these workers were forked; yours start anew, so they need a main guard and a picklable dataset"
_NOISY = "a gain showed, but the times vary by more than that; run it again, on an idle machine"
_LABELS = {
    "interval": ("your timer reads", "the work takes"),
    "inherited": ("your timer reads", "its own work takes"),
    "workers": ("a batch as written", "a batch at best"),
    "collate": ("a batch as written", "collated on the CPU"),
    "host": ("a batch as written", "loaded on the CPU"),
    "pinning": ("a batch as written", "pinned"),
    "drift": ("your timer reads", "started each time"),
    "first-call": ("the first call", "the later calls"),
    "events": ("your timer reads", "after a wait"),
    "elements": ("one by one", "downloaded once"),
    "step": ("a step as written", "corrected"),
}


@dataclass(frozen=True)
class Trial:
    """A loader under one setting."""

    workers: int
    is_pinned: bool
    first_batch_ms: float | None
    steady: Measurement | None
    overall: Measurement | None
    """For each batch, with the start-up shared out over an epoch."""
    error: str | None = None
    is_best: bool = False
    step: Measurement | None = None
    """The job's, with this setting."""


@dataclass(frozen=True)
class Steps:
    """The job's own loop over a loader."""

    as_written: Measurement
    corrected: Measurement
    count: int
    idle_share: float | None
    """How much of a step as written the GPU, or without one the loop, spends waiting for the batch."""


@dataclass(frozen=True)
class Verification:
    verdict: str
    reason: str | None = None
    """With a line for each attempt, and one for the next step."""
    reached_by: str | None = None
    kind: str = ""
    as_written: Measurement | None = None
    corrected: Measurement | None = None
    device: str | None = None
    torch_version: str | None = None
    stand_ins: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    series: list[float] = field(default_factory=list)
    """What a timer reads, call by call, when nothing is added."""
    trials: list[Trial] = field(default_factory=list)
    checked: int = 0
    """For a probe of values: how many it compared. `reason` then says what it found."""
    is_cut_short: bool = False
    """For a sweep: an untried setting may be better, so the gain is a lower bound and none is the best."""
    workers: int | None = None
    """For a sweep: the fewest that are as good as any that were tried."""
    steps: Steps | None = None

    @property
    def headline(self) -> tuple[Measurement | None, Measurement | None]:
        """The job's gain, where it is known."""
        return (self.steps.as_written, self.steps.corrected) if self.steps else (self.as_written, self.corrected)

    @property
    def labels(self) -> tuple[str, str]:
        if self.steps:
            return "as written", f"with {self.workers} worker{'s' * (self.workers != 1)}"
        if self.is_cut_short and self.kind == "workers":
            return "a batch as written", "with workers"
        return _LABELS.get(self.kind, ("as written", "corrected"))

    @property
    def clears_finding(self) -> bool:
        return self.verdict in (NO_DIFFERENCE, FIX_IS_SLOWER)

    @property
    def samples(self) -> int:
        return min((each.count for each in self.headline if each), default=self.checked)

    @property
    def ratio(self) -> float | None:
        written, corrected = self.headline
        if written is None or corrected is None:
            return None
        low, high = sorted((written.median, corrected.median))
        return high / low if low > 0 else None

    @property
    def reason_on_one_line(self) -> str | None:
        return self.reason and self.reason.replace("\n", "; ")

    @property
    def brief(self) -> str:
        written, corrected = self.headline
        if self.verdict == NOT_VERIFIED or written is None or corrected is None:
            return f"{self.verdict}: {self.reason_on_one_line}"
        return f"{self.verdict}: {written.value_text} against {corrected.value_text}"

    def as_dict(self) -> dict[str, Any]:
        def rounded(value: float | None) -> float | None:
            return None if value is None else float(f"{value:.4g}")

        return {
            "verdict": self.verdict,
            "reached_by": self.reached_by,
            "as_written_ms": self.as_written and rounded(self.as_written.median),
            "corrected_ms": self.corrected and rounded(self.corrected.median),
            "samples": self.samples,
            "device": self.device,
            "stand_ins": self.stand_ins,
            "reason": self.reason_on_one_line,
            "as_written_spread_ms": self.as_written and rounded(self.as_written.spread),
            "corrected_spread_ms": self.corrected and rounded(self.corrected.spread),
            "step_as_written_ms": self.steps and rounded(self.steps.as_written.median),
            "step_corrected_ms": self.steps and rounded(self.steps.corrected.median),
            "workers": self.workers,
            "torch": self.torch_version,
            "notes": self.notes,
            "series_ms": [rounded(each) for each in self.series],
            "loaders": [
                {
                    "workers": each.workers,
                    "pin_memory": each.is_pinned,
                    "first_batch_ms": rounded(each.first_batch_ms),
                    "steady_ms": each.steady and rounded(each.steady.median),
                    "step_ms": each.step and rounded(each.step.median),
                    "error": each.error,
                    "best": each.is_best,
                }
                for each in self.trials
            ],
        }


def judge(record: Record, reached_by: str, run: Run) -> Verification | None:
    """None if the probe has nothing to go on."""
    found = Verification(
        NOT_VERIFIED,
        record.get("problem"),
        reached_by,
        record["kind"],
        device=record.get("device"),
        torch_version=record.get("torch"),
        stand_ins=run.stand_ins,
        series=record.get("series", []),
    )
    if found.reason:
        return found
    loop = record if found.kind == "loop" else record.get("loop", {})
    if len(loop.get("phases", ())) > 1:
        record, found = {**loop, "trials": record.get("trials", [])}, replace(found, kind="workers")
        judged: Verification | None = _judge_loop(found, record)
    elif "obstacle" in loop:
        return replace(found, reason=loop["obstacle"])
    elif "checked" in record:
        judged = _judge_values(found, record)
    elif found.kind == "events":
        judged = _judge_events(found, record)
    else:
        judged = _judge_loader(found, record) if "trials" in record else _judge_pair(found, record)
    if judged is None:
        return replace(found, reason=record["obstacle"]) if "obstacle" in record else None
    judged = replace(judged, notes=[*judged.notes, *_remarks(judged, record, run)])
    doubt = next(_doubts(judged, record, run), None) if judged.clears_finding else None
    return replace(judged, verdict=NOT_VERIFIED, reason=f"no gain showed, but {doubt}") if doubt else judged


def _busy(result: Verification, record: Record, run: Run) -> list[str]:
    """Other work changes times, and not values."""
    relevant = (each for each in run.busy if each == "CPU" or record.get("used_gpu"))
    return [f"the {each} was busy with other work" for each in relevant] if result.headline[1] else []


def _remarks(result: Verification, record: Record, run: Run) -> Iterator[str]:
    yield from record.get("notes", ())
    if record.get("is_shared"):
        yield "other threads run this code too, and may add to the figures"
    if result.kind != "drift" and any(each and each.is_noisy for each in result.headline):
        yield "the samples are noisy"
    yield from _busy(result, record, run)


def _doubts(result: Verification, record: Record, run: Run) -> Iterator[str]:
    """Why this is too little evidence to clear a finding, which would turn a failing run green."""
    more_time = "raise `--verify-timeout`"
    if run.stand_ins:
        yield "stand-ins can't clear a finding; supply real inputs with `# torchlint: given`"
    if result.is_cut_short:
        yield f"the sweep ran out of time; {more_time}"
    is_complete = record.get("state") == DONE or record.get("is_complete")
    if run.end in (End.TIMED_OUT, End.INTERRUPTED, End.OUT_OF_SPACE) and not is_complete:
        yield f"the run {run.ending} before the measurement was complete"
    if result.kind == "first-call":
        yield "a first call gives only one cold sample, which can't clear a finding"
    if result.headline[1] and result.samples < FEWEST_TO_CLEAR:
        count = "one sample is" if result.samples == 1 else f"{result.samples} samples are"
        yield f"{count} too few to clear a finding; {more_time if result.trials else 'let the code run more often'}"
    yield from (f"{each}; run it again on an idle machine" for each in _busy(result, record, run))


def _judge_events(found: Verification, record: Record) -> Verification | None:
    """A read that raises nothing gives the right time, so there are no two times to compare."""
    if "corrected" not in record:
        return None
    if "negative" in record:
        reason = f"it reads {record['negative']:.3g} ms, a negative time"
        return replace(found, verdict=CONFIRMED, reason=reason, checked=len(record["corrected"]))
    if "error" not in record:
        count = len(record["corrected"])
        reason = f"0 of {count} reads came before the GPU had finished, which doesn't rule a race out"
        return replace(found, reason=reason, checked=count)
    verdict = CRASHES if UNREADABLE_EVENTS.search(record["error"]) else NOT_VERIFIED
    return replace(found, verdict=verdict, reason=record["error"], corrected=Measurement.of(_warm(record["corrected"])))


def _judge_values(found: Verification, record: Record) -> Verification:
    found = replace(found, reason=record["outcome"], checked=record["checked"])
    if not record["wrong"] and record["is_race"]:
        return replace(found, reason=f"{found.reason}, which doesn't rule a race out")
    return replace(found, verdict=CONFIRMED if record["wrong"] else NO_DIFFERENCE)


def _compared(found: Verification, written: Measurement, corrected: Measurement, step_ms: float | None) -> Verification:
    if not differ(written, corrected, step_ms):
        medians = replace(written, spread=0), replace(corrected, spread=0)
        if corrected.median < written.median and differ(*medians, step_ms):
            return replace(found, verdict=NOT_VERIFIED, reason=_NOISY, as_written=written, corrected=corrected)
        verdict = NO_DIFFERENCE
    elif found.kind in _READINGS:
        verdict = CONFIRMED if corrected.median < written.median else NO_DIFFERENCE
    else:
        verdict = CONFIRMED if corrected.median < written.median else FIX_IS_SLOWER
    return replace(found, verdict=verdict, as_written=written, corrected=corrected)


def _judge_pair(found: Verification, record: Record) -> Verification | None:
    written, corrected = record.get("as_written"), record.get("corrected")
    if not written or not corrected:
        return None
    if not record.get("is_warm"):
        written, corrected = _warm(written), _warm(corrected)
        if len(record["corrected"]) == 1:
            found = replace(found, notes=["only one cold sample exists, since the code ran once"])
    if found.kind == "drift":  # a growing series has no noise to speak of, only its growth
        total, true = (Measurement(statistics.mean(side), 0, len(side)) for side in (written, corrected))
        verdict = CONFIRMED if differ(total, true) else NO_DIFFERENCE
        return replace(found, verdict=verdict, as_written=Measurement.of(written), corrected=Measurement.of(corrected))
    if found.kind == "interval":
        return _judge_timer(found, written, corrected)
    steps = record.get("steps")
    return _compared(found, Measurement.of(written), Measurement.of(corrected), steps and statistics.median(steps))


def _judge_timer(found: Verification, readings: list[float], durations: list[float]) -> Verification:
    """Each reading is paired with its own true duration, so only the gaps between the two have noise."""
    pairs = list(zip(readings, durations))
    reading, gap = Measurement.of(readings), Measurement.of([duration - read for read, duration in pairs])
    is_wrong = differ(replace(reading, spread=0), replace(gap, median=reading.median + gap.median))
    wrong = [(read, true) for read, true in pairs if differ(Measurement.of([read]), Measurement.of([true]))]
    # In a loop over sizes or models, the small ones may hide the large ones from a median.
    if not is_wrong and len(wrong) >= max(2, len(pairs) / 3) and sum(durations) >= sum(readings) * _CLEARLY_LONGER:
        note = f"the work varies; these are the {len(wrong)} of {len(pairs)} calls whose reading is wrong"
        found, pairs, is_wrong = replace(found, notes=[note]), wrong, True
    written, corrected = (Measurement.of(side) for side in zip(*pairs))
    return replace(found, verdict=CONFIRMED if is_wrong else NO_DIFFERENCE, as_written=written, corrected=corrected)


def _warm(samples: list[float]) -> list[float]:
    return samples[2:] if len(samples) >= 7 else samples[1:] or samples


def _trial(record: Record) -> Trial:
    steady = Measurement.of(record["steady"]) if record.get("steady") else None
    overall = steady and replace(steady, median=steady.median + record["start_up_share"])
    return Trial(record["workers"], record["pinned"], record.get("first"), steady, overall, record.get("error"))


def _judge_loader(found: Verification, record: Record) -> Verification | None:
    if len(record["trials"]) < 2:
        return None
    written, *others = map(_trial, record["trials"])
    timed = [(each.overall.median, each) for each in others if each.overall and not each.error]
    if not timed:
        return replace(found, reason=f"the corrected loader fails: {others[0].error}")
    # Fewer workers are as good when they come within a twentieth.
    fastest = min(median for median, _ in timed)
    best = next(each for median, each in timed if median <= fastest * 1.05)
    assert best.overall is not None
    is_best_as_written = written.overall is not None and written.overall.median <= best.overall.median
    untried = record.get("planned", 0) - len(record["trials"])
    winner = None if untried > 0 else written if is_best_as_written else best
    trials = [replace(each, is_best=each is winner) for each in (written, *others)]
    idle = (steps_as_written(record.get("loop", {})) or {}).get("idle_share")
    bound = "less, or nothing if its GPU is busy meanwhile" if idle is None else f"at most the {idle:.0%} that it waits"
    notes = [f"this is the loader alone; the job gains {bound}"] * (found.kind == "workers")
    notes += [_FORKED] * bool(record.get("is_forked_instead") and any(each.workers for each in others))
    if untried > 0:
        notes.append(f"the sweep ran out of time with {untried} of its settings untried; raise `--verify-timeout`")
    if found.kind == "pinning":
        notes.append("this leaves out your model, whose work a pinned upload can overlap")
    found = replace(found, trials=trials, corrected=best.overall, notes=notes, is_cut_short=untried > 0)
    found = replace(found, workers=best.workers if found.kind == "workers" else None)
    if written.overall is not None and not written.error:
        found = _compared(found, written.overall, best.overall, None)
        is_hidden = found.verdict == CONFIRMED and idle is not None and idle < NOTICEABLE_IDLING
        return replace(found, verdict=NO_DIFFERENCE) if is_hidden else found
    if PREDICTED_CRASH.search(written.error or ""):
        return replace(found, verdict=CRASHES, reason=written.error)
    return replace(found, reason=f"as written, the loader fails in another way: {written.error}")


def _judge_loop(found: Verification, record: Record) -> Verification:
    written, *others = phases = record["phases"]
    best = best_of(others)
    is_cut_short = record.get("is_cut_short", True)
    swept = {each["workers"]: each.get("steady") for each in record["trials"]}
    before, after = (Measurement.of(each["steps"]) for each in (written, best))
    overall = (replace(step, median=overall_ms(each)) for step, each in ((before, written), (after, best)))
    found = _compared(found, next(overall), next(overall), None)
    winner = None if is_cut_short else best if overall_ms(best) < overall_ms(written) else written

    def alone(phase: Record) -> Measurement | None:
        samples = swept.get(phase["workers"]) or phase.get("alone")
        return Measurement.of(samples) if samples else None

    trials = [
        Trial(each["workers"], record["pinned"], each["first"], alone(each), None, None, each is winner, step)
        for each in sorted(phases, key=lambda each: each["workers"])
        for step in [Measurement.of(each["steps"])]
    ]
    idle = written["idle_share"] if record["is_in_main_thread"] else None
    notes = [record["obstacle"]] if "obstacle" in record else []
    notes += [_FORKED] * record["is_forked_instead"]
    if record.get("is_cut_short"):
        notes.append("the sweep ran out of time; raise `--verify-timeout`")
    elif is_cut_short:
        notes.append("the loop ended before every promising count was tried")
    if best["start_up_share"] > after.median / 10:
        notes.append("starting the workers takes a tenth of an epoch or more; `persistent_workers=True` keeps them")
    return replace(
        found,
        as_written=alone(written),
        corrected=alone(best),
        trials=trials,
        notes=notes,
        is_cut_short=is_cut_short,
        workers=best["workers"],
        steps=Steps(before, after, sum(each["count"] for each in phases), idle),
    )
