"""What a class's body gives an attribute: a constant, or the field of a dataclass or the like."""

from __future__ import annotations

from dataclasses import replace

import libcst as cst

from torchlint.analysis.queries import query
from torchlint.analysis.values import calls, classes, names, parameters
from torchlint.analysis.values.frames import Arguments, Frame, Ref
from torchlint.analysis.values.kinds import (
    UNKNOWN,
    Class,
    Config,
    Const,
    Instance,
    Setting,
    Shape,
    Value,
    Values,
    of_kind,
    union,
)
from torchlint.libraries.registry import known
from torchlint.source.nodes import last_name


def class_attribute(cls: Class, name: str, arguments: Arguments | None = None) -> Values:
    """For a field, the constructor's argument or else its default."""
    fields = _fields(classes.class_frame(cls), cls)
    if name not in fields:
        return _default(cls, name, None, is_made=True)
    if arguments is not None and (passed := arguments.get(name, list(fields).index(name))):
        return union(_as_declared(each, fields[name]) for each in passed.values)
    is_made = arguments is not None and not arguments.is_open
    default = _default(cls, name, fields, is_made=is_made)
    if is_made:
        return default
    if not default:
        return tuple(of_kind(parameters.instance_of(fields[name].values), Instance))
    is_a_table = bool(of_kind(default, Instance))
    return default if arguments is None or is_a_table else parameters.unless_spread(default, name, arguments)


def _as_declared(value: Value, annotation: Ref) -> Values:
    """A table becomes the class that its field is declared as."""
    declared = of_kind(annotation.values, Class) if isinstance(value, Config) else []
    return tuple(from_table(each, annotation.holding((value,))) for each in declared) or (value,)


def from_table(cls: Class, table: Ref) -> Instance:
    return Instance(cls, None, calls.spread_keywords(table), classes.initial_device(None))


def _default(cls: Class, name: str, fields: dict[str, Ref] | None, *, is_made: bool) -> Values:
    for owner in classes.lineage(cls):
        frame = classes.class_frame(owner)
        bindings, _ = names.bindings_at(name, frame)
        if not bindings:
            continue
        default = Ref(bindings[0].source, frame)
        is_declared = (
            type(default.node) is cst.Call and owner.scope.module.imported_name(default.node) in known.field_makers
        )
        values = _declared(default, is_made=is_made) if is_declared else names.bound_at(name, frame)[0]
        shape = Shape(name, cls.scope.name, frozenset(fields)) if fields and not is_made else None
        setting = Setting(f"{owner.scope.name}.{name}", default, fields is not None, shape)
        return tuple(replace(v, setting=v.setting or setting) if isinstance(v, Const) else v for v in values)
    return ()


def _declared(field: Ref, *, is_made: bool) -> Values:
    arguments = calls.arguments_of(field)
    if given := arguments.get("default", 0):
        return given.values
    factory = arguments.get("default_factory") or arguments.get("factory")
    made = of_kind(factory.values, Class) if factory else []
    return (
        tuple(Instance(each, None, Arguments() if is_made else None, classes.initial_device(None)) for each in made)
        or UNKNOWN
    )


@query(on_cycle={})
def _fields(frame: Frame, cls: Class) -> dict[str, Ref]:
    """Each with its annotation."""
    decorators = (cls.scope.module.imported_name(each.decorator) for each in cls.scope.node.decorators)
    if known.record_decorators.isdisjoint(decorators) and not known.record_bases.has_any(classes.library_bases(cls)):
        return {}
    declared = (
        (node, classes.class_frame(owner))
        for owner in reversed(classes.lineage(cls))
        for node in owner.scope.index.order
    )
    return {
        last_name(node.target): Ref(node.annotation.annotation, frame)
        for node, frame in declared
        if type(node) is cst.AnnAssign
    }
