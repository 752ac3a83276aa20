"""A timeline that also follows clock readings, with the project's timer helpers spliced in where they are used."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import libcst as cst

from torchlint.analysis import limits
from torchlint.analysis.execution import call_effects
from torchlint.analysis.execution.timeline import Slot, Step, Timeline
from torchlint.analysis.limits import LimitReached
from torchlint.analysis.queries import query
from torchlint.analysis.semantic.scopes import FunctionScope
from torchlint.analysis.timing.clock_names import may_be_timed, may_name_a_clock
from torchlint.analysis.values import calls, classes, parameters, screens
from torchlint.analysis.values.frames import Arguments, Frame, Ref
from torchlint.analysis.values.kinds import Instance, Method, Object, Symbol, Values, of_kind
from torchlint.libraries.registry import known
from torchlint.source.nodes import children, code_of, last_name, method_call, path_of, sole_index

_KEEPS_READING = frozenset({"int", "float", "round"})
_STOPWATCH_METHODS = known.timer_starts.endings | known.timer_stops.endings


class Difference(NamedTuple):
    step: Step
    later: Slot
    earlier: Slot


class ClockTimeline(Timeline):
    def __init__(self, frame: Frame) -> None:
        self.reads: set[Step] = set()
        self.writes: dict[Step, tuple[Slot, Slot | None]] = {}
        """What each step stores into, and from where. A read stores into its own call's slot."""
        self.differences: list[Difference] = []
        self._aliases: dict[tuple[Frame, str], Slot] = {}
        self._results: dict[Frame, Slot] = {}
        self._at_yield: dict[Frame, Callable[[], None]] = {}
        self._depth = 0
        self.is_one_timer = False
        """Whether all its reads belong together, so that a table's item is the same whatever its key is called."""
        super().__init__(frame)

    def origins(self, slot: Slot, at: Step, *, around_loops: bool) -> list[Step]:
        """The reads that `slot` may hold at a step."""
        found: list[Step] = []
        searches = [(slot, at)]
        for wanted, start in searches:
            seen, pending = {start}, [start]
            while pending:
                step = pending.pop()
                for earlier in step.before:
                    if earlier in seen or (earlier.order > step.order and not around_loops):
                        continue
                    seen.add(earlier)
                    target, source = self.writes.get(earlier, (None, None))
                    if target != wanted and not (
                        (self.is_one_timer or _is_same_use(earlier, start)) and _may_be_same_item(target, wanted)
                    ):
                        pending.append(earlier)
                    elif earlier in self.reads:
                        found.append(earlier)
                    elif source is not None and (source, earlier) not in searches:
                        searches.append((source, earlier))
        return list(dict.fromkeys(found))

    def differences_of_readings(self) -> Iterator[Difference]:
        held = {self.writes[read][0] for read in self.reads}
        while new := {target for target, source in self.writes.values() if source in held} - held:
            held |= new
        for each in self.differences:
            if each.later in held and (each.earlier in held or any(_may_be_same_item(s, each.earlier) for s in held)):
                yield each

    def on_operation(self, ref: Ref) -> None:
        node = ref.node
        if (
            type(node) is cst.Call
            and may_read_clock_at(ref, node, is_in_helper=ref.frame is not self.frame)
            and self._clock_call(ref)
        ):
            return
        super().on_operation(ref)
        if type(node) is cst.BinaryOperation and isinstance(node.operator, cst.Subtract):
            self._difference(ref, ref.at(node.left), ref.at(node.right))
        elif type(node) is cst.AugAssign:
            self._augmented(ref, node)
        elif type(node) is cst.NamedExpr:
            self.on_assignment(ref.at(node.target), ref.at(node.value))
        elif type(node) is cst.Yield and (body := self._at_yield.get(ref.frame)):
            body()
        elif type(node) is cst.Call and (call := method_call(node)) and call[1] == "append" and node.args:
            self._append(ref.at(call[0]), ref.at(node.args[0].value))

    def _append(self, container: Ref, item: Ref) -> None:
        if owner := self.slot(container):
            self._write(item, (*owner, -1), self.slot(item))

    def on_assignment(self, target: Ref, value: Ref) -> None:
        if isinstance(target.node, (cst.Tuple, cst.List)):
            parts = value.node.elements if isinstance(value.node, (cst.Tuple, cst.List)) else ()
            for position, element in enumerate(target.node.elements):
                is_paired = len(parts) == len(target.node.elements)
                self.on_assignment(target.at(element.value), value.at(parts[position].value if is_paired else element))
        elif slot := self.slot(target):
            self._write(target, slot, self.slot(value))
            self._differences_taken_later(target)

    def on_return(self, value: Ref) -> None:
        if result := self._results.get(value.frame):
            self._write(value, result, self.slot(value))

    def _write(self, ref: Ref, target: Slot, source: Slot | None) -> None:
        self.writes[self.add(ref)] = target, source

    def _difference(self, ref: Ref, later: Ref, earlier: Ref) -> None:
        if (stop := self.slot(later)) and (start := self.slot(earlier)):
            self.differences.append(Difference(self.add(ref), stop, start))

    def _augmented(self, ref: Ref, node: cst.AugAssign) -> None:
        """`end -= start`, and the accumulator `total -= clock()` ... `total += clock()`."""
        target, value = ref.at(node.target), ref.at(node.value)
        slot = self.slot(target)
        if slot is not None and isinstance(node.operator, cst.SubtractAssign):
            self._difference(ref, target, value)
            self._write(ref, slot, self.slot(value) if isinstance(node.value, cst.Call) else None)
        elif slot is not None and isinstance(node.operator, cst.AddAssign):
            self._difference(ref, value, target)
            self._write(ref, slot, None)

    def _differences_taken_later(self, target: Ref) -> None:
        """A timer object may only store its stop, and subtract when it is asked for the figure."""
        scope = target.frame.scope
        is_own = isinstance(scope, FunctionScope) and scope.owner and (path_of(target.node) or "").startswith("self.")
        if not is_own or target.frame is self.frame or not isinstance(scope, FunctionScope) or scope.owner is None:
            return
        for method in scope.owner.methods.values():
            is_possible = method is not scope and "-" in method.code and last_name(target.node) in method.code
            for node in method.index.subtractions if is_possible else ():
                if path_of(node.left) == path_of(target.node):
                    self._difference(target, target, target.at(node.right))

    def slot(self, ref: Ref) -> Slot | None:
        node = ref.node
        if type(node) is cst.Name:
            return self._aliases.get((ref.frame, node.value)) or (_owner(node.value, ref.frame), node.value)
        if type(node) is cst.Attribute:
            owner = self._receiver_slot(ref.at(node.value))
            return owner and (*owner, node.attr.value)
        if type(node) is cst.Subscript:
            owner, index = self._receiver_slot(ref.at(node.value)), sole_index(node)
            return (*owner, self._key(ref.at(index))) if owner and index else None
        if type(node) is cst.BinaryOperation and isinstance(node.operator, (cst.Multiply, cst.Divide, cst.FloorDivide)):
            is_number = isinstance(node.left, cst.BaseNumber)
            return self.slot(ref.at(node.right if is_number else node.left))
        if type(node) is cst.UnaryOperation and isinstance(node.operator, cst.Minus):
            return self.slot(ref.at(node.expression))
        if type(node) is cst.NamedExpr:
            return self.slot(ref.at(node.target))
        return self._call_slot(ref, node) if type(node) is cst.Call else None

    def _call_slot(self, ref: Ref, node: cst.Call) -> Slot | None:
        name = last_name(node.func)
        if name in _KEEPS_READING and node.args:
            return self.slot(ref.at(node.args[0].value))
        if isinstance(node.func, cst.Attribute) and name in ("timestamp", "replace"):
            return self.slot(ref.at(node.func.value))
        if (
            isinstance(node.func, cst.Attribute)
            and name in ("pop", "get")
            and (owner := self.slot(ref.at(node.func.value)))
        ):
            return (*owner, self._key(ref.at(node.args[0].value)) if node.args else -1)
        return (ref.frame, node)

    def _receiver_slot(self, ref: Ref) -> Slot | None:
        """Two calls such as `timers("forward")` give the same object."""
        return (ref.frame, code_of(ref.node)) if isinstance(ref.node, cst.Call) else self.slot(ref)

    def _key(self, index: Ref) -> object:
        is_parameter = index.frame is not self.frame and isinstance(index.node, cst.Name)
        constant = (
            index.local.constant
            if is_parameter or (not children(index.node) and not isinstance(index.node, cst.Name))
            else None
        )
        return constant if constant is not None else self.slot(index) or code_of(index.node)

    def _clock_call(self, ref: Ref) -> bool:
        if _is_a_namesake(ref):
            return False
        if _is_clock(ref):
            self._read(ref, (ref.frame, ref.node))
            return True
        if self._library_stopwatch(ref):
            return True
        frames = calls.entered(ref)
        if len(frames) != 1 or not is_helper(frames[0]) or frames[0].scope.index.yields:
            return False
        self.splice(frames[0], ref, self._receiver_of(ref, frames[0]))
        return True

    def _read(self, ref: Ref, into: Slot) -> None:
        self._write(ref, into, None)
        self.reads.add(self.steps[-1])

    def _stop(self, ref: Ref, started: Slot) -> None:
        stopped = (*started, "stop")
        self._read(ref, stopped)
        self.differences.append(Difference(self.add(ref), stopped, started))

    def _library_stopwatch(self, call: Ref) -> bool:
        called, method = _library_callees(call), method_call(call.node)
        is_start, is_stop = known.timer_starts.has_any(called), known.timer_stops.has_any(called)
        above = next(call.frame.scope.ancestors(call.node), None)
        is_made = bool(calls.library_names(call)) and type(above) is cst.Assign
        watch = above.targets[0].target if is_made and isinstance(above, cst.Assign) else method and method[0]
        slot = self.slot(call.at(watch)) if watch and (is_start or is_stop) else None
        if slot is not None:
            (self._read if is_start else self._stop)(call, (*slot, "start"))
        return slot is not None

    def _receiver_of(self, call: Ref, frame: Frame) -> Slot | None:
        func = cst.ensure_type(call.node, cst.Call).func
        if isinstance(func, cst.Attribute) and last_name(func.value) == "super":
            return self._aliases.get((call.frame, "self"))
        if frame.scope.name == "__init__" and last_name(func) != "__init__":
            above = next(call.frame.scope.ancestors(call.node), None)
            return self._receiver_slot(call.at(above.targets[0].target) if type(above) is cst.Assign else call)
        is_method = isinstance(func, cst.Attribute) and func.attr.value == frame.scope.name
        return self._receiver_slot(call.at(func.value if is_method and isinstance(func, cst.Attribute) else func))

    def splice(self, frame: Frame, use: Ref | None, receiver: Slot | None, shared: Slot | None = None) -> None:
        """`shared` is the slot for a first argument that a library passes."""
        scope = frame.scope
        assert isinstance(scope, FunctionScope)
        if self._depth >= limits.SPLICE_DEPTH:
            raise LimitReached
        for name in scope.parameters:
            passed = parameters.argument(name, frame)
            slot = receiver if name == scope.self_name else self.slot(passed) if passed else None
            slot = shared if shared and passed and frame.arguments and passed is frame.arguments.first else slot
            if slot is not None and scope.index.bindings.get(name):
                self._write(Ref(scope.node, frame), (frame, name), slot)
            elif slot is not None:
                self._aliases[frame, name] = slot
        if use is not None:
            self._results[frame] = (use.frame, use.node)
        with self._within(self._use or use, self._depth + 1):
            self.function_body(frame)

    def calling(self, callees: Values, arguments: Arguments, at: Ref) -> None:
        """Add a call that a library makes."""
        invocations = list(calls.invoking(callees, arguments, at))
        self.add(at, lambda: [event for each in invocations for event in call_effects.of_invocation(each)])

    def as_helper(self, use: Ref, build: Callable[[], None]) -> None:
        """Add steps that belong to a helper used at `use`."""
        with self._within(use, self._depth):
            build()

    @contextmanager
    def _within(self, use: Ref | None, depth: int) -> Iterator[None]:
        outer = self._use, self._depth
        self._use, self._depth = use, depth
        yield
        self._use, self._depth = outer

    def with_items(self, statement: Ref, items: list[cst.WithItem]) -> None:
        if not items:
            super().with_items(statement, items)
            return
        manager = statement.at(items[0].item)
        self.expression(manager)
        self.managed(manager, lambda: self.with_items(statement, items[1:]))

    def managed(self, manager: Ref, body: Callable[[], None]) -> None:
        """Run `body` under a context manager, whose own code matters if it reads a clock or waits."""
        if (
            type(manager.node) is cst.Call
            and may_read_clock_at(manager, manager.node, is_in_helper=False)
            and known.timing_managers.has_any(_library_callees(manager))
        ):
            started = (manager.frame, manager.node, "start")
            self.as_helper(self._use or manager, lambda: self._read(manager, started))
            with self.finishing(lambda: self.as_helper(self._use or manager, lambda: self._stop(manager, started))):
                body()
            return
        generators = (
            [f for f in calls.entered(manager) if f.scope.index.yields] if type(manager.node) is cst.Call else []
        )
        instances = [] if generators or screens.gives_a_library_s_own(manager) else of_kind(manager.values, Instance)
        if len(generators) == 1:
            self.around_generator(generators[0], manager, body)
        elif len(instances) == 1:
            receiver = self._receiver_slot(manager)
            self._splice_method(instances[0], "__enter__", manager, receiver)
            with self.finishing(lambda: self._splice_method(instances[0], "__exit__", manager, receiver)):
                body()
        else:
            body()

    def _splice_method(self, instance: Instance, name: str, manager: Ref, receiver: Slot | None) -> None:
        method = classes.method(instance, name)
        if method and (frame := manager.evaluator.enter(method, Arguments(is_open=True), manager)):
            self.splice(frame, manager, receiver)

    def around_generator(self, frame: Frame, manager: Ref, body: Callable[[], None]) -> None:
        use, depth = self._use, self._depth
        returning: list[Step] = []
        runs = 0

        def at_yield() -> None:
            nonlocal runs
            runs += 1
            if runs > (
                2 if len(self.steps) < limits.STEPS_TO_REPEAT_A_BODY else 1
            ):  # nested managers multiply the repeats of the body
                self._tips = []
                return
            outer, self._returns = self._returns, returning
            with self._within(use, depth):
                body()
            self._tips, self._returns = self._tips + self._returns, outer

        self._at_yield[frame] = at_yield
        self.splice(frame, manager, self._receiver_of(manager, frame))
        if not runs:
            body()


def may_read_clock_at(call: Ref, node: cst.Call, *, is_in_helper: bool) -> bool:
    """Resolving every call would take long. A helper may also call a clock that it was given, or its own methods."""
    spelling = path_of(node.func) or last_name(node.func)
    if may_name_a_clock(call.frame.scope.module.file, f"{spelling}("):
        return True
    owner = last_name(node.func.value) if type(node.func) is cst.Attribute else None
    return is_in_helper and owner in (None, "super", getattr(call.frame.scope, "self_name", None))


def _is_a_namesake(call: Ref) -> bool:
    """A library's method that only shares its name with one of the project's timer helpers."""
    receiver, name = method_call(call.node) or (None, "")
    if receiver is None or name in _STOPWATCH_METHODS or call.evaluator.project.taught.clocks:
        return False
    return screens.is_a_library_s_own(call.at(receiver))


def _library_callees(call: Ref) -> list[str]:
    """A method is named after what made its object."""
    callees = [each.callee for each in calls.invocations(call)]
    methods = (
        f"{each.receiver.name}.{each.name}" for each in of_kind(callees, Method) if isinstance(each.receiver, Object)
    )
    return [*(each.name for each in of_kind(callees, Symbol)), *methods]


def _is_clock(call: Ref) -> bool:
    return known.clocks.has_any(calls.library_names(call)) or calls.is_one_of(
        call, call.evaluator.project.taught.clocks
    )


@query(on_cycle=False)
def is_helper(frame: Frame) -> bool:
    """A short function that reads a clock, itself or through others like it."""
    scope, file = frame.scope, frame.scope.module.file
    if not may_be_timed(file, scope.code) or scope.index.statement_count > limits.HELPER_STATEMENTS:
        return False
    called = [
        Ref(each, frame) for each in scope.index.calls if may_read_clock_at(Ref(each, frame), each, is_in_helper=True)
    ]
    if any(map(_is_clock, called)) or any(is_helper(inner) for each in called for inner in calls.entered(each)):
        return True
    managers = (Ref(node.item, frame) for node in scope.index.order if type(node) is cst.WithItem)
    exits = (classes.method(value, "__exit__") for each in managers for value in of_kind(each.values, Instance))
    return any(is_helper(frame.evaluator.within(each.scope, each.closure, each.receiver)) for each in exits if each)


def _is_same_use(one: Step, other: Step) -> bool:
    return one.use is not None and one.use == other.use


def _may_be_same_item(stored: Slot | None, wanted: Slot) -> bool:
    """Whether they are items of one table, and the key that is asked for is a variable, such as the open section."""
    return stored is not None and stored[:-1] == wanted[:-1] and isinstance(wanted[-1], tuple)


def _owner(name: str, frame: Frame) -> Frame:
    """The frame whose variable `name` is."""
    while frame.parent is not None:
        scope = frame.scope
        is_declared = name in scope.index.globals or name in scope.index.nonlocals
        if (
            isinstance(scope, FunctionScope)
            and not is_declared
            and (name in scope.parameters or scope.index.bindings.get(name))
        ):
            break
        frame = frame.parent
    return frame
