"""A clock on which waiting takes no time."""

import time


class Clock:
    """It counts this process's own work and what it has skipped, so that a busy machine changes no measurement."""

    def __init__(self):
        self.skipped = 0.0
        self.on_read = lambda: None

    def now(self):
        return time.process_time() + self.skipped

    def skip_to(self, moment):
        self.skipped += max(0.0, moment - self.now())

    def rewind_to(self, moment):
        self.skipped -= self.now() - moment

    def read(self):
        self.on_read()
        return self.now()

    def install(self, *, is_alone):
        """A job that shares its time with a real supervisor, or with other processes, keeps the wall clock."""
        really_sleep, epoch = time.sleep, time.time()

        def sleep(seconds):
            until = self.now() + seconds
            if seconds and not is_alone:
                really_sleep(seconds)
            self.skip_to(until)
            self.on_read()

        time.perf_counter, time.sleep = self.read, sleep
        if is_alone:
            time.monotonic, time.time = self.read, lambda: epoch + self.read()
