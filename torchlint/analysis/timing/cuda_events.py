"""Timers made of two CUDA events."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import libcst as cst

from torchlint.analysis.execution import queue
from torchlint.analysis.execution.events import Opaque, Wait
from torchlint.analysis.execution.repetition import is_rebound_in, is_within, loops_around
from torchlint.analysis.execution.timeline import Step, timeline_of
from torchlint.analysis.semantic.scopes import ModuleScope
from torchlint.analysis.values import calls, conditions
from torchlint.analysis.values.frames import Evaluator, Ref
from torchlint.analysis.values.kinds import UNKNOWN, Const, Object, Unknown, of_kind, without_none
from torchlint.libraries.registry import known
from torchlint.source.nodes import code_of, last_name, method_call

_EVENT_CLASSES = ("torch.cuda.streams.Event", "torch.Event", *(f"{each.module}.Event" for each in known.backends))


@dataclass(eq=False)
class EventTimer:
    read: Ref
    """`start.elapsed_time(end)`."""
    start: Ref
    end: Ref

    @cached_property
    def untimed_events(self) -> list[Ref]:
        """The constructions that lack `enable_timing`."""
        found: list[Ref] = []
        for side in (self.start, self.end):
            values = without_none(side.values)
            untimed = [each.call for each in of_kind(values, Object) if each.call and _lacks_timing(each)]
            found += untimed if len(untimed) == len(values) else []
        return list({each.node: each for each in found}.values())

    @cached_property
    def _steps_before(self) -> list[Step]:
        timeline = timeline_of(self.read.frame)
        steps = timeline.steps if timeline else []
        return next((steps[: step.order] for step in steps if step.ref.node is self.read.node), [])

    def _last_record(self, event: Ref) -> Step | None:
        return next((step for step in reversed(self._steps_before) if _records(step.ref, event)), None)

    @property
    def start_step(self) -> Step | None:
        return self._last_record(self.start)

    @property
    def end_step(self) -> Step | None:
        return self._last_record(self.end)

    @property
    def start_record(self) -> Ref | None:
        return step.ref if (step := self.start_step) else None

    @property
    def end_record(self) -> Ref | None:
        return step.ref if (step := self.end_step) else None

    @property
    def timed_steps(self) -> list[Step]:
        """Those between the two records. Empty if the end is also recorded among them, as in another branch."""
        first, second = self.start_step, self.end_step
        steps = self._steps_before[first.order + 1 : second.order] if first and second else []
        return [] if any(_records(step.ref, self.end) for step in steps) else steps

    @property
    def has_another_fault(self) -> bool:
        """Whether the read is wrong whatever streams are used."""
        return bool(self.untimed_events or self.is_swapped or self.is_read_early or self.outrun_loop)

    @cached_property
    def is_read_early(self) -> bool:
        record = self._last_record(self.end)
        if record is None:
            return False
        since = [step for step in self._steps_before[record.order + 1 :] if not _synchronizes(step.ref, self.start)]
        if any(last_name(step.ref.node) in ("query", "sleep") for step in since):
            return False
        if (stream := stream_given(record.ref)) and any(_synchronizes(step.ref, stream) for step in since):
            return False
        return not any(isinstance(each, (Wait, Opaque)) for each in queue.all_events(since, into_models=True))

    @property
    def is_swapped(self) -> bool:
        """The receiver was recorded after the argument, so the time comes out negative."""
        first, second = self._last_record(self.start), self._last_record(self.end)
        if first is None or second is None or first.order <= second.order or first.guards != second.guards:
            return False
        above = self.read.frame.scope.index.parents[self.read.node]
        is_negated = type(above) is cst.UnaryOperation or (
            type(above) is cst.Arg and last_name(self.read.site.scope.index.parents[above]) == "abs"
        )
        return first.loops == second.loops and not is_negated

    @cached_property
    def outrun_loop(self) -> Ref | None:
        """A loop that records the end and reads the time on each iteration, and never records the start."""
        first, second, loop = self.start_record, self.end_record, next(loops_around(self.read), None)
        if not first or not second or not loop or not is_within(second, loop) or is_rebound_in(self.start, loop):
            return None
        calling = (self.read.at(call) for call in self.read.frame.scope.index.calls)
        is_renewed = any(_records(each, self.start) and is_within(each, loop) for each in calling)
        return None if is_renewed else self.read.at(loop)


def find_event_timers(module: ModuleScope, evaluator: Evaluator) -> Iterator[EventTimer]:
    for node, scope in module.calls_named({"elapsed_time"}):
        read, call = Ref(node, evaluator.frame(scope)), method_call(node)
        with evaluator.question(read):
            if call and isinstance(node, cst.Call) and len(node.args) == 1 and conditions.is_live(read):
                start = read.at(call[0])
                if all(isinstance(each, Unknown) or is_event(each) for each in without_none(start.values)):
                    yield EventTimer(read, start, read.at(node.args[0].value))


def is_event(value: object) -> bool:
    return isinstance(value, Object) and value.name in _EVENT_CLASSES


def _lacks_timing(event: Object) -> bool:
    given = event.arguments.get("enable_timing", None if event.name == "torch.Event" else 0)
    return is_event(event) and (given.values == (Const(False),) if given else not event.arguments.is_open)


def stream_given(record: Ref) -> Ref | None:
    """The stream in `event.record(stream)` or `stream.record_event(event)`."""
    call = method_call(record.node)
    if call and call[1] == "record_event":
        return record.at(call[0])
    arguments = calls.arguments_of(record)
    return arguments.first or (record.holding(UNKNOWN) if arguments.is_open else None)


def _synchronizes(ref: Ref, receiver: Ref) -> bool:
    call = method_call(ref.node)
    return call is not None and call[1] == "synchronize" and code_of(call[0]) == code_of(receiver.node)


def _records(ref: Ref, event: Ref) -> bool:
    call = method_call(ref.node)
    if call is None or not isinstance(ref.node, cst.Call) or call[1] not in ("record", "record_event"):
        return False
    recorded = ref.at(ref.node.args[0].value if call[1] == "record_event" and ref.node.args else call[0])
    if code_of(recorded.node) == code_of(event.node):
        return True
    # Events kept in lists go by other names when they are read.
    origins = {each.call for each in of_kind(recorded.values, Object) if each.call}
    return type(recorded.node) is cst.Subscript and any(each.call in origins for each in of_kind(event.values, Object))
