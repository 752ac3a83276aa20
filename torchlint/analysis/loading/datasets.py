"""What a dataset does for each sample."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import libcst as cst

from torchlint.analysis.loading import caches, doubts, generators, handles, picked, reach, streams
from torchlint.analysis.loading.moves import Move, moves_in
from torchlint.analysis.semantic import hints
from torchlint.analysis.semantic.scopes import FunctionScope, Site
from torchlint.analysis.values import attributes, calls, classes, containers, devices, names
from torchlint.analysis.values.conditions import guards
from torchlint.analysis.values.frames import Arguments, Frame, Ref
from torchlint.analysis.values.kinds import (
    UNKNOWN,
    Const,
    Host,
    Instance,
    Mapping,
    Method,
    Object,
    Picked,
    Sequence,
    Super,
    Symbol,
    Tensor,
    Unknown,
    Value,
    Values,
    of_kind,
)
from torchlint.libraries.library import AUGMENTS, FILE, IMAGE, VIDEO, role_of
from torchlint.libraries.registry import known
from torchlint.source.nodes import brief, path_of, words_in

_SAMPLE_METHODS = ("__getitem__", "__iter__", "get", "__getitems__", "__next__")


class Cost(NamedTuple):
    summary: str
    site: Site


@dataclass(eq=False)
class Dataset:
    """One thing that a loader's `dataset` can be, with `Subset` and its relatives taken off."""

    value: Instance | Object
    at: Ref

    @property
    def name(self) -> str:
        return self.value.cls.scope.name if isinstance(self.value, Instance) else self.value.short_name

    @property
    def is_of_a_local_class(self) -> bool:
        """Then it can't be pickled."""
        return isinstance(self.value, Instance) and isinstance(self.value.cls.scope.parent, FunctionScope)

    @cached_property
    def library_classes(self) -> list[str]:
        return classes.library_bases(self.value.cls) if isinstance(self.value, Instance) else [self.value.name]

    @cached_property
    def _library_arguments(self) -> Arguments:
        value = self.value
        return (
            classes.library_base_arguments(value) if isinstance(value, Instance) else value.arguments
        ) or Arguments()

    @cached_property
    def _own_frames(self) -> list[Frame]:
        value = self.value
        if not isinstance(value, Instance):
            return []
        declared = filter(None, (classes.method(value, name) for name in _SAMPLE_METHODS))
        methods = (each for method in declared for each in classes.implementations(value, method))
        written = (each for each in methods if not classes.is_left_open(each.scope))
        entries = [each for each in written if each.scope.name != "get" or self._is_graph_dataset]
        arguments = Arguments((self.at.holding(UNKNOWN),))
        return [frame for method in entries if (frame := self.at.evaluator.enter(method, arguments, self.at))]

    @property
    def _is_graph_dataset(self) -> bool:
        return isinstance(self.value, Instance) and classes.method(self.value, "__getitem__") is None

    @cached_property
    def _transforms(self) -> list[Ref]:
        """What a library's own `__getitem__` applies."""
        if any(
            frame.scope.name in ("__getitem__", "__iter__") and not frame.scope.calls_any({"super"})
            for frame in self._own_frames
        ):
            return []
        found = [
            ref
            for ref in self._library_arguments
            if isinstance(ref.node, (cst.Name, cst.Attribute, cst.Call, cst.Subscript, cst.Lambda))
        ]
        skipped = self._library_arguments.get("pre_transform")
        assigned, _ = attributes.set_through_views(self.value, ".transform")
        return [self.at.holding(assigned)] if assigned else [ref for ref in found if ref != skipped]

    @cached_property
    def sample_frames(self) -> list[Frame]:
        callables = (ref for ref in self._transforms if not any(map(_is_dataset, ref.values)))
        return self._own_frames + [frame for ref in callables for frame in reach.frames_for(ref)]

    @cached_property
    def sample_cost(self) -> Cost | None:
        return self._cost(())

    def _cost(self, within: Values) -> Cost | None:
        if self.value in within or known.cached_datasets.has_any(self.library_classes):
            return None
        costs = (_cost_at(ref, self.sample_frames, (*within, self.value)) for ref in reach.reached(self.sample_frames))
        return next(filter(None, costs), None) or self._library_cost((*within, self.value))

    @property
    def _uses_its_base(self) -> bool:
        own = [frame for frame in self._own_frames if frame.scope.name in ("__getitem__", "__iter__", "get")]
        return not own or own[0].scope.calls_any({"super", *known.sample_loaders})

    @property
    def _wrapped(self) -> Ref | None:
        return self._library_arguments.first if known.dataset_wrappers.has_any(self.library_classes) else None

    def _library_cost(self, within: Values) -> Cost | None:
        if inner := self._wrapped:
            return _cost_of(inner, within)
        made_at = (self.value.call or self.at).site
        for name in self.library_classes if self._uses_its_base else ():
            if (
                summary := role_of(name, known.costly_datasets)
                or _table_cost(name, self._library_arguments)
                or _described_cost(self._library_arguments)
            ):
                return Cost(summary, made_at)
        is_library_dataset = known.applies_transforms.has_any(self.library_classes)
        costs = (_transform_cost(ref.values) for ref in self._transforms if is_library_dataset)
        return next(filter(None, costs), None)

    @cached_property
    def doubt(self) -> str | None:
        """Why it isn't shown to be cheap, where no cost is found."""
        return self._doubt(())

    def _doubt(self, within: Values) -> str | None:
        if self.value in within or known.cached_datasets.has_any(self.library_classes):
            return None
        within, bases = (*within, self.value), self.library_classes
        if self._uses_its_base:
            if inner := self._wrapped:
                return _doubt_about(inner, within)
            has_code = self._own_frames or isinstance(self.value, Object) or known.applies_transforms.has_any(bases)
            if not has_code or any(doubts.is_foreign(Symbol(each)) for each in bases):
                return f"the code of `{self.name}` is not in sight"
        given = (self._library_arguments.get(name) for name in ("transform", "transforms"))
        for ref in (each for each in given if each in self._transforms):
            if ref and any(map(doubts.is_foreign, reach.stages(ref.values))):
                return f"`{brief(ref.node)}` holds code that is not in sight"
        return doubt_about_calling(self.sample_frames, within)

    @cached_property
    def has_large_samples(self) -> bool:
        if self.sample_cost is not None and self.sample_cost.summary in (IMAGE, VIDEO):
            return True
        returned = (containers.tensors_in(calls.returned(frame)) for frame in self._own_frames)
        return any((tensor.rank or 0) >= 3 for tensors in returned for tensor in tensors)

    @cached_property
    def first_move(self) -> Move | None:
        return next(moves_in(self.sample_frames), None) or _formatted_for_the_gpu(self.value)

    @cached_property
    def touches_gpu(self) -> bool:
        if self.first_move is not None or any(devices.of(ref.values).is_gpu for ref in self._library_arguments):
            return True
        operations = (ref for ref in reach.reached(self.sample_frames) if type(ref.node) in (cst.Call, cst.Subscript))
        return any(devices.of(ref.values).is_gpu for ref in operations)

    @cached_property
    def is_unsharded_stream(self) -> bool:
        """An iterable dataset that would give every worker the same samples."""
        if isinstance(self.value, Object):
            return streams.is_an_unsplit_pipeline(self.value)
        if not known.stream_bases.has_any(self.library_classes):
            return False
        return bool(self._own_frames) and not streams.asks_for_its_worker(self.value, self._own_frames)

    @cached_property
    def keeps_its_own_place(self) -> bool:
        """`__getitem__` ignores its index and moves a counter on, of which each worker would have a copy."""
        method = classes.method(self.value, "__getitem__") if isinstance(self.value, Instance) else None
        if method is None or len(method.scope.positional) != 2:
            return False
        index, own = method.scope.index, f"{method.scope.self_name}."
        is_ignored = not index.names.get(method.scope.positional[1].name.value)
        return is_ignored and any(path.startswith(own) and bound for path, bound in index.bindings.items())

    @cached_property
    def repeats_in_every_worker(self) -> bool:
        return self.is_unsharded_stream and not streams.differs_between_workers(self._own_frames)

    @property
    def is_declared_as_one(self) -> bool:
        return any(name.endswith("Dataset") for name in self.library_classes)

    @cached_property
    def cloned_generator(self) -> Site | None:
        """A random generator of its own that is made before the workers start, and that samples draw from."""
        if not isinstance(self.value, Instance) or known.stream_bases.has_any(self.library_classes):
            return None
        found = next(generators.drawn_from(self.sample_frames), None)
        return found.site if found and not streams.asks_for_its_worker(self.value, self._own_frames) else None

    @cached_property
    def shared_handle(self) -> Site | None:
        """A file that is opened during construction, and that the sample code reads."""
        return handles.shared_by_samples(self.value, self._own_frames) if isinstance(self.value, Instance) else None


def cost_of_calling(frames: list[Frame]) -> Cost | None:
    """What a collate function reads or decodes."""
    return next(filter(None, (_cost_at(ref, frames, ()) for ref in reach.reached(frames))), None)


def doubt_about_calling(frames: list[Frame], within: Values = ()) -> str | None:
    for ref in reach.reached(frames):
        if _cost_if_run(ref, within):
            return f"`{brief(ref.node)}` is behind a cache or a setting"
        inner = tuple(filter(_is_dataset, of_kind(reach.indexed(ref), Object)))
        if doubt := _doubt_about(ref.holding(inner), within):
            return doubt
    return doubts.out_of_sight(frames)


def datasets_of(ref: Ref) -> list[Dataset]:
    return [each for each in _parts(ref) if isinstance(each, Dataset)]


def costly_part(ref: Ref, within: Values = ()) -> tuple[Dataset, Cost] | None:
    """Where the alternatives disagree, the costly one counts."""
    for part in _parts(ref):
        if isinstance(part, Dataset):
            if cost := part._cost(within):
                return part, cost
        elif isinstance(choice := part.values[0], Picked) and choice not in within:
            possible = [Dataset(each, part) for each in picked.candidates(choice, ref.evaluator)]
            if found := _mostly_costly(possible, (*within, choice)):
                return found
    return None


def _mostly_costly(possible: list[Dataset], within: Values) -> tuple[Dataset, Cost] | None:
    """The project may hold some that are never picked, so the costly ones must outnumber the cheap."""
    first, lead = None, 0
    for number, each in enumerate(possible, 1):
        if cost := each._cost(within):
            first, lead = first or (each, cost), lead + 1
        elif not each._doubt(within):
            lead -= 1
        if lead > len(possible) - number:
            return first
    return None


def unresolved_part(ref: Ref) -> Ref | None:
    return next((each for each in _parts(ref) if isinstance(each, Ref)), None)


def _cost_of(ref: Ref, within: Values) -> Cost | None:
    found = costly_part(ref, within)
    return found[1] if found else None


def _doubt_about(ref: Ref, within: Values) -> str | None:
    found = (
        each._doubt(within) if isinstance(each, Dataset) else f"`{brief(each.node)}` can't be resolved"
        for each in _parts(ref)
    )
    return next(filter(None, found), None)


def _parts(ref: Ref, within: Values = ()) -> Iterator[Dataset | Ref]:
    """Each dataset that it is or wraps, and each value that may be one for all that is known."""
    for value in (each for each in ref.values if each not in within):
        if isinstance(value, Sequence):
            held = (each for each in containers.elements((value,)) if _is_dataset(each) or isinstance(each, Unknown))
            yield from _parts(ref.holding(tuple(held)), (*within, value))
        elif isinstance(value, (Instance, Object)):
            dataset = Dataset(value, ref)
            if (inner := dataset._wrapped) and not dataset._own_frames:
                # `part.dataset.transform = ...` changes what is wrapped.
                altered = names.with_views(inner.values, f"{path_of(ref.node)}.dataset", ref.frame)
                yield from _parts(inner.holding(altered), (*within, value))
            else:
                yield dataset
        elif not _is_in_memory(value):
            yield ref.holding((value,))


def _is_in_memory(value: Value) -> bool:
    is_array = (isinstance(value, Tensor) and value.is_certain) or (isinstance(value, Host) and value.is_array)
    return is_array or isinstance(value, Const)


def unresolved_media_source(ref: Ref) -> Site | None:
    """The construction of a dataset that can't be resolved, if it is given both a path and a transform."""
    is_known_library = any(each.name in known.plain_datasets for each in of_kind(ref.values, Object))
    if is_known_library or not all(isinstance(value, (Unknown, Object)) for value in ref.values):
        return None
    for made in (ref, *names.definitions(ref)):
        if isinstance(made.node, cst.Call) and not calls.entered(made):
            described = [[*words_in(arg.value), arg.keyword.value if arg.keyword else ""] for arg in made.node.args]
            if all(
                any(pattern.fits(w) for words in described for w in words) for pattern in (hints.PATH, hints.TRANSFORM)
            ):
                return made.site
    return None


def _formatted_for_the_gpu(table: Value) -> Move | None:
    if not isinstance(table, Object) or table.name not in known.tables or table.call is None:
        return None
    chosen, inner = table.arguments.get("device"), table.arguments.positional[:1]
    if chosen and (device := devices.named_by(chosen)) and device.is_gpu:
        return Move(table.call, device)
    return next(filter(None, (_formatted_for_the_gpu(each) for ref in inner if ref.known for each in ref.values)), None)


def _is_dataset(value: Value) -> bool:
    if isinstance(value, Instance):
        is_derived = any("dataset" in name.lower() for name in classes.library_bases(value.cls))
        return is_derived or (classes.method(value, "__getitem__") is not None and not classes.is_network(value))
    return isinstance(value, Object) and ("dataset" in value.name.lower() or value.name in known.dataset_wrappers)


def _cost_at(ref: Ref, roots: list[Frame], within: Values) -> Cost | None:
    cost = _cost_if_run(ref, within)
    way = list(reach.way_to(ref, roots))
    if cost is None or (cost.summary != AUGMENTS and caches.is_done_once(way)):
        return None
    return None if any(guard.fails_by_default for step in way for guard in guards(step)) else cost


def _cost_if_run(ref: Ref, within: Values) -> Cost | None:
    return (_call_cost(ref, within) if type(ref.node) is cst.Call else None) or _indexing_cost(ref, within)


def _call_cost(call: Ref, within: Values) -> Cost | None:
    if calls.is_one_of(call, call.evaluator.project.taught.any_reader):
        return Cost(FILE, call.site)
    for callee, arguments, _ in calls.invocations(call):
        if (
            isinstance(callee, Symbol)
            and callee.name in known.any_reader
            and not _opens_to_write(callee.name, arguments)
        ):
            return Cost(role_of(callee.name, known.readers) or FILE, call.site)
        if isinstance(callee, Method) and callee.name in known.reader_methods:
            return Cost(FILE, call.site)
        if (
            isinstance(callee, Method)
            and isinstance(callee.receiver, (Object, Picked))
            and callee.name == "__getitem__"
        ):
            return _cost_of(call.holding((callee.receiver,)), within)
        if isinstance(callee, Method) and isinstance(callee.receiver, Object) and callee.name in known.handle_reads:
            return Cost(FILE, call.site) if callee.receiver.name in known.shared_handles else None
        if not isinstance(callee, (Method, Super)) and (cost := _transform_cost((callee,))):
            return cost
    return None


def _opens_to_write(name: str, arguments: Arguments) -> bool:
    mode = arguments.get("mode", 1)
    return name.endswith(("open", "File")) and mode is not None and str(mode.constant).startswith(("w", "a", "x"))


def _indexing_cost(ref: Ref, within: Values) -> Cost | None:
    held = reach.indexed(ref)
    if any(each.name in known.shared_handles for each in of_kind(held, Object)):
        return Cost(FILE, ref.site if type(ref.node) is cst.Subscript else (reach.subject(ref) or ref).site)
    # The project's own `__getitem__` is entered like any other function.
    inner = (each for each in held if isinstance(each, Picked) or (_is_dataset(each) and not _has_own_samples(each)))
    return _cost_of(ref.holding(tuple(inner)), within)


def _has_own_samples(value: Value) -> bool:
    return isinstance(value, Instance) and not any(map(_is_served_by_a_library, classes.library_bases(value.cls)))


def _is_served_by_a_library(base: str) -> bool:
    return base in known.dataset_wrappers or role_of(base, known.costly_datasets) is not None


def _transform_cost(values: Values) -> Cost | None:
    for stage in of_kind(reach.stages(values), Object):
        if stage.call is not None and (stage.name in known.reading_transforms or stage.name in known.augmentations):
            return Cost(role_of(stage.name, known.readers) or AUGMENTS, stage.call.site)
    return None


def _table_cost(name: str, arguments: Arguments) -> str | None:
    """Image and audio columns are decoded when a row is read."""
    if name not in known.tables:
        return None
    if arguments.first and (summary := known.decoded_sources.get(str(arguments.first.constant))):
        return summary
    for part in (each for ref in arguments for each in of_kind(ref.values, Object)):
        decodes = part.arguments.get("decode")
        own = None if decodes and decodes.constant is False else role_of(part.name, known.decoded_columns)
        if summary := own or _table_cost(part.name, part.arguments):
            return summary
    return None


def _described_cost(arguments: Arguments, within: Values = ()) -> str | None:
    """`pipeline=[dict(type="LoadImageFromFile"), ...]`, also in a dataset that this one wraps."""
    stages, wrapped = arguments.get("pipeline"), arguments.get("dataset")
    kinds = (
        (containers.entry(each, "type") for each in of_kind(containers.elements(stages.values), Mapping))
        if stages
        else ()
    )
    found = [role_of(str(each.value), known.described_readers) for kind in kinds for each in of_kind(kind, Const)]
    for table in of_kind(wrapped.values, Mapping) if wrapped else ():
        if wrapped and table not in within:
            found.append(_described_cost(calls.spread_keywords(wrapped.holding((table,))), (*within, table)))
    return next(filter(None, found), None)
