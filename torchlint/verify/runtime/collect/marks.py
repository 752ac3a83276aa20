"""Moments on the GPU's own timeline, taken with events so that the program never has to wait for them."""

from __future__ import annotations

import threading
from typing import Any, NamedTuple

from ..device import now_ms, torch, uses_gpu
from ..job import Hook


class Event:
    """One use of a CUDA event. The event is used again and never freed, since that would abort a forked process."""

    __slots__ = ("_spare", "raw")

    def __init__(self, event: Any, spare: list[Any]) -> None:
        self.raw, self._spare = event, spare

    def __del__(self) -> None:
        self._spare.append(self.raw)

    def query(self) -> bool:
        return bool(self.raw.query())

    def synchronize(self) -> None:
        self.raw.synchronize()

    def elapsed_time(self, end: Event) -> float:
        return float(self.raw.elapsed_time(end.raw))


class Mark(NamedTuple):
    at: float
    """On the host's clock."""
    event: Event | None = None
    is_busy: bool = False
    """Whether work was still queued, if that was asked."""
    stream: Any = None

    def is_reached(self) -> bool:
        return self.event is None or self.event.query()

    def wait(self) -> None:
        if self.event is not None:
            self.event.synchronize()

    def since(self, earlier: Mark) -> float:
        """Both must have been reached. Without a GPU, it is the host's time."""
        if self.event is None or earlier.event is None:
            return self.at - earlier.at
        return earlier.event.elapsed_time(self.event)


class Marker(Hook):
    _captures = 0
    _device: int | None = None

    def install(self) -> None:
        self._asking = threading.Lock()
        self._events: list[Any] = []
        """Not held weakly: in torch 2.11, a weak reference outlives its event."""
        self._spare: list[Any] = []
        self._streams: dict[int, Any] = {}
        self.on_import("torch", self._keep_record)
        self.before("torch", "cuda.CUDAGraph.capture_begin", lambda _: self._count_captures(1))
        self.before("torch", "cuda.CUDAGraph.capture_end", lambda _: self._count_captures(-1))

    def _keep_record(self, library: Any) -> None:
        self._record = library.cuda.Event.record  # before an experiment patches it

    def _count_captures(self, change: int) -> None:
        with self._asking:
            self._captures += change

    def is_capturing(self) -> bool:
        """While any thread captures a CUDA graph, even a query would break it."""
        return self._captures > 0 or (uses_gpu() and bool(torch().cuda.is_current_stream_capturing()))

    def is_idle(self, stream: Any) -> bool:
        """For another thread than the job's, which may begin a capture at any moment."""
        with self._asking:
            return stream is None or (not self._captures and bool(stream.query()))

    def stream(self) -> Any:
        if not uses_gpu() or (device := self._device_in_use()) is None:
            return None
        handle = torch()._C._cuda_getCurrentRawStream(device)  # which is far quicker than making its object
        if handle not in self._streams:
            self._streams[handle] = torch().cuda.current_stream(device)
        return self._streams[handle]

    def event(self, stream: Any) -> Event:
        try:
            event = self._spare.pop()
        except IndexError:
            self._events.append(event := torch().cuda.Event(enable_timing=True))
        self._record(event, stream)
        return Event(event, self._spare)

    def mark(self, at: float | None = None, *, asks_if_busy: bool = False) -> Mark:
        at = now_ms() if at is None else at
        if self.is_capturing() or (stream := self.stream()) is None:
            return Mark(at)
        is_busy = asks_if_busy and not stream.query()
        return Mark(at, self.event(stream), is_busy, stream)

    def _device_in_use(self) -> int | None:
        """A job may use another GPU than the current one, where an event would set up a context."""
        if self._device is None:
            cuda = torch().cuda
            devices = (cuda.current_device(), *range(cuda.device_count()))
            self._device = next((each for each in devices if cuda.memory_reserved(each)), None)
        return self._device
