"""The project's pairs of CUDA events: what each reads, and what ran meanwhile on the GPU's streams."""

from __future__ import annotations

import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from types import FrameType
from typing import Any

from ..collect.marks import Event, Marker
from ..compiling import is_traced_by_dynamo, skip_frames
from ..device import now_ms, torch
from ..experiments.experiment import Experiment
from ..experiments.expression import NOTICEABLE_MS
from ..job import Hook, Job
from ..patching import wrap
from ..records import LEAST_RATIO, Line, Samples, State
from ..sites import RUNTIME, outwards
from ..step.beats import Beats
from .records import Reading
from .rounds import LONGEST_QUEUED_MS, Gate, Rounds
from .starts import MOST_READINGS, Starts

_NOTE = "_torchlint_note"
_GATED_VISITS = (4, 6, 8, 10, 12)
_MOST_VISITS = 4000


@dataclass
class _Site:
    """A call of `record`. Watching must stay outside its interval, so its side is guessed until it is read."""

    line: Line
    is_end: bool
    has_ended_one: bool = False
    visits: int = 0
    models: int = -1
    """The calls of models before its last visit."""
    host: float = float("inf")
    """Of the last interval that it started."""


@dataclass
class _Note:
    """Of one recording of an event."""

    site: _Site
    at: float = 0
    models: int = 0
    has_only_kernels: bool = False
    last_batch: float = 0
    gates: int = 0
    gate: Gate | None = None
    was_held: bool = False
    others: dict[int, Event] = field(default_factory=dict)
    """Marks the end of what each other busy stream had queued."""


class EventTimers(Hook):
    latest: Reading | None = None
    _open: _Note | None = None

    def install(self) -> None:
        job = self.job
        self._marker, self._beats = job.hook(Marker), job.hook(Beats)
        self._rounds, self._starts = job.hook(Rounds), job.hook(Starts)
        self._is_watching = self.name() in job.plan.hooks
        self._sites: dict[tuple[int, int], _Site | None] = {}
        self._codes: list[object] = []
        self._streams: dict[int, Any] = {}
        self._reads = 0
        self._rounds.is_timed_by_events = lambda: self._is_watching and self._open is not None
        self.on_import("torch", self._patch)

    def _patch(self, library: Any) -> None:
        kind, is_traced = library.cuda.Event, is_traced_by_dynamo()
        record, self._elapsed_time = kind.record, kind.elapsed_time

        @skip_frames
        def noting(event: Any, stream: Any = None) -> None:
            if is_traced():
                record(event, stream)
                return
            frame = sys._getframe(1)
            if (site := self._sites.get((id(frame.f_code), frame.f_lasti))) is None:
                site = self.call(self._site, frame)
            note = self.call(self._start, site, event, stream) if site and not site.is_end else None
            record(event, stream)
            if note:
                note.at = now_ms()
            elif site:
                self.call(self._end, site, event, stream, now_ms())

        @skip_frames
        def reading(start: Any, end: Any) -> Any:
            ms = self._elapsed_time(start, end)
            if not is_traced():
                self.call(self._read, start, end, ms, sys._getframe(1))
            return ms

        kind.record, kind.elapsed_time = noting, reading
        wrap(library, "cuda.Stream.__new__", self._new_stream)

    def _new_stream(self, original: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        stream = original(*args, **kwargs)
        if "stream_id" not in kwargs:  # as for the current one, which isn't new
            self.call(self._keep, stream)
        return stream

    def _keep(self, stream: Any) -> None:
        for each in (stream, torch().cuda.default_stream(stream.device)):
            self._streams.setdefault(each.cuda_stream, each)

    def _site(self, frame: FrameType) -> _Site | None:
        frame = _caller(frame)
        if (key := (id(frame.f_code), frame.f_lasti)) not in self._sites:
            line = self.job.sites.line_of(frame)
            self._sites[key] = _Site(line, is_end=self._open is not None) if line else None
            self._codes.append(frame.f_code)  # which keeps its identity its own
        return self._sites[key]

    def _start(self, site: _Site, event: Any, stream: Any) -> _Note:
        setattr(event, _NOTE, note := _Note(site))
        if not self._marker.is_capturing():
            self._describe(note, stream)
            is_due = site.visits in _GATED_VISITS and note.has_only_kernels and site.host < LONGEST_QUEUED_MS
            current = self._marker.stream()
            if is_due and self._is_watching and current is not None and stream in (None, current):
                note.gate, note.gates = self._rounds.gate(current, site.host), self._rounds.gates
            self._open = note
        return note

    def _end(self, site: _Site, event: Any, stream: Any, at: float) -> None:
        start, self._open = self._open, None
        setattr(event, _NOTE, note := _Note(site, at))
        if not self._marker.is_capturing():
            if start:
                start.was_held = start.gate is not None and not start.gate.opens.is_reached()
                start.site.host = at - start.at
            self._describe(note, stream)

    def _describe(self, note: _Note, stream: Any) -> None:
        site, note.models = note.site, self._beats.model_calls
        site.visits += 1
        note.has_only_kernels, site.models = site.models in (-1, note.models), note.models
        note.last_batch, note.gates = self._starts.last_batch, self._rounds.gates
        if self._streams and site.visits < _MOST_VISITS and (current := self._marker.stream()) is not None:
            own = current if stream is None else stream
            others = (each for each in self._streams.values() if each != own and each.device == current.device)
            note.others = {each.cuda_stream: self._marker.event(each) for each in others if not each.query()}

    def _read(self, first: Any, last: Any, ms: float, frame: FrameType) -> None:
        start, end = getattr(first, _NOTE, None), getattr(last, _NOTE, None)
        if start is None or end is None or start.at >= end.at:
            return
        if (line := self.job.sites.line_of(_caller(frame))) is None:
            return
        self._reads += 1
        self.job.heartbeat(self._reads)
        end.site.is_end = end.site.has_ended_one = True
        start.site.is_end = start.site.has_ended_one
        if not self._starts.wants(start.site.line, line):
            return
        is_a_benchmark = end.last_batch < start.at
        self.latest = reading = self._measure(start, end, ms) if is_a_benchmark else Reading(ms, end.at - start.at)
        if is_a_benchmark and end.others:
            reading.elsewhere = self._elsewhere(first, start, end)
        if self._is_watching and (reading.is_as_written or reading.queued is not None):
            self._starts.add(start.site.line, line, reading, uses_events=True)

    def _measure(self, start: _Note, end: _Note, ms: float) -> Reading:
        reading, run = self._starts.reading(ms, start.at, end.at)
        reading.has_only_kernels = start.has_only_kernels and start.models == end.models
        held = sum(each.gate is not None for each in self._rounds.within(start.at, end.at))
        reading.is_as_written = start.gate is None and end.gates - start.gates == held
        if run and (each := run.queued_ms) is not None:
            reading.queued = each * run.count
        elif start.gate and start.was_held and end.gates == start.gates:
            reading.queued = max(0.0, ms - start.gate.spare.since(start.gate.opens))
        return reading

    def _elsewhere(self, first: Any, start: _Note, end: _Note) -> float:
        self.job.scheduler.disturb()
        times = []
        for stream, event in end.others.items():
            event.synchronize()
            began = start.others.get(stream)
            times.append(began.elapsed_time(event) if began else self._elapsed_time(first, event.raw))
        return float(max(times))


def _caller(frame: FrameType) -> FrameType:
    """Only the project's own calls count, and not those of `do_bench` or `wait_stream`."""
    outside = (each for each in outwards(frame) if not each.f_code.co_filename.startswith(RUNTIME))
    return next((each for each in outside if each.f_code.co_name != "record_event"), frame)


class Streams(Experiment[Samples]):
    """For a flagged pair of events: what it reads, against the work on the other streams."""

    @classmethod
    def prepare(cls, job: Job) -> None:
        job.hook(EventTimers)

    def before_call(self) -> None:
        self.job.hook(EventTimers).latest = None

    def after_call(self, call: object, result: Any, error: Exception | None) -> None:
        record, reading = self.record, self.job.hook(EventTimers).latest
        if not self.is_active or not reading or not reading.is_as_written:
            return
        if reading.elsewhere is not None and reading.elsewhere < LEAST_RATIO * reading.ms + NOTICEABLE_MS:
            self.stand_aside("another stream was at work, but it ended with the events' own; start from an idle GPU")
        else:
            record.as_written.append(reading.ms / reading.rounds)
            record.corrected.append(max(reading.ms, reading.elsewhere or 0) / reading.rounds)
            self.save(State.DONE if len(record.corrected) >= MOST_READINGS // 2 else State.ENOUGH)
