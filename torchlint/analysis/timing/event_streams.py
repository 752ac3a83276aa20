"""Work between two events that runs on a stream which theirs doesn't wait for."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import libcst as cst

from torchlint.analysis.execution import queue, streams
from torchlint.analysis.execution.events import Enter, Event, Launch, Wait, Work
from torchlint.analysis.execution.routes import predecessors
from torchlint.analysis.execution.streams import Run, Streams
from torchlint.analysis.execution.timeline import Step, timeline_of
from torchlint.analysis.timing.cuda_events import EventTimer, is_event, stream_given
from torchlint.analysis.values import calls, devices
from torchlint.analysis.values.calls import Invocation
from torchlint.analysis.values.frames import Frame, Ref
from torchlint.analysis.values.kinds import (
    Class,
    Const,
    Device,
    Function,
    Host,
    Instance,
    Mapping,
    Method,
    Object,
    Place,
    Sequence,
    Symbol,
    Tensor,
    of_kind,
)
from torchlint.libraries import cuda_streams as facts
from torchlint.libraries import tensors, waits
from torchlint.libraries.registry import known
from torchlint.source.nodes import code_of, last_name, method_call

_INCIDENTAL = tensors.OPERATIONS | tensors.SHAPE_FACTORIES
_QUIET_METHODS = waits.HARMLESS_METHODS | waits.LOG_METHODS | tensors.METADATA_METHODS | tensors.NETWORK_SETUP


class MissedWork(NamedTuple):
    launch: Ref
    end_record: Ref
    switch: Ref | None
    """The manager that sends the work to its stream, if one does."""


def missed_work(timer: EventTimer) -> MissedWork | None:
    """None unless all the substantial work is shown to run elsewhere, with nothing that may wait for it."""
    start, end = timer.start_step, timer.end_step
    if start is None or end is None or start.loops != end.loops or timer.has_another_fault:
        return None
    steps, run = timer.timed_steps, Run(end.ref.frame)
    if not steps or not _involves_streams(end, steps):
        return None
    own = _recorded_on(run, end)
    # Such a pair shows how far one stream lags behind another.
    if streams.are_apart(own, _recorded_on(run, start)) and _starts_another_timer(timer):
        return None
    search = _Search(own, end)
    if not search.passes(run, steps) or not search.found:
        return None
    missed, elsewhere = search.found[0]
    return None if streams.may_be_left_current(run, own | elsewhere) else missed


def _involves_streams(end: Step, steps: list[Step]) -> bool:
    """Most timers stay on one stream, and are spared the search for which it is."""
    switch = streams.switch_around(end.ref)
    if stream_given(end.ref) or streams.setters_in(end.ref.frame.scope):
        return True
    if any(streams.switch_around(step.ref) != switch for step in steps):
        return True
    entered = (each.frame for each in queue.all_events(steps, into_models=True) if isinstance(each, Enter))
    return any(map(streams.changes_streams, entered))


def _recorded_on(run: Run, record: Step) -> Streams:
    given = stream_given(record.ref)
    return streams.named_by(run, given) if given else streams.current(run, record)


def _starts_another_timer(timer: EventTimer) -> bool:
    reads = filter(None, map(method_call, timer.read.frame.scope.index.calls_named({"elapsed_time"})))
    return any(code_of(receiver) == code_of(timer.end.node) for receiver, _ in reads)


class _Search:
    """A walk over the timed steps and what they call. It fails at the first that may put work into the figure."""

    def __init__(self, own: Streams, end: Step) -> None:
        self.found: list[tuple[MissedWork, Streams]] = []
        self._own = own
        self._end = end
        self._seen: set[tuple[Frame, Streams]] = set()

    def passes(self, run: Run, steps: Iterable[Step]) -> bool:
        return all(self._step_passes(run, step) for step in steps)

    def _is_elsewhere(self, run: Run, step: Step) -> bool:
        return streams.are_apart(self._own, streams.current(run, step))

    def _step_passes(self, run: Run, step: Step) -> bool:
        ref = step.ref
        left = set(streams.managers_around(ref)).difference(streams.managers_around(self._end.ref))
        if any(map(_may_wait_on_leaving, left)):
            return False
        if type(ref.node) is cst.Call:
            if (waiter := _waiting_stream(run, step)) is not None:
                return streams.are_apart(self._own, waiter)
            if last_name(ref.node) in facts.HOST_WAITS:
                return self._precedes_the_work(run, step)
        if not step.events:
            return self._quiet_step_passes(run, step)
        return all(self._event_passes(run, step, event) for event in step.events)

    def _precedes_the_work(self, run: Run, step: Step) -> bool:
        return not self.found and run.caller is None and step.loops == self._end.loops

    def _event_passes(self, run: Run, step: Step, event: Event) -> bool:
        if isinstance(event, Launch):
            return event.device.place is Place.CPU or self._launch_passes(run, step, event.work)
        if isinstance(event, Enter):
            # A model that picks its streams is judged by its own steps.
            is_one_launch = event.at_least is not None and not streams.changes_streams(event.frame)
            if event.at_least and is_one_launch and not self._event_passes(run, step, event.at_least):
                return False
            return self._call_passes(run, step, event.frame)
        return not (isinstance(event, Wait) and event.is_sure) and self._is_part_of_a_model_elsewhere(run, step)

    def _is_part_of_a_model_elsewhere(self, run: Run, step: Step) -> bool:
        """Much is unresolved inside a model, and only a sure wait counts there."""
        return run.frame.is_inside_forward and not _is_given_a_stream(step.ref) and self._is_elsewhere(run, step)

    def _call_passes(self, run: Run, step: Step, frame: Frame) -> bool:
        key = frame, streams.current(run, step)
        if key in self._seen:
            return True
        self._seen.add(key)
        timeline = timeline_of(frame)
        if timeline is None or streams.is_wrapped(frame):
            return False
        return self.passes(Run(frame, (run, step)), timeline.steps[1:-1])

    def _launch_passes(self, run: Run, step: Step, work: Work) -> bool:
        if _is_given_a_stream(step.ref):
            return False
        if not self._is_elsewhere(run, step):
            return work is Work.LIGHT and self._is_incidental(run, step)
        # A backward pass runs on the streams of its forward pass, wherever it is called.
        if work in (Work.MODEL, Work.KERNEL) and self._runs_before_the_end(run, step):
            switch = next(filter(None, (streams.switch_around(each.ref) for each in run.steps_up_from(step))), None)
            self.found.append((MissedWork(step.ref, self._end.ref, switch), streams.current(run, step)))
        return True

    def _is_incidental(self, run: Run, step: Step) -> bool:
        """Light work may be just what is timed: a transfer, a loop of it, or any on a stream that was made for it."""
        *inner, timed = run.steps_up_from(step)
        is_repeated = timed.loops != self._end.loops or any(each.loops for each in inner)
        is_plain = type(step.ref.node) is not cst.Call or last_name(step.ref.node).rstrip("_") in _INCIDENTAL
        return self._own == streams.DEFAULT and is_plain and not is_repeated

    def _runs_before_the_end(self, run: Run, step: Step) -> bool:
        timed = run.steps_up_from(step)[-1]
        excluded = {(text, not outcome) for text, outcome in (each.text for each in self._end.guards)}
        leads_there = timed in predecessors([self._end], lambda each: each.order >= timed.order)
        return leads_there and not any(each.text in excluded for each in timed.guards)

    def _quiet_step_passes(self, run: Run, step: Step) -> bool:
        """A step with no known effect may still be work on operands that weren't resolved, or unresolved code."""
        ref, node = step.ref, step.ref.node
        if isinstance(node, (cst.BinaryOperation, cst.AugAssign)):
            is_heavy = isinstance(node.operator, (cst.MatrixMultiply, cst.MatrixMultiplyAssign))
            return _is_on_the_host(ref) or self._launch_passes(run, step, Work.KERNEL if is_heavy else Work.LIGHT)
        if isinstance(node, (cst.For, cst.CompFor)):
            return not of_kind(ref.at(node.iter).values, Instance)
        if type(node) is not cst.Call:
            return True
        if _is_a_manager(ref) and (frames := _generators(ref)):
            return all(self._call_passes(run, step, frame) for frame in frames)
        invocations = calls.invocations(ref)
        if invocations and all(map(_is_tensor_operation, invocations)):
            is_heavy = last_name(node) in tensors.HEAVY
            if _is_on_the_host(ref) or last_name(node) in tensors.VIEWS:
                return True
            return self._launch_passes(run, step, Work.KERNEL if is_heavy else Work.LIGHT)
        is_inert = bool(invocations) and all(map(_does_nothing, invocations))
        return is_inert or self._is_part_of_a_model_elsewhere(run, step)


def _waiting_stream(run: Run, step: Step) -> Streams | None:
    """The stream that this call makes wait, if it is such a call."""
    call = method_call(step.ref.node)
    if call is None or call[1] not in (*facts.STREAM_WAITS, "wait"):
        return None
    receiver = step.ref.at(call[0])
    if call[1] in facts.STREAM_WAITS:
        return streams.named_by(run, receiver)
    if not all(map(is_event, receiver.values)):
        return streams.UNRESOLVED
    given = calls.arguments_of(step.ref).first
    return streams.named_by(run, given) if given else streams.current(run, step)


def _may_wait_on_leaving(manager: Ref) -> bool:
    """A generator that is called right there is followed as a helper is."""
    are_known = (isinstance(each, Object) and streams.is_from_a_known_package(each.name) for each in manager.values)
    return not all(are_known) and not _generators(manager)


def _is_a_manager(ref: Ref) -> bool:
    return type(ref.frame.scope.index.parents.get(ref.node)) is cst.WithItem


def _generators(call: Ref) -> list[Frame]:
    values = call.values if type(call.node) is cst.Call else ()
    frames = [each.producer for each in of_kind(values, Sequence) if isinstance(each.producer, Frame)]
    return frames if len(frames) == len(values) else []


def _is_given_a_stream(ref: Ref) -> bool:
    """Such a call may launch on that stream, as an extension's function does with its handle."""
    given = calls.arguments_of(ref) if type(ref.node) is cst.Call else ()
    owners = (each.at(each.node.value) if type(each.node) is cst.Attribute else each for each in given)
    return any(streams.is_stream(value) for each in (*given, *owners) for value in each.values)


def _is_on_the_host(ref: Ref) -> bool:
    return all(isinstance(each, (Const, Host)) for each in ref.values) or devices.of(ref.values).is_host


def _is_tensor_operation(invocation: Invocation) -> bool:
    callee = invocation.callee
    if isinstance(callee, Symbol):
        namespace, _, name = callee.name.rpartition(".")
        is_inert = name in tensors.HOST_FUNCTIONS | tensors.MODES or name.startswith("empty")
        return namespace in tensors.TENSOR_NAMESPACES and not name[0].isupper() and not is_inert
    if not isinstance(callee, Method) or callee.name in tensors.METADATA_METHODS:
        return False
    return isinstance(callee.receiver, Tensor) and (callee.receiver.is_certain or callee.name in tensors.OPERATIONS)


def _does_nothing(invocation: Invocation) -> bool:
    """Whether a call that has no events is known to neither launch nor wait."""
    callee = invocation.callee
    if isinstance(callee, Method):
        is_plain = isinstance(callee.receiver, (Const, Host, Device, Sequence, Mapping))
        return is_plain or callee.name in _QUIET_METHODS or callee.name in ("record_event", "record_stream")
    if not isinstance(callee, Symbol):
        return isinstance(callee, (Class, Function))  # one with no constructor, or a generator that hasn't started
    name = callee.name
    if name.startswith("torch."):
        return name in facts.BOOKKEEPING or name.rpartition(".")[0] in tensors.TENSOR_NAMESPACES
    takes_code = any(of_kind(each.values, Function) or of_kind(each.values, Instance) for each in invocation.arguments)
    roles = (known.harmless, known.clocks, known.host_functions, known.array_functions, known.progress_bars)
    return not takes_code and any(name in each for each in roles)
