"""The step's account, made of recordings from a real GPU. The lines that a job marks `# slow` must be named."""

import copy
from dataclasses import replace

import pytest
from test_diagnoses import FOLDER, recorded, summary

from torchlint.account import Cause
from torchlint.costs import Cost
from torchlint.results import Verdict
from torchlint.verify.diagnose.diagnosis import Context
from torchlint.verify.diagnose.step import DIAGNOSIS
from torchlint.verify.diagnose.summary import Summary
from torchlint.verify.runtime.step.ledger import Ledger

JOBS = {
    # What is observed, and the step in ms as written and with the job's mistakes corrected, both timed by themselves.
    "compiled_for_every_length": ({"Recompiles"}, 3.72, 1.68),
    "costly_sample": ({"CostlySample"}, 158, 32.1),
    "decoded_in_the_loop": ({"HostWork"}, 332, 24.1),
    "harmless_read": (set(), 117, 117),
    "launch_bound": (set(), 25.2, 25.2),
    "metrics_every_step": ({"BlockingUpload", "Waits", "SlowLoader"}, 81.6, 45),
    "padded_to_the_limit": ({"Padding"}, 127, 34.9),
    "rollout": ({"SmallLaunches", "Waits", "HostWork"}, 6.89, 0.527),
    "saves_and_evaluates": ({"SmallLaunches", "HostWork"}, 87.9, 41),
    "three_mistakes": ({"SlowLoader"}, 149, 20.2),  # and two static findings
}


def found(name):
    return summary(recorded(f"steps/{name}"))


@pytest.mark.parametrize("name", JOBS)
def test_the_step_and_the_gain_are_right_and_the_parts_add_up(name):
    (kinds, written, corrected), result = JOBS[name], found(name)
    account, shares, least = result.accounted
    assert {type(each.observation).__name__ for each in result.observed} == kinds
    assert account.step_ms == pytest.approx(written, rel=0.1)
    ledger = recorded(f"steps/{name}").of(Ledger)[-1]
    watched = ledger.written.step + sum(each.ms for each in ledger.pauses)
    assert sum(each.part.ms for each in shares) == pytest.approx(watched)
    assert 1 - least / account.step_ms >= 0.8 * (1 - corrected / written) - 0.01
    if all(each.part.is_measured for each in shares if each.steps and each.gain > least / 9):
        assert least / account.step_ms == pytest.approx(corrected / written, rel=0.1)


@pytest.mark.parametrize("name", sorted(JOBS.keys() - {"three_mistakes"}))
def test_the_slow_lines_are_named(name):
    lines = (FOLDER / "steps" / f"{name}.py").read_text().splitlines()
    costs = [seen for seen, _ in found(name).observed if isinstance(seen, Cost)]
    named = {each.row for seen in costs for each in (seen.site, *seen.callers, *seen.others)}
    assert {row for row, line in enumerate(lines, 1) if line.endswith("# slow")} <= named


def test_static_findings_are_judged_by_the_step_with_the_others_corrected():
    noise, cache = (each.verification for each in found("three_mistakes").tried)
    assert [(each.verdict, round(each.steps.corrected.median)) for each in (noise, cache)] == [
        (Verdict.CONFIRMED, 20)
    ] * 2
    assert (round(noise.ratio, 1), round(cache.ratio, 1)) == (3.6, 1.2)


def test_a_small_model_is_bound_by_its_launches_and_blames_no_line():
    account, shares, _ = found("launch_bound").accounted
    assert [each.part.cause for each in shares if each.part.ms > 0.5] == [Cause.COMPUTING, Cause.LAUNCHING]
    assert account.gpu_ms < account.step_ms / 5 and "no one line is to blame" in account.notes[0]


def test_a_cost_outside_the_checked_files_is_mentioned():
    result = Summary(recorded("steps/decoded_in_the_loop"), [DIAGNOSIS], Context({}))
    assert (result.observed, "in a file that isn't checked" in result.sentence()) == ([], True)


def test_a_run_that_ends_before_its_lines_are_timed_is_not_called_fine():
    recording = replace(recorded("steps/harmless_read"), details=[])
    account = summary(recording).accounted.account
    assert (account.gpu_ms, account.notes) == (None, ("The step's lines weren't timed, so it can't be called fine.",))
    assert recording.of(Ledger)[0].steps == account.steps


def test_the_account_is_of_the_rank_whose_loader_the_others_wait_for():
    recording = copy.deepcopy(recorded("steps/costly_sample"))
    waiting = copy.deepcopy(recording.of(Ledger)[-1])
    waiting.written.wait, waiting.fed, waiting.is_repeated = 0, None, False
    for each in recording.records:
        each.rank = 1
    details = [replace(each, rank=rank) for each in recording.details for rank in (0, 1)]
    observed = summary(replace(recording, records=[waiting, *recording.records], details=details)).observed
    assert [type(each.observation).__name__ for each in observed] == ["CostlySample"]
