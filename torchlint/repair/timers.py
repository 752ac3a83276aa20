"""Where a timer's waits go: at its start and its stop, or once in the helper that reads the clock."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import libcst as cst

from torchlint.analysis.execution import events, queue
from torchlint.analysis.execution.events import Enter, Launch, Opaque
from torchlint.analysis.execution.timeline import Step
from torchlint.analysis.semantic.scopes import ClassScope, Scope, Site
from torchlint.analysis.timing.intervals import Form, Interval
from torchlint.analysis.timing.magics import timed_statements
from torchlint.analysis.timing.stalls import Stall, stall_of
from torchlint.analysis.values.kinds import SOME_INDEX
from torchlint.repair import imports, layout
from torchlint.repair.wait_helpers import WaitHelpers
from torchlint.repair.waits import Wait, device_at, wait_at
from torchlint.rule import Fix
from torchlint.source.edits import Edit, insertion
from torchlint.source.file import Position
from torchlint.source.nodes import last_name

_USUAL_WAIT = "torch.cuda.synchronize()"
_SET_UP_WORDS = ("environ", "putenv", "set_device")

Placed = tuple[Wait | None, list[Edit | None]]


def _device_choices(scope: Scope) -> Iterator[Site]:
    """What has to come before CUDA starts."""
    yield from (each for each in imports.environment_changes(scope) if "CUDA" in each.text)
    yield from (Site(each, scope) for each in scope.index.calls if last_name(each.func) == "set_device")


@dataclass
class TimerRepair:
    interval: Interval
    launch: Launch
    others: Sequence[Interval] = ()
    """All the file's timers."""
    at_stop: bool = True
    """If not, only the start waits."""

    @cached_property
    def helper(self) -> Scope | None:
        """The timer helper that holds the clock, if the wait belongs there."""
        step = self.interval.closing if self.at_stop else self.interval.opening
        if step.use is None or step.ref.node is step.use.node:
            return None
        uses = [each for each in self._sharing_helper if each.is_unwaited]
        can_be_local = self.interval.form in (Form.READS, Form.WITH) and step.ref.frame.scope.module is self._module
        # The helper can't name the device. One that is chosen at run time is mostly the current one.
        is_elsewhere = bool(self.launch.device.index) and (self.launch.device.index != SOME_INDEX or len(uses) < 2)
        is_named = device_at(self.launch, self.interval.stop) is not None or self.launch.device.index != SOME_INDEX
        return None if can_be_local and is_elsewhere and is_named else step.ref.frame.scope

    @property
    def _module(self) -> Scope:
        return self.interval.stop.scope.module

    @cached_property
    def _sharing_helper(self) -> list[Interval]:
        read = self.interval.closing.ref.node
        return [each for each in self.others if each.closing.ref.node is read] or [self.interval]

    @cached_property
    def stall(self) -> Stall | None:
        affected = self._sharing_helper if self.helper else [self.interval]
        evaluator = self.launch.ref.evaluator
        return evaluator.within_limits(lambda: next(filter(None, map(stall_of, affected)), None), Stall.UNKNOWN)

    @property
    def help(self) -> str:
        wait = self._placed[-1][0] if self._placed else None
        usual = f"torch.{min(self.launch.device.backends, default='cuda')}.synchronize()"
        call = (wait.stands_for or wait.call) if wait else usual
        moment = "reading the clock" if self.at_stop else "starting the timer"
        if self.stall and self.stall is not Stall.UNKNOWN:
            return f"time it with CUDA events that you read later, since `{call}` would stall {self.stall.value}"
        if self.helper is None:
            return f"call `{call}` before {moment}"
        name = self.helper.dotted_name.removeprefix(f"{self.helper.module.dotted_name}.")
        file = f" in {self.helper.module.file.path.name}" * (self.helper.module is not self._module)
        return f"have `{name}`{file} call `{call}` before {moment}"

    def fix(self) -> Fix | None:
        waits = [wait for wait, _ in self._placed]
        edits = [edit for _, each in self._placed for edit in each]
        if not waits or waits[-1] is None or None in waits or None in edits or self._is_captured:
            return None
        added = dict.fromkeys(edit for wait in waits if wait for edit in wait.imports)
        if len(added) > 1:  # the first wait's import serves the second too
            added = dict.fromkeys([min(added, key=lambda edit: edit.span)])
        is_safe = all(wait and wait.is_safe for wait in waits) and not self.stall and not self._has_unseen_effects
        place = f" in `{self.helper.name}`" if self.helper else ""
        unique = dict.fromkeys(filter(None, edits))
        defined = self._helpers.edits if any(wait and wait.stands_for for wait in waits) else []
        return Fix(f"wait with `{waits[-1].call}`{place}", (*added, *defined, *unique), is_safe=is_safe)

    @property
    def _is_captured(self) -> bool:
        """Waiting raises while a CUDA graph is captured."""
        stop = self.interval.stop
        managers = (each for each in stop.scope.ancestors(stop.node) if isinstance(each, cst.With))
        return any(last_name(item.item) == "graph" for each in managers for item in each.items)

    @property
    def _has_unseen_effects(self) -> bool:
        """A repaired helper may time another file's training steps, or start CUDA before its device is chosen."""
        outermost = self.helper
        while outermost and outermost.parent and outermost.parent.parent:
            outermost = outermost.parent
        if outermost is None:
            return False
        module, file = outermost.module, outermost.module.file
        defined = (node for each in module.nested.values() for node in module.index.names.get(each.name, ()))
        first_use = min(map(module.index.order.__getitem__, defined), default=0)
        is_chosen_later = any(
            each.scope is not module or module.index.order[each.node] > first_use
            for scope in module.naming(_SET_UP_WORDS)
            for each in _device_choices(scope)
        )
        return is_chosen_later or any(file.project.importers_naming(file.path, outermost.name))

    @cached_property
    def _placed(self) -> list[Placed]:
        return self.launch.ref.evaluator.within_limits(self._place, [])

    @cached_property
    def _helpers(self) -> WaitHelpers:
        timers = [self.interval, *self.others]
        stops = {each.closing.ref.node for each in timers if each.is_unwaited or not self.at_stop}
        is_around = self.at_stop and self.interval.form not in (Form.CALL, Form.MAGIC)
        if len(stops) < 2 and not (is_around and (self.helper or self._needs_first_wait())):
            return WaitHelpers()
        reads = (site for e in timers for site in (e.start, e.stop, e.opening.ref.site, e.closing.ref.site))
        return WaitHelpers(min((each for each in reads if each.scope.module is self._module), key=lambda e: e.span))

    def _wait_at(self, at: Site, *, is_shared: bool = False, is_after: bool = False) -> Wait | None:
        wait = wait_at(at, self.launch, is_shared=is_shared, is_after=is_after)
        return self._helpers.shortened(wait, at) if wait and wait.otherwise else wait

    def _place(self) -> list[Placed]:
        interval = self.interval
        if interval.form is Form.MAGIC:
            return self._around_magic()
        if self.helper is not None:
            steps = (interval.opening, interval.closing) if self.at_stop else (interval.opening,)
            return [self._at_read(each) for each in steps]
        if interval.form is Form.DECORATOR:
            return []  # a library's timer holds the clock
        if interval.form is Form.CALL:
            return [self._in_lambda()]
        if not self.at_stop:
            return [self._before(interval.start)]
        return [*([self._before(interval.start)] if self._needs_first_wait() else []), self._before_stop()]

    def _at_read(self, step: Step) -> Placed:
        """Every use of a helper must give the same edit, so that it is made once."""
        read = step.ref.site
        if read.scope.module is not self._module or isinstance(read.scope, ClassScope):
            return None, []
        if step.use is None:
            return self._before(read)
        if step is self.interval.opening and self.at_stop and self._waits_already(step):
            return Wait(_USUAL_WAIT), []
        return self._before(read, is_shared=True)

    def _before(self, read: Site, *, is_shared: bool = False) -> Placed:
        if isinstance(read.scope.node, cst.Lambda):
            return self._within_read(read, is_shared=is_shared)
        wait = self._wait_at(read.statement, is_shared=is_shared)
        return wait, [wait and layout.before(read.statement, wait.lines(layout.indent_unit(read)), wait.expression)]

    def _within_read(self, read: Site, *, is_shared: bool = False) -> Placed:
        wait = self._wait_at(read, is_shared=is_shared)
        return wait, [wait and Edit(read.span, f"({wait.expression}, {read.text})[1]")]

    def _before_stop(self) -> Placed:
        stop = self.interval.stop
        if self.interval.form is Form.WITH:
            last = layout.last_statement(stop.statement)
            wait = self._wait_at(last, is_after=True)
            return wait, [wait and layout.at_end(stop.statement, wait.lines(layout.indent_unit(stop)), wait.expression)]
        earlier = self._stops_just_before(self.interval.closing)
        if earlier and len(earlier) == 1 and earlier[0].form is Form.READS and earlier[0].closing.use is None:
            first = earlier[0]
            if (
                first.unwaited_launch
                and first.closing.order < self.interval.closing.order
                and self.interval.holds(first.closing)
            ):
                repair = TimerRepair(first, first.unwaited_launch, self.others)
                repair._helpers = self._helpers
                return repair._before_stop()
        launch = self.launch.ref.site
        is_in_same_statement = launch.scope is stop.scope and launch.statement == stop.statement
        return self._within_read(stop) if is_in_same_statement else self._before(stop)

    def _around_magic(self) -> list[Placed]:
        """A wait after a last expression keeps the cell from showing its value. Nothing can go above `%%time`."""
        site = self.interval.stop
        magic, last = site.timing_magic, timed_statements(site)[-1]
        wait = self._wait_at(last, is_after=True)
        assert magic is not None
        if wait is None:
            return []
        wait = wait._replace(is_safe=wait.is_safe and (magic.name == "timeit" or not isinstance(last.node, cst.Expr)))
        if magic.is_cell:
            row = last.span.end.row
            added = "".join(f"\n{layout.indentation(site)}{each}" for each in wait.lines(layout.indent_unit(site)))
            return [(wait, [insertion(Position(row, len(site.source.lines[row - 1]) + 1), added)])]
        if not site.source.written_lines(*[magic.span.start.row] * 2)[0].lstrip().startswith("%"):
            return []  # `result = %time ...` would get the wait's value
        first = [self._before(site)] if self._needs_first_wait() else []
        return [*first, (wait, [insertion(last.span.end, f"; {wait.expression}")])]

    def _in_lambda(self) -> Placed:
        """The one that `timeit` is given."""
        call = self.interval.stop
        timed = call.node.args[0].value if isinstance(call.node, cst.Call) and call.node.args else None
        if not isinstance(timed, cst.Lambda):
            return None, []
        body = Site(timed.body, call.scope.nested[timed])
        span, wait = layout.outer_span(body), self._wait_at(body)
        return wait, [insertion(span.start, "("), wait and insertion(span.end, f", {wait.expression})")]

    def _needs_first_wait(self) -> bool:
        opening = self.interval.opening
        if self._waits_already(opening) or self._stops_just_before(opening, or_at=True):
            return False
        if queue.backlog(opening, lambda _: True, self.interval.counted).launches:
            return True
        # A wait sets CUDA up, which mustn't happen before the timed code has chosen the device.
        start, stop = self.interval.start.statement, self.interval.stop.statement
        is_chosen_later = device_at(self.launch, start) is None and device_at(self.launch, stop) is not None
        cuda = imports.spelled("torch.cuda", start)
        is_imported_later = cuda is None or cuda != imports.spelled("torch.cuda", stop)
        return not (is_chosen_later or is_imported_later or self._sets_cuda_up())

    def _sets_cuda_up(self) -> bool:
        interval = self.interval
        events_within = queue.all_events(interval.steps, into_models=False)
        entered = {each.frame.scope for each in events_within if isinstance(each, Enter)}
        own = (each.span.start for each in _device_choices(interval.stop.scope))
        last = interval.stop.statement.span.end
        return any(interval.start.span.start < each < last for each in own) or any(
            any(_device_choices(e)) for e in entered
        )

    def _waits_already(self, step: Step) -> bool:
        found = queue.backlog(step, lambda each: each.use == step.use or step.use is None, self.interval.counted)
        is_explicit = all(isinstance(each, events.Wait) and each.is_explicit for _, each in found.barriers)
        is_right_device = not self.launch.device.index or self.launch.device.index == SOME_INDEX
        return bool(found.barriers) and is_explicit and is_right_device and not found.launches

    def _stops_just_before(self, read: Step, *, or_at: bool = False) -> list[Interval]:
        """The timers that get a wait at their stop, if one comes before `read` on every route with no work between."""
        stops = defaultdict(list)
        for each in (self.interval, *self.others):
            stops[each.closing].append(each)
        found, seen, pending = [], set(), [read] if or_at else list(read.before)
        while pending:
            step = pending.pop()
            if step in seen:
                continue
            seen.add(step)
            if step in stops and any(each.is_unwaited for each in stops[step]):
                found.append([each for each in stops[step] if each.is_unwaited][-1])
            elif not step.before or isinstance(queue.last_event(step, self.interval.counted), (Launch, Opaque)):
                return []
            else:
                pending += step.before
        return found
