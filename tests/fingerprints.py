"""Run each script that is named, and print as JSON how it ended and a sum of each value that it computed.

Each runs in a fork, which spares it the import of torch. A long one is stopped after a few calls of its model.
"""

import json
import multiprocessing
import os
import random
import runpy
import signal
import sys
from multiprocessing.connection import wait

import numpy
import torch

MODEL_CALLS = 3
SECONDS = 60
AT_ONCE = max(1, os.cpu_count() // 2)


class Enough(BaseException):
    pass


def stop(*_):
    raise TimeoutError(f"neither ended nor called a model {MODEL_CALLS} times in {SECONDS} s")


def sums(value):
    if isinstance(value, (list, tuple, dict)):
        return [each for part in list(value.values() if isinstance(value, dict) else value)[:4] for each in sums(part)]
    return [value.detach().double().abs().sum().item()] if torch.is_tensor(value) else []


def fingerprint(script, pipe):
    os.chdir(os.path.dirname(script))
    sys.path[0], sys.argv = os.getcwd(), [script]
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    torch.set_num_threads(1)
    signal.signal(signal.SIGALRM, stop)
    signal.alarm(SECONDS)
    for seed in (torch.manual_seed, numpy.random.seed, random.seed):
        seed(0)
    outputs, depth, call = [], [0], torch.nn.Module.__call__

    def recorded(module, *args, **kwargs):
        if not depth[0] and len(outputs) == MODEL_CALLS:
            raise Enough
        depth[0] += 1
        result = call(module, *args, **kwargs)
        depth[0] -= 1
        outputs.extend([sums(result)] * (not depth[0]))
        return result

    torch.nn.Module.__call__ = recorded
    error = None
    try:
        outputs.extend(map(sums, runpy.run_path(script, run_name="__main__").values()))
    except Enough:
        pass
    except (Exception, SystemExit) as failure:
        error = repr(failure)[:200]
    pipe.send({"error": error, "values": [each for output in outputs for each in output]})


if __name__ == "__main__":
    torch.optim.SGD([torch.zeros(1, requires_grad=True)])  # imports much of torch, once for all
    context, pending, running, results = multiprocessing.get_context("fork"), sys.argv[1:], {}, {}
    while pending or running:
        while pending and len(running) < AT_ONCE:
            ours, theirs = context.Pipe()
            context.Process(target=fingerprint, args=(pending[-1], theirs)).start()
            theirs.close()
            running[ours] = pending.pop()
        for pipe in wait(list(running)):
            results[running.pop(pipe)] = pipe.recv()
    print(json.dumps(results))
