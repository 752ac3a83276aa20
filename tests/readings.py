"""Run a script until it has read the clock `READS` times, and print the median between each pair of its reads."""

import json
import os
import runpy
import statistics
import sys
import time
from collections import defaultdict
from itertools import pairwise


def recorded(clock, reads):
    def read():
        now, caller = clock(), sys._getframe(1)
        if os.path.abspath(caller.f_code.co_filename).startswith(os.getcwd()):
            reads.append((caller.f_lineno, now))
            if len(reads) == int(os.environ["READS"]):
                raise SystemExit
        return now

    return read


if __name__ == "__main__":
    del sys.argv[0]
    sys.path.insert(0, os.getcwd())
    reads, spans = [], defaultdict(list)
    time.time, time.perf_counter = recorded(time.time, reads), recorded(time.perf_counter, reads)
    try:
        runpy.run_path(sys.argv[0], run_name="__main__")
    finally:
        for (first, began), (second, ended) in pairwise(reads):
            spans[first, second].append((ended - began) * 1000)
        print(json.dumps([statistics.median(each) for (first, second), each in spans.items() if first < second]))
