"""The routes that lead back from a step to the last waits, and which of them an ordinary run can take."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cache
from typing import NamedTuple

from torchlint.analysis.execution.events import Launch, Opaque, Wait
from torchlint.analysis.execution.regularity import (
    conditions_of,
    fills_a_cache,
    is_an_option,
    is_for_debugging,
    is_occasional,
    subject_of,
)
from torchlint.analysis.execution.timeline import Step
from torchlint.analysis.values.conditions import Guard

Region = Callable[[Step], bool]
Effect = Launch | Wait | Opaque


class WaitFilter(NamedTuple):
    """Which waits count."""

    given: frozenset[tuple[str, bool]] = frozenset()
    """Conditions that are known to hold, because the measurement is taken under them too."""
    ignored_device: int | None = None
    ignored_backends: frozenset[str | None] = frozenset()
    needs_proof: bool = False
    """A finding gives a wait the benefit of the doubt. To call a timer fine takes one that must happen."""

    @property
    def for_proof(self) -> WaitFilter:
        return self._replace(needs_proof=True)

    def ignores(self, wait: Wait) -> bool:
        is_elsewhere = wait.index is not None and wait.index == self.ignored_device
        return is_elsewhere or wait.backend in self.ignored_backends or (self.needs_proof and not wait.is_proof)

    def counts(self, guards: Iterable[Guard]) -> bool:
        return not any(is_occasional(guard) and guard.text not in self.given for guard in guards)

    def may_avoid(self, waiting: Guard, is_explicit: bool) -> bool:
        """Whether a run can be taken to miss a branch that waits, where the other side doesn't."""
        other = waiting.opposite
        if waiting.text in self.given or other.text in self.given:
            return other.text in self.given
        if is_occasional(waiting) or fills_a_cache(waiting):
            return True
        if is_occasional(other) or other.fails_by_default:
            return False
        if self.needs_proof:
            return True
        # A `synchronize()` under a condition is there for the runs that are measured.
        return not is_explicit and (waiting.fails_by_default or is_for_debugging(waiting) or is_an_option(waiting.test))


@dataclass
class Backlog:
    launches: list[tuple[Step, Launch]] = field(default_factory=list)
    """The last substantial launches that a run can follow with no wait."""
    light: list[tuple[Step, Launch]] = field(default_factory=list)
    barriers: list[tuple[Step, Wait | Opaque]] = field(default_factory=list)
    """The last waits, and the calls that may be waits."""
    is_open: bool = False
    """Whether a run can come from the start with no substantial launch and no wait."""


def walk_back(
    at: Step, region: Region, counted: WaitFilter, effect: Callable[[Step], Effect | None], start: Step | None = None
) -> Backlog:
    @cache
    def assuming(*conditions: tuple[str, bool]) -> Backlog:
        return _walk_likely(at, region, counted._replace(given=counted.given.union(conditions)), effect, start)

    def is_unwaited(launch: tuple[Step, Launch]) -> bool:
        """A wait under a launch's own condition follows it whenever it happens."""
        own = sorted(conditions_of(launch[0].guards))
        return launch in assuming(*(each for each in own if tests[each[0]] > 1)).launches

    found = assuming()
    if found.barriers and found.launches:
        forks = (step for step in predecessors([at], region) if step.other_side and step.guards[-1].outcome)
        tests = Counter(step.guards[-1].text[0] for step in forks)
        found = replace(found, launches=[each for each in found.launches if is_unwaited(each)])
    regular = [(step, each) for step, each in found.barriers if counted.counts(step.guards)]
    found.barriers = regular or ([] if found.launches or found.is_open else found.barriers)
    found.launches.sort(key=lambda pair: -pair[0].order)
    return found


def _walk_likely(
    at: Step, region: Region, counted: WaitFilter, effect: Callable[[Step], Effect | None], start: Step | None
) -> Backlog:
    """Conditions are judged only where the two sides of a branch disagree about waiting."""
    closed: set[Step] = set()
    while True:
        found, reached = _walk(at, lambda step: step not in closed and region(step), effect, start)
        is_mixed = found.barriers and (found.launches or found.is_open)
        if not is_mixed or not (avoided := _unlikely(reached, found, region, counted)):
            return found
        closed.update(avoided)


def ordinary_launches(found: Backlog, counted: WaitFilter) -> list[tuple[Step, Launch]]:
    """Of a function that waits in some modes and not in others: the launches of the modes that a run may be in."""
    before = {step: _earlier_than(step) for step, _ in found.launches}
    avoided = _unlikely(set().union(*before.values()), found, lambda _: True, counted)
    return [(step, launch) for step, launch in found.launches if avoided.isdisjoint(before[step])]


def _earlier_than(step: Step) -> set[Step]:
    return set(predecessors([step], lambda each: each.order < step.order))


def _walk(
    at: Step, region: Region, effect: Callable[[Step], Effect | None], start: Step | None
) -> tuple[Backlog, set[Step]]:
    found = Backlog()
    seen, reached, pending = {at}, set(), [at]
    while pending:
        for step in pending.pop().before:
            found.is_open |= step is start
            if step in seen or step is start or not region(step):
                continue
            seen.add(step)
            event = effect(step)
            if isinstance(event, (Wait, Opaque)):
                found.barriers.append((step, event))
            elif event is not None and event.is_substantial:
                found.launches.append((step, event))
            else:
                found.light += [(step, event)] if event else []
                reached.add(step)
                pending.append(step)
    return found, reached


def _unlikely(reached: set[Step], found: Backlog, region: Region, counted: WaitFilter) -> set[Step]:
    """The branches that get round a wait, but that no run is shown to take."""
    barriers = {step for step, _ in found.barriers}

    def leading_to(waits: list[Step]) -> set[Step]:
        return set(predecessors(waits, lambda step: step not in barriers and region(step)))

    waiting = leading_to(list(barriers))
    explicit = leading_to([step for step, each in found.barriers if isinstance(each, Wait) and each.is_explicit])
    forks = {
        step: (other.guards[-1], other in explicit)
        for step in sorted(reached, key=lambda each: each.order)
        if (other := step.other_side) and other in waiting and other not in reached
    }
    # Waits under different values of one option may cover all that it can be.
    cases = Counter(subject for subject, _ in {(subject_of(guard), guard.text) for guard, _ in forks.values()})
    covered = {subject for subject, count in cases.items() if subject and count > 1 and not counted.needs_proof}
    return {step for step, fork in forks.items() if subject_of(fork[0]) in covered or not counted.may_avoid(*fork)}


def predecessors(steps: list[Step], region: Region) -> Iterator[Step]:
    seen, pending = set(steps), list(steps)
    while pending:
        for step in pending.pop().before:
            if step not in seen and region(step):
                seen.add(step)
                pending.append(step)
                yield step
