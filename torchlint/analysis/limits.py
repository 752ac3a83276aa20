"""Every limit of the analyses. None may invent a finding, and a test lowers each to show that."""


class LimitReached(Exception):
    """The question can't be answered within a limit, so it gives no finding."""


# Past one of these, `LimitReached` is raised.

WORK = 60_000
"""The new queries that one question may start. Ordinary code needs a few hundred. Its answers so far are kept, so a
file's next question often gets through. Once that fails too, a query that took over half isn't tried again there."""
NESTING = 1_000
"""Queries within queries. Each takes about a dozen Python frames."""
CALL_DEPTH = 64
"""Calls within calls."""
SAMPLE_DEPTH = 16
"""Calls below `__getitem__` or a collate function."""
DATASET_FILES = 40
"""The files that may hold a dataset that is picked by name."""
SPLICE_DEPTH = 40
"""Timer helpers and context managers within each other."""

# Past one of these, a value has the further alternative `CutOff`, about which nothing is guessed.

ALTERNATIVES = 16
"""What one expression can be. Operators work on every pair."""
ITEMS = 24
"""The items of a list or dict that are looked at when any of them may be meant."""
CALLERS = 8
"""The calls from which a function's parameters are learnt."""
CALLER_FILES = 8
"""The nearest files are enough to learn what a function is given, and keep a common name cheap."""
IMPLEMENTATIONS = 4
"""The methods that one call may mean. With more, only a run can show which it is."""
SHORT_FUNCTION_LINES = 16
"""The functions whose result a side question follows, such as a test for CUDA or a choice of device."""

# Past one of these, a search for evidence ends, and what it would have found is missed.

CALLERS_UP = 2
"""Callers of callers that are searched for a loop or a request handler."""
NAMESAKES = 3
"""With more files that define a method of one name, only the calls to it that can be resolved close by count."""
CALLS_DOWN = 6
"""Calls that a loader is followed through, to where its batches are drawn."""
CALLS_DOWN_UNLED = 2
"""Calls that are searched for that although they are given no loader."""
CALLS_TO_A_STEP = 3
"""Calls below a loop over a loader that are searched for a training step."""
LOADER_FILES = 8
"""The files that are searched for the loaders of one file's datasets."""
HELPER_STATEMENTS = 50
"""A longer function that reads a clock is a program with timers of its own, and no timer helper."""
IMPORT_HOPS = 9
"""The imports through which a timer helper is followed."""
STEPS_TO_REPEAT_A_BODY = 2_000
"""A manager with two `yield`s repeats its body in the timeline, and nested ones multiply that."""

# Memory

HELD_LINES = 140_000
"""Once this much is parsed, or less in a large project, the trees used longest ago are dropped between two files."""
