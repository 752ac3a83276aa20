"""What only some steps do, such as evaluating or saving. A thread looks at the job while a step is overdue."""

from __future__ import annotations

import atexit
import sys
import threading
from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Any

from ..collect.batches import length_of
from ..collect.marks import Marker
from ..device import now_ms
from ..job import Hook
from ..records import Origin
from ..spans.places import Places
from ..spans.profile import Place, Work
from .beats import Beat, Beats
from .feeds import Feeds
from .whereabouts import Whereabouts

_SOONEST_MS, _OFTENEST_MS, _SELDOMEST_MS = 20, 5, 100
_LEEWAY = 0.25
"""Half of all steps are a little longer than usual, and a look holds the job up."""
_LOOKS = 100
"""About how many a pause gets."""


@dataclass
class Look:
    """What was seen of one place in one step."""

    ms: float = 0
    idle_ms: float = 0
    loader: Origin | None = None
    feeds_step: bool = False
    beat: Beat | None = None
    first_call: int = 0
    calls: int = 0


class Sampler(Hook):
    """Tracing would cost too much for as long as it takes to meet such work. This costs nothing until it comes."""

    places: Places
    whereabouts: Whereabouts | None = None
    """For one of several ranks, whose usual steps are looked at too."""
    _due: float | None = None
    _thread: threading.Thread | None = None

    def install(self) -> None:
        self._marker, self._beats, self._feeds = self.job.hook(Marker), self.job.hook(Beats), self.job.hook(Feeds)
        self._looks: dict[Place, Look] = defaultdict(Look)
        self._is_over, self._seen = threading.Event(), 0.0

    def begin(self, usual_ms: float, stream: Any) -> None:
        self._looks, self._stream, self._watched = defaultdict(Look), stream, threading.get_ident()
        self._last = now_ms() + usual_ms
        self._due = self._last + _LEEWAY * usual_ms
        if self._thread is None:
            self.start_thread()

    def end(self) -> dict[Place, Look]:
        self._due = None
        return dict(self._looks)

    def start_thread(self) -> None:
        self._seen = 0.0
        self._is_over.clear()
        self._thread = threading.Thread(target=self._run, name="torchlint", daemon=True)
        self._thread.start()
        atexit.register(self.stop_thread)  # one that is in a call of torch's would abort the exit

    def stop_thread(self) -> None:
        thread, self._thread, self._due = self._thread, None, None
        self._is_over.set()
        if thread:
            thread.join()
            atexit.unregister(self.stop_thread)

    def _run(self) -> None:
        ms: float | None = _SOONEST_MS
        while ms and not self._is_over.wait(ms / 1000):
            ms = self.call(self.look)

    def look(self) -> float:
        """How long to wait for the next look."""
        ms, whereabouts = self._look_for_a_pause(), self.whereabouts
        if whereabouts is None:
            return ms
        now, last, self._seen = now_ms(), self._seen, 0.0
        if self._due is not None and (frame := sys._current_frames().get(self._watched)):
            self._seen, is_idle = now, self._marker.is_idle(self._stream)
            if last:
                whereabouts.add(frame, self.places.of(frame), now - last, self._feeds.step, is_idle=is_idle)
        return min(ms, whereabouts.next_gap())

    def _look_for_a_pause(self) -> float:
        due, now, looks = self._due, now_ms(), self._looks
        if due is None or now < due:
            return max(_SOONEST_MS, (due or now) - now)
        ms, self._last, beat, epoch = now - self._last, now, self._beats.current, self._feeds.latest
        if (frame := sys._current_frames().get(self._watched)) is None:
            return _SELDOMEST_MS
        place = beat.place if beat and beat.stack else self.places.of(frame)  # its first calls have no place yet
        place = replace(place, work=Work.MODEL) if beat else place
        if epoch is None or not place.work.is_loading:
            look = looks[place]
        elif epoch.delivered in (0, length_of(epoch.loader)):
            (look := looks[replace(place, work=Work.EPOCH_START)]).loader = epoch.origin
        else:
            look = looks[place]
            look.loader, look.feeds_step = epoch.origin, look.feeds_step or self._feeds.feeds_step(epoch)
        if beat:
            look.first_call = look.first_call or beat.calls
            look.beat, look.calls = beat, beat.calls - look.first_call + 1
        look.ms += ms
        look.idle_ms += ms * self._marker.is_idle(self._stream)
        return min(_SELDOMEST_MS, max(_OFTENEST_MS, (now - due) / _LOOKS))
