"""What instrumented code calls, as `_torchlint_`."""

from __future__ import annotations

import contextlib
import functools
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from . import loaders, recording, timers, values
from .expression import ElementsProbe, ExpressionProbe
from .importing import after_import
from .interval import IntervalProbe
from .live_loaders import LoaderWatch
from .live_timers import TimerWatch
from .marks import Marker
from .plan import Plan, claim
from .probe import Probe, Stage, Watcher, now_ms
from .sites import Sites
from .steps import StepProbe

_KINDS: dict[str, type[Probe]] = {
    "interval": IntervalProbe,
    "inherited": IntervalProbe,
    "drift": timers.DriftProbe,
    "first-call": timers.FirstCallProbe,
    "events": timers.EventProbe,
    "expression": ExpressionProbe,
    "step": StepProbe,
    "workers": loaders.WorkerSweep,
    "collate": loaders.CollateProbe,
    "host": loaders.HostLoadingProbe,
    "pinning": loaders.PinningProbe,
    "repeats": values.RepeatsProbe,
    "clones": values.ClonesProbe,
    "shares": values.SharesProbe,
    "move": values.MoveProbe,
    "elements": ElementsProbe,
    "agreement": values.AgreementProbe,
    "download": values.DownloadProbe,
    "order": values.OrderProbe,
    "replay": values.ReplayProbe,
}
_REPEATING_MS = 8000

P = TypeVar("P", bound=Probe)


class Hooks(recording.Builtin):
    def __init__(self, plan: Plan, folder: str) -> None:
        self.plan = plan
        self.stage = Stage(folder, plan)
        self._in_use: set[int] = set()
        self._making = threading.Lock()

        def stands_aside(number: int) -> bool:  # not a method, which couldn't be marked
            obstacle = recording.obstacle(sys._getframe(1).f_globals["__name__"])
            if obstacle:
                self.probe(number, Probe).stand_aside(obstacle)
            return obstacle is not None

        self._stands_aside = stands_aside
        # Dynamo then asks once, as it compiles, and leaves the probe out of its graph.
        after_import("torch._dynamo", lambda dynamo: dynamo.assume_constant_result(stands_aside))
        # Reading a clock ends the graph anyway, so a timer can be measured where it stands.
        self.never_compile("start", "stop", "mark", "read", "restart")
        self._watch()
        if "events" in plan.probes.values():
            after_import("torch", timers.give_events_twins)

    def _watch(self) -> None:
        plan, sites, marker = self.plan, Sites(self.plan), Marker()
        self._timers = TimerWatch(self.stage, sites, marker)
        self.never_compile("clock", "later")
        after_import("torch", lambda _: claim(self.stage.folder, "torch"))
        if plan.watched or ("workers" in plan.probes.values() and not plan.isolation):
            watch = LoaderWatch(self.stage, sites, marker)
            after_import("torch", marker.attach)
            after_import("torch.utils.data", lambda data: watch.attach(data.DataLoader))
            after_import("torchdata.stateful_dataloader", lambda data: watch.attach(data.StatefulDataLoader))

    def clock(self, number: int, value: Any, is_helper: bool = False) -> Any:
        self._timers.read(number, value, is_helper)
        return value

    def later(self, value: Any) -> Any:
        return self._timers.later(value)

    def probe(self, number: int, kind: type[P]) -> P:
        probes = self.stage.probes
        if number not in probes:
            name = self.plan.probes[str(number)]
            with self._making:
                probes[number] = probes.get(number) or _KINDS[name](self.stage, number, name)
        found = probes[number]
        assert isinstance(found, kind)
        return found

    def start(self, number: int, device: Any = None) -> None:
        if not self._stands_aside(number):
            self.probe(number, IntervalProbe).start(device)

    def stop(self, number: int) -> None:
        self.probe(number, IntervalProbe).stop()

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
        deadline = now_ms() + min(_REPEATING_MS, self.stage.share_ms())
        while True:
            self.start(number, device)
            yield
            self.stop(number)
            if not self.probe(number, IntervalProbe).is_active or now_ms() > deadline:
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
        written: Callable[..., Any],
        corrected: Callable[..., Any],
        *operands: Any,
        **traits: bool,
    ) -> Any:
        if self._stands_aside(number) or self.probe(number, ExpressionProbe).gives_way:
            return written(*operands)
        return self.probe(number, ExpressionProbe).compare(written, corrected, operands, **traits)

    def watch(self, number: int, subject: Any) -> Any:
        return subject if self._stands_aside(number) else self.probe(number, Watcher).watch(subject)

    def watch_call(self, number: int, evaluate: Callable[[], Any]) -> Any:
        return evaluate() if self._stands_aside(number) else self.probe(number, Watcher).watch(evaluate)

    def convert(self, number: int, tensor: Any, conversion: Callable[[Any], Any]) -> Any:
        return conversion(tensor) if self._stands_aside(number) else self.watch(number, (tensor, conversion))

    def step(self, number: int) -> bool:
        return not self._stands_aside(number) and self.probe(number, StepProbe).step()

    def is_corrected(self, number: int) -> bool:
        return not self._stands_aside(number) and self.probe(number, StepProbe).is_corrected

    def once(self, number: int, make: Callable[[], Any]) -> Any:
        return self.probe(number, StepProbe).once(make)

    def mark(self, number: int, uses_events: bool) -> None:
        self.probe(number, timers.DriftProbe).mark(uses_events)

    def read(self, number: int) -> None:
        self.probe(number, timers.DriftProbe).read()

    def restart(self, number: int) -> None:
        self.probe(number, timers.DriftProbe).restart()

    def restarting(self, number: int, items: Iterable[Any]) -> Iterator[Any]:
        for item in items:
            yield item
            self.restart(number)
