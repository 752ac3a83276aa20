import random

import pytest

from torchlint import display
from torchlint.results import Measurement, Verdict
from torchlint.verify.diagnose.comparisons import differ
from torchlint.verify.diagnose.verdicts import judge, judge_probe
from torchlint.verify.recording import End, Recording
from torchlint.verify.runtime.collect.loops import Loop
from torchlint.verify.runtime.experiments.sweeps import add_pace
from torchlint.verify.runtime.plan import Kind
from torchlint.verify.runtime.records import Fault, Line, Origin, Pace, Samples, State, Sweep


def around(median, spread=0.0, count=20, seed=0):
    generator = random.Random(seed)
    return [generator.gauss(median, spread) for _ in range(count)]


def made(record, **fields):
    vars(record).update({"state": State.DONE, **fields})
    return record


def verdict(kind, written, corrected, stand_ins=()):
    return judge(Samples(Kind(kind), written, corrected), Recording(stand_ins=list(stand_ins)))


def sweep(kind, *paces, **fields):
    record = made(Sweep(kind), **fields)
    for each in paces:
        add_pace(record, each)
    return record


def steady(workers, ms, is_pinned=False):
    return Pace(workers, is_pinned, [ms] * 9, [ms] * 9, 0.5, 9, 100.0, alone=[ms] * 9)


@pytest.mark.parametrize(
    ("one", "other", "step", "expected"),
    [
        (around(5), around(75), None, True),
        (around(100), around(109), None, False),
        (around(0.02), around(0.08), None, False),
        (around(0.02), around(0.08), 2.0, True),
        (around(10, 3), around(11.5, 3, seed=1), None, False),
    ],
)
def test_a_difference_must_beat_the_noise_a_tenth_and_a_floor(one, other, step, expected):
    assert differ(Measurement.of(one), Measurement.of(other), step) is expected


def test_noise_alone_is_rarely_a_difference():
    pairs = ([Measurement.of(around(10, 2, 7, seed=2 * trial + side)) for side in (0, 1)] for trial in range(400))
    assert sum(differ(*pair) for pair in pairs) <= 20


@pytest.mark.parametrize(
    ("median", "spread", "text"),
    [
        (4.912, 0.11, "4.9 ms ±0.1"),
        (75.31, 0.3, "75.3 ms ±0.3"),
        (1234, 56, "1.2 s ±0.06"),
        (0.0996, 0.02, "0.10 ms ±0.02"),
    ],
)
def test_only_significant_digits_are_shown(median, spread, text):
    measurement = Measurement(median, spread, 20)
    assert f"{measurement.value_text} {measurement.spread_text}" == text


def test_a_slower_fix_is_said_to_be():
    assert verdict("expression", around(1), around(2)).verdict.value == "fix-is-slower"


def test_a_stand_in_can_confirm_but_not_clear():
    assert verdict("interval", around(1), around(9), ["a tensor"]).verdict.value == "confirmed"
    assert verdict("interval", around(1), around(1), ["a tensor"]).verdict.value == "not-verified"


def test_cold_samples_are_dropped_or_else_admitted():
    assert verdict("interval", [300, 1], [300, 9]).corrected.median == 9
    assert "one cold sample" in verdict("interval", [300], [301]).notes[0]


def test_a_loop_over_sizes_is_confirmed_on_the_calls_that_are_wrong():
    result = verdict("interval", [90, 50, 50, 52, 60, 110], [90, 50, 51, 53, 120, 260])
    assert (result.verdict.value, result.samples, result.corrected.median) == ("confirmed", 2, 190)


@pytest.mark.parametrize(
    ("error", "expected"),
    [("RuntimeError: Cannot re-initialize CUDA in forked subprocess.", "crashes"), ("KeyError: 3", "not-verified")],
)
def test_only_the_predicted_error_is_a_crash(error, expected):
    result = judge(sweep(Kind.COLLATE, Pace(2, False, error=error), steady(2, 3, True)), Recording())
    assert (result.verdict.value, error in result.reason) == (expected, True)


@pytest.mark.parametrize(("pinned_ms", "expected"), [(9.0, [False, True]), (18.0, [True, False])])
def test_the_best_loader_may_be_the_one_as_written(pinned_ms, expected):
    result = judge(sweep(Kind.PINNING, steady(4, 14.0), steady(4, pinned_ms, True)), Recording())
    assert [each.is_best for each in result.trials] == expected
    assert "leaves out your model" in result.notes[0]


def same(**fields):
    """A timer that reads the true time."""
    return made(Samples(Kind.INTERVAL, [7.5] * 9, [7.5] * 9), **{"state": State.ENOUGH, "used_gpu": True, **fields})


@pytest.mark.parametrize(
    ("record", "recording", "caveat"),
    [
        (same(as_written=[900], corrected=[901]), Recording(), "one sample is too few"),
        (same(as_written=[900, 7, 7], corrected=[901, 7, 7]), Recording(), "2 samples are too few"),
        (same(kind=Kind.FIRST_CALL, as_written=[7.5]), Recording(), "one cold sample"),
        (same(), Recording(End.TIMED_OUT, "hit the time limit"), "time limit before the measurement was complete"),
        (same(), Recording(was_gpu_busy=True), "the GPU was busy"),
        (same(kind=Kind.STEP, as_written=[6, 9, 12] * 3), Recording(), "the times vary by more"),
        (same(), Recording(was_cpu_busy=True), "the CPU was busy"),
        (same(kind=Kind.EXPRESSION, corrected=[15] * 9), Recording(was_cpu_busy=True), "the CPU was busy"),
        (same(probe=1), Recording(faults=[Fault("", 1, "")]), "a fault in torchlint"),
    ],
)
def test_weak_evidence_clears_nothing(record, recording, caveat):
    result = judge(record, recording)
    assert (result.verdict, caveat in result.reason, result.as_written is not None) == (
        Verdict.NOT_VERIFIED,
        True,
        True,
    )


@pytest.mark.parametrize(
    ("record", "recording"),
    [
        (same(), Recording(End.FINISHED)),
        (same(state=State.DONE), Recording(End.TIMED_OUT)),
        (same(kind=Kind.EXPRESSION, used_gpu=False), Recording(was_gpu_busy=True)),
    ],
)
def test_good_evidence_clears(record, recording):
    assert judge(record, recording).verdict is Verdict.NO_DIFFERENCE


def test_a_busy_machine_is_named_beside_a_confirmation():
    result = judge(same(corrected=[47] * 9), Recording(was_cpu_busy=True))
    assert (result.verdict, result.notes) == (Verdict.CONFIRMED, ["the CPU was busy with other work"])


@pytest.mark.parametrize(
    ("on_rank_one", "expected"),
    [
        ({}, "no-difference"),
        ({"corrected": [47] * 9}, "confirmed"),
        ({"as_written": [7.5], "corrected": [7.5]}, "not-verified"),
    ],
)
def test_a_finding_is_cleared_only_if_every_rank_clears_it(on_rank_one, expected):
    records = [same(probe=1, ranks=2), same(probe=1, ranks=2, rank=1, **on_rank_one)]
    assert judge_probe(1, Recording(records=records)).result.verdict.value == expected


@pytest.mark.parametrize(("with_workers", "expected"), [(50.0, "confirmed"), (100.0, "not-verified")])
def test_a_sweep_that_was_cut_short_calls_no_count_the_best(with_workers, expected):
    result = judge(sweep(Kind.WORKERS, steady(0, 100.0), steady(2, with_workers), is_timed_out=True), Recording())
    shown = "".join(text for line in display.lines(result) for text, _ in line)
    assert (result.verdict.value, "best" in shown, "at least 2.0" in shown) == (
        expected,
        False,
        expected == "confirmed",
    )


@pytest.mark.parametrize(("is_timed_out", "best"), [(True, []), (False, [2])])
def test_trials_in_the_job_name_a_best_count_only_if_they_ended(is_timed_out, best):
    record = sweep(Kind.WORKERS, steady(0, 100.0), steady(2, 50.0), is_in_job=True, is_timed_out=is_timed_out)
    result = judge(record, Recording())
    assert (result.verdict, [each.workers for each in result.trials if each.is_best]) == (Verdict.CONFIRMED, best)


@pytest.mark.parametrize("steps", [[50.0] * 9, [20.0, 80.0, 140.0] * 3], ids=["plain", "noisy"])
@pytest.mark.parametrize(("idle_share", "is_cleared"), [(0.02, True), (0.5, False)])
def test_a_gain_of_the_loader_alone_is_none_where_the_loop_does_not_wait(steps, idle_share, is_cleared):
    origin = Origin("loader", Line("a.py", 1), "DataLoader", None)
    alone = sweep(Kind.WORKERS, steady(0, 100.0), Pace(2, False, steps), probe=1)
    loop = Loop(origin, 9, Pace(0, False, [200.0] * 3, idle_share=idle_share))
    records = [alone, loop, sweep(Kind.WORKERS, probe=1, origin=origin, is_in_job=True)]
    assert judge_probe(1, Recording(records=records)).result.clears_finding is is_cleared
