"""Samplers that shuffle by the epoch that they are told: a `DistributedSampler`, or the project's own."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import libcst as cst

from torchlint.analysis.loading.feeds import Feed, feeds_of
from torchlint.analysis.loading.loaders import Loader
from torchlint.analysis.semantic import hints
from torchlint.analysis.semantic.scopes import FunctionScope, ModuleScope
from torchlint.analysis.values import classes, conditions, configs
from torchlint.analysis.values.frames import Arguments, Evaluator, Ref
from torchlint.analysis.values.kinds import Const, Instance, Object, Value, Values
from torchlint.libraries.pytorch import SAMPLER_PARAMETERS
from torchlint.libraries.registry import known
from torchlint.source.nodes import last_name, path_of

_SETS_UP = frozenset({"__init__", "set_epoch", "load_state_dict"})


class Sampler(NamedTuple):
    value: Object | Instance
    call: Ref
    arguments: Arguments
    is_standard: bool
    """Whether it draws as `DistributedSampler` does."""

    def option(self, name: str) -> Ref | None:
        is_placed = self.is_standard or name == "dataset"
        return self.arguments.get(name, SAMPLER_PARAMETERS.index(name) if is_placed else None)

    @property
    def _shuffle(self) -> Values:
        value, given = self.value, self.option("shuffle")
        kept = classes.stored(value, "shuffle") if isinstance(value, Instance) and not self.is_standard else ()
        return kept or (configs.settled(given) if given else (Const(True),))

    @property
    def may_shuffle(self) -> bool:
        return not self.arguments.is_open and any(not isinstance(each, Const) or each.value for each in self._shuffle)

    @property
    def shuffles(self) -> bool:
        return not self.arguments.is_open and any(isinstance(each, Const) and each.value for each in self._shuffle)


def sampler_of(value: Value) -> Sampler | None:
    if isinstance(value, Object) and value.call and value.name in known.distributed_samplers:
        return Sampler(value, value.call, value.arguments, True)
    if not isinstance(value, Instance) or value.call is None or value.arguments is None:
        return None
    is_derived = known.distributed_samplers.has_any(classes.library_bases(value.cls))
    draw, setter = classes.method(value, "__iter__"), classes.method(value, "set_epoch")
    if draw is None or (is_derived and draw.scope.calls_any({"super"})):
        is_standard = is_derived and setter is None and not _moves_on_by_itself(value, {"epoch", "seed"})
        arguments = classes.library_base_arguments(value) if is_standard else None
        return Sampler(value, value.call, arguments, True) if arguments else None
    told = {"epoch"} if is_derived else set()
    told |= set(stored_by(setter.scope)) if setter else set()
    is_a_dataset = classes.method(value, "__getitem__") or known.stream_bases.has_any(classes.library_bases(value.cls))
    if is_a_dataset or not _seeds_with(draw.scope, told) or _moves_on_by_itself(value, told):
        return None
    return Sampler(value, value.call, value.arguments, False)


def stored_by(method: FunctionScope) -> list[str]:
    """The attributes of `self` that it assigns."""
    paths = (path.partition(".") for path, bindings in method.index.bindings.items() if bindings)
    return [name for owner, _, name in paths if owner == method.self_name and name.isidentifier()]


def _seeds_with(draw: FunctionScope, attributes: set[str]) -> bool:
    """Whether `__iter__` seeds a generator from one of them, and has no other way to get a new order."""
    index = draw.index
    paths = {f"{draw.self_name}.{each}" for each in attributes}
    reads = [node for node in index.order if type(node) is cst.Attribute and path_of(node) in paths]
    above = [each for node in reads for each in draw.ancestors(node)]
    if any(type(each) is cst.Comparison or type(each) is cst.While for each in above):
        return False
    return bool(reads) and any(hints.SEEDING.fits(last_name(each.func)) for each in index.calls)


def _moves_on_by_itself(sampler: Instance, attributes: set[str]) -> bool:
    methods = (each for cls in classes.lineage(sampler.cls) for each in cls.scope.methods.values())
    return any(
        each.calls_any({"set_epoch"}) or any(name in attributes or hints.SEEDING.fits(name) for name in stored_by(each))
        for each in methods
        if each.name not in _SETS_UP
    )


def samplers_of(loader: Loader) -> list[tuple[Sampler, Feed]]:
    """Those that it draws from, also through a batch sampler."""
    given = filter(None, map(loader.option, ("sampler", "batch_sampler")))
    return [(sampler, each) for ref in given for each in feeds_of(ref) if (sampler := sampler_of(each.value))]


def constructions(module: ModuleScope, evaluator: Evaluator) -> Iterator[Ref]:
    """The calls that make a sampler."""
    aliases = {each.alias for each in module.file.outline.imports if "Sampler" in (each.name or "")}
    for scope in module.search(lambda text: any(word in text for word in ("Sampler", *aliases))):
        for node in scope.index.calls:
            if "Sampler" in module.imported_name(node.func):
                with evaluator.question(made := Ref(node, evaluator.frame(scope))):
                    if made_by(made) and conditions.is_live(made):
                        yield made


def made_by(call: Ref) -> list[Sampler]:
    return [each for each in map(sampler_of, call.values) if each and each.call.node is call.node]
