"""Playing a profile's spans again, with some left out or freed of their waits, to predict the step."""

from __future__ import annotations

from collections import Counter
from collections.abc import Container

from .profile import Profile, Span, Stage, Work

BRIEF_MS = 0.2
_KERNEL_MS = 0.004
"""What a tiny kernel takes the GPU, and batching saves."""
_LEAST_KERNEL_MS = 0.0006
_LONG_HOST_WORK_MS = 0.5
_COLD_MS = 0.02
_MOST_FACTOR = 1.15
_PLAIN_WAITS = (Work.READ, Work.UPLOAD, Work.SYNCHRONIZE, Work.SAVE)


def only_waits(span: Span) -> bool:
    """As against one that also computes, somewhere before or after its wait."""
    return span.waits and (span.place.work in _PLAIN_WAITS or span.host + span.drain < BRIEF_MS)


def is_host_work(span: Span) -> bool:
    """Launching a kernel takes the host up to some hundred times as long as running it takes the GPU."""
    if span.place.work is not Work.PLAIN:
        return span.place.work is Work.SAVE
    return not span.waits and span.gpu < max(_LEAST_KERNEL_MS, span.host / 400)


class Replay:
    """Fitted to the step that was measured: tracing slows short spans down, and some time may be in no span."""

    def __init__(self, profile: Profile, stage: Stage) -> None:
        self.profile, self.spans, self.measured = profile, profile.spans, stage.step
        counts = Counter(profile.order)
        self.runs = [counts[at] / profile.steps for at in range(len(self.spans))]
        """Of each span, in a step."""
        gpu = [0 if only_waits(each) else min(each.gpu, each.host + each.drain + _KERNEL_MS) for each in self.spans]
        excess = max(1.0, sum(ms * runs for ms, runs in zip(gpu, self.runs)) / stage.step)
        self._gpu = [ms / excess for ms in gpu]
        # Workers catch up while the steps are traced, so the wait for them is taken from the untouched ones.
        self._fetches = {at for at, each in enumerate(self.spans) if each.place.work is Work.FETCH}
        self._wait = stage.wait / (sum(self.runs[at] for at in self._fetches) or 1)
        self._scale, self._rest = 1.0, 0.0
        self._fit()

    def _correct_for_tracing(self, degree: float) -> None:
        """It leaves the caches cold at each span's start, and slows Python down. One long native call is spared."""
        self._host = [
            each.host if _is_native(each) else max(each.host / 5, each.host * (1 - degree / 2) - degree * _COLD_MS)
            for each in self.spans
        ]
        for at in self._fetches if self._wait else ():
            self._host[at] = self._wait

    def _fit(self) -> None:
        low, high, degree = 0.0, 1.0, 0.0
        for _ in range(7):
            self._correct_for_tracing(degree)
            played = self.step()
            if abs(played / self.measured - 1) < 0.02 or (played < self.measured and not degree):
                break
            low, high = (degree, high) if played > self.measured else (low, degree)
            degree = (low + high) / 2
        self._scale = min(_MOST_FACTOR, self.measured / played) if played else 1
        self._rest = self.measured - played * self._scale

    def host_ms(self, at: int) -> float:
        """In a step."""
        return self._host[at] * self.runs[at] * self._scale

    def gpu_ms(self, at: int) -> float:
        return self._gpu[at] * self.runs[at] * self._scale

    def step(self, removed: Container[int] = (), unblocked: Container[int] = ()) -> float:
        plan = [self._times(at, at in removed, at in unblocked) for at in range(len(self.spans))]
        host = gpu = began = 0.0
        for _ in range(2):  # the first time round fills the queue
            began = max(host, gpu)
            for at in self.profile.order:
                on_host, on_gpu, drain = plan[at]
                if drain is not None:
                    gpu = max(host + on_host + drain, max(host, gpu) + on_gpu)
                    host = gpu - drain
                else:
                    if on_gpu > _LEAST_KERNEL_MS:  # its last kernel can't run before it is launched
                        gpu = max(max(host, gpu) + on_gpu, host + on_host)
                    host += on_host
        return (max(host, gpu) - began) / self.profile.steps * self._scale + self._rest

    def _times(self, at: int, is_removed: bool, is_unblocked: bool) -> tuple[float, float, float | None]:
        """For the host and the GPU; and if it waits, how far the host is ahead at its end."""
        span, host, gpu = self.spans[at], self._host[at], self._gpu[at]
        if is_removed:
            return 0, 0 if span.place.work is Work.UPLOAD else max(0, gpu - _KERNEL_MS), None
        if not span.waits:
            return host, gpu, None
        if is_unblocked:
            return host if span.place.work is Work.UPLOAD else min(host, BRIEF_MS), gpu, None
        return (host, host, 0) if only_waits(span) else (host, gpu, min(span.drain, gpu))


def _is_native(span: Span) -> bool:
    return span.host > _LONG_HOST_WORK_MS and not span.is_python and (is_host_work(span) or only_waits(span))
