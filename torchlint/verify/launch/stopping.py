"""When a run has shown what it will show, and when its time is up."""

from __future__ import annotations

import time

from torchlint.verify.recording import lacks_ranks
from torchlint.verify.runtime.plan import Plan
from torchlint.verify.runtime.records import Deadline, Heartbeat, Record, State
from torchlint.verify.runtime.step.ledger import Ledger
from torchlint.verify.runtime.storing import is_claimed, load, save

PATIENCE_SECONDS = 8.0
"""How long a run that has something for every probe may go on without adding to it."""
QUIET_SECONDS = 4.0
"""How long a watched job goes on taking steps with nothing new, once all that was seen has been measured."""
LONG_QUIET_SECONDS = 15.0
"""The same, while some site lacks samples or hasn't been reached, or the GPU hasn't been used."""
DESERTED_SECONDS = 45.0
_LONGEST_GAP_SECONDS = 2.0
"""The rest of a longer silence may have been set-up, and not steps."""
_HANG_SECONDS = 5.0


class Stopping:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self.records: list[Record] = []
        self._changed = self._other_news = time.time()
        self._longest_gap = self._last_heartbeat = self._stepping = 0.0

    def update(self, records: list[Record]) -> bool:
        """Whether they are news."""
        if records == self.records:
            return False
        now = time.time()
        self._longest_gap = max(self._longest_gap, now - self._changed) if self.records else 0.0
        known = {each.name for each in self.records}
        changed = (each for each in records if each not in self.records and not isinstance(each, Ledger))
        if any(each.name not in known or each.state is not State.DONE for each in changed):
            self._other_news = now
        # The step's own watch is quiet time for the rest, and a record that is only closed brings nothing new.
        is_watched = any(isinstance(each, Ledger) and each.is_complete for each in records)
        self.records, self._changed = records, now
        self._stepping = min(QUIET_SECONDS, now - self._other_news) if is_watched else 0.0
        return True

    def is_due(self, heartbeat: Heartbeat | None) -> bool:
        plan, records, quiet = self._plan, self.records, time.time() - self._changed
        is_reached = bool(records) and plan.wanted <= {each.probe for each in records}
        shown = {each.key for each in records if each.state is not State.MEASURING}  # on any rank
        has_something = is_reached and all(each.key in shown for each in records)
        if not plan.hooks:
            ranks = max((each.ranks for each in records), default=1)
            is_done = all(each.state is State.DONE for each in records) and len(records) >= ranks * len(plan.probes)
            return has_something and (is_done or quiet > PATIENCE_SECONDS + self._longest_gap)
        if heartbeat is None or heartbeat.at < self._changed:
            # It takes no steps that can be seen, so it may still be setting up or compiling.
            is_static = all(each.key == str(each.probe) for each in records)
            return is_static and has_something and quiet > LONG_QUIET_SECONDS
        self._stepping += min(heartbeat.at - max(self._last_heartbeat, self._changed), _LONGEST_GAP_SECONDS)
        self._last_heartbeat = heartbeat.at
        is_settled = is_reached and all(each.is_complete for each in records) and (heartbeat.used_gpu or not plan.gpu)
        is_last = is_settled and not lacks_ranks(records)  # stopping ends the other machines' runs too
        return bool(records) and self._stepping > (QUIET_SECONDS if is_last else LONG_QUIET_SECONDS)

    def is_deserted(self, heartbeat: Heartbeat | None) -> bool:
        """NCCL may wait for ever for a machine that has stopped, and an elastic agent for its return."""
        is_measured = any(isinstance(each, Ledger) and each.written for each in self.records)
        silence = time.time() - max(self._changed, heartbeat.at if heartbeat else 0)
        return is_measured and lacks_ranks(self.records) and silence > DESERTED_SECONDS + self._longest_gap


class TimeLimit:
    def __init__(self, plan: Plan, folder: str) -> None:
        self._plan, self._folder = plan, folder
        self._is_starting_up = plan.start_up_timeout is not None
        self._deadline = time.monotonic() + (plan.start_up_timeout or 0)
        if not self._is_starting_up:
            self._begin()

    def _begin(self) -> None:
        self._is_starting_up, self._deadline = False, time.monotonic() + self._plan.timeout
        save(self._folder, Deadline(time.time() + self._plan.timeout))

    def is_over(self, records: list[Record]) -> bool:
        has_measured = any(each.probe is not None and each.state is State.DONE for each in records)
        if self._is_starting_up and (has_measured or is_claimed(self._folder, "step")):
            self._begin()
        return time.monotonic() > self._deadline

    def ending(self) -> str:
        seconds = self._plan.start_up_timeout if self._is_starting_up else self._plan.timeout
        text, heartbeat = f"hit the time limit of {seconds:g} s (`--verify-timeout`)", load(self._folder, Heartbeat)
        if heartbeat is None or not is_claimed(self._folder, "step"):
            return f"{text} before a step was seen" if self._plan.hooks else text
        silence = time.time() - heartbeat.at
        return f"{text}, with no step in its last {silence:.0f} s" if silence > _HANG_SECONDS else text
