"""When a run has shown what it will show."""

from __future__ import annotations

import time

from .plan import DONE, ENOUGH, Plan, Record

PATIENCE_SECONDS = 8.0
"""How long a run that has something for every probe may go on without adding to it."""
QUIET_SECONDS = 4.0
"""How long a watched job goes on taking steps with nothing new, once all that was seen has been measured."""
LONG_QUIET_SECONDS = 15.0
"""The same, while some site lacks samples or hasn't been reached, or the GPU hasn't been used."""
_LONGEST_BEAT_SECONDS = 2.0
"""The rest of a longer silence may have been set-up, and not steps."""


class Stopping:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self.records: dict[str, Record] = {}
        self._changed = time.time()
        self._longest_gap = self._last_beat = self._stepping = 0.0

    def update(self, records: dict[str, Record]) -> bool:
        """Whether they are news."""
        if records == self.records:
            return False
        now = time.time()
        self._longest_gap = max(self._longest_gap, now - self._changed) if self.records else 0.0
        self.records, self._changed, self._stepping = records, now, 0.0
        return True

    def is_due(self, beat: Record | None) -> bool:
        plan, records = self._plan, self.records
        awaited = (name for name, each in records.items() if not each.get("stops_a_meter"))
        states = [records.get(name, {}).get("state") for name in {*plan.probes, *awaited}]
        quiet, is_complete = time.time() - self._changed, all(each == DONE for each in states)
        if not plan.watched:
            is_stalled = quiet > PATIENCE_SECONDS + self._longest_gap
            return is_complete or (is_stalled and all(each in (DONE, ENOUGH) for each in states))
        if beat is None or beat["at"] < self._changed:
            # It takes no steps that can be seen, so it may still be setting up or compiling.
            is_only_read = bool(records) and records.keys() == plan.probes.keys()
            return is_only_read and all(each in (DONE, ENOUGH) for each in states) and quiet > LONG_QUIET_SECONDS
        self._stepping += min(beat["at"] - max(self._last_beat, self._changed), _LONGEST_BEAT_SECONDS)
        self._last_beat = beat["at"]
        is_settled = is_complete and (beat["used_gpu"] or not plan.gpu)
        return bool(records) and self._stepping > (QUIET_SECONDS if is_settled else LONG_QUIET_SECONDS)
