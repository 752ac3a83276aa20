"""What a rule is given: one file, and the shared analyses of it."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from functools import cached_property

from torchlint.analysis.chains import Chain, find_chains
from torchlint.analysis.loading.collation import GpuCollate, gpu_collates
from torchlint.analysis.loading.loaders import Loader, find_loaders
from torchlint.analysis.project import File
from torchlint.analysis.scopes import ModuleScope, Site
from torchlint.analysis.timing import queue
from torchlint.analysis.timing.intervals import Interval
from torchlint.analysis.timing.names import may_read_clock
from torchlint.analysis.timing.timers import find_intervals
from torchlint.analysis.values import calls
from torchlint.analysis.values.frames import Evaluator, Ref


class Module:
    """Each analysis has its own evaluator, so that no rule's findings depend on which others are selected."""

    def __init__(self, file: File) -> None:
        self.file = file

    @property
    def scope(self) -> ModuleScope:
        return self.file.scope

    def evaluator(self) -> Evaluator:
        return Evaluator(self.file.project)

    @cached_property
    def intervals(self) -> list[Interval]:
        return list(find_intervals(self.scope, self.evaluator()))

    @cached_property
    def loaders(self) -> list[Loader]:
        """A loader made in a function appears once for each caller."""
        return list(find_loaders(self.scope, self.evaluator()))

    @cached_property
    def gpu_collates(self) -> list[GpuCollate]:
        return gpu_collates(self.file)

    @cached_property
    def chains(self) -> list[Chain]:
        return list(find_chains(self.scope, self.evaluator()))

    def calls_to(self, qualified_names: Collection[str]) -> Iterator[Ref]:
        """The calls to these library functions, such as `torch.cuda.empty_cache`, under whatever alias."""
        evaluator = self.evaluator()
        spellings = {name.rpartition(".")[2] for name in qualified_names}
        spellings |= {each.alias for each in self.file.outline.imports if each.name in spellings}
        for site in self.scope.calls_named(spellings):
            evaluator.refuel()
            call = Ref(site.node, evaluator.frame(site.scope))
            if any(name in qualified_names for name in calls.library_names(call)):
                yield call

    def is_timed(self, site: Site) -> bool:
        """Whether one of this file's timers measures the code at `site`, other than as part of a whole run."""
        for interval in self.intervals if may_read_clock(self.file) else ():
            interval.timeline.frame.evaluator.refuel()
            events = queue.all_events(interval.steps, into_models=True)
            nodes = {step.ref.node for step in interval.steps} | {event.ref.node for event in events}
            if site.node in nodes and not interval.is_cumulative and not interval.holds_whole_run:
                return True
        return False
