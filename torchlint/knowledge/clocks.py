"""The host clocks, and the callback hooks that frameworks call on either side of a step."""

import re

from torchlint.knowledge import words

CLOCKS = words("""
    time.time time.time_ns time.perf_counter time.perf_counter_ns time.monotonic time.monotonic_ns time.clock
    timeit.default_timer timeit.time.time timeit.time.perf_counter
    datetime.datetime.now datetime.datetime.utcnow datetime.now datetime.utcnow
""") | {"time"}  # a fragment's bare `time()`
TIMEIT_FUNCTIONS = words("timeit.timeit timeit.repeat")
TIMEIT_METHODS = words("timeit repeat autorange")

CLOCK_TEXT = re.compile(
    r"\btime(?:_ns)?[\s\\]*\(|\btime[\s\\]*\.[\s\\]*(?:time|clock)|perf_counter|monotonic|timeit|default_timer"
    r"|\.[\s\\]*(?:utc)?now\b"
)
"""Matches wherever a clock is used under its own name."""

_NOW = re.compile(r"\.[\s\\]*(?:utc)?now\b")

STEP_HOOK_PAIRS = (
    *(
        (f"on_{stage}batch_start", f"on_{stage}batch_end")
        for stage in ("", "train_", "validation_", "test_", "predict_")
    ),
    ("on_before_backward", "on_after_backward"),
)
"""Lightning's. Hugging Face's trainer tests the loss for NaN on every step, so its hooks do follow a wait."""


def mentions_clock(text: str) -> bool:
    """Trying the pattern only where its words stand is many times quicker than searching with it."""
    for word, lead in (("time", 0), ("perf_counter", 0), ("monotonic", 0), ("_timer", 7), ("now", 0)):
        at = text.find(word)
        while at >= 0:
            if (
                _NOW.search(text, max(0, at - 40), at + 4)
                if word == "now"
                else CLOCK_TEXT.match(text, max(0, at - lead))
            ):
                return True
            at = text.find(word, at + 1)
    return False
