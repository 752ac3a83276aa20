"""Finding the step, as the time between two like calls of the model."""

from __future__ import annotations

import functools
import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass
from types import CodeType, FrameType
from typing import Any

from ..collect.batches import tensors
from ..collect.epochs import Epoch
from ..compiling import Builtin, is_traced_by_dynamo, skip_frames
from ..device import is_in_loader_worker, now_ms, torch
from ..job import Hook
from ..sites import outwards
from ..source_loops import SourceLoops
from ..spans.places import Places
from ..spans.profile import Place

_FEWEST_CALLS = 3
_MOST_BEATS = 512
_NOWHERE = Place(())
_FETCH = id(Epoch.__next__.__code__)


@dataclass(eq=False)
class Beat:
    """One model's calls by way of the same lines."""

    last: float
    is_backward: bool = False
    calls: int = 0
    gap: float = 0
    spent: float = 0
    """The sum of its usual gaps, which is the time of its loop."""
    place: Place = _NOWHERE
    stack: tuple[CodeType, ...] = ()
    loop: object = None
    batch: int | None = None

    def count(self) -> None:
        now = now_ms()
        self.calls += 1
        if self.calls >= _FEWEST_CALLS:  # the first gap holds the warm-up
            gap = min(now - self.last, 4 * self.gap or float("inf"))
            self.gap += (gap - self.gap) / (4 if self.gap else 1)
            self.spent += gap
        self.last = now


class Beats(Hook, Builtin):
    """Sees the outermost calls of modules with weights, compiled functions and CUDA graphs, and backward passes."""

    anchor: Beat | None = None
    current: Beat | None = None
    is_inside = False
    on_step: Callable[[Beat], object] | None = None
    on_model: Callable[[Any, Any], object] | None = None
    """Told of each call, with its arguments."""
    model_calls = new_models = backward_passes = training_calls = optimizers = 0
    setting_up_ms = 0.0
    """Spent here on each beat's first calls, which is no start-up of the job's."""
    _inner_passes = 0

    def install(self) -> None:
        self._beats: dict[object, Beat] = {}
        self._called: set[int] = set()
        self._training: set[object] = set()
        self._models: set[int] = set()
        """Those that a loop calls, which needn't be searched for weights again."""
        self.threads: set[int] = set()
        """Those that have a loop which calls a model."""
        self.batches: dict[object, int | None] = {}
        """What each loop first gives its model."""
        self.loops, self._places = SourceLoops(self.job.plan.sources), Places(self.job.sites)
        self.never_compile("_enter")
        self.on_import("torch", self._patch)
        self.before("torch", "optim.Optimizer.__init__", lambda _: setattr(self, "optimizers", self.optimizers + 1))

    def _patch(self, library: Any) -> None:
        original, is_traced = library.nn.Module.__call__, is_traced_by_dynamo()

        @functools.wraps(original)
        @skip_frames
        def call(module: Any, /, *args: Any, **kwargs: Any) -> Any:
            if is_traced() or self.is_inside:
                return original(module, *args, **kwargs)
            return self._outermost(original, module, (module, *args), kwargs)

        library.nn.Module.__call__, self._backward = call, library.autograd.backward
        library.autograd.backward = self.watching(self._backward)
        library.cuda.CUDAGraph.replay = self.watching(library.cuda.CUDAGraph.replay)

    def watching(self, function: Callable[..., Any], chosen: list[Any] | None = None) -> Callable[..., Any]:
        """`chosen` holds what to call in its place."""
        is_traced, target = is_traced_by_dynamo(), chosen or [function]

        @functools.wraps(function)
        @skip_frames
        def watched(*args: Any, **kwargs: Any) -> Any:
            if is_traced() or (self.is_inside and function is not self._backward):
                return target[0](*args, **kwargs)
            return self._outermost(target[0], function, args, kwargs)

        return watched

    @skip_frames
    def _outermost(self, function: Callable[..., Any], model: Any, args: Any, kwargs: Any) -> Any:
        beat = self.call(self._enter, sys._getframe(1), id(model), lambda: (model, args, kwargs))
        if beat is None:
            return function(*args, **kwargs)
        self.is_inside, self.current, self._inner_passes = True, beat, 0
        try:
            return function(*args, **kwargs)
        finally:
            self.is_inside, self.current = False, None

    def _enter(self, frame: FrameType, identity: int, call: Callable[[], tuple[Any, Any, Any]]) -> Beat | None:
        model, args, kwargs = call()  # handed over like this, since Dynamo compiles a frame that is given tensors
        self.backward_passes += model is self._backward
        if self.is_inside:
            self._note_inner_pass()
            return None
        if is_in_loader_worker():
            self.is_inside = True
            return None
        if identity not in self._models and isinstance(model, torch().nn.Module) and not _has_weights(model):
            return None
        identity ^= (thread := threading.get_ident())  # each thread has steps of its own
        stack = tuple([(id(each.f_code), each.f_lasti) for each in outwards(frame)])
        if (beat := self._beats.get((identity, stack))) is None:
            if any(code == _FETCH for code, _ in stack):
                return None
            if len(self._beats) > _MOST_BEATS:  # such as a new model for each call
                self._beats = {key: each for key, each in self._beats.items() if each.calls >= _FEWEST_CALLS}
            self.new_models += identity not in self._called
            self._called.add(identity)
            beat = self._beats[identity, stack] = Beat(now_ms(), model is self._backward)
        beat.count()
        self.model_calls += 1
        self.training_calls += not beat.is_backward and getattr(model, "training", True) is not False
        if self.on_model:
            self.on_model(model, [args[1:], kwargs])
        if beat.calls == _FEWEST_CALLS:
            self.threads.add(thread)
            self._models.add(id(model))
            self._describe(beat, frame, [args[1:] if args and args[0] is model else args, kwargs])
        self.job.heartbeat(beat.calls)
        if beat is not self.anchor and beat.calls >= _FEWEST_CALLS and self._is_better(beat):
            self.anchor = beat
        if beat is self.anchor and self.on_step:
            self.on_step(beat)
        if beat.calls <= _FEWEST_CALLS:
            self.setting_up_ms += now_ms() - beat.last
        return beat

    def _note_inner_pass(self) -> None:
        """A compiled step holds its backward pass. A module that makes several in one call holds the loop."""
        self._inner_passes += 1
        if self.current and not self.current.is_backward:
            self._training.add(self.current.loop)
            self.is_inside = self._inner_passes < _FEWEST_CALLS

    def _describe(self, beat: Beat, frame: FrameType, inputs: Any) -> None:
        beat.place, beat.stack = self._places.of(frame), tuple(each.f_code for each in outwards(frame))
        for each in outwards(frame):
            line = self.job.sites.line_of(each)
            if starts := self.loops.around(line.path if line else each.f_code.co_filename, each):
                beat.loop = each.f_code.co_filename, starts[-1]
                break
        if beat.is_backward:
            self._training.add(beat.loop)
        else:
            beat.batch = next((each.size(0) if each.ndim > 1 else None for each in tensors(inputs)), None)
            self.batches.setdefault(beat.loop, beat.batch)

    def trains(self, beat: Beat) -> bool:
        return beat.loop is not None and beat.loop in self._training

    def _is_better(self, beat: Beat) -> bool:
        """The loop that trains, else the one that takes most of the time, and of nested ones the innermost."""
        anchor = self.anchor
        if anchor is None or self.trains(beat) != self.trains(anchor):
            return anchor is None or self.trains(beat)
        is_oftener = beat.calls >= 1.5 * anchor.calls
        if beat.loop == anchor.loop:
            return is_oftener
        return (is_oftener and beat.spent >= anchor.spent / 2) or beat.spent > 2.5 * anchor.spent


def _has_weights(module: Any) -> bool:
    """Unlike a loss or a transform. A frozen script keeps them as constants."""
    return next(torch().nn.Module.parameters(module), None) is not None or isinstance(module, torch().jit.ScriptModule)
