"""Whether two workers deliver the same stream."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

from torchlint.verify.runtime.data.records import WorkerReport

FEWEST_SAMPLES = 8
_WINDOW, _FEWEST_WINDOWS = 8, 16
_MOSTLY = 0.5


def is_in_the_same_order(one: WorkerReport, other: WorkerReport) -> bool:
    """Under random augmentation, a field such as the label shows it."""
    count = min(len(one.samples), len(other.samples))
    samples = one.samples[:count]
    if count >= FEWEST_SAMPLES and None not in samples and samples == other.samples[:count]:
        return _varies(samples)
    if not any(each.is_global for each in one.draws):
        return False
    return any(map(_is_irregular, _equal_fields(one, other)))


def _equal_fields(one: WorkerReport, other: WorkerReport) -> list[Sequence[int | None]]:
    """Each with its values in the samples that both have."""
    count = min(len(one.fields), len(other.fields))
    columns = (zip(*each.fields[:count], strict=False) for each in (one, other))
    return [own for own, theirs in zip(*columns, strict=False) if own == theirs]


def _varies(values: Sequence[int | None]) -> bool:
    return len(set(values)) > _MOSTLY * len(values) or _is_irregular(values)


def _is_irregular(values: Sequence[int | None]) -> bool:
    """Unlike a constant, a counter, a cycle or sorted labels, which two different shards may have in common."""
    numbers = [each for each in values if each is not None]
    steps = [later - earlier for earlier, later in pairwise(numbers)]
    windows = [tuple(steps[at : at + _WINDOW]) for at in range(len(steps) - _WINDOW + 1)]
    return len(numbers) == len(values) and len(windows) >= _FEWEST_WINDOWS and len(set(windows)) > 0.75 * len(windows)


def is_of_the_same_set(one: WorkerReport, other: WorkerReport) -> bool:
    """A worker that samples with replacement would repeat itself as often as it repeats the other."""
    own, theirs = ([each for each in report.samples if each is not None] for report in (one, other))
    repeats = len(own) - len(set(own)) + len(theirs) - len(set(theirs))
    return len(set(own) & set(theirs)) >= 2 * FEWEST_SAMPLES + 8 * repeats


def has_a_field_in_common(one: WorkerReport, other: WorkerReport) -> bool:
    """Such as an index, which may as well count each worker's own samples."""
    return any(len(each) >= FEWEST_SAMPLES and _varies(each) for each in _equal_fields(one, other))
