"""Probes in code that is compiled, traced, captured or run by several threads: on a simulated GPU, and a real one."""

import pytest
from command_line import simulated_results
from support import SIMULATED_GPU, verify, write

SET_UP = """
import threading, time
import torch
net = torch.nn.Linear({width}, {width}).cuda()
rows = torch.rand({width}, {width}).cuda()
graph = torch.cuda.CUDAGraph() if torch.version.cuda else None
"""
REQUEST = """
def request():
    began = time.time()
    net(rows)
    print(time.time() - began)
"""


@pytest.fixture(params=["simulated", pytest.param("real", marks=pytest.mark.gpu)])
def results(request, tmp_path):
    width, env = (4, SIMULATED_GPU) if request.param == "simulated" else (4096, None)

    def of(program, *arguments, has_threads=False):
        write(tmp_path, {"a.py": SET_UP.format(width=width) + program})
        if env and not has_threads:
            return simulated_results(tmp_path, "--select", "TL101,TL301,TL308", *arguments)
        return verify(tmp_path, "--select", "TL101,TL301,TL308", *arguments, env=env)

    return of


def test_probes_in_recorded_code_stand_aside(results):
    program = """
def compiled(rows):
    return rows.to(torch.half).to("cuda")
class Shifted(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.shift = torch.ones(250_000)
    def forward(self, rows):
        return rows + self.shift.cuda()[0]
def traced(rows):
    return rows.to(torch.half).to("cuda")
def captured(rows):
    return rows.to(torch.half).to("cuda")
def also_plain(rows):
    return rows.to(torch.half).to("cuda")
for function in (compiled, Shifted().forward):
    torch.compile(function, backend="eager", fullgraph=True)(rows)
torch.jit.trace(traced, rows, check_trace=False)
with torch.cuda.graph(graph):
    captured(rows), also_plain(rows)
also_plain(rows)
request = torch.compile(request, backend="eager")
for _ in range(30):
    request()
"""
    timer, *recorded, also_plain = results(REQUEST + program, "--", "python", "a.py")
    assert (timer["verdict"], timer["reason"]) == ("confirmed", None)
    assert [(each["verdict"], each["reason"].partition(";")[0]) for each in recorded] == [
        ("not-verified", "it runs inside `torch.compile`"),
        ("not-verified", "it runs inside `torch.compile`"),
        ("not-verified", "it runs only while the model is traced or exported"),
        ("not-verified", "it runs only while a CUDA graph is captured"),
    ]
    assert also_plain["samples"] == 40


def test_a_compiled_function_is_run_isolated(results):
    program = """
@torch.compile(backend="eager")
def latency(is_shown):
    # torchlint: given is_shown = True
    if is_shown:
        began = time.time()
        net(rows)
        print(time.time() - began)
"""
    (timer,) = results(program)
    assert (timer["verdict"], timer["reason"]) == ("confirmed", None)


@pytest.mark.slow
def test_a_timer_is_not_charged_for_other_threads(results):
    program = """
for _ in range(4):
    began = time.time()
    net(rows)
    print(time.time() - began)
threads = [threading.Thread(target=lambda: [request() for _ in range(10**6)]) for _ in range(6)]
for thread in threads:
    thread.start()
"""
    shared, alone = results(REQUEST + program, "--", "python", "a.py", has_threads=True)
    assert (shared["verdict"], any("other threads" in note for note in shared["notes"])) == ("confirmed", True)
    assert shared["corrected_ms"] < 2 * alone["corrected_ms"]


@pytest.mark.parametrize("imported", ["os", "torch._dynamo"])  # any optimizer imports the second
def test_skipped_set_up_is_placed_in_the_program(results, imported):
    program = f"""import {imported}
path = open("absent.txt").read()
net.load_state_dict(torch.load(path + ""))
with open("absent.log") as log:
    for line in open("absent.csv"):
        began = time.time()
        net(rows)
        print(time.time() - began, line, log)
"""
    (timer,) = results(program)
    assert [each.partition(": ")[0] for each in timer["stand_ins"]] == [f"a.py:{row} was skipped" for row in (7, 9, 10)]
