"""What each span of a step takes the host and the GPU, and whether it waits.

A few steps run with the queue emptied before each span, which gives its host time. Then each span runs behind a kernel
that only sleeps. Its own kernels follow back to back, so two events give their time; and if the sleep is over when the
span ends, it waited. A profiler would slow the job down for good.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace
from statistics import mean, median, median_low
from types import FrameType
from typing import Any, NamedTuple, TypeVar

from ..collect.marks import Event, Marker
from ..device import now_ms, rank, torch
from .profile import Profile, Span, Work
from .tracing import Meter, Tracer

_SHORTEST_SLEEP_MS = 0.25
_CYCLES = 2_000_000
_EMPTY_SPANS = 9
_MUCH_PYTHON = 0.03
_LONGEST_ORDER = 6000
_SCOUTED_RUNS, _SCOUTING_MS = 2, 8000

T = TypeVar("T")


class _Run(NamedTuple):
    start: Event
    end: Event
    has_waited: bool


class Lap(Meter):
    """One traced step. It is given up once it has turned out to be no usual one."""

    is_void = False

    def __init__(self, profiler: Profiler) -> None:
        self._profiler, self._marker = profiler, profiler.marker
        self.order: list[int] = []
        self.modules: dict[int, set[int]] = defaultdict(set)
        self._stream: Any = None

    def start(self, span: int, frame: FrameType) -> None:
        self._marker.job.scheduler.disturbances += 1
        if self._marker.is_capturing():
            self.give_up()
            return
        self.order.append(span)
        self._stream = self._marker.stream()
        self._begin(span, frame)

    def stop(self) -> None:
        now = now_ms()
        if self._stream is not None and self._marker.is_capturing():
            self.give_up()
        elif self._stream is not None:
            self._end(now)
        self._stream = None

    def _begin(self, span: int, frame: FrameType) -> None: ...
    def _end(self, now: float) -> None: ...

    def called(self, frame: FrameType) -> None:
        if frame.f_code.co_varnames[:1] == ("module",) and self.order:
            self.modules[self.order[-1]].add(id(frame.f_locals["module"]))

    def give_up(self) -> None:
        self.is_void = True
        self._profiler.tracer.end()

    def failed(self, error: Exception) -> None:
        self.is_void = True
        self._profiler.on_fault(error)


class DrainedLap(Lap):
    def __init__(self, profiler: Profiler, longest_ms: float) -> None:
        super().__init__(profiler)
        self._longest_ms, self.total = longest_ms, 0.0
        self.times: list[tuple[float, float]] = []
        self.traced: list[float] = []

    def _begin(self, span: int, frame: FrameType) -> None:
        if self._profiler.tracer.spans[span].place.work is Work.UPLOAD and "tensor" in frame.f_code.co_varnames:
            self._profiler.note_upload(span, *(frame.f_locals[name] for name in ("tensor", "args", "kwargs")))
        self._stream.synchronize()
        self._calls, self._began = self._profiler.tracer.calls, now_ms()

    def _end(self, now: float) -> None:
        self._stream.synchronize()
        drain, host, calls = now_ms() - now, now - self._began, self._profiler.tracer.calls - self._calls
        self.times.append((max(host / 4, host - calls * self._profiler.call_ms), drain))
        self.traced.append(host)
        self.total += sum(self.times[-1])
        if self.total > self._longest_ms:
            self.give_up()


class SleepingLap(Lap):
    def __init__(self, profiler: Profiler, longest: dict[int, float], most_spans: int) -> None:
        super().__init__(profiler)
        self._longest, self._most_spans = longest, most_spans
        self.runs: list[_Run] = []

    def _begin(self, span: int, frame: FrameType) -> None:
        host = self._longest.get(span, 1.0)
        self._start = self._profiler.behind_sleep(self._stream, _SHORTEST_SLEEP_MS + 1.3 * host + min(host, 2.0))

    def _end(self, now: float) -> None:
        has_waited = self._start.query()
        self.runs.append(_Run(self._start, self._marker.event(self._stream), has_waited))
        self._stream.synchronize()
        if len(self.runs) > self._most_spans:
            self.give_up()


class ScoutingLap(SleepingLap):
    """A step with rarer work, which is too long to time span by span. It only tells which of its spans launch."""

    def __init__(self, profiler: Profiler) -> None:
        super().__init__(profiler, {}, _LONGEST_ORDER)
        self._deadline, self._is_timed = now_ms() + _SCOUTING_MS, False
        self._counts: Counter[int] = Counter()
        self._timed: list[int] = []

    def _begin(self, span: int, frame: FrameType) -> None:
        self._counts[span] += 1
        self._is_timed = self._counts[span] <= _SCOUTED_RUNS
        if self._is_timed:
            self._timed.append(span)
            super()._begin(span, frame)

    def _end(self, now: float) -> None:
        if self._is_timed:
            super()._end(now)
        if now > self._deadline:
            self.give_up()

    def spans(self) -> list[Span]:
        runs = _by_span([(self._timed, self.runs)])
        found = {key: self._profiler.with_gpu_time(key, each) for key, each in runs.items()}
        return [replace(each, runs=self._counts[key], modules=len(self.modules[key])) for key, each in found.items()]


class Profiler:
    def __init__(
        self,
        marker: Marker,
        tracer: Tracer,
        on_fault: Callable[[Exception], object],
        step_ms: float,
        is_of_batch: Callable[[Any], bool],
    ) -> None:
        self._step_ms = step_ms
        self.marker, self.tracer, self.on_fault = marker, tracer, on_fault
        self._is_of_batch = is_of_batch
        self.drained: list[DrainedLap] = []
        self.slept: list[SleepingLap] = []
        self.call_ms, self._cycles_a_ms = tracer.cost_of_a_call(), 0.0
        stream = marker.stream()
        self._cycles_a_ms = _CYCLES / min(self._timed(stream, lambda: self._sleep(stream, _CYCLES)) for _ in range(3))
        self._empty_ms = median(self._timed(stream, lambda: None) for _ in range(_EMPTY_SPANS))
        """Between two events with nothing in between."""

    def _sleep(self, stream: Any, cycles: float) -> None:
        with torch().cuda.device(stream.device):
            torch().cuda._sleep(int(cycles))

    def note_upload(self, number: int, tensor: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        span = self.tracer.spans[number]
        span.size, span.is_pinned = tensor.numel() * tensor.element_size(), tensor.is_pinned()
        span.is_of_batch = self._is_of_batch(tensor)
        span.is_blocking = not kwargs.get("non_blocking") and not any(each is True for each in args)

    def behind_sleep(self, stream: Any, ms: float) -> Event:
        self._sleep(stream, ms * self._cycles_a_ms or _CYCLES)
        return self.marker.event(stream)

    def _timed(self, stream: Any, work: Callable[[], None]) -> float:
        start = self.behind_sleep(stream, _SHORTEST_SLEEP_MS)
        work()
        end = self.marker.event(stream)
        stream.synchronize()
        return start.elapsed_time(end)

    def _usual(self) -> list[DrainedLap]:
        laps = [each for each in self.drained if not each.is_void and each.times]
        longest = 2 * median_low(each.total for each in laps) if laps else 0
        return [each for each in laps if each.total <= longest]

    def drained_lap(self) -> DrainedLap:
        """Tracing slows pure Python down, so each lap that was given up allows the next more time."""
        return DrainedLap(self, (6 * self._step_ms + 100) * (1 + sum(each.is_void for each in self.drained)))

    def sleeping_lap(self) -> SleepingLap:
        laps = self._usual()
        times = _by_span((each.order, each.traced) for each in laps)
        # Not the very longest, which may be a stall that every run of a short span would then pay for.
        longest = {span: min(max(hosts), 3 * mean(hosts)) for span, hosts in times.items()}
        return SleepingLap(self, longest, 100 + 2 * max((len(each.order) for each in laps), default=0))

    def with_gpu_time(self, span: int, runs: list[_Run]) -> Span:
        waits = 2 * sum(each.has_waited for each in runs) > len(runs)
        times = [each.start.elapsed_time(each.end) for each in runs if each.has_waited == waits]
        return replace(self.tracer.spans[span], waits=waits, gpu=max(0.0, mean(times or [0]) - self._empty_ms))

    def profile(self) -> Profile | None:
        laps, slept = self._usual(), [each for each in self.slept if not each.is_void]
        if not laps or not slept:
            return None
        laps = laps[-max(1, _LONGEST_ORDER // len(laps[0].order)) :]
        times = _by_span((each.order, each.times) for each in laps)
        traced = _by_span((each.order, each.traced) for each in laps)
        runs = _by_span((each.order, each.runs) for each in slept)
        # Most spans do nothing, so the shortest ones show what the tracing itself takes.
        tracing, asking = (sorted(pair[at] for lap in laps for pair in lap.times) for at in (0, 1))
        spans = []
        for key, pairs in times.items():
            span, hosts = self.with_gpu_time(key, runs[key]), [host for host, _ in pairs]
            span.host = max(0.0, _usual_mean(hosts) - tracing[len(tracing) // 20])
            span.drain = max(0.0, _usual_mean([drain for _, drain in pairs]) - asking[len(asking) // 20])
            span.gpu = span.gpu if runs[key] else span.drain + span.host / 10  # no sleeping lap met it
            span.is_python = sum(traced[key]) - sum(hosts) > _MUCH_PYTHON * sum(traced[key])
            span.modules = max(len(lap.modules.get(key, ())) for lap in laps)
            spans.append(span)
        index = {key: at for at, key in enumerate(times)}
        order = [index[key] for lap in laps for key in lap.order[: len(lap.times)]]
        return Profile(rank(), "", spans, order, len(laps))


def _by_span(laps: Iterable[tuple[list[int], list[T]]]) -> defaultdict[int, list[T]]:
    """From each lap's order of spans, and what it noted of them in that order."""
    grouped = defaultdict(list)
    for order, values in laps:
        for span, value in zip(order, values):
            grouped[span].append(value)
    return grouped


def _usual_mean(times: list[float]) -> float:
    """Without one stall, such as a collection of garbage, that a few steps would make much of."""
    *rest, longest = sorted(times)
    return mean(rest) if rest and longest > 5 * rest[-1] else mean(times)
