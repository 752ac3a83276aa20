"""What instrumented code calls, as `_torchlint_`. The job's own code is evaluated here, and never inside a hook."""

from __future__ import annotations

import contextlib
import functools
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from .. import compiling
from ..benchmarks.events import Streams
from ..benchmarks.rounds import Rounds
from ..collect.marks import Marker
from ..collect.timers import Timers
from ..device import now_ms
from ..experiments import expression, interval, loaders, steps, timers, values, workers
from ..experiments.experiment import Experiment
from ..job import Hook, Job, hook_named
from ..patching import after_import
from ..plan import Kind
from ..storing import claim

_EXPERIMENTS: dict[Kind, type[Experiment[Any]]] = {
    Kind.INTERVAL: interval.Interval,
    Kind.INHERITED: interval.Interval,
    Kind.DRIFT: timers.Drift,
    Kind.FIRST_CALL: timers.FirstCall,
    Kind.EVENTS: timers.Events,
    Kind.STREAMS: Streams,
    Kind.EXPRESSION: expression.Expression,
    Kind.ELEMENTS: expression.Elements,
    Kind.STEP: steps.Steps,
    Kind.WORKERS: workers.FlaggedLoader,
    Kind.COLLATE: loaders.Uploading,
    Kind.HOST: loaders.Uploading,
    Kind.PINNING: loaders.Uploading,
    Kind.REPEATS: values.Repeats,
    Kind.CLONES: values.Clones,
    Kind.SHARES: values.Shares,
    Kind.MOVE: values.Move,
    Kind.AGREEMENT: values.Agreement,
    Kind.DOWNLOAD: values.Download,
    Kind.ORDER: values.Order,
    Kind.REPLAY: values.Replay,
}


class Hooks(compiling.Builtin):
    def __init__(self, job: Job) -> None:
        self.job = job
        self._in_use: set[int] = set()
        self._making = threading.Lock()
        asking = Hook(job)

        def stands_aside(number: int) -> bool:  # not a method, which couldn't be marked
            obstacle = asking.call(compiling.obstacle, sys._getframe(1).f_globals["__name__"])
            if obstacle:
                self._tell(number, "stand_aside", obstacle)
            return obstacle is not None or asking.is_off

        def is_compiled() -> bool:
            return asking.call(compiling.obstacle, sys._getframe(1).f_globals["__name__"]) is not None

        self._stands_aside, self._is_compiled = stands_aside, is_compiled
        # Dynamo then asks once, as it compiles, and leaves the experiment out of its graph.
        asking.on_import("torch._dynamo", lambda dynamo: dynamo.assume_constant_result(stands_aside))
        asking.on_import("torch._dynamo", lambda dynamo: dynamo.assume_constant_result(is_compiled))
        # Reading a clock ends the graph anyway, so a timer can be measured where it stands.
        self.never_compile("_watched_rounds", "start", "stop", "mark", "read", "restart", "clock", "later")
        after_import("torch", lambda _: claim(job.folder, "torch"))
        job.hook(Marker)
        for name in job.plan.hooks:
            job.hook(hook_named(name))
        for probe in job.plan.probes.values():
            _EXPERIMENTS[probe].prepare(job)

    def _tell(self, number: int, method: str, *args: Any) -> Any:
        """None if the experiment has been switched off."""
        experiments = self.job.experiments
        if number not in experiments:
            with self._making:
                kind = _EXPERIMENTS[self.job.plan.probes[number]]
                experiments[number] = experiments.get(number) or kind(self.job, number)
        return experiments[number].call(getattr(experiments[number], method), *args)

    def clock(self, number: int, value: Any, is_helper: bool = False) -> Any:
        hook = self.job.hook(Timers)
        hook.call(hook.read, number, value, is_helper)
        return value

    def later(self, value: Any) -> Any:
        hook = self.job.hook(Timers)
        return hook.call(hook.later, value) or value

    def rounds(self, rounds: Any) -> Any:
        if self._is_compiled():
            return rounds
        return self._watched_rounds(rounds)

    def _watched_rounds(self, rounds: Any) -> Any:
        hook = self.job.hook(Rounds)
        return hook.call(hook.watched, rounds) or rounds

    def start(self, number: int, device: Any = None) -> None:
        if not self._stands_aside(number):
            self._tell(number, "start", device)

    def stop(self, number: int) -> None:
        self._tell(number, "stop")

    @contextlib.contextmanager
    def timing(self, number: int, device: Any, manager: Any) -> Iterator[Any]:
        """Time the body of the user's `with`."""
        with manager as entered:
            self.start(number, device)
            yield entered
            self.stop(number)

    def decorator(self, number: int, device: Any, decorator: Callable[[Any], Any]) -> Callable[[Any], Any]:
        """Time the function under the user's decorator."""

        def decorate(function: Callable[..., Any]) -> Any:
            @functools.wraps(function)
            def timed(*args: Any, **kwargs: Any) -> Any:
                with self.timing(number, device, contextlib.nullcontext()):
                    return function(*args, **kwargs)

            return decorator(timed)

        return decorate

    def repeated(self, number: int, device: Any, call: Callable[[], Any]) -> Any:
        """Time a call such as `timeit.timeit(...)`, again and again, since it is made only once."""
        for _ in self.turns(number, device):
            result = call()
        return result

    def turns(self, number: int, device: Any) -> Iterator[None]:
        """At least one timed turn, and more while they are of use."""
        began = now_ms()
        while True:
            self.start(number, device)
            yield
            self.stop(number)
            if not self._tell(number, "wants_more", began):
                return

    def using(self, number: int, call: Callable[[], Any]) -> Any:
        """Make the flagged call to a timing helper. The helper's other uses aren't measured."""
        self._in_use.add(number)
        try:
            return call()
        finally:
            self._in_use.discard(number)

    def start_if_used(self, number: int) -> None:
        if number in self._in_use:
            self.start(number)

    def stop_if_used(self, number: int) -> None:
        if number in self._in_use:
            self.stop(number)

    def compare(
        self,
        number: int,
        traits: tuple[bool, bool],
        written: Callable[..., Any],
        corrected: Callable[..., Any],
        *operands: Any,
    ) -> Any:
        is_free = not self._stands_aside(number)
        if is_free and getattr(self.job.experiments.get(number), "is_corrected", False):
            return corrected(*operands)
        result = written(*operands)
        if is_free:
            self._tell(number, "compare", lambda: written(*operands), lambda: corrected(*operands), result, *traits)
        return result

    def watch(self, number: int, value: Any) -> Any:
        replacement = None if self._stands_aside(number) else self._tell(number, "watch", value)
        return value if replacement is None else replacement

    def watch_call(self, number: int, call: Callable[[], Any]) -> Any:
        if self._stands_aside(number):
            return call()
        self._tell(number, "before_call")
        try:
            result = call()
        except Exception as error:
            if (replacement := self._tell(number, "after_call", call, None, error)) is None:
                raise
            return replacement
        self._tell(number, "after_call", call, result, None)
        return result

    def convert(self, number: int, tensor: Any, conversion: Callable[[Any], Any]) -> Any:
        copy = conversion(tensor)
        if not self._stands_aside(number):
            self._tell(number, "converted", tensor, copy)
        return copy

    def swap(self, number: int, begins_step: bool, corrected: Callable[[Any], Any], set_up: Callable[[], Any]) -> Any:
        return None if self._stands_aside(number) else self._tell(number, "swap", begins_step, corrected, set_up)

    def mark(self, number: int, uses_events: bool) -> None:
        self._tell(number, "mark", uses_events)

    def read(self, number: int) -> None:
        self._tell(number, "read")

    def restart(self, number: int) -> None:
        self._tell(number, "restart")

    def restarting(self, number: int, items: Iterable[Any]) -> Iterator[Any]:
        for item in items:
            yield item
            self.restart(number)
