"""Running a generated program against a pretend GPU, which shares nothing with torchlint's analyses."""

import sys
from contextlib import nullcontext
from types import SimpleNamespace


def early_stops(program):
    """The rows where a clock was read, and used as a stop, while work launched since its start was still queued."""
    state = SimpleNamespace(launched=0, finished=0, rows=set())

    def launch(*_):
        state.launched += 1
        return Tensor()

    def wait(*_):
        state.finished = state.launched
        return 0

    class Tensor:
        shape = (2, 2)
        __matmul__ = backward = launch
        item = tolist = wait

        def detach(self):
            return self

        def cpu(self):
            wait()

        def cuda(self):
            return self

        def __repr__(self):
            return str(wait())

    class HostTensor:
        def cuda(self):
            wait()
            return Tensor()

    class Network:
        __call__ = launch

        def cuda(self):
            return self

    class Reading:
        def __init__(self):
            self.launched, self.finished, self.row = state.launched, state.finished, sys._getframe(1).f_lineno

        def __sub__(self, start):
            if self.launched > max(start.launched, self.finished):
                state.rows.add(self.row)
            return 0

    torch = SimpleNamespace(
        nn=SimpleNamespace(Linear=lambda *_: Network()),
        cuda=SimpleNamespace(synchronize=wait, is_available=lambda: True),
        rand=lambda *_, device=None: Tensor() if device else HostTensor(),
        no_grad=nullcontext,
    )
    modules = {"torch": torch, "time": SimpleNamespace(time=Reading, perf_counter=Reading)}
    built_ins = {"__import__": lambda name, *_: modules[name], "print": lambda *parts: repr(parts), "range": range}
    exec(program, {"__builtins__": {**built_ins, "sorted": sorted}})
    return state.rows
