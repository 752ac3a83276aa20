"""Loaders that a library makes, from its own options or from a description."""

from __future__ import annotations

from collections.abc import Iterator

from torchlint.analysis.loading.loaders import Built, Loader
from torchlint.analysis.values import attributes, calls, classes, containers, fields, parameters
from torchlint.analysis.values.frames import Arguments, Ref
from torchlint.analysis.values.kinds import (
    SOMEWHERE,
    UNKNOWN,
    Class,
    Const,
    Instance,
    Mapping,
    Object,
    Symbol,
    Value,
    Values,
    of_kind,
    union,
)
from torchlint.libraries.library import LoaderBuilder, role_of
from torchlint.libraries.registry import known

_STANDARD = "torch.utils.data.DataLoader"
_OPTIONS = ("dataset", "collate_fn", "num_workers", "pin_memory", "multiprocessing_context")


def built_by(value: Value, call: Ref) -> Loader | None:
    if not isinstance(value, (Object, Instance)) or value.call is None or value.call.node is not call.node:
        return None
    bases = classes.library_bases(value.cls) if isinstance(value, Instance) else [value.name]
    builder = next(filter(None, (role_of(each, known.loader_builders) for each in bases)), None)
    if builder is None or (
        isinstance(value, Instance) and any(classes.method(value, each) for each in builder.overridden_by)
    ):
        return None
    arguments = (
        classes.library_base_arguments(value) if isinstance(value, Instance) else value.arguments
    ) or Arguments(is_open=True)
    holder = _argument(builder, arguments, builder.options) if builder.options else None
    renamed, defaults = dict(builder.renamed), dict(builder.defaults)
    keywords, is_open = [], arguments.is_open and holder is None
    for standard in _OPTIONS:
        name = renamed.get(standard, standard)
        default = call.holding((Const(defaults[standard]),)) if standard in defaults and not is_open else None
        is_held = holder is not None and name not in builder.parameters
        given = _held(holder, name, default) if holder and is_held else _argument(builder, arguments, name)
        keywords += [(standard, ref)] if (ref := given or default) else []
    made_at = [each.call for each in of_kind(holder.values, Object)] if holder else [None if builder.options else call]
    options = made_at[0] if len(made_at) == 1 else None
    return Loader(
        call,
        Arguments((), tuple(keywords), is_open),
        _STANDARD,
        built=Built(renamed.get("num_workers", "num_workers"), options),
    )


def _argument(builder: LoaderBuilder, arguments: Arguments, name: str) -> Ref | None:
    return arguments.get(name, builder.parameters.index(name) if name in builder.parameters else None)


def _held(holder: Ref, name: str, default: Ref | None) -> Ref | None:
    """An option of a library's dataclass, or of the project's subclass of it. None for the usual default."""
    found: list[Ref | None] = []
    for value in holder.values:
        assigned, _ = attributes.set_through_views(value, f".{name}")
        arguments = value.arguments if isinstance(value, (Object, Instance)) else None
        declared = fields.class_attribute(value.cls, name, arguments) if isinstance(value, Instance) else ()
        if assigned or declared:
            found.append(holder.holding(assigned or declared))
        elif arguments is not None and (arguments.get(name) or not arguments.is_open):
            found.append(arguments.get(name))
        elif arguments is not None and arguments.rest is not None:
            found.append(
                holder.holding(parameters.unless_spread(default.values if default else (Const(0),), name, arguments))
            )
        else:
            found.append(holder.holding(UNKNOWN))
    if len(found) == 1:
        return found[0]
    return holder.holding(union((each or default or holder.holding((Const(0),))).values for each in found))


def described_by(table: Ref) -> Iterator[Loader]:
    """`dict(dataset=dict(type=...), num_workers=...)`. A count that is left out may be inherited from another file."""
    arguments = calls.spread_keywords(table)
    dataset = arguments.get("dataset")
    if (
        dataset
        and arguments.get("num_workers")
        and (made := union(_made_from(each, dataset) for each in dataset.values))
    ):
        counts = tuple((name, ref) for name, ref in arguments.keywords if name in ("num_workers", "pin_memory"))
        yield Loader(
            table,
            Arguments((), (("dataset", dataset.holding(made)), *counts)),
            _STANDARD,
            built=Built("num_workers", table),
        )


def _made_from(value: Value, at: Ref) -> Values:
    kinds = containers.entry(value, "type") if isinstance(value, Mapping) and "type" in dict(value.entries) else ()
    arguments = calls.spread_keywords(at.holding((value,))) if kinds else Arguments()
    given = Arguments((), tuple((name, ref) for name, ref in arguments.keywords if name != "type"))
    named = [Object(str(each.value), at, given, SOMEWHERE) for each in of_kind(kinds, Const)]
    callees = tuple(each for each in kinds if isinstance(each, (Class, Symbol)))
    return union([named, *map(calls.result_of, calls.invoking(callees, given, at))])
