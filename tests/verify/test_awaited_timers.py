"""Timers that wait as they should, on the simulated GPU, where a product takes 20 ms and a small kernel 3 µs."""

import json

import pytest
from command_line import on_simulated_job, simulated_results
from step_jobs import Report, about
from support import write

HEAD = """\
import functools, sys, time
import torch

net = torch.nn.Linear(4, 4).cuda()
rows = torch.rand(4, 4).cuda()
side = getattr(torch.cuda, "Stream")()
start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
load = functools.cache(lambda: time.sleep(2))

def product():
    return rows @ rows

def cold():
    load()
    return product()

def tiny():
    return rows + 1
"""
SLOW_LAUNCHES = {"SIMULATED_LAUNCH_MS": "0.1"}
TRITON = {"triton/__init__.py": "", "triton/compiler.py": "import time\ndef compile():\n    time.sleep(1)\n"}
SLOW_PARSING = "sys.addaudithook(lambda event, _: event == 'compile' and time.sleep(1))"


def timed(work, rounds=20):
    return f"""
start.record()  # start
for _ in range({rounds}):
    {work}
end.record()
torch.cuda.synchronize()
print(start.elapsed_time(end) / {rounds})  # read
"""


def by_a_clock(work, figure="(time.perf_counter() - began) / 20"):
    return f"""
began = time.perf_counter()  # start
for _ in range(20):
    {work}
torch.cuda.synchronize()
print({figure})
"""


ONE_BY_ONE = """
pairs = [[torch.cuda.Event(enable_timing=True) for _ in "ab"] for _ in range(30)]
for first, last in pairs:
    first.record()
    {}
    last.record()
    time.sleep(0.01)
torch.cuda.synchronize()
print([first.elapsed_time(last) for first, last in pairs])  # read
"""


def report(folder, body, **options):
    return Report(folder, body, head=HEAD, **options)


def figures(found, code):
    result = found.finding(code)["verification"]
    return result["as_written_ms"], result["corrected_ms"]


@pytest.mark.parametrize("body", [timed("cold()"), by_a_clock("cold()")], ids=["events", "a clock"])
def test_a_first_call_is_found_with_the_true_figure(tmp_path, body):
    found = report(tmp_path, body)
    assert found.found == [("TL105", "start")]
    assert figures(found, "TL105") == (about(120), about(20))
    assert found.finding("TL105")["severity"] == "warning"
    assert "fine" not in found.said


def test_a_second_call_that_optimizes_counts_with_the_first(tmp_path):
    found = report(tmp_path, "pauses = iter([0.4, 1])" + timed("time.sleep(next(pauses, 0)), product()", 100))
    assert found.found == [("TL105", "start")]
    assert figures(found, "TL105") == (about(34), about(20))


def test_a_compilation_ahead_of_a_longer_loop_is_found(tmp_path):
    write(tmp_path, TRITON)
    body = timed("product()", 100).replace("for _", "triton.compiler.compile()\nfor _")
    found = report(tmp_path, "import triton.compiler" + body)
    assert found.found == [("TL105", "start")]
    assert figures(found, "TL105") == (about(30), about(20))


def test_one_call_that_compiles_is_found_unless_a_warm_one_follows(tmp_path):
    write(tmp_path, TRITON)
    once = "start.record()  # start\n{}\nend.record()\ntorch.cuda.synchronize()\nprint(start.elapsed_time(end))\n"
    body = "import triton.compiler\n" + once.format("triton.compiler.compile(), product()")
    found = report(tmp_path, body)
    assert found.found == [("TL105", "start")] and "a compilation" in found.finding("TL105")["message"]
    assert figures(found, "TL105") == (about(1020), about(20))
    assert report(tmp_path, body + once.format("product()")).found == []


@pytest.mark.parametrize("work", ["with getattr(torch.cuda, 'stream')(side): product()"])
def test_work_on_another_stream_is_found_with_the_true_figure(tmp_path, work):
    found = report(tmp_path, timed(work, 8))
    assert found.found == [("TL106", "read")]
    written, true = figures(found, "TL106")
    assert written < 2 and true == about(20)


def test_a_static_finding_about_streams_is_measured_by_its_script(tmp_path):
    body = timed("with torch.cuda.stream(other): rows @ rows", 8)
    write(tmp_path, {"a.py": f"{HEAD}other = torch.cuda.Stream()\n{body}"})
    (result,) = simulated_results(tmp_path, ".")
    assert (result["verdict"], result["reached_by"], result["corrected_ms"]) == ("confirmed", "snippet", about(8 * 20))


@pytest.mark.parametrize("body", [timed("tiny()", 200), ONE_BY_ONE.format("tiny()")], ids=["a loop", "one by one"])
def test_gaps_between_launches_are_found_with_the_kernels_time(tmp_path, body):
    found = report(tmp_path, body, **SLOW_LAUNCHES)
    assert found.found == [("TL107", "read")]
    written, true = figures(found, "TL107")
    assert written > 0.1 and true == about(0.003)


RIGHT = {
    "warm": "cold()" + timed("cold()"),
    "long kernels, one by one": ONE_BY_ONE.format("product()"),
    "the stream is awaited": timed("with torch.cuda.stream(side): product()", 8).replace(
        "end.record()", "torch.cuda.current_stream().wait_stream(side)\nend.record()"
    ),
    "events on the work's stream": timed("with torch.cuda.stream(side): product()", 8).replace(
        "record()", "record(side)"
    ),
    "work beside its own": timed("product()\n    with torch.cuda.stream(side): product(), product()", 5),
    "older work on another stream": "with torch.cuda.stream(side): [product() for _ in range(9)]"
    + timed("product()", 5),
    "a model's launches": "net = torch.nn.LayerNorm(4).cuda()\nnet(rows)" + timed("net(rows)", 200),
    "a short first call, and rounds that shrink": "pauses = iter([0.3])"
    + timed("time.sleep(next(pauses, 0)), [net(rows) for each in range(2 - _ // 40)]", 80),
    "torchlint's own work in the first round": SLOW_PARSING + timed("[net(rows) for each in range(3)]", 6),
    "rounds that shrink": timed("[product() for each in range(5 >> _)], tiny()", 6),
    "a warm model's longer first round": "net(rows)" + timed("net(rows), load()"),
    "a first round that the loop singles out": timed("product(), _ == 0 and [product() for each in range(6)]", 5),
}


@pytest.mark.parametrize("case", RIGHT)
def test_a_right_figure_is_called_fine(tmp_path, case):
    found = report(tmp_path, RIGHT[case], **SLOW_LAUNCHES)
    assert found.found == [] and "1 timer is fine" in found.said


def test_a_warm_up_that_is_timed_on_purpose_is_no_finding(tmp_path):
    warm_up = by_a_clock("cold()", "1000 * (time.perf_counter() - began)")
    assert report(tmp_path, warm_up + timed("cold()")).found == []
    assert report(tmp_path, timed("product()") + warm_up).found == []
    assert report(tmp_path, by_a_clock("cold()") + timed("cold()")).found == [("TL105", "start")]


def test_a_cold_first_reading_of_several_is_neither_a_finding_nor_fine(tmp_path):
    found = report(tmp_path, timed("product()") + "for repeat in range(3):" + timed("cold()").replace("\n", "\n    "))
    assert found.found == [] and "1 timer is fine; a reading of the timer at a.py:32 holds a first call" in found.said


def test_work_that_ends_with_earlier_work_does_not_clear_a_finding_about_streams(tmp_path):
    earlier = "other = torch.cuda.Stream()\nproduct(), product()"
    write(tmp_path, {"a.py": HEAD + earlier + timed("with torch.cuda.stream(other): rows @ rows", 1)})
    assert [each["verdict"] for each in simulated_results(tmp_path, "--select", "TL106", ".")] == ["not-verified"]


def test_one_launch_that_is_timed_once_is_not_called_fine(tmp_path):
    found = report(tmp_path, timed("product()") + timed("tiny()", 1), **SLOW_LAUNCHES)
    assert found.found == [] and "1 timer is fine; the timer at a.py:32 may read launches and not" in found.said


def test_a_watched_loop_keeps_its_rounds(tmp_path):
    body = "seen = []\n" + timed("seen.append(_), tiny()", 37).replace("range(37)", "range(80, 6, -2)")
    found = report(tmp_path, body + "assert seen == list(range(80, 6, -2))\n", **SLOW_LAUNCHES)
    assert found.found == [("TL107", "read")] and "fails" not in found.said


def listed(folder, body):
    write(folder, {"a.py": HEAD + body})
    done = on_simulated_job(folder, "--show-checked", "--output-format", "json", ".", "--", "python", "a.py")
    entries = json.loads(done.stdout)["checked"]
    return [(each["status"], each["codes"], each["is_measured"]) for each in entries], done.stderr


EARLY = "for _ in range(50):\n    began = time.time()\n    net(rows)\n    print(time.time() - began)\n"
METER = """
last = time.time()
for _ in range(50):
    net(rows).sum().item()
    print(time.time() - last)
    last = time.time()
"""


def test_the_closing_line_counts_what_the_list_calls_fine(tmp_path):
    entries, said = listed(tmp_path, timed("cold()") + timed("product()") + EARLY)
    assert entries == [("flagged", ["TL105"], False), ("fine", [], True), ("flagged", ["TL101"], False)]
    assert "1 timer is fine" in said


def test_a_timer_that_is_confirmed_wrong_is_not_also_fine(tmp_path):
    body = "began = time.time()\nnet(rows), load()\ntorch.cuda.synchronize()\nprint(time.time() - began)\n"
    entries, said = listed(tmp_path, body)
    assert entries == [("flagged", ["TL105"], False)] and "fine" not in said


def test_a_job_with_only_a_meter_is_not_said_to_have_no_timer(tmp_path):
    entries, said = listed(tmp_path, METER)
    assert len(entries) == 1 and "no timer" not in said.lower()
