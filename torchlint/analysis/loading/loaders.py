"""One record for each construction of a loader, as each caller brings it about."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import libcst as cst

from torchlint.analysis.loading import consumption, reach
from torchlint.analysis.loading.datasets import (
    Cost,
    Dataset,
    cost_of_calling,
    costly_part,
    datasets_of,
    unresolved_media_source,
)
from torchlint.analysis.loading.moves import Move, moves_in
from torchlint.analysis.queries import query
from torchlint.analysis.semantic.scopes import FunctionScope, Site
from torchlint.analysis.semantic.testing import is_imported_by_the_program, is_test_file
from torchlint.analysis.values import callers, calls, classes, conditions, configs, devices, parameters
from torchlint.analysis.values.frames import Arguments, Frame, Ref
from torchlint.analysis.values.kinds import CORES, Const, Instance, Object, Setting, Value, of_kind
from torchlint.libraries.library import role_of
from torchlint.libraries.registry import known
from torchlint.source.nodes import last_name, literal, words_in


class Built(NamedTuple):
    """How a library that makes the loader is told its count."""

    option: str
    call: Ref | None
    """The call that takes the option."""


@dataclass(eq=False)
class Loader:
    call: Ref
    arguments: Arguments
    library_class: str | None
    """None for something else that takes a `collate_fn`, whose defaults aren't known."""
    is_prepared: bool = False
    """By an accelerator, which looks after its sampler."""
    built: Built | None = None

    @property
    def site(self) -> Site:
        return self.call.site

    def option(self, name: str) -> Ref | None:
        order = role_of(self.library_class or "", known.loaders) or ("dataset",)
        return self.arguments.get(name, order.index(name) if name in order else None)

    @cached_property
    def _worker_counts(self) -> list[Const] | None:
        given = self.option("num_workers")
        if given is None and self.arguments.rest is not None and self.library_class is not None:
            given = self.call.holding(parameters.unless_spread((Const(0),), "num_workers", self.arguments))
        if given is None:
            return None if self.arguments.is_open or self.library_class is None else [Const(0)]
        values = configs.settled(given)
        counts = [each for each in of_kind(values, Const) if isinstance(each.value, int)]
        needs_more_cores = any(
            each.setting and each.setting.label == CORES and not _is_positive(each) for each in counts
        )
        return counts if counts and len(counts) == len(values) and not needs_more_cores else None

    @property
    def worker_option(self) -> str:
        return self.built.option if self.built else "num_workers"

    @property
    def has_no_workers(self) -> bool:
        counts = self._worker_counts
        return counts is not None and all(each.value == 0 for each in counts) and not self._implies_workers

    @property
    def has_workers(self) -> bool:
        counts = self._worker_counts
        return self._implies_workers or (counts is not None and all(each.value != 0 for each in counts))

    @property
    def _implies_workers(self) -> bool:
        """Options that need workers show that a default is overridden, but can't change a count that is written."""
        if self._worker_counts == [Const(0)] and self.option("num_workers"):
            return False
        persistent, prefetch = self.option("persistent_workers"), self.option("prefetch_factor")
        return bool(persistent and persistent.constant is True) or bool(prefetch and isinstance(prefetch.constant, int))

    @property
    def has_several_workers(self) -> bool:
        counts = self._worker_counts
        return counts is not None and all(map(_is_positive, counts)) and any(each.value != 1 for each in counts)

    @property
    def has_thread_workers(self) -> bool:
        """Threads share the main process's CUDA context and generators."""
        switches = (self.arguments.get(name) for name in known.thread_switches)
        return any(each is not None and each.constant is not False for each in switches)

    @property
    def starts_workers_by_spawning(self) -> bool:
        """A spawned worker shares nothing with the main process, and may set CUDA up for itself."""
        context = self.option("multiprocessing_context")
        methods = {_start_method(each) for each in context.values} if context else {None}
        if methods == {None}:
            return _is_spawned(self.call._replace(frame=self.call.evaluator.frame(self.site.scope)))
        return methods != {"fork"}

    @property
    def worker_setting(self) -> Setting | None:
        """The flag or field whose default decides the count."""
        return next((each.setting for each in self._worker_counts or () if each.setting), None)

    @property
    def pins_memory(self) -> bool:
        pin = self.option("pin_memory")
        return pin is not None and pin.constant is True

    @property
    def never_pins(self) -> bool:
        pin = self.option("pin_memory")
        return pin.values == (Const(False),) if pin else not self.arguments.is_open and self.library_class is not None

    @cached_property
    def datasets(self) -> list[Dataset]:
        given = self.option("dataset")
        return datasets_of(given) if given else []

    @cached_property
    def costly_dataset(self) -> tuple[Dataset, Cost] | None:
        given = self.option("dataset")
        found = costly_part(given) if given else None
        collating = cost_of_calling(self.collate_frames) if found is None and self.datasets else None
        return (self.datasets[0], collating) if collating else found

    @property
    def unresolved_media_source(self) -> Site | None:
        """For a literal `num_workers=0`: where a dataset that can't be resolved is given a path and a transform."""
        workers, dataset = self.option("num_workers"), self.option("dataset")
        return unresolved_media_source(dataset) if workers and dataset and literal(workers.node) == 0 else None

    @cached_property
    def collate_frames(self) -> list[Frame]:
        given = self.option("collate_fn")
        is_replaced = (self.library_class or "") in known.own_collate
        return reach.frames_for(given) if given and not is_replaced else []

    @cached_property
    def collate_move(self) -> Move | None:
        return next(moves_in(self.collate_frames), None)

    @cached_property
    def touches_gpu(self) -> bool:
        return self.collates_on_gpu or any(dataset.touches_gpu for dataset in self.datasets)

    @cached_property
    def collates_on_gpu(self) -> bool:
        if self.collate_move is not None:
            return True
        calling = (ref for ref in reach.reached(self.collate_frames) if isinstance(ref.node, cst.Call))
        return devices.default(self.call).is_gpu or any(devices.of(ref.values).is_gpu for ref in calling)

    @property
    def is_only_glanced_at(self) -> bool:
        return self.built is None and consumption.is_only_sampled(self.call)

    @property
    def lacks_main_guard(self) -> bool:
        """Whether importing some script makes it. A worker that isn't forked starts by doing that."""
        return _runs_on_import(self.call._replace(frame=self.call.evaluator.frame(self.site.scope)))

    @property
    def is_in_test(self) -> bool:
        return is_test_file(self.site.scope.module.file)


def loader_of(value: Value) -> Loader | None:
    """The loader that a value is, if it is one."""
    if isinstance(value, Object) and value.call and value.name in known.any_loader:
        return Loader(value.call, value.arguments, value.name, value.device.is_gpu)
    if isinstance(value, Instance) and value.call:
        base = next((each for each in classes.library_bases(value.cls) if each in known.any_loader), None)
        if base is not None:
            return Loader(value.call, classes.library_base_arguments(value) or Arguments(is_open=True), base)
    return None


def _is_positive(count: Const) -> bool:
    return isinstance(count.value, int) and count.value > 0


def _start_method(context: Value) -> object:
    """Its name, None for the default, or the value itself where that isn't known."""
    if isinstance(context, Object) and context.name in known.process_contexts:
        given = context.arguments.get("method", 0)
        return (given.constant or context) if given else None
    return context.value if isinstance(context, Const) else context


@query(on_cycle=False)
def _runs_on_import(ref: Ref) -> bool:
    if any(each.outcome and "__name__" in words_in(each.test.node) for each in conditions.guards(ref)):
        return False
    scope, file = ref.frame.scope, ref.frame.scope.module.file
    if isinstance(scope, FunctionScope):
        return any(each.call and _runs_on_import(each.call) for each in callers.frames_of(scope, ref.evaluator))
    return file.path.suffix == ".py" and not file.is_fragment and not is_imported_by_the_program(file)


@query(on_cycle=False)
def _is_spawned(ref: Ref) -> bool:
    """A process that was spawned starts its own children that way too."""
    scope = ref.frame.scope
    calling = (
        (each.call for each in callers.frames_of(scope, ref.evaluator)) if isinstance(scope, FunctionScope) else ()
    )
    return _sets_spawning(ref.frame) or any(
        each and (last_name(each.node) == "spawn" or _is_spawned(each)) for each in calling
    )


def _sets_spawning(frame: Frame) -> bool:
    found = (
        Ref(node, frame.evaluator.frame(scope)) for node, scope in frame.scope.module.calls_named({"set_start_method"})
    )
    methods = (calls.arguments_of(each).get("method", 0) for each in found)
    return any(each and each.constant != "fork" for each in methods)
