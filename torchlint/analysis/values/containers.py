"""What lists, tuples and dicts hold, and what iterating or indexing gives."""

from __future__ import annotations

from dataclasses import dataclass, replace

import libcst as cst

from torchlint.analysis import limits
from torchlint.analysis.values import attributes, calls, classes, configs, guesses, lookups, names, options, summaries
from torchlint.analysis.values.frames import Arguments, Frame, Ref
from torchlint.analysis.values.kinds import (
    ANY_KEY,
    CPU,
    CUT_OFF,
    NUMBER,
    SOMEWHERE,
    UNKNOWN,
    Config,
    Const,
    Host,
    Instance,
    Mapping,
    Mutable,
    Object,
    Picked,
    ProjectModule,
    Sequence,
    Tensor,
    Value,
    Values,
    View,
    in_place_of,
    of_kind,
    says_nothing,
    union,
    without_none,
)
from torchlint.libraries.registry import known
from torchlint.source.nodes import last_name, path_of, sole_index

_HOLD_THEIR_OWN_KIND = known.tables | known.lazy_arrays


def read(node: cst.Subscript, frame: Frame) -> Values:
    ref = Ref(node, frame)
    path = path_of(node)
    found, is_bound = names.bound_at(path, frame, node) if path else ((), False)
    if not is_bound:
        skipped = View(path_of(node.value) or "", frame)
        owners = frame.values(node.value)
        found = union([found, *(_indexed(owner, node, ref, skipped) for owner in without_none(owners))])
        found = found or (UNKNOWN if owners else ())
        if path and says_nothing(found):
            found = names.set_by_other_functions(path, frame) or found
    return guesses.refine(found, ref)


def _indexed(owner: Value, node: cst.Subscript, ref: Ref, skipped: View) -> Values:
    index = sole_index(node)
    if isinstance(owner, Tensor):
        is_one_row = index is not None and isinstance(ref.at(index).constant, int)
        return (replace(owner, rank=owner.rank - 1 if owner.rank and is_one_row else None),)
    if isinstance(owner, (Host, Const)):
        return (owner,) if isinstance(owner, Host) else NUMBER
    if (
        isinstance(owner, Object)
        and owner.name in known.lazy_arrays
        and (index is None or isinstance(index, (cst.Ellipsis, cst.Tuple)))
    ):
        return (Host(is_array=True),)  # a slice is read into memory
    if index is None and isinstance(owner, Sequence):
        return (replace(owner, is_exact=False),)
    if isinstance(owner, (Picked, ProjectModule)) and index is not None and not owner.views:
        return lookups.member(owner, ref.at(index))
    key = ref.at(index).constant if index is not None else None
    found, is_bound = attributes.set_through_views(owner, f"[{key!r}]", skipped)
    return found if is_bound else union([found, item(owner, key, ref)])


def item(owner: Value, key: object, at: Ref) -> Values:
    """`owner[key]`, where a key of None is any key."""
    if isinstance(owner, Mapping):
        return _looked_up(owner, key)
    if isinstance(owner, Config) and isinstance(key, str):
        return configs.item(owner, key) or UNKNOWN
    if isinstance(owner, Sequence):
        return _at_position(owner, key if isinstance(key, int) else None)
    if isinstance(owner, Object):
        if isinstance(key, str) and (owner.name == options.PARSED or owner.name in known.settings_containers):
            return attributes.of(owner, key, at)
        if owner.name == "torch.nn.ModuleDict" and (parts := _parts_under(owner, key)):
            return parts
        if owner.is_network or owner.short_name == "random_split" or owner.name in _HOLD_THEIR_OWN_KIND:
            return (owner,)
        if owner.device.is_gpu:
            return (Tensor(owner.device, is_certain=False),)
    return union(ref.values for ref in added_to(owner)) or UNKNOWN


def _looked_up(mapping: Mapping, key: object) -> Values:
    """A table that starts empty, and that is filled out of sight, may be a registry."""
    found = entry(mapping, key) or UNKNOWN
    return lookups.REGISTERED if found == UNKNOWN and not mapping.entries else found


def _parts_under(table: Object, key: object) -> Values:
    """The modules of a `ModuleDict` under a known key. They are wherever it has been moved."""
    given = of_kind(table.arguments.first.values, Mapping) if table.arguments.first and key is not None else []
    parts = union(entry(each, key) for each in given)
    return tuple(attributes.following(each, table.device) for each in parts if classes.is_network(each))


def entry(mapping: Mapping, key: object) -> Values:
    """What a dict holds under `key`; empty if it holds nothing."""
    exact = [ref for each, ref in mapping.entries if each == key and key is not None]
    if exact:
        return exact[-1].values
    others = [ref for each, ref in mapping.entries if each is ANY_KEY or key is None]
    found = union(ref.values for ref in (*others[: limits.ITEMS], *added_to(mapping)))
    return union([found, [in_place_of(found)]]) if len(others) > limits.ITEMS else found


def added_to(container: Value) -> list[Ref]:
    found = []
    for view in container.views if isinstance(container, Mutable) else ():
        for node in view.frame.scope.index.growth.get(view.path, ()):
            if type(node) is cst.Assign:
                found.append(Ref(node.value, view.frame))
            elif type(node) is cst.Call and node.args:
                added = Ref(node.args[-1].value, view.frame)
                is_many = last_name(node.func) in ("extend", "update")
                found.append(added.holding(_contents(added)) if is_many else added)
    return found


def _contents(ref: Ref) -> Values:
    def compute() -> Values:
        return union(entry(value, None) if isinstance(value, Mapping) else elements((value,)) for value in ref.values)

    return ref.evaluator.remember(("contents", ref), compute, on_cycle=())  # a list can extend itself


def as_mapping(ref: Ref) -> Mapping:
    """The entries that `**ref` spreads. An entry that only some alternatives hold may also be unknown."""
    parts = [_entries_of(value, ref) for value in ref.values]
    is_exact = bool(parts) and all(part.is_exact for part in parts)
    tables = [dict(part.entries) for part in parts]
    if len(tables) == 1:
        return parts[0]
    entries = []
    for key in dict.fromkeys(key for table in tables for key in table):
        holders = [table[key] for table in tables if key in table]
        alternatives = [*(each.values for each in holders), UNKNOWN if len(holders) < len(tables) else ()]
        entries.append((key, holders[0].holding(union(alternatives))))
    return Mapping(tuple(entries), is_exact)


@dataclass(frozen=True)
class _Stored(Value):
    path: str
    at: cst.CSTNode | None
    earlier: Ref | None


class _StoredEntry(Ref):
    """What `table["key"] = ...` has left. A call is given many entries, and few of them are ever asked for."""

    __slots__ = ()

    @property
    def values(self) -> Values:
        (stored,) = of_kind(self.known or (), _Stored)
        found, is_bound = names.bound_at(stored.path, self.frame, stored.at)
        return union([found, () if is_bound else stored.earlier.values if stored.earlier else UNKNOWN])


def _entries_of(value: Value, ref: Ref) -> Mapping:
    if not isinstance(value, (Mapping, Config)):
        return Mapping((), is_exact=False)
    written = configs.as_mapping(value, ref) if isinstance(value, Config) else value
    entries, is_exact = dict(written.entries), written.is_exact
    for view in value.views:
        index = view.frame.scope.index
        for path in index.bindings:
            if (
                path.startswith(f"{view.path}['")
                and path.endswith("']")
                and path.count("[") == view.path.count("[") + 1
            ):
                key = path[len(view.path) + 2 : -2]
                at = ref.node if view.frame is ref.frame else None
                if names.bindings_at(path, view.frame, at)[0]:
                    stored = _Stored(path, at, entries.get(key))
                    entries[key] = _StoredEntry(index.bindings[path][0].source, view.frame, (stored,))
        for node in index.growth.get(view.path, ()):
            if type(node) is not cst.Call or last_name(node.func) != "update":
                is_exact = False
                continue
            update = dictionary(calls.arguments_of(Ref(node, view.frame)))
            is_exact &= update.is_exact
            for name, added in update.entries:
                earlier = entries[name].values if name in entries else ()
                entries[name] = added.holding(union([added.values, earlier]))
    return Mapping(tuple(entries.items()), is_exact)


def dictionary(arguments: Arguments) -> Mapping:
    """What `dict(...)` makes."""
    start = Mapping(())
    for ref in arguments.positional[:1]:
        start = ref.evaluator.remember(("dict", ref), lambda ref=ref: as_mapping(ref), on_cycle=start)  # type: ignore[misc]
    return Mapping((*start.entries, *arguments.keywords), start.is_exact and not arguments.is_open)


def _at_position(sequence: Sequence, position: int | None) -> Values:
    if position is not None and sequence.is_exact and -len(sequence.items) <= position < len(sequence.items):
        return sequence.items[position].values
    return elements((sequence,))


def unpack(values: Values, unpacking: tuple[int | None, ...]) -> Values:
    for position in unpacking:
        if position is None:
            return UNKNOWN
        values = union(
            _at_position(value, position) if isinstance(value, Sequence) else elements((value,))
            for value in without_none(values)
        ) or (UNKNOWN if values else ())
    return values


def iterate(ref: Ref) -> Values:
    """What a `for` loop over `ref` binds."""

    def over(value: Value) -> Values:
        method = classes.method(value, "__iter__") if isinstance(value, Instance) else None
        frame = summaries.frame_for(method, Arguments(), ref) if method else None
        return elements(calls.returned(frame) if frame else (value,))

    return union(map(over, ref.values))


def elements(values: Values) -> Values:
    return union(map(_elements_of, values))


def _elements_of(value: Value) -> Values:
    if isinstance(value, Sequence):
        refs = [*value.items[: limits.ITEMS], *added_to(value)]
        found = union(ref.values for ref in refs)
        return union([found, CUT_OFF]) if len(value.items) > limits.ITEMS else found if refs else UNKNOWN
    if isinstance(value, Tensor):
        return (replace(value, rank=value.rank - 1 if value.rank else None),)
    if isinstance(value, (Mapping, Const)):
        return NUMBER
    if isinstance(value, Host):
        return (value,)
    return _elements_of_object(value) if isinstance(value, Object) else lookups.member(value)


def _elements_of_object(value: Object) -> Values:
    sources = value.arguments.positional
    if value.name == "builtins.enumerate" and sources:
        return (Sequence((sources[0].holding(NUMBER), sources[0].holding(iterate(sources[0])))),)
    if value.name == "builtins.zip":
        return (Sequence(tuple(each.holding(iterate(each)) for each in sources), not value.arguments.is_open),)
    if value.name in known.ranges:
        return NUMBER
    if value.name in known.any_loader:
        device = SOMEWHERE if value.arguments.get("collate_fn") else replace(CPU, is_assumed=True)
        return (Tensor(value.device if value.device.is_gpu else device, is_certain=False),)
    if value.is_network or value.short_name == "random_split":
        return (value,)
    return (Tensor(value.device, is_certain=False),) if value.device.is_gpu else UNKNOWN


def method_result(receiver: Sequence | Mapping, name: str, arguments: Arguments, call: Ref) -> Values:
    if name == "copy":
        return (receiver,)
    if isinstance(receiver, Sequence):
        return elements((receiver,)) if name in ("pop", "popleft") else UNKNOWN
    if name in ("values", "items"):
        held = call.holding(entry(receiver, None) or UNKNOWN)
        pair = call.holding((Sequence((call.holding(NUMBER), held)),))
        return (Sequence((held if name == "values" else pair,), is_exact=False),)
    if name in ("get", "pop") and arguments.positional:
        key = arguments.positional[0].constant
        settled = _entries_of(receiver, call)
        fallback = arguments.get("default", 1)
        if key is not None and settled.is_exact:
            return entry(settled, key) or (fallback.values if fallback else (Const(None),))
        return _looked_up(settled, key)
    return UNKNOWN


def tensors_in(values: Values, depth: int = 2) -> list[Tensor]:
    """The tensors among `values`, and inside the containers among them."""
    found = of_kind(values, Tensor)
    for value in values:
        if isinstance(value, Object) and value.name == "torch.nn.Parameter":
            found.append(Tensor(value.device))
        elif depth and isinstance(value, (Sequence, Mapping)):
            found += tensors_in(entry(value, None) if isinstance(value, Mapping) else elements((value,)), depth - 1)
    return found
