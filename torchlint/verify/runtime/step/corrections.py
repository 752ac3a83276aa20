"""Corrections that can be switched on and off in the running job."""

from __future__ import annotations

import contextlib
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

from ..device import torch
from ..experiments.experiment import Fixable
from ..job import Hook, Job
from ..patching import wrap
from ..records import Line
from ..spans.profile import Profile, Work
from ..spans.tensors import Moves
from .feeds import Feeds
from .ledger import Outcome, Remedy
from .padding import Tokenizers, trimmed, widths_of

_HABITS = {Remedy.KEPT_CACHE: ("torch", "cuda.empty_cache"), Remedy.NO_COLLECTION: ("gc", "collect")}
_MUCH_PADDING = 0.15


class Correction:
    def __init__(self, outcome: Outcome, switch: Callable[[bool], object], spans: set[int] | None = None) -> None:
        """`spans` hold all that it can gain, where that is known."""
        self.outcome, self.switch, self.spans = outcome, switch, spans

    @property
    def name(self) -> str:
        """The same in every rank."""
        return f"{self.outcome.remedy.name} {self.outcome.probe} {self.outcome.line}"


class Habits(Hook):
    """Calls that do no good on every step, and a mode for debugging."""

    def install(self) -> None:
        self._calls: Counter[tuple[Line | None, Remedy]] = Counter()
        self._left_out: set[Line] = set()
        self._debugging: Line | None = None
        self._wanted_mode: tuple[Any, ...] = (False,)
        for remedy, (module, function) in _HABITS.items():
            self.on_import(module, self._patch(function, remedy))
        self.on_import("torch", lambda library: wrap(library, "set_anomaly_enabled", self._set_mode))

    def _patch(self, function: str, remedy: Remedy) -> Callable[[Any], None]:
        def handle(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
            if self.call(self._is_left_out, remedy):
                return 0 if remedy is Remedy.NO_COLLECTION else None
            return original(*args, **kwargs)

        return lambda module: wrap(module, function, handle)

    def _is_left_out(self, remedy: Remedy) -> bool:
        if line := self.job.sites.calling_line(sys._getframe()):
            self._calls[line, remedy] += 1
        return line in self._left_out

    def _set_mode(self, original: Callable[..., None], *args: Any, **kwargs: Any) -> None:
        self._set_directly, self._wanted_mode = original, (*args, *kwargs.values())
        if self._wanted_mode[0] and not (self._debugging and torch().is_anomaly_enabled()):
            self._debugging = self.call(self.job.sites.calling_line, sys._getframe())
            self._calls[self._debugging, Remedy.NO_DEBUGGING] += 1
        original(False) if self._debugging in self._left_out else original(*args, **kwargs)

    def corrections(self, profile: Profile, steps: int) -> Iterator[Correction]:
        for (line, remedy), calls in self._calls.items():
            if line and remedy in _HABITS and 2 * calls >= steps and (spans := spans_on(line, profile)):
                # An emptied cache costs most where the next step allocates.
                known = spans if remedy is Remedy.NO_COLLECTION else None
                yield Correction(Outcome(remedy, line), self._switch(line), known)
        # The compiler switches it on too, for a moment.
        is_on = torch().is_anomaly_enabled() or 2 * self._calls[self._debugging, Remedy.NO_DEBUGGING] >= steps
        if self._debugging and is_on:
            yield Correction(Outcome(Remedy.NO_DEBUGGING, self._debugging), self._switch(self._debugging))

    def _switch(self, line: Line) -> Callable[[bool], None]:
        def switch(is_on: bool) -> None:
            self._left_out.add(line) if is_on else self._left_out.discard(line)
            if line == self._debugging:
                self._set_directly(*((False,) if is_on else self._wanted_mode))

        return switch


def spans_on(line: Line | None, profile: Profile) -> set[int]:
    return {at for at, each in enumerate(profile.spans) if each.place.lines[:1] == (line,)}


def corrections(job: Job, profile: Profile, moves: Moves, steps: int) -> list[Correction]:
    """Of what the step has been seen to do."""
    habits = {each.outcome.line: each for each in job.hook(Habits).corrections(profile, steps)}
    found = []
    for number, experiment in job.experiments.items():
        if isinstance(experiment, Fixable) and experiment.can_correct and (spans := spans_on(experiment.line, profile)):
            same = habits.pop(experiment.line, None)
            outcome = Outcome(Remedy.FIX, experiment.line, number)
            found.append(Correction(outcome, experiment.correct, same.spans if same else spans))
    feeds = job.hook(Feeds)
    return [*found, *habits.values(), *_pinning(profile, feeds, moves), *_trimming(feeds, job.hook(Tokenizers))]


def _pinning(profile: Profile, feeds: Feeds, moves: Moves) -> Iterator[Correction]:
    uploads = ((at, each) for at, each in enumerate(profile.spans) if each.place.work is Work.UPLOAD)
    slow = {at for at, each in uploads if each.waits or not each.is_pinned}
    patch, unpinned = contextlib.ExitStack(), [each for each in feeds.of_step if not each.loader.pin_memory]

    def switch(is_on: bool) -> None:
        if is_on != moves.is_corrected:
            patch.enter_context(moves) if is_on else patch.close()
        moves.is_corrected = is_on
        for feed in unpinned:
            feed.settings["pin_memory"] = is_on
        if any(feed.repeated for feed in feeds.of_step):
            feeds.repeat(is_pinned=is_on)

    if slow:
        yield Correction(Outcome(Remedy.PINNING, None, loader=unpinned[0].origin if unpinned else None), switch, slow)


def _trimming(feeds: Feeds, tokenizers: Tokenizers) -> Iterator[Correction]:
    for feed in feeds.of_step:
        widths = list(map(widths_of, feed.kept))
        if widths and all(widths):
            columns, used = (sum(each[at] for each in widths if each) // len(widths) for at in (0, 1))
            if used < (1 - _MUCH_PADDING) * columns:
                line = tokenizers.line_for(columns)
                outcome = Outcome(Remedy.TRIMMING, line, loader=feed.origin, figures=[columns, used])
                yield Correction(outcome, lambda is_on: setattr(feeds, "edit", trimmed if is_on else None))
                return
