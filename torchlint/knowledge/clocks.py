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

STEP_HOOK_PAIRS = (
    *(
        (f"on_{stage}batch_start", f"on_{stage}batch_end")
        for stage in ("", "train_", "validation_", "test_", "predict_")
    ),
    ("on_before_backward", "on_after_backward"),
)
"""Lightning's. Hugging Face's trainer tests the loss for NaN on every step, so its hooks do follow a wait."""


def mentions_clock(text: str) -> bool:
    """Looking for the words first is many times quicker than the pattern, and rules most text out."""
    return any(word in text for word in ("time", "perf_counter", "monotonic", "now")) and bool(CLOCK_TEXT.search(text))
