"""Settings that configuration files give. They are read as data, and nothing in them is run."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace

import libcst as cst

from torchlint.analysis.queries import query
from torchlint.analysis.values import names
from torchlint.analysis.values.frames import Arguments, Ref
from torchlint.analysis.values.kinds import (
    UNKNOWN,
    Config,
    Const,
    Layer,
    Mapping,
    Object,
    Setting,
    Shape,
    Value,
    Values,
    of_kind,
    union,
)
from torchlint.libraries.registry import known
from torchlint.project.configuration import SUFFIXES, UNREADABLE, ConfigurationFiles, Entry, Table
from torchlint.source.nodes import literal, walk

_REFERENCE = re.compile(r"\$\{([\w.]+)\}")
_SHARE_OF_KNOWN_KEYS = 0.6
"""A table with more foreign keys than that is meant for something else."""


def loaded(arguments: Arguments, call: Ref) -> Values:
    """What a function that parses a file returns."""
    file = call.frame.scope.module.file
    written = _paths_in(arguments.first) if arguments.first else ()
    if not written:
        return (Config(call, None),)
    files = file.project.configuration
    tables = [(path := files.named(each, file.path)) and files.table(path) for each in written]
    return union((Config(call, (Layer(each),)),) if each else UNKNOWN for each in tables)


@query(on_cycle=())
def _paths_in(ref: Ref) -> tuple[str, ...]:
    """The configuration files that an expression names, through `open`, `Path` and the like."""
    found = [str(each.value) for each in of_kind(ref.values, Const) if str(each.value).endswith(SUFFIXES)]
    if found or ref.known is not None:
        return tuple(found)
    written = [text for node in walk(ref.node) if isinstance(text := literal(node), str)]
    if written and written[-1].endswith(SUFFIXES):
        return (
            ("/".join(written),)
            if len(written) > 1 and "." not in "".join(written[:-1]).strip("./")
            else (written[-1],)
        )
    parts = [each.arguments.first for each in of_kind(ref.values, Object) if each.arguments.first]
    parts += names.definitions(ref)
    if type(ref.node) is cst.Call and type(ref.node.func) is cst.Attribute:
        parts.append(
            ref.at(
                ref.node.args[-1].value if ref.node.func.attr.value == "join" and ref.node.args else ref.node.func.value
            )
        )
    return next(filter(None, map(_paths_in, parts)), ())


def merged(arguments: Arguments, call: Ref) -> Values:
    parts = [each.values for each in arguments.positional]
    parts = [each for each in parts if not known.overrides.has_any(value.name for value in of_kind(each, Object))]
    layers: list[Layer] = []
    for values in parts:
        if len(values) != 1 or not isinstance(values[0], Config) or values[0].layers is None or values[0].keys:
            return (Config(call, None),)
        layers += values[0].layers
    return (Config(call, tuple(layers)),)


def item(config: Config, key: str) -> Values:
    """Empty if the files don't set it."""
    below = replace(config, keys=(*config.keys, key), default=(), views=())
    return (below,) if config.layers is None else _value(below, ())


def _value(config: Config, within: tuple[tuple[str, ...], ...]) -> Values:
    entry = _entry(config.layers or (), config.keys)
    if entry is None:
        is_a_group = any(each.keys[: len(config.keys)] == config.keys for each in config.layers or ())
        return (config,) if is_a_group else ()
    value = entry.value
    if isinstance(value, Table):
        return (config,)
    if isinstance(value, str) and (match := _REFERENCE.fullmatch(value)) and config.keys not in within:
        target = match[1].lstrip(".")
        levels = len(match[1]) - len(target)
        keys = (*(config.keys[:-levels] if levels else ()), *target.split("."))
        return _value(replace(config, keys=keys), (*within, config.keys)) or UNKNOWN
    if value is UNREADABLE or isinstance(value, list) or value == "???" or "${" in str(value):
        return UNKNOWN
    return (Const(value, Setting(".".join(config.keys), config.origin, entry=entry)),)


def _entry(layers: tuple[Layer, ...], keys: tuple[str, ...]) -> Entry | None:
    for table, placed in reversed(layers):
        entry, held = None, table
        for key in keys[len(placed) :] if keys[: len(placed)] == placed else ():
            entry = held.entries.get(key) if isinstance(held, Table) else None
            if entry is None:
                break
            held = entry.value
        if entry is not None:
            return entry
    return None


def as_mapping(config: Config, at: Ref) -> Mapping:
    if config.layers is None:
        return Mapping((), is_exact=False)
    keys: dict[str, None] = {}
    for layer in config.layers:
        entry = _entry((layer,), config.keys)
        table = layer.table if layer.keys == config.keys else entry and entry.value
        keys |= dict.fromkeys(table.entries if isinstance(table, Table) else ())
        keys |= dict.fromkeys(
            layer.keys[len(config.keys) :][:1] if layer.keys[: len(config.keys)] == config.keys else ()
        )
    return Mapping(tuple((key, at.holding(item(config, key) or UNKNOWN)) for key in keys))


def settled(ref: Ref) -> Values:
    """Its values once the project's files that fit are asked, where the command line picks one. They must agree."""
    return union(_settled(each, ref) for each in ref.values)


def _settled(value: Value, at: Ref) -> Values:
    files = at.evaluator.project.configuration
    if isinstance(value, Config) and value.layers is None and value.keys:
        tables = filter(None, map(files.table, files.mentioning(value.keys[-1])))
        given = [found for each in tables if (found := _value(replace(value, layers=(Layer(each),)), ()))]
        return _agreed(given) if given else union(_settled(each, at) for each in value.default) or (value,)
    if isinstance(value, Const) and value.setting and value.setting.shape:
        return _agreed(list(_overrides(value.setting.shape, value.setting.origin, files)) or [(value,)])
    return (value,)


def _overrides(shape: Shape, origin: Ref, files: ConfigurationFiles) -> Iterator[Values]:
    paths = files.mentioning(shape.key)
    named = [path for path in paths if path.name in origin.site.source.code]
    for root in filter(None, map(files.table, named or paths)):
        for table in root.within():
            if shape.key in table.entries and _fits(table, shape, is_named=bool(named)):
                layers = (Layer(root), Layer(Table({shape.key: table.entries[shape.key]}), ("",)))
                found = _value(Config(origin, layers, ("", shape.key)), ())
                yield tuple(_relabelled(each) for each in found)


def _relabelled(value: Value) -> Value:
    if isinstance(value, Const) and value.setting:
        return replace(value, setting=value.setting._replace(label=value.setting.label.lstrip(".")))
    return value


def _fits(table: Table, shape: Shape, *, is_named: bool) -> bool:
    target = next((table.entries[key].value for key in known.target_keys if key in table.entries), None)
    if isinstance(target, str):
        return target.rpartition(".")[2] == shape.owner
    shared = len(shape.siblings.intersection(table.entries))
    return (shared > 1 or is_named or len(table.entries) == 1) and shared >= _SHARE_OF_KNOWN_KEYS * len(table.entries)


def _agreed(answers: list[Values]) -> Values:
    """Counts agree if all are 0, or none is."""
    found = [value for each in answers for value in each]
    constants = of_kind(found, Const)
    if (
        len(constants) < len(found)
        or len({each.value != 0 if type(each.value) is int else each.value for each in constants}) > 1
    ):
        return UNKNOWN
    return (min(constants, key=lambda each: each.value if type(each.value) is int else 0),)
