"""The loader probes: the real dataset under several worker counts, and collating on the CPU."""

from __future__ import annotations

import multiprocessing
import sys
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

from .batches import tensors
from .errors import describe
from .missing import Missing
from .phases import most_workers
from .plan import DONE, ENOUGH, MEASURING, Record
from .probe import Watcher, now_ms, torch, wait

_ROUNDS = 20
_FEWEST_ROUNDS = 3
_PREFETCH = 2
_TRIAL_MS = 4000
_SWEEP_MS = 60_000
ORIGIN = "_torchlint_origin"
"""A watched loader's attribute."""

Consumer = Callable[[Any], None]


class LoaderProbe(Watcher):
    """Learns when the program iterates over its loader, or over a framework's copy of it."""

    loader: Any = None
    is_measuring = False

    def watch(self, subject: Any) -> Any:
        if self.is_active and self.loader is None:
            self._adopt(subject)
        return subject

    def _adopt(self, loader: Any) -> None:
        if isinstance(loader, Missing) or isinstance(getattr(loader, "dataset", None), Missing):
            self.give_up(f"its dataset depends on {getattr(loader, 'dataset', loader).cause}")
            return
        base = torch().utils.data.DataLoader
        if not isinstance(loader, base):
            self.give_up(f"`{type(loader).__name__}` is not a torch DataLoader")
            return
        self.loader, iterate = loader, base.__iter__

        def watched(each: Any) -> Any:
            is_ours = self.is_active and not self.is_measuring and self.stands_for(each)
            return self.iterating(each, lambda: iterate(each)) if is_ours else iterate(each)

        base.__iter__ = watched
        self.made()

    def stands_for(self, loader: Any) -> bool:
        return self.loader is not None and loader.dataset is self.loader.dataset

    def made(self) -> None:
        """The loader has been constructed."""

    def iterating(self, loader: Any, begin: Callable[[], Iterator[Any]]) -> Iterator[Any]:
        return begin()

    def _sweep(self, variants: list[Any], consume: Consumer = lambda batch: None, *, needs_first: bool = False) -> None:
        """Try each, the first being the loader as written, for as long as this probe's share of the time lasts."""
        self.disturb()
        self.is_measuring, deadline = True, now_ms() + min(_SWEEP_MS, self.stage.share_ms())
        trials: list[Record] = []
        self.record.update(trials=trials, planned=len(variants), is_forked_instead=must_fork(self.loader))
        for number, variant in enumerate(variants):
            began = now_ms()
            trials.append(_trial(variant, consume, began + (deadline - began) / (len(variants) - number)))
            self.save(MEASURING)
            # A trial that had time for only one round can't be made any shorter.
            least = now_ms() - began if len(trials[-1].get("steady", ())) == 1 else 0
            if (number and now_ms() + least > deadline) or (needs_first and "error" in trials[0]):
                break
        self.is_measuring, self.record["is_complete"] = False, True


class WorkerSweep(LoaderProbe):
    """The loader alone. The job's loop over it is timed by a `Loop`, which has the last word."""

    _builder: Any = None

    def watch(self, subject: Any) -> Any:
        is_built_later = (
            not isinstance(subject, (Missing, torch().utils.data.DataLoader)) and not self.stage.plan.isolation
        )
        if is_built_later and self.is_active:
            self._builder = subject
            return subject
        return super().watch(subject)

    def stands_for(self, loader: Any) -> bool:
        """Or for a library's trainer, which holds the dataset and makes the loader later."""
        held = getattr(self._builder, "__dict__", {}).values()
        return super().stands_for(loader) or any(each is loader.dataset for each in (self._builder, *held))

    def made(self) -> None:
        """Without a command, sweep at once, so that the rest of the program needn't work."""
        loader = self.loader
        if not self.stage.plan.watched:
            counts = [loader.num_workers, *_worker_counts()]
            self._sweep([variant_of(loader, count, loader.pin_memory) for count in counts], needs_first=True)
            if error := self.record["trials"][0].get("error"):
                self.record["problem"] = f"the loader fails with {error}"
        self.save(ENOUGH)

    def iterating(self, loader: Any, begin: Callable[[], Iterator[Any]]) -> Iterator[Any]:
        if self.record.pop("problem", None):  # the dataset may have been completed since
            self.loader = loader
            self.made()
        return begin()


class CollateProbe(LoaderProbe):
    def made(self) -> None:
        self.record["problem"] = "the loader was made, but never iterated over"
        self.save(MEASURING)

    def iterating(self, loader: Any, begin: Callable[[], Iterator[Any]]) -> Iterator[Any]:
        """Whether it crashes depends on CUDA's state when the workers fork, so this can't be measured any earlier."""
        del self.record["problem"]
        self.compare(loader)
        return begin()

    def compare(self, loader: Any) -> None:
        self.loader = loader
        self._sweep(self._variants(loader), _upload)
        self.save(DONE)

    def _variants(self, loader: Any) -> list[Any]:
        counts = _worker_counts()[:3]
        settings = [(0, False), (counts[0], False), *((count, True) for count in counts)]
        corrected = [variant_of(loader, workers, is_pinned) for workers, is_pinned in settings]
        for each in corrected:
            vars(each).update(self._on_host(loader))
        return [variant_of(loader, loader.num_workers, loader.pin_memory), *corrected]

    def _on_host(self, loader: Any) -> dict[str, Any]:
        return {"collate_fn": _OnHost(loader.collate_fn)}


class HostLoadingProbe(CollateProbe):
    def _on_host(self, loader: Any) -> dict[str, Any]:
        initializer = loader.worker_init_fn and _OnHost(loader.worker_init_fn)
        return {**super()._on_host(loader), "dataset": _DatasetOnHost(loader.dataset), "worker_init_fn": initializer}


class PinningProbe(CollateProbe):
    def _variants(self, loader: Any) -> list[Any]:
        return [variant_of(loader, loader.num_workers, is_pinned) for is_pinned in (False, True)]


class _DatasetOnHost:
    def __init__(self, dataset: Any) -> None:
        self._dataset = dataset

    def __len__(self) -> int:
        return len(self._dataset)

    def __getitem__(self, index: Any) -> Any:
        return _OnHost(self._dataset.__getitem__)(index)

    def __iter__(self) -> Iterator[Any]:
        samples, end = iter(self._dataset), object()
        while (sample := _OnHost(lambda default: next(samples, default))(end)) is not end:
            yield sample


class _OnHost:
    """A function of one argument, with every CUDA device that it names replaced by the CPU."""

    def __init__(self, function: Callable[[Any], Any]) -> None:
        self._function = function

    def __call__(self, argument: Any) -> Any:
        library = torch()

        def on_host(value: Any) -> Any:
            return "cpu" if isinstance(value, (str, library.device)) and str(value).startswith("cuda") else value

        class Redirect(library.overrides.TorchFunctionMode):  # type: ignore[misc, name-defined]
            def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
                if function is library.Tensor.cuda or (function is library.Tensor.to and type(args[-1]) is int):
                    return args[0]
                keywords = {k: "cpu" if k == "device" and v is not None else v for k, v in (kwargs or {}).items()}
                return function(*map(on_host, args), **keywords)

        with Redirect():
            return self._function(argument)


def _upload(batch: Any) -> None:
    for tensor in tensors(batch):
        tensor.to("cuda", non_blocking=True)


def _worker_counts() -> list[int]:
    most = most_workers()
    return [*(count for count in (2, 4, 8, 16) if count < most), most] if most > 3 else [1, 2]


def variant_of(loader: Any, workers: int, is_pinned: bool) -> Any:
    variant = object.__new__(type(loader))  # `copy` would go through a subclass's `__getattr__`
    vars(variant).update(vars(loader))
    vars(variant).update(num_workers=workers, pin_memory=is_pinned, persistent_workers=False, _iterator=None)
    vars(variant).pop(ORIGIN, None)
    if workers != loader.num_workers:
        vars(variant)["timeout"] = 0  # it was chosen for the written count, and torch refuses one without workers
    if workers:
        variant.prefetch_factor = loader.prefetch_factor or _PREFETCH
        if must_fork(loader):
            variant.multiprocessing_context = "fork"
    return variant


def safe_length(sized: Any) -> int | None:
    """The job itself may never ask."""
    try:
        return len(sized)
    except Exception:
        return None


def must_fork(loader: Any) -> bool:
    """Workers that are added to a script with no main guard would each run all of it again, unless they are forked."""
    methods = multiprocessing.get_all_start_methods()
    chosen = multiprocessing.get_start_method(allow_none=True) or methods[0]
    if loader.num_workers or chosen == "fork" or "fork" not in methods:
        return False
    try:
        with open(getattr(sys.modules["__main__"], "__file__", ""), "rb") as script:
            return b"__main__" not in script.read()
    except OSError:
        return True


def timed_alone(loader: Any, budget_ms: float) -> Record:
    return _trial(loader, lambda batch: None, now_ms() + budget_ms)


def _trial(loader: Any, consume: Consumer, deadline: float) -> Record:
    record: Record = {"workers": loader.num_workers, "pinned": bool(loader.pin_memory)}
    opened: list[Any] = []

    def begin() -> Iterator[Any]:
        opened.append(iter(loader))
        return opened[-1]  # type: ignore[no-any-return]

    try:
        record.update(_timings(loader, begin, consume, deadline))
    except Exception as error:
        record["error"] = describe(error)
    # Left to the garbage collector, a failed iterator's workers would hold up a later trial for seconds.
    for batches in opened:
        getattr(batches, "_shutdown_workers", lambda: None)()
    return record


def _timings(loader: Any, begin: Callable[[], Iterator[Any]], consume: Consumer, deadline: float) -> Record:
    def draw(batches: Iterator[Any], count: int | None) -> int:
        drawn = len([*map(consume, islice(batches, count))])
        wait()
        return drawn

    def wants_more(budget_ms: float) -> bool:
        is_wanted = len(steady) < _FEWEST_ROUNDS or (len(steady) < _ROUNDS and now_ms() - began < budget_ms)
        return not steady or (is_wanted and now_ms() < deadline)

    length = safe_length(loader)
    # Workers deliver in bursts of one batch each, so a round is that many batches.
    round_size, buffered = max(1, loader.num_workers), loader.num_workers * _PREFETCH
    began = now_ms()
    batches = begin()
    if not draw(batches, 1):
        raise ValueError("the loader gives no batches")
    first = now_ms() - began
    steady: list[float] = []
    if length is None or length > 1 + buffered + _FEWEST_ROUNDS * round_size:
        draw(batches, buffered)
        while wants_more(_TRIAL_MS):
            tick = now_ms()
            if draw(batches, round_size) < round_size:
                break
            steady.append((now_ms() - tick) / round_size)
    if steady:
        return {
            "first": first,
            "steady": steady,
            "start_up_share": max(0, first - min(steady)) / length if length else 0,
        }
    # An epoch this short never gets past the prefetch buffer, so whole epochs are what it costs.
    while wants_more(_TRIAL_MS / 2):
        tick = now_ms()
        count = draw(begin(), None)
        steady.append((now_ms() - tick) / max(1, count))
    return {"first": first, "steady": steady, "start_up_share": 0}
