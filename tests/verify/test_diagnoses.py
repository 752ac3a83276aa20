"""What is made of recordings from a real GPU. `record.py` makes them from the jobs beside them."""

from dataclasses import replace
from pathlib import Path

import pytest

from torchlint.observations import EarlyStop, GpuBatches, Row, SlowLoader
from torchlint.results import Verdict
from torchlint.verify.diagnose.diagnosis import Context, diagnoses
from torchlint.verify.diagnose.summary import Summary
from torchlint.verify.diagnose.verdicts import judge_probe
from torchlint.verify.runtime.storing import dumps, loads

FOLDER = Path(__file__).with_name("recordings")
DIAGNOSES = diagnoses()  # their hooks define the types of their records
JOB = Path("job.py")


def recorded(name):
    return loads((FOLDER / f"{name}.json").read_text())


def summary(recording):
    return Summary(recording, DIAGNOSES, Context({"/project/job.py": JOB}))


def row_of(name, text):
    (row,) = (row for row, line in enumerate((FOLDER / f"{name}.py").read_text().split("\n"), 1) if text in line)
    return Row(JOB, row)


@pytest.mark.parametrize(
    "name", [str(each.relative_to(FOLDER))[:-3] for each in sorted(FOLDER.rglob("*.py")) if each.stem != "photos"]
)
def test_each_job_has_a_recording_from_a_gpu_that_survives_saving(name):
    recording = recorded(name)
    assert all("NVIDIA" in each.device and each.process for each in recording.records) and recording.records
    assert loads(dumps(recording)) == recording


def test_a_healthy_job_is_fine():
    found = summary(recorded("healthy"))
    assert (found.observed, found.sentence().endswith("; 1 timer and 1 loader are fine.")) == ([], True)


def test_only_the_timer_that_stops_early_is_observed():
    ((seen, result),) = summary(recorded("hidden_timers")).observed
    assert (type(seen), seen.site) == (EarlyStop, row_of("hidden_timers", "- began"))
    assert (result.verdict, result.ratio > 10) == (Verdict.CONFIRMED, True)


def test_a_slow_loader_gets_the_fewest_workers_that_are_as_good_as_any():
    ((seen, result),) = summary(recorded("slow_loader")).observed
    assert (type(seen), seen.site, seen.workers) == (SlowLoader, row_of("slow_loader", "DataLoader"), 0)
    assert (seen.idle_share > 0.8, result.ratio > 5) == (True, True)
    assert [each.workers for each in result.trials if each.is_best] == [seen.best] != [result.trials[-1].workers]


def test_a_slow_loader_outside_the_checked_files_is_neither_reported_nor_fine():
    found = Summary(recorded("slow_loader"), DIAGNOSES, Context({}))
    assert (found.observed, "is slow, but its file isn't checked" in found.sentence()) == ([], True)


def test_a_collate_function_that_crashes_is_observed_at_its_move():
    ((seen, result),) = summary(recorded("gpu_collate")).observed
    move, loader = row_of("gpu_collate", ".to(place)"), row_of("gpu_collate", "DataLoader")
    assert (seen, result.verdict) == (GpuBatches(move, loader, True, True, False), Verdict.CRASHES)


def test_one_slow_rank_is_enough():
    found = summary(recorded("slow_rank"))
    ((seen, result),) = found.observed
    assert (type(seen), "fine" in found.sentence()) == (SlowLoader, False)
    assert "these are the times of rank 1 of 2" in result.notes


def test_a_rank_that_recorded_nothing_is_not_called_fine():
    recording = recorded("slow_rank")
    found = summary(replace(recording, records=[each for each in recording.records if each.rank == 0]))
    assert "1 loader is fine on rank 0, and the other ranks weren't measured" in found.sentence()


@pytest.mark.parametrize(
    ("changes", "small_timer"), [({}, "no-difference"), ({"was_gpu_busy": True}, "not-verified")], ids=["idle", "busy"]
)
def test_static_findings_get_their_verdicts(changes, small_timer):
    recording = replace(recorded("flagged"), **changes)
    verdicts = [judge_probe(number, recording).result.verdict.value for number in range(1, 6)]
    assert verdicts == ["confirmed", small_timer, "crashes", "confirmed", "confirmed"]
