"""A stand-in GPU for testing `--verify` on the CPU.

With this folder on PYTHONPATH, torch reports one card. `cuda` devices mean the CPU, and each call of an outermost
module adds SIMULATED_GPU_MS to a queue that `torch.cuda.synchronize()` waits for.

`time.perf_counter` counts only this process's own work and the sleeps it asked for, so that a busy machine changes no
figure.
"""

import contextlib
import importlib.abc
import importlib.util
import os
import sys
import time

WORK_SECONDS = float(os.environ.get("SIMULATED_GPU_MS", "20")) / 1000
QUEUE_DEPTH = 10
NAME = "a simulated GPU"


def use_own_clock():
    slept, really_sleep = [0.0], time.sleep

    def now():
        return time.process_time() + slept[0]

    def sleep(seconds):
        until = now() + seconds
        if seconds:
            really_sleep(seconds)
        slept[0] += max(0.0, until - now())

    time.perf_counter, time.sleep = now, sleep


def simulate(torch):
    use_own_clock()
    state = {"busy_until": 0.0, "is_initialized": False, "is_capturing": False, "depth": 0}

    def on_host(value):
        is_cuda = isinstance(value, (str, torch.device)) and str(value).startswith("cuda")
        state["is_initialized"] |= is_cuda
        return "cpu" if is_cuda else value

    def redirected(function):
        def call(*args, **kwargs):
            if torch.compiler.is_compiling() and torch.is_tensor(args[0]):  # Dynamo can't trace the original method
                return args[0]
            return function(*map(on_host, args), **{k: on_host(v) for k, v in kwargs.items()})

        return call

    @contextlib.contextmanager
    def capturing(graph):
        state["is_capturing"] = True
        yield
        state["is_capturing"] = False

    def synchronize(device=None):
        if state["is_capturing"]:
            raise RuntimeError("operation not permitted when stream is capturing")
        time.sleep(max(0.0, state["busy_until"] - time.perf_counter()))

    call = torch.nn.Module.__call__

    def launch(module, *args, **kwargs):
        state["depth"] += 1
        try:
            result = call(module, *args, **kwargs)
        finally:
            state["depth"] -= 1
        if not state["depth"]:
            time.sleep(max(0.0, state["busy_until"] - time.perf_counter() - QUEUE_DEPTH * WORK_SECONDS))
            state["busy_until"] = max(state["busy_until"], time.perf_counter()) + WORK_SECONDS
        return result

    class Event:
        def __init__(self, enable_timing=False):
            self.is_timed = enable_timing

        def record(self, stream=None):
            self.reached_at = max(state["busy_until"], time.perf_counter())

        def query(self):
            return self.reached_at <= time.perf_counter()

        def synchronize(self):
            time.sleep(max(0.0, self.reached_at - time.perf_counter()))

        def elapsed_time(self, end):
            if not (self.is_timed and end.is_timed):
                raise ValueError("Both events must be created with argument 'enable_timing=True'.")
            if end.reached_at > time.perf_counter():
                raise RuntimeError("Both events must be completed before calculating elapsed time.")
            return (end.reached_at - self.reached_at) * 1000

    class Stream:
        def query(self):
            if state["is_capturing"]:
                raise RuntimeError("operation not permitted when stream is capturing")
            return state["busy_until"] <= time.perf_counter()

    torch.nn.Module.__call__ = launch
    torch.cuda.current_stream = lambda device=None: Stream()
    torch.cuda.current_device = lambda: 0
    torch.cuda.memory_reserved = lambda device=None: 1
    torch.cuda.Event = Event
    torch.cuda.empty_cache = lambda: (synchronize(), time.sleep(WORK_SECONDS))
    for owner in (torch.Tensor, torch.nn.Module):
        owner.to = redirected(owner.to)
        owner.cuda = lambda self, *args, **kwargs: self.to("cuda")
    for name in ("rand", "randn", "zeros", "ones", "tensor"):
        setattr(torch, name, redirected(getattr(torch, name)))
    torch.cuda.synchronize = synchronize
    torch.cuda.graph = capturing
    torch.cuda.is_current_stream_capturing = lambda: state["is_capturing"]
    torch.cuda.device_count = lambda: 1
    torch.cuda.is_initialized = lambda: state["is_initialized"]
    os.register_at_fork(after_in_child=lambda: state.update(is_initialized=False))  # as real torch reports it
    torch.cuda.get_device_name = lambda device=None: NAME


class AfterTorchImport(importlib.abc.MetaPathFinder):
    def find_spec(self, name, path=None, target=None):
        if name != "torch":
            return None
        spec = importlib.machinery.PathFinder.find_spec(name)
        execute = spec.loader.exec_module
        spec.loader.exec_module = lambda module: (execute(module), simulate(module))
        return spec


def simulate_driver():
    """For torchlint's question about the GPU, which then needn't import torch, as on a real machine."""
    import ctypes
    import runpy
    import types

    def name_device(name, size, number):
        name.value = NAME.encode()

    driver = types.SimpleNamespace(cuInit=lambda flags: 0, cuDeviceGetName=name_device)
    ctypes.CDLL, runpy.run_path = lambda library: driver, lambda version_file: {"cuda": "simulated"}


sys.meta_path.insert(0, AfterTorchImport())
if "libcuda" in sys.orig_argv[-1]:
    simulate_driver()
