"""Time goes to the right line in each Python that `TORCHLINT_PYTHONS` names. None of them needs torch."""

import json
import os
import subprocess
import sys

import pytest
from support import ROOT, write

PYTHONS = [sys.executable, *os.environ.get("TORCHLINT_PYTHONS", "").split()]
LIBRARY = """
import functools
now = 0

def take(ms):
    global now
    now += ms

def decode(ms):
    take(ms)

def logged(function):
    @functools.wraps(function)
    def wrapper(*args):
        return function(*args)
    return wrapper

@logged
def save(ms):
    take(ms)

def fit(step):
    step()
    take(64)
"""
JOB = """\
import library

def prepare(number):
    library.decode(1)
    return number

def stream():
    for number in range(3):
        library.decode(2)
        yield number

def fail():
    library.decode(16)
    raise ValueError

def step():
    library.save(8 + 0 * len([prepare(number) for number in range(20)]))
    for number in stream():
        library.decode(4)
    try:
        fail()
    except ValueError:
        library.decode(32)
    library.fit(lambda: library.decode(128))
    for number in range(5000):
        library.take(1)
"""
DRIVER = """
import collections, json, os, sys
sys.path[:0] = sys.argv[1:]
import job, library
import runtime.boot.bootstrap, runtime.step.conductor
from runtime.plan import Plan
from runtime.sites import Sites
from runtime.source_loops import SourceLoops
from runtime.spans.places import Places
from runtime.spans.tracing import Meter, Tracer

class Timing(Meter):
    times, span = collections.Counter(), None

    def start(self, span, frame):
        self.span, self.began = span, library.now

    def stop(self):
        if self.span is not None:
            self.times[self.span] += library.now - self.began

    def failed(self, error):
        raise error

plan = Plan([], "", os.path.realpath(sys.argv[2]), {}, {}, 0)
tracer, timing = Tracer(Places(Sites(plan)), SourceLoops({})), Timing()
tracer.begin(timing, None)
job.step()
tracer.end()
spans = [(tracer.spans[span], ms) for span, ms in timing.times.items() if ms]
rows = lambda span: list(dict.fromkeys(each.row for each in span.place.lines))
found = [[rows(span), span.place.function, sorted(set(sum(span.loops, []))), ms] for span, ms in spans]
print(json.dumps([*found, sys.gettrace()]))
"""


@pytest.mark.parametrize("python", PYTHONS, ids=lambda path: path.split(os.sep)[-3])
def test_each_line_gets_its_own_time_with_its_callers_and_loops(tmp_path, python):
    folders = write(tmp_path / "project", {"job.py": JOB}), write(tmp_path / "outside", {"library.py": LIBRARY})
    arguments = [python, "-I", "-B", "-c", DRIVER, ROOT / "torchlint" / "verify", *folders]
    done = subprocess.run(arguments, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    *spans, trace_left = json.loads(done.stdout)
    last_loop = [each for each in spans if each[0][0] > 24]
    assert [each for each in spans if each not in last_loop] == [
        [[4, 17], "library.decode", [17], 20],
        [[17], "library.save", [], 8],
        [[9, 18], "library.decode", [8, 18], 6],
        [[19], "library.decode", [18], 12],
        [[13, 21], "library.decode", [], 16],
        [[23], "library.decode", [], 32],
        [[24], "library.decode", [], 128],
        [[24], "library.fit", [], 64],
    ]
    # Only the start of a long loop is followed line by line.
    assert (sum(each[3] for each in last_loop), {each[2][0] for each in last_loop}, trace_left) == (5000, {25}, None)
