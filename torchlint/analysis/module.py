"""What a rule is given: one file, and the shared analyses of it."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from functools import cached_property
from typing import TypeVar

from torchlint.analysis.execution import cleaning
from torchlint.analysis.execution.repetition import Repetition
from torchlint.analysis.files import File
from torchlint.analysis.limits import LimitReached
from torchlint.analysis.loading import changes, collation, epochs, iteration, loaders, samplers, seeds, workers
from torchlint.analysis.loading.construction import find_loaders
from torchlint.analysis.semantic.scopes import ModuleScope, Site
from torchlint.analysis.semantic.testing import is_test_file
from torchlint.analysis.timing import cuda_events
from torchlint.analysis.timing.clock_names import may_read_clock
from torchlint.analysis.timing.intervals import Interval
from torchlint.analysis.timing.timers import find_intervals
from torchlint.analysis.transfers import chains, downloads, elements, lists, lost_moves, totals, uploads
from torchlint.analysis.values import calls
from torchlint.analysis.values.frames import Evaluator, Ref

T = TypeVar("T")


class Module:
    def __init__(self, file: File) -> None:
        self.file = file
        self._evaluator = Evaluator(file)
        self._has_every_timer = True

    @property
    def scope(self) -> ModuleScope:
        return self.file.scope

    def evaluator(self) -> Evaluator:
        return self._evaluator

    @cached_property
    def intervals(self) -> list[Interval]:
        abandoned = len(self._evaluator.abandoned)
        found = list(find_intervals(self.scope, self._evaluator)) if may_read_clock(self.file) else []
        self._has_every_timer = len(self._evaluator.abandoned) == abandoned
        return found

    @property
    def _every_timer(self) -> list[Interval]:
        """For showing that none of them holds some code."""
        found = self.intervals
        if not self._has_every_timer:
            raise LimitReached
        return found

    @cached_property
    def event_timers(self) -> list[cuda_events.EventTimer]:
        is_possible = "elapsed_time" in self.file.source.code
        return list(cuda_events.find_event_timers(self.scope, self._evaluator)) if is_possible else []

    @cached_property
    def loaders(self) -> list[loaders.Loader]:
        """A loader made in a function appears once for each caller."""
        return list(find_loaders(self.scope, self._evaluator))

    @cached_property
    def gpu_collates(self) -> list[collation.GpuCollate]:
        return collation.gpu_collates(self.file)

    @cached_property
    def worker_hazards(self) -> list[workers.Hazard]:
        return workers.worker_hazards(self.file)

    @property
    def loader_restarts(self) -> Iterator[iteration.Restart]:
        return iteration.find_restarts(self.scope, self._evaluator)

    @property
    def stuck_samplers(self) -> Iterator[epochs.StuckSampler]:
        return epochs.stuck_samplers(samplers.constructions(self.scope, self._evaluator))

    @property
    def rank_seeds(self) -> Iterator[seeds.RankSeed]:
        return seeds.rank_seeds(samplers.constructions(self.scope, self._evaluator))

    @property
    def missed_changes(self) -> Iterator[changes.MissedChange]:
        return changes.missed_changes(self.scope, self._evaluator)

    @cached_property
    def chains(self) -> list[chains.Chain]:
        return list(self._outside_tests(chains.find_chains(self.scope, self._evaluator)))

    def moved_factories(self, *, large: bool) -> Iterator[uploads.Upload]:
        return self._outside_tests(uploads.moved_factories(self.scope, self._evaluator, large=large))

    @property
    def widened_uploads(self) -> Iterator[uploads.Upload]:
        return self._outside_tests(uploads.widened_uploads(self.scope, self._evaluator))

    @property
    def repeated_uploads(self) -> Iterator[uploads.Upload]:
        return self._outside_tests(uploads.repeated_uploads(self.scope, self._evaluator))

    @property
    def early_reads(self) -> Iterator[downloads.EarlyRead]:
        return downloads.find_early_reads(self.scope, self._evaluator)

    @property
    def list_detours(self) -> Iterator[lists.ListDetour]:
        return self._outside_tests(lists.find_list_detours(self.scope, self._evaluator))

    @property
    def lost_moves(self) -> Iterator[lost_moves.LostMove]:
        return lost_moves.find_lost_moves(self.scope, self._evaluator)

    @property
    def element_reads(self) -> Iterator[elements.ElementRead]:
        return elements.find_element_reads(self.scope, self._evaluator)

    @property
    def unguarded_samples(self) -> Iterator[workers.Exposure]:
        return workers.exposures(self.scope, self._evaluator)

    @property
    def step_totals(self) -> Iterator[totals.StepTotals]:
        return totals.find_step_totals(self.scope, self._evaluator)

    def _outside_tests(self, found: Iterator[T]) -> Iterator[T]:
        """Nobody tunes a test's transfers."""
        return iter(()) if is_test_file(self.file) else found

    def calls_to(self, qualified_names: Collection[str]) -> Iterator[Ref]:
        """The calls to these library functions, such as `torch.cuda.empty_cache`, under whatever alias."""
        evaluator = self._evaluator
        for site in self.scope.calls_named(self.file.spellings(qualified_names)):
            call = Ref(site.node, evaluator.frame(site.scope))
            with evaluator.question(call):
                if any(name in qualified_names for name in calls.library_names(call)):
                    yield call

    def is_timed(self, site: Site) -> bool:
        """Whether one of this file's timers measures the code at `site`, other than as part of a whole run."""
        return any(self._timers_of(site))

    def is_timed_apart_from_loading(self, site: Site) -> bool:
        """A timer that also covers making a model is about a whole job, in which one tensor is lost."""
        return any(not each.builds_a_model() for each in self._timers_of(site))

    def is_awaited_for_a_timer(self, site: Site) -> bool:
        """Whether some timer is only right because the call at `site` waits for the GPU."""
        is_awaited = any(site.node in each.awaited_nodes for each in self._every_timer)
        return is_awaited or any(each.is_back_to_back for each in self._timers_of(site))

    def needless_cleaning(self, call: Ref) -> Repetition | None:
        def other_timers(site: Site) -> Iterator[Site]:
            return (each.start for each in self._every_timer if site.node not in each.timed_nodes)

        return cleaning.needless_cleaning(call, other_timers)

    def _timers_of(self, site: Site) -> Iterator[Interval]:
        for interval in self._every_timer:
            if site.node in interval.timed_nodes and not interval.is_cumulative and not interval.holds_whole_run:
                yield interval
