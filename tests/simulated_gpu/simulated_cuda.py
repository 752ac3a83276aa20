"""A GPU for testing `--verify` on the CPU. `test_simulated_gpu.py` holds its waits to the measured table.

A tensor "on the GPU" is a marked CPU tensor. A matrix product or a convolution of one queues SIMULATED_GPU_MS of
work, and a backward pass twice that. The queue is a moment on the clock, and waiting skips to it.
"""

import contextlib
import os
import sys
import threading

import torch

NAME = "a simulated GPU"
QUEUE_DEPTH = 10
_HEAVY = {"linear": 1, "matmul": 1, "__matmul__": 1, "conv2d": 1, "lstm": 1, "backward": 2}
_DOWNLOADS = {"cpu", "tolist", "numpy"}
_READS = {
    *["item", "__float__", "__int__", "__bool__", "__index__", "__format__", "__repr__", "__reduce_ex__", "allclose"],
    # The size of these results depends on the values, or a check of the values is made on the host.
    *["nonzero", "argwhere", "masked_select", "unique", "unique_consecutive", "bincount", "histc"],
    *["linalg_inv", "linalg_solve", "linalg_svd", "linalg_eigh"],
}
_FROM_HOST_DATA = {"tensor", "as_tensor", "new_tensor"}
_LARGEST_STAGED_BYTES = 1 << 20
"""A larger upload from pageable memory blocks, whatever it is asked."""
_PAGEABLE_BYTES_A_SECOND = 2e8
_SMALL_KERNEL_SECONDS = 3e-6
_CYCLES_A_SECOND = 2e9


def tensors_in(value):
    if isinstance(value, torch.Tensor):
        yield value
    elif isinstance(value, (list, tuple, dict)):
        for each in value.values() if isinstance(value, dict) else value:
            yield from tensors_in(each)
    elif isinstance(value, slice):
        yield from tensors_in([value.start, value.stop])


def is_on_gpu(value):
    return any(vars(each).get("is_simulated") for each in tensors_in(value))


def is_pinned(tensor):
    return vars(tensor).get("is_locked", False)


def pinned(tensor):
    copy = tensor.detach()
    copy.is_locked = True
    return copy


def _names_gpu(value):
    return isinstance(value, (str, torch.device)) and str(value).startswith("cuda")


def _on_host(value):
    return "cpu" if _names_gpu(value) else value


def _call_on_host(function, args, kwargs):
    return function(*map(_on_host, args), **{key: _on_host(each) for key, each in kwargs.items()})


class Gpu(torch.overrides.TorchFunctionMode):
    def __init__(self, clock):
        super().__init__()
        self.clock, self.queues, self.stream = clock, {0: 0.0}, 0
        """When each stream's work is over, and which is the current one."""
        self.work = float(os.environ.get("SIMULATED_GPU_MS", "20")) / 1000
        self.launching = float(os.environ.get("SIMULATED_LAUNCH_MS", "0")) / 1000
        """What a small kernel takes the host."""
        self.columns = int(os.environ.get("SIMULATED_COLUMNS", "0"))
        """If it is set, the time of a product of sequences goes with their length, and is the usual one at this."""
        self.is_initialized = self.is_capturing = self.is_forked = self.has_freed = False

    @property
    def busy_until(self):
        return self.queues[self.stream]

    @busy_until.setter
    def busy_until(self, moment):
        self.queues[self.stream] = moment

    def synchronize(self, device=None):
        self.refuse_while_capturing()
        self.clock.skip_to(max(self.queues.values()))

    def refuse_while_capturing(self):
        if self.is_capturing:
            raise RuntimeError("operation not permitted when stream is capturing")

    def launch(self, units):
        self.clock.skip_to(self.busy_until - QUEUE_DEPTH * self.work)
        self.busy_until = max(self.busy_until, self.clock.now()) + units * self.work

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if not torch.compiler.is_compiling():
            return self._run(function, args, kwargs)
        if function is torch.nn.functional.linear:  # in a graph, it would queue nothing
            return torch.compiler.disable(self._run)(function, args, kwargs)
        return args[0] if function is torch.Tensor.cuda else _call_on_host(function, args, kwargs)

    def _run(self, function, args, kwargs):
        self.clock.on_read()
        name = getattr(function, "__name__", "")
        if name in ("__get__", "__set__"):
            return self._attribute(function, args)
        inputs = [args, kwargs]
        was_there = is_on_gpu(args[1] if name == "copy_" else args[0] if name in ("to", "type_as") else inputs)
        # torch's own utilities see the CPU as every tensor's device, so their moves lead nowhere.
        is_own_move = name == "to" and sys._getframe(2).f_globals.get("__name__", "").startswith("torch.nn.utils")
        is_there = was_there if is_own_move else self._ends_on_gpu(name, args, kwargs)
        if is_there and self.is_forked:
            raise RuntimeError("Cannot re-initialize CUDA in forked subprocess")
        self.is_initialized |= is_there
        if self._waits(name, args, kwargs, was_there, is_there):
            self.synchronize()
            if name in ("to", "cuda") and is_there and not is_pinned(args[0]):
                self.clock.skip_to(self.clock.now() + args[0].nbytes / _PAGEABLE_BYTES_A_SECOND)
        elif is_there and name in _HEAVY:
            self.launch(_HEAVY[name] * (args[0].shape[1] / self.columns if self.columns and args[0].ndim == 3 else 1))
            self.has_freed |= name == "backward"
        elif is_there:
            self.clock.skip_to(self.clock.now() + self.launching)
            self.clock.on_read()
            self.busy_until = max(self.busy_until, self.clock.now()) + _SMALL_KERNEL_SECONDS
        result = args[0] if name == "cuda" else _call_on_host(function, args, kwargs)
        if args and result is args[0] and name != "copy_" and was_there != is_there:
            result = result.clone()
        for each in tensors_in(result) if is_there else ():
            each.is_simulated = True
        return result

    def _attribute(self, function, args):
        name, caller = function.__self__.__name__, sys._getframe(3).f_globals.get("__name__", "")
        # torch's own code must go on taking the CPU's paths.
        if name in ("device", "is_cuda") and is_on_gpu(args[0]) and caller.partition(".")[0] != "torch":
            return torch.device("cuda", 0) if name == "device" else True
        result = function(*args)
        if name == "data" and len(args) == 2:
            args[0].is_simulated = is_on_gpu(args[1])
        for each in tensors_in(result) if is_on_gpu(args[0]) else ():
            each.is_simulated = True
        return result

    def _ends_on_gpu(self, name, args, kwargs):
        devices = [each for each in (*args[1:2], kwargs.get("device")) if isinstance(each, (str, torch.device))]
        if name == "cuda" or (devices and (name == "to" or "device" in kwargs)):
            return name == "cuda" or _names_gpu(devices[-1])
        if name in _DOWNLOADS or name == "tensor" or (name == "type" and args[1:] == (torch.FloatTensor,)):
            return False
        if name in ("to", "type_as") and isinstance(args[-1], torch.Tensor):
            return is_on_gpu(args[-1])
        return is_on_gpu(args[0] if name == "copy_" else [args, kwargs])

    def _waits(self, name, args, kwargs, was_there, is_there):
        if name in ("to", "cuda", "type_as", "copy_", "type", *_DOWNLOADS):
            is_large = (
                is_there
                and args[name == "copy_"].nbytes > _LARGEST_STAGED_BYTES
                and not is_pinned(args[name == "copy_"])
            )
            return was_there != is_there and (is_large or not kwargs.get("non_blocking"))
        if name in _FROM_HOST_DATA:
            return is_there or was_there
        if not was_there:
            return False
        if name == "__getitem__":
            indices = args[1] if isinstance(args[1], tuple) else args[1:]
            is_plain = (each.ndim and each.dtype != torch.bool and is_on_gpu(each) for each in tensors_in(indices))
            return not all(is_plain) or any(isinstance(each, list) for each in indices)
        if name == "__setitem__":
            return not is_on_gpu(args[1:])
        is_sized_by_values = (name in ("where", "one_hot") and len(args) == 1) or (
            name == "repeat_interleave" and is_on_gpu(args[1:])
        )
        return name in _READS or is_sized_by_values


def install(clock):
    gpu, cuda = Gpu(clock), torch.cuda

    class Event:
        __slots__ = ("__dict__",)  # no weak reference, which in torch 2.11 outlives its event

        def __init__(self, enable_timing=False):
            self.is_timed = enable_timing

        def __del__(self):
            if gpu.is_forked:
                os.abort()

        def record(self, stream=None):
            self.reached_at = max(gpu.queues[stream.cuda_stream] if stream else gpu.busy_until, clock.now())

        def query(self):
            return self.reached_at <= clock.now()

        def wait(self, stream=None):
            pass

        def synchronize(self):
            clock.skip_to(self.reached_at)

        def elapsed_time(self, end):
            if not (self.is_timed and end.is_timed):
                raise ValueError("Both events must be created with argument 'enable_timing=True'.")
            if not end.query():
                raise RuntimeError("Both events must be completed before calculating elapsed time.")
            return (end.reached_at - self.reached_at) * 1000

    class Stream:
        device = 0

        def __new__(cls, stream_id=None):
            stream = object.__new__(cls)
            stream.cuda_stream = len(gpu.queues) if stream_id is None else stream_id
            gpu.queues.setdefault(stream.cuda_stream, 0.0)
            return stream

        def __eq__(self, other):
            return self.cuda_stream == getattr(other, "cuda_stream", None)

        def synchronize(self):
            gpu.refuse_while_capturing()
            clock.skip_to(gpu.queues[self.cuda_stream])

        def query(self):
            gpu.refuse_while_capturing()
            return gpu.queues[self.cuda_stream] <= clock.now()

        def wait_stream(self, other):
            gpu.queues[self.cuda_stream] = max(gpu.queues[each.cuda_stream] for each in (self, other))

    @contextlib.contextmanager
    def on_stream(stream):
        before, gpu.stream = gpu.stream, stream.cuda_stream
        yield
        gpu.stream = before

    @contextlib.contextmanager
    def capturing(graph):
        gpu.is_capturing = True
        yield
        gpu.is_capturing = False

    def empty_cache():
        """It waits only with blocks to give back, as after a backward pass, and the next step must get them again."""
        if gpu.has_freed:
            gpu.has_freed = False
            clock.skip_to(max(gpu.busy_until, clock.now()) + gpu.work)

    def sleep(cycles):
        gpu.busy_until = max(gpu.busy_until, clock.now()) + cycles / _CYCLES_A_SECOND

    def run_thread(thread, run=threading.Thread._bootstrap_inner):
        with gpu:
            run(thread)

    def after_fork():
        gpu.is_forked, gpu.is_initialized = gpu.is_initialized, False

    gpu.__enter__()
    torch.Tensor.is_pinned, torch.Tensor.pin_memory = is_pinned, pinned
    threading.Thread._bootstrap_inner = run_thread
    os.register_at_fork(after_in_child=after_fork)
    cuda.Event, cuda.graph, cuda.Stream, cuda.stream = Event, capturing, Stream, on_stream
    cuda.current_stream = lambda device=None: Stream(stream_id=gpu.stream)
    cuda.default_stream = lambda device=None: Stream(stream_id=0)
    cuda.synchronize, torch.accelerator.synchronize = gpu.synchronize, lambda: gpu.synchronize()
    cuda.empty_cache, cuda._sleep, cuda.device = empty_cache, sleep, contextlib.nullcontext
    cuda.current_device, cuda.device_count = lambda: 0, lambda: 1
    cuda.memory_reserved, cuda.get_device_name = lambda device=None: 1, lambda device=None: NAME
    torch._C._cuda_getCurrentRawStream = lambda device: gpu.stream
    cuda.is_current_stream_capturing = lambda: gpu.is_capturing
    cuda.is_initialized = lambda: gpu.is_initialized
    return gpu
