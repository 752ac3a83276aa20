"""Settings that configuration files give. They are read as data, and nothing in them is run."""

from __future__ import annotations

from collections.abc import Iterator

import libcst as cst

from torchlint.analysis.queries import query
from torchlint.analysis.values import names
from torchlint.analysis.values.frames import Arguments, Ref
from torchlint.analysis.values.kinds import (
    UNKNOWN,
    Config,
    Const,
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
from torchlint.project import merging
from torchlint.project.configuration import SUFFIXES, ConfigurationFiles
from torchlint.project.tables import NOTHING_KNOWN, UNREADABLE, Table
from torchlint.source.nodes import literal, walk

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
    return union((Config(call, each),) if each else UNKNOWN for each in tables)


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
    tables: list[Table] = []
    for values in parts:
        if len(values) != 1 or not isinstance(values[0], Config) or values[0].root is None or values[0].keys:
            # The files that fit can't stand in for a composition, or for a table within a file.
            every = of_kind(union(parts), Config)
            is_picked = not any(each.root is NOTHING_KNOWN or (each.root and each.keys) for each in every)
            return (Config(call, None if is_picked else NOTHING_KNOWN),)
        tables.append(values[0].root)
    try:
        return (
            Config(call, call.evaluator.project.configuration.derived(tuple(tables), lambda: merging.merged(tables))),
        )
    except merging.Conflict:
        return UNKNOWN


def item(config: Config, key: str) -> Values:
    """Empty if the files don't set it."""
    if config.root is NOTHING_KNOWN:
        return (Config(config.origin, NOTHING_KNOWN),)
    if config.root is None:
        return (Config(config.origin, None, (*config.keys, key)),)
    return _value(config.origin, config.root, (*config.keys, key))


def _value(origin: Ref, root: Table, keys: tuple[str, ...], start: Table | None = None) -> Values:
    found = merging.look_up(root, keys, start)
    if found is None:
        return ()
    if isinstance(found.value, Table) and start is None:
        return (Config(origin, root, found.keys),)
    if found.value is UNREADABLE or isinstance(found.value, Table):
        return UNKNOWN
    return (Const(found.value, Setting(".".join(found.keys), origin, entry=found.entry)),)


def as_mapping(config: Config, at: Ref) -> Mapping:
    found = config.root and merging.look_up(config.root, config.keys)
    if not found or not isinstance(found.value, Table):
        return Mapping((), is_exact=False)
    return Mapping(tuple((key, at.holding(item(config, key))) for key in found.value.entries), not found.is_open)


def settled(ref: Ref) -> Values:
    """Its values once the project's files that fit are asked, where the command line picks one. They must agree."""
    return union(_settled(each, ref) for each in ref.values)


def _settled(value: Value, at: Ref) -> Values:
    files = at.evaluator.project.configuration
    if isinstance(value, Config) and value.root is None and value.keys:
        tables = filter(None, map(files.table, files.mentioning(value.keys[-1])))
        given = [found for each in tables if (found := _value(value.origin, each, value.keys))]
        return _agreed(given) if given else union(_settled(each, at) for each in value.default) or (value,)
    if isinstance(value, Const) and value.setting and value.setting.shape:
        return _agreed(list(_overrides(value.setting.shape, value.setting.origin, files)) or [(value,)])
    return (value,)


def _overrides(shape: Shape, origin: Ref, files: ConfigurationFiles) -> Iterator[Values]:
    paths = files.mentioning(shape.key)
    named = [path for path in paths if path.name in origin.site.source.code]
    for root in filter(None, map(files.table, named or paths)):
        tables = list(root.within(dots_nest=True))
        addressed = {_arguments_in(each, shape.owner) for each in tables}
        for table in tables:
            if shape.key in table.entries and (table in addressed or _fits(table, shape, is_named=bool(named))):
                yield _value(origin, root, (shape.key,), table)


def _arguments_in(table: Table, owner: str) -> Table | None:
    """For a table that names this class, and holds its arguments in a table of their own."""
    held = (table.entries[key].value for key in known.argument_keys if key in table.entries)
    return next((each for each in held if isinstance(each, Table)), None) if _target(table) == owner else None


def _target(table: Table) -> str | None:
    target = next((table.entries[key].value for key in known.target_keys if key in table.entries), None)
    return target.rpartition(".")[2] if isinstance(target, str) else None


def _fits(table: Table, shape: Shape, *, is_named: bool) -> bool:
    if (target := _target(table)) is not None:
        return target == shape.owner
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
