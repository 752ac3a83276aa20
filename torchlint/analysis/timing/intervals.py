"""The stretch of code between a timer's start and its stop."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import cached_property
from operator import attrgetter

import libcst as cst

from torchlint.analysis.execution import extensions, queue
from torchlint.analysis.execution.events import Enter, Fetch, Launch, Opaque, Wait, Work
from torchlint.analysis.execution.regularity import conditions_of, excludes_gpu, is_occasional
from torchlint.analysis.execution.routes import Backlog, WaitFilter, predecessors
from torchlint.analysis.execution.timeline import Loop, Step, timeline_of
from torchlint.analysis.files import File, Reach
from torchlint.analysis.semantic.scopes import FunctionScope, ModuleScope, Scope, Site
from torchlint.analysis.timing import figures, runs
from torchlint.analysis.timing.readings import ClockTimeline
from torchlint.analysis.values import calls, conditions
from torchlint.analysis.values.classes import is_network
from torchlint.analysis.values.frames import Frame, Ref
from torchlint.analysis.values.kinds import SOME_INDEX, Function, Partial, Place, Symbol, strongest
from torchlint.libraries.pytorch import ACCELERATOR
from torchlint.libraries.registry import known
from torchlint.source.nodes import last_name, literal, path_of, walk, words_in

_BLOCKING = "CUDA_LAUNCH_BLOCKING"
_EVALUATING = frozenset({"eval", "no_grad", "inference_mode"})
_ORDER = attrgetter("order")


class Form(Enum):
    READS = auto()
    """Two calls: to clocks, or to a timer's helpers."""
    WITH = auto()
    DECORATOR = auto()
    CALL = auto()
    """One call that is handed the work, such as `timeit.timeit`."""
    WRAPPER = auto()
    """A call that wraps a function or an iterator in a timer."""
    MAGIC = auto()


@dataclass(eq=False)
class Interval:
    timeline: ClockTimeline
    opening: Step
    closing: Step
    uses: list[Ref]
    """Where the figure is printed, stored or handed on."""
    differences: list[Ref] = field(default_factory=list)
    """The subtractions that make the figure."""
    is_wrapper: bool = False

    @property
    def start(self) -> Site:
        return self.opening.site.site

    @property
    def stop(self) -> Site:
        return self.closing.site.site

    @cached_property
    def form(self) -> Form:
        if self.start.node is not self.stop.node or self.opening is self.closing:
            return Form.READS
        if self.stop.timing_magic:
            return Form.MAGIC
        if self.is_wrapper:
            return Form.WRAPPER
        above = next(self.stop.scope.ancestors(self.stop.node), None)
        return (
            Form.WITH if type(above) is cst.WithItem else Form.DECORATOR if type(above) is cst.Decorator else Form.CALL
        )

    @property
    def is_back_to_back(self) -> bool:
        """The start is taken at the end of one iteration, and the stop in the next."""
        return self.opening.order >= self.closing.order

    @cached_property
    def shared_loop(self) -> Loop | None:
        return next((loop for loop in reversed(self.closing.loops) if loop in self.opening.loops), None)

    @property
    def is_cumulative(self) -> bool:
        """One start is read against on every iteration, as in an "elapsed so far" log."""
        return any(loop not in self.opening.loops for loop in self.closing.loops)

    @property
    def may_span_rounds(self) -> bool:
        loop = self.shared_loop
        if loop is None or self.is_back_to_back:
            return False
        conditions_of_start = self.opening.guards[len(self.timeline.steps[loop.first].guards) :]
        return any(each.text not in self.counted.given for each in conditions_of_start)

    def holds(self, step: Step) -> bool:
        if step is self.opening or step is self.closing:
            return False
        if self.is_back_to_back and self.shared_loop:
            return self.shared_loop in step.loops and not self.closing.order < step.order < self.opening.order
        is_in_started_loop = any(loop in step.loops and loop not in self.closing.loops for loop in self.opening.loops)
        return self.opening.order < step.order < self.closing.order or is_in_started_loop

    @cached_property
    def steps(self) -> list[Step]:
        return sorted(predecessors([self.closing], self.holds), key=lambda step: step.order)

    @cached_property
    def timed_nodes(self) -> set[cst.CSTNode]:
        events = queue.all_events(self.steps, into_models=True)
        return {step.ref.node for step in self.steps} | {event.ref.node for event in events}

    @cached_property
    def awaited_nodes(self) -> set[cst.CSTNode]:
        """The last waits before its two reads."""
        backlogs = (queue.backlog(step, lambda _: True, self.counted) for step in (self.opening, self.closing))
        return {wait.ref.node for each in backlogs for _, wait in each.barriers}

    @cached_property
    def counted(self) -> WaitFilter:
        around_uses = [conditions_of(conditions.guards(use)) for use in self.uses]
        around_stop = conditions_of(self.closing.guards) | set.intersection(*around_uses)
        forks = [step for step in self.steps if step.other_side and len(step.loops) > len(self.closing.loops)]
        last_rounds = {e.guards[-1].text for e in forks if runs.on_the_last_round(e.guards[-1], e.loops[-1])}
        return WaitFilter(frozenset(around_stop | last_rounds | _mode_of(self.stop.scope, self.steps)))

    @cached_property
    def held_loops(self) -> runs.HeldLoops:
        return runs.HeldLoops(self.timeline, self.steps, self.closing, self.counted)

    @property
    def holds_whole_run(self) -> bool:
        return self.held_loops.run is not None

    def _is_one_training_step(self, launch: Launch) -> bool:
        """The forward pass may loop over scales or frames, but one backward pass for all of them is no small tail."""
        loop = self.shared_loop
        if launch.work is not Work.TRAINING or loop is None or not queue.is_over_batches(loop):
            return False
        return not self.held_loops.train_or_fetch()

    @cached_property
    def unwaited_launch(self) -> Launch | None:
        """GPU work of this interval that may still be running at its stop, where that makes the figure wrong."""
        if self.launches_block or self.is_lazy or any(map(excludes_gpu, self.closing.guards)):
            return None
        if self._is_within_one_helper:
            return None
        if self.is_cumulative and not self._is_a_rate_so_far():
            return None
        found = self._last_launch() or self._launch_on_another_device() or self._launch_on_another_backend()
        if found is None or not self._is_its_own_finding(found[0]):
            return None
        step, launch = found
        launch = self.with_known_place(replace(launch, ref=self._shown_for(step, launch)))
        if launch.device.place is Place.CPU or (self.held_loops.dwarf(step) and not self._is_one_training_step(launch)):
            return None
        return None if self.catches_up(self.counted) else launch

    def _is_a_rate_so_far(self) -> bool:
        """In a loop that never waits, the last such rate is a benchmark's result."""
        if not any(map(figures.is_a_rate, self.differences)):
            return False
        loop = next(each for each in self.closing.loops if each not in self.opening.loops)
        steps = queue.steps_of(loop, self.timeline)
        fetches = any(isinstance(each, Fetch) for each in queue.all_events(steps, into_models=False))
        return runs.counts(loop) and not (fetches or queue.is_over_batches(loop) or queue.may_wait(steps))

    @cached_property
    def is_unwaited(self) -> bool:
        """A question of its own, for other timers' fixes to ask."""
        return self.timeline.frame.evaluator.within_limits(lambda: self.unwaited_launch is not None, False)

    @property
    def launches_block(self) -> bool:
        module = self.stop.scope.module
        return module.file.keep("launches block", lambda: _blocks_launches(module), Reach.OWN)

    def _last_launch(self) -> tuple[Step, Launch] | None:
        found = queue.backlog(self.closing, self.holds, self.counted)
        if found.launches:
            return max(found.launches, key=lambda pair: pair[1].device.place)
        if kernel := self._repeated_kernel(found):
            return kernel
        # Light work matters only when it is all that the timer measures.
        light = [(step, launch) for step, launch in found.light if launch.device.place is Place.GPU]
        if not light or found.barriers or self._draws_batches() or any(self._constructors()):
            return None
        return max(light, key=lambda pair: pair[0].order)

    def _repeated_kernel(self, found: Backlog) -> tuple[Step, Launch] | None:
        """Code out of sight may wait for a result that it is given. Here it is the work that a benchmark repeats."""
        step, call = found.barriers[0] if len(found.barriers) == 1 else (None, None)
        if step is None or not isinstance(call, Opaque) or not (step.loops and runs.is_repetition(step.loops[-1])):
            return None
        events = (each for each in queue.all_events(self.steps, into_models=False) if each.ref != call.ref)
        if any(isinstance(e, (Wait, Opaque, Fetch)) or (isinstance(e, Launch) and e.is_substantial) for e in events):
            return None
        launch = extensions.as_a_kernel(call.ref)
        return (step, replace(launch, ref=step.ref)) if launch else None

    def _draws_batches(self) -> bool:
        events = queue.all_events(self.steps, into_models=False)
        return self.is_back_to_back or any(isinstance(event, (Fetch, Wait, Opaque)) for event in events)

    def builds_a_model(self) -> bool:
        """Initializing weights is loading time."""
        return any(each.receiver and is_network(each.receiver) for each in self._constructors())

    def _constructors(self) -> Iterator[Frame]:
        entered = (e.frame for e in queue.all_events(self.steps, into_models=False) if isinstance(e, Enter))
        return (each for each in entered if each.scope.name == "__init__")

    def _launch_on_another_device(self) -> tuple[Step, Launch] | None:
        barriers = queue.backlog(self.closing, self.holds, self.counted).barriers
        index = next((wait.index for _, wait in barriers if isinstance(wait, Wait)), None)
        if index is None:
            return None
        found = queue.backlog(self.closing, self.holds, self.counted._replace(ignored_device=index))
        for step, launch in found.launches if not found.barriers else ():
            is_elsewhere = launch.device.index != SOME_INDEX and (launch.device.index or 0) != index
            if launch.device.place is Place.GPU and is_elsewhere and not _switches_device(self.stop.scope.module.file):
                return step, launch
        return None

    def _launch_on_another_backend(self) -> tuple[Step, Launch] | None:
        barriers = [each for _, each in queue.backlog(self.closing, self.holds, self.counted).barriers]
        backends = frozenset(each.backend if isinstance(each, Wait) else None for each in barriers)
        if not backends or None in backends:
            return None
        # Branches for other machines aren't in the timeline, so their waits are looked for beside the ones that are.
        beside = (Ref(call, each.ref.frame) for each in barriers for call in each.ref.frame.scope.index.calls)
        awaited = {
            name.split(".")[-2]
            for each in beside
            if last_name(each.node) == "synchronize"
            for name in calls.library_names(each)
        }
        found = queue.backlog(self.closing, self.holds, self.counted._replace(ignored_backends=backends))
        for step, launch in found.launches if not found.barriers and ACCELERATOR.name not in awaited else ():
            missed = launch.device.backends - awaited - backends - {ACCELERATOR.name}
            if launch.device.backends & backends:  # it is right on one backend, so a run must come to the other unasked
                missed = frozenset(each for each in missed if _is_taken_when_found(each, self.closing.site))
            if missed:
                return step, replace(launch, device=replace(launch.device, backends=missed))
        return None

    @property
    def is_lazy(self) -> bool:
        """Its file is written for a backend that has no queue to wait for."""
        file = self.stop.scope.module.file
        return not known.lazy_backends.isdisjoint(file.used_packages) and "cuda" not in file.words

    @property
    def step_passed_at(self) -> Site | None:
        """For a function that times what it is handed: the call that this interval is for."""
        call = self.timeline.frame.call
        return call.site if call else None

    @property
    def is_judged_elsewhere(self) -> bool:
        scope = self.timeline.frame.scope
        is_a_manager = bool(scope.index.yields) and "contextmanager" in getattr(scope, "decorator_names", ())
        found = self._last_launch()
        return not self._is_its_own_finding(found[0]) if found else is_a_manager

    @property
    def _is_within_one_helper(self) -> bool:
        """It starts and stops in one call, and is judged in the function that is called."""
        is_one_call = self.form is Form.CALL and self.closing.use is not None
        return is_one_call and self.closing.ref.frame is not self.timeline.frame

    def _is_its_own_finding(self, launching: Step) -> bool:
        """A wrapper is judged where it is applied, and a function that times what it is handed, for each caller."""
        if self._is_within_one_helper:
            return False
        if (
            self.closing.use is None
            and last_name(launching.ref.node) == "next"
            and self.timeline.frame.scope.name == "__next__"
        ):
            return False
        owner = handing_frame(launching.ref)
        return (
            self.closing.use is not None or owner is None or (owner is self.timeline.frame and owner.call is not None)
        )

    def _shown_for(self, step: Step, launch: Launch) -> Ref:
        """The launch as the user wrote it, rather than a helper's `fn(*args)`."""
        if step.use is not None:
            for event in step.events:
                inner = timeline_of(event.frame) if isinstance(event, Enter) else None
                if inner and (found := queue.backlog(inner.exit, lambda _: True, self.counted).launches):
                    scope = inner.frame.scope
                    return (
                        found[0][1].ref if scope.module is self.stop.scope.module and not scope.is_quoted else step.site
                    )
            return step.site
        return launch.ref

    def with_known_place(self, launch: Launch) -> Launch:
        """A backward pass runs where the forward pass before it did."""
        if launch.device.place is Place.GPU or launch.work is Work.UNSEEN:
            return launch
        events = queue.all_events(self.timeline.steps[: self.closing.order], into_models=False)
        others = [e.device for e in events if isinstance(e, Launch) and e.is_substantial]
        best = strongest(device for device in others if device.place is not Place.UNKNOWN)
        is_better = best is not None and (best.place > launch.device.place or launch.device.place is Place.UNKNOWN)
        return replace(launch, device=best) if best and is_better else launch

    @cached_property
    def absorbs_the_last_step(self) -> bool:
        """Whether a loop's only waits are inside the timer, which is then charged for what it missed a step before."""
        loop = self.shared_loop
        if loop is None or self.is_back_to_back or not runs.trains_or_fetches(loop, self.timeline):
            return False
        inside = set(self.steps)
        rest = [step for step in queue.steps_of(loop, self.timeline) if step not in inside]
        outside = queue.all_events(rest, into_models=True, counted=self.counted)
        if any(isinstance(each, Wait) or (isinstance(each, Launch) and each.work is Work.MODEL) for each in outside):
            return False
        return isinstance(queue.wait_between(self.opening, self.closing, self.holds, self.counted), Wait)

    def catches_up(self, counted: WaitFilter) -> bool:
        """What one step of a back-to-back meter misses, the next is charged for, once the loop waits."""
        if not self.is_back_to_back or self.shared_loop is None:
            return False
        if any(map(is_occasional, self.opening.guards)):
            return queue.may_wait(queue.steps_of(self.shared_loop, self.timeline))
        return queue.wait_between(self.opening, self.closing, self.holds, counted) is not None


def intervals_of(timeline: ClockTimeline) -> Iterator[Interval]:
    found: dict[tuple[Step, Step], Interval] = {}
    started: set[Step] = set()
    for step, later, earlier in timeline.differences_of_readings():
        uses = figures.uses(step.ref) if isinstance(step.ref.node, (cst.BinaryOperation, cst.AugAssign)) else [step.ref]
        nearest = timeline.origins(earlier, step, around_loops=False)
        for closing in timeline.origins(later, step, around_loops=False) if uses else ():
            # A start set before the loop and again at its end is, on every step but the first, the second one.
            openings = [each for each in nearest if each.order < closing.order and _shares_loops(each, closing)]
            if not openings:
                every = timeline.origins(earlier, step, around_loops=True)
                openings = [each for each in every if closing.loops and _shares_loops(each, closing)]
            openings = openings or [each for each in nearest if each.order < closing.order]
            ends = {min(openings, key=_ORDER), max(openings, key=_ORDER)} if openings else set()
            # Any other interval lies between those two, and there can be one for every pair of reads.
            for opening in (each for each in openings if each in ends or each not in started):
                started.add(opening)
                if _is_inside("__exit__", opening) or _is_inside("__enter__", closing):
                    continue  # a nested section resumes or pauses the one around it, which has its own interval
                interval = found.setdefault((opening, closing), Interval(timeline, opening, closing, []))
                interval.uses += uses
                interval.differences.append(step.ref)
    yield from found.values()


def _mode_of(scope: Scope, timed: list[Step]) -> set[tuple[str, bool]]:
    """What `self.training` is in the models that a function times, where the function shows it."""
    trains = scope.calls_any({"backward"})
    evaluates = scope.calls_any(_EVALUATING) or not _EVALUATING.isdisjoint(getattr(scope, "decorator_names", ()))
    if trains and evaluates:
        evaluates = not any(last_name(step.ref.node) == "backward" for step in timed)
    return {("self.training", trains)} if trains != evaluates else set()


def _is_taken_when_found(backend: str, stop: Ref) -> bool:
    """Whether the timer's file, or one that it imports, goes by the machine alone in choosing this backend."""
    file, asked = stop.frame.scope.module.file, f"{backend}.is_available"
    paths = (file.path, *sorted(file.project.imports_of(file.path)))
    modules = filter(None, (file.project.scope(each) for each in paths if asked in file.project.text(each)))
    sites = (each for module in modules for each in module.calls_named({"is_available"}))
    tests = (Ref(node, stop.evaluator.frame(scope)) for node, scope in sites)
    return any(
        name.endswith(asked) and each.constant is not False for each in tests for name in calls.library_names(each)
    )


def _blocks_launches(module: ModuleScope) -> bool:
    for index in (each.index for each in module.naming([_BLOCKING])):
        values: list[cst.CSTNode] = [
            each.source for path in index.bindings if path.endswith(f"['{_BLOCKING}']") for each in index.bindings[path]
        ]
        values += (
            each.args[1].value
            for each in index.calls
            if len(each.args) > 1 and literal(each.args[0].value) == _BLOCKING
        )
        if any(literal(part) in ("1", 1) for value in values for part in walk(value)):
            return True
    return False


def _switches_device(file: File) -> bool:
    project = file.project
    linked = sorted({*project.importers(file.path), *project.import_closure(file.path)})
    possible = (each for each in linked if any(word in project.text(each) for word in ("set_device", "cuda.device")))
    called = (
        each.node
        for module in map(project.scope, possible)
        if module
        for each in module.calls_named({"set_device", "device"})
    )
    return any((path_of(getattr(each, "func", each)) or "").endswith(("set_device", "cuda.device")) for each in called)


def _is_inside(method: str, step: Step) -> bool:
    return any(frame.call is not None and frame.scope.name == method for frame in step.ref.frame.callers())


def _shares_loops(opening: Step, closing: Step) -> bool:
    return all(loop in opening.loops for loop in closing.loops)


def handing_frame(call: Ref) -> Frame | None:
    """The function that was handed the function which this calls. A model is data, unless it is wrapped."""
    if not isinstance(call.node, cst.Call) or not isinstance(call.node.func, cst.Name):
        return None
    frame: Frame | None = call.frame
    while frame is not None and not (
        isinstance(frame.scope, FunctionScope) and call.node.func.value in frame.scope.parameters
    ):
        frame = frame.parent
    if frame is None or (frame is not call.frame and _is_returned(call.frame.scope, frame.scope)):
        return frame
    is_a_function = any(isinstance(each, (Function, Partial, Symbol)) for each in call.at(call.node.func).values)
    return frame if is_a_function else None


def _is_returned(inner: Scope, outer: Scope) -> bool:
    return any(each.value is not None and inner.name in words_in(each.value) for each in outer.index.returns)
