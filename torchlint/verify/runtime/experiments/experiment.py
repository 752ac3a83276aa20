"""What the experiments for static findings share."""

from __future__ import annotations

import sys
import threading
from typing import Any, ClassVar

from ..job import Job, R, Recorder
from ..records import Samples, State


class Experiment(Recorder[R]):
    """What one probe asks for. It is made when the job first reaches the probe's site."""

    record_type: ClassVar[Any] = Samples
    _thread: threading.Thread | None = None

    def __init__(self, job: Job, number: int) -> None:
        super().__init__(job, self.record_type(job.plan.probes[number]), str(number), number)

    @classmethod
    def prepare(cls, job: Job) -> None:
        """Install the hooks that must be there before the site is reached."""

    def watch(self, value: Any) -> Any:
        """Look at the site's value. What this returns, if anything, takes its place."""

    def belongs_to_another_thread(self) -> bool:
        """While `_thread` is set, the experiment follows that one."""
        thread = self._thread
        is_taken = thread is not None and thread is not threading.current_thread() and thread.is_alive()
        self.record.is_shared |= is_taken
        return is_taken

    def stand_aside(self, obstacle: str) -> None:
        """For now: the same code may yet run in the ordinary way."""
        if self.record.problem is None:
            self.record.problem = obstacle
            self.save(State.ENOUGH)


class Fixable(Experiment[Samples]):
    """One whose fix the step's account can switch on, to try it together with other corrections."""

    can_correct = is_corrected = False

    def __init__(self, job: Job, number: int) -> None:
        super().__init__(job, number)
        self.line = job.sites.calling_line(sys._getframe())

    def correct(self, is_on: bool) -> None:
        self.is_corrected = is_on
