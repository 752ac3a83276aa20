import random

import pytest

from torchlint.verify.runtime import display
from torchlint.verify.runtime.outcome import End, Run
from torchlint.verify.runtime.stats import Measurement, differ
from torchlint.verify.runtime.verdicts import judge


def around(median, spread=0.0, count=20, seed=0):
    generator = random.Random(seed)
    return [generator.gauss(median, spread) for _ in range(count)]


def verdict(kind, written, corrected, stand_ins=()):
    return judge(
        {"kind": kind, "as_written": written, "corrected": corrected}, "snippet", Run(stand_ins=list(stand_ins))
    )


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
    assert verdict("expression", around(1), around(2)).verdict == "fix-is-slower"


def test_a_stand_in_can_confirm_but_not_clear():
    assert verdict("interval", around(1), around(9), ["a tensor"]).verdict == "confirmed"
    assert verdict("interval", around(1), around(1), ["a tensor"]).verdict == "not-verified"


def test_cold_samples_are_dropped_or_else_admitted():
    assert verdict("interval", [300, 1], [300, 9]).corrected.median == 9
    assert "one cold sample" in verdict("interval", [300], [301]).notes[0]


def test_a_loop_over_sizes_is_confirmed_on_the_calls_that_are_wrong():
    result = verdict("interval", [90, 50, 50, 52, 60, 110], [90, 50, 51, 53, 120, 260])
    assert (result.verdict, result.samples, result.corrected.median) == ("confirmed", 2, 190)


@pytest.mark.parametrize(
    ("error", "expected"),
    [("RuntimeError: Cannot re-initialize CUDA in forked subprocess.", "crashes"), ("KeyError: 3", "not-verified")],
)
def test_only_the_predicted_error_is_a_crash(error, expected):
    corrected = {"workers": 2, "pinned": True, "first": 9, "steady": around(3), "start_up_share": 0}
    result = judge(
        {"kind": "collate", "trials": [{"workers": 2, "pinned": False, "error": error}, corrected]}, "snippet", Run()
    )
    assert (result.verdict, error in result.reason) == (expected, True)


@pytest.mark.parametrize(("pinned_ms", "expected"), [(9.0, [False, True]), (18.0, [True, False])])
def test_the_best_loader_may_be_the_one_as_written(pinned_ms, expected):
    trials = [
        {"workers": 4, "pinned": is_pinned, "first": 100.0, "steady": [ms] * 9, "start_up_share": 0}
        for is_pinned, ms in ((False, 14.0), (True, pinned_ms))
    ]
    result = judge({"kind": "pinning", "trials": trials}, "snippet", Run())
    assert [each.is_best for each in result.trials] == expected
    assert "leaves out your model" in result.notes[0]


SAME = {"kind": "interval", "state": "enough", "used_gpu": True, "as_written": [7.5] * 9, "corrected": [7.5] * 9}


@pytest.mark.parametrize(
    ("record", "run", "doubt"),
    [
        ({"as_written": [900], "corrected": [901]}, Run(), "one sample is too few"),
        ({"as_written": [900, 7, 7], "corrected": [901, 7, 7]}, Run(), "2 samples are too few"),
        ({"kind": "first-call", "as_written": [7.5], "is_warm": True}, Run(), "one cold sample"),
        ({}, Run(End.TIMED_OUT, "hit the time limit"), "hit the time limit before the measurement was complete"),
        ({}, Run(busy=["GPU"]), "the GPU was busy"),
        ({"kind": "step", "as_written": [6, 9, 12] * 3, "is_warm": True}, Run(), "the times vary by more"),
        ({}, Run(busy=["CPU"]), "the CPU was busy"),
        ({"kind": "expression", "corrected": [15] * 9}, Run(busy=["CPU"]), "the CPU was busy"),
    ],
)
def test_weak_evidence_clears_nothing(record, run, doubt):
    result = judge({**SAME, **record}, "command", run)
    assert (result.verdict, doubt in result.reason, result.as_written is not None) == ("not-verified", True, True)


@pytest.mark.parametrize(
    ("record", "run"),
    [
        ({}, Run(End.FINISHED)),
        ({"state": "done"}, Run(End.TIMED_OUT)),
        ({"kind": "expression", "used_gpu": False}, Run(busy=["GPU"])),
    ],
)
def test_good_evidence_clears(record, run):
    assert judge({**SAME, **record}, "command", run).verdict == "no-difference"


def test_a_busy_machine_is_named_beside_a_confirmation():
    result = judge({**SAME, "corrected": [47] * 9}, "command", Run(busy=["CPU"]))
    assert (result.verdict, result.notes) == ("confirmed", ["the CPU was busy with other work"])


@pytest.mark.parametrize(("with_workers", "expected"), [(50.0, "confirmed"), (100.0, "not-verified")])
def test_a_sweep_that_was_cut_short_calls_no_count_the_best(with_workers, expected):
    trials = [
        {"workers": workers, "pinned": False, "first": 100.0, "steady": [ms] * 9, "start_up_share": 0}
        for workers, ms in ((0, 100.0), (2, with_workers))
    ]
    result = judge({"kind": "workers", "trials": trials, "planned": 5}, "command", Run())
    shown = "".join(text for line in display.lines(result) for text, _ in line)
    assert (result.verdict, "best" in shown, "at least 2.0" in shown) == (expected, False, expected == "confirmed")


@pytest.mark.parametrize(("is_cut_short", "best"), [(True, []), (False, [2])])
def test_trials_in_the_job_name_a_best_count_only_if_they_ended(is_cut_short, best):
    phases = [
        {"workers": workers, "steps": [ms] * 9, "count": 9, "first": 100.0, "idle_share": 0.5, "start_up_share": 0}
        for workers, ms in ((0, 100.0), (2, 50.0))
    ]
    loop = {"kind": "loop", "phases": phases, "pinned": False, "is_in_main_thread": True, "is_forked_instead": False}
    result = judge({**loop, "is_cut_short": is_cut_short}, "command", Run())
    assert (result.verdict, [each.workers for each in result.trials if each.is_best]) == ("confirmed", best)
