"""Distributed samplers that each rank gives another seed."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import libcst as cst

from torchlint.analysis.loading import samplers
from torchlint.analysis.queries import query
from torchlint.analysis.semantic import hints
from torchlint.analysis.semantic.bindings import How
from torchlint.analysis.semantic.scopes import FunctionScope
from torchlint.analysis.values import callers, calls, classes, conditions, names, parameters
from torchlint.analysis.values.frames import Frame, Ref
from torchlint.analysis.values.kinds import Const, Instance, Value, of_kind
from torchlint.libraries.pytorch import RANK_VARIABLES
from torchlint.libraries.registry import known
from torchlint.source.nodes import last_name, literal, path_of, sole_index

_KEEPS_APART = (cst.Add, cst.Multiply, cst.BitXor, cst.AddAssign, cst.MultiplyAssign, cst.BitXorAssign)


class RankSeed(NamedTuple):
    sampler: Ref
    rank: Ref
    """Where the rank goes into the seed."""


def rank_seeds(constructions: Iterable[Ref]) -> Iterator[RankSeed]:
    for made in constructions:
        with made.evaluator.question(made):
            is_seeded = any(each.option("seed") for each in samplers.made_by(made))
            contexts = callers.contexts(made.frame.scope, made.evaluator) if is_seeded else []
            if rank := next(filter(None, (_rank_in_the_seed(Ref(made.node, each)) for each in contexts)), None):
                yield RankSeed(made, rank)


def _rank_in_the_seed(made: Ref) -> Ref | None:
    for sampler in samplers.made_by(made) if conditions.is_live(made) else ():
        seed, count, place = map(sampler.option, ("seed", "num_replicas", "rank"))
        # A rank that is alone in its sampler has data of its own.
        is_alone = (count and count.values == (Const(1),)) or (place and isinstance(literal(place.node), int))
        if seed and sampler.is_standard and sampler.shuffles and not is_alone:
            return _rank_in(seed.at(seed.node))
    return None


@query(on_cycle=None)
def _rank_in(ref: Ref) -> Ref | None:
    """The rank, if the value is that, or is made from it in a way that keeps the ranks apart."""
    node = ref.node
    if type(node) is cst.BinaryOperation or type(node) is cst.AugAssign:
        sides = (node.left, node.right) if isinstance(node, cst.BinaryOperation) else (node.target, node.value)
        return _first(map(ref.at, sides)) if isinstance(node.operator, _KEEPS_APART) else None
    if type(node) is cst.IfExp:
        return _first(filter(conditions.is_live, map(ref.at, (node.body, node.orelse))))
    if type(node) is cst.Call:
        return _rank_from_a_call(ref)
    if type(node) is cst.Subscript and last_name(node) == "environ":
        return ref if (key := sole_index(node)) and literal(key) in RANK_VARIABLES else None
    if (path := path_of(node)) is None:
        return None
    if _is_exchanged(path, ref.frame):
        return None
    sources = list(_sources(path, ref.frame, node))
    if found := _first(sources):
        return ref if hints.OWN_RANK.fits(last_name(node)) else found
    is_named = hints.OWN_RANK.fits(last_name(node))
    return ref if is_named and all(map(_is_opaque, sources)) and not all(map(_is_no_rank, ref.values)) else None


def _is_exchanged(path: str, frame: Frame) -> bool:
    """A collective, such as a broadcast, overwrites it."""
    named = (Ref(each, frame) for each in frame.scope.index.calls if each.args and path_of(each.args[0].value) == path)
    return any(known.collectives.has_any(calls.library_names(each)) for each in named)


def _is_opaque(source: Ref) -> bool:
    if type(source.node) is cst.Call:
        return not known.rank_getters.has_any(calls.library_names(source))
    return path_of(source.node) is not None


def _is_no_rank(value: Value) -> bool:
    """A launcher's `--rank` is 0 or less by default. A larger one is some other rank, such as LoRA's."""
    return isinstance(value, Const) and (value.setting is None or (isinstance(value.value, int) and value.value > 0))


def _first(refs: Iterable[Ref]) -> Ref | None:
    return next(filter(None, (_rank_in(each.at(each.node)) for each in refs)), None)


def _rank_from_a_call(call: Ref) -> Ref | None:
    called, arguments = calls.library_names(call), calls.arguments_of(call)
    if known.rank_getters.has_any(called):
        return None if arguments.first else call  # a rank within some group may be the same for all that share out
    if "builtins.int" in called and arguments.first:
        return _first([arguments.first])
    if {"os.getenv", "os.environ.get"}.intersection(called) and arguments.first:
        return call if arguments.first.constant in RANK_VARIABLES else None
    returned = (
        Ref(each.value, frame) for frame in calls.entered(call) for each in frame.scope.index.returns if each.value
    )
    return call if _first(filter(conditions.is_live, returned)) else None


def _sources(path: str, frame: Frame, at: cst.CSTNode | None) -> Iterator[Ref]:
    """What a variable, or an attribute or item of one, was last given: here, by a caller, or in a constructor."""
    scope = frame.scope
    at = at if at in scope.index.order else None
    found, is_bound = names.bindings_at(path, frame, at)
    ruled_out = {each.opposite.text for each in conditions.guards(Ref(at, frame))} if at else set()
    for binding in found:
        is_elsewhere = any(each.text in ruled_out for each in conditions.guards(Ref(binding.source, frame)))
        if binding.how in (How.ASSIGNED, How.AUGMENTED) and not binding.unpacking and not is_elsewhere:
            yield Ref(binding.source, frame)
    root = path.partition(".")[0].partition("[")[0]
    if is_bound or not isinstance(scope, FunctionScope) or (root != path and scope.index.bindings.get(root)):
        return
    if root == scope.self_name:
        yield from _stored(path.removeprefix(root), frame, scope)
    elif root in scope.parameters:
        for context in [frame] if frame.arguments else callers.frames_of(scope, frame.evaluator):
            passed = parameters.argument(root, context)
            if passed and root == path:
                yield passed
            elif passed and (owner := path_of(passed.node)) and passed.frame.scope is not scope:
                yield from _sources_once(passed, owner + path.removeprefix(root))
    elif not scope.has_local(root) and frame.parent is not None:
        first_call = next(iter(frame.parent.scope.index.calls_named([scope.name])), None)
        yield from _sources(path, frame.parent, first_call)


@query(on_cycle=[])
def _sources_once(at: Ref, path: str) -> list[Ref]:
    return list(_sources(path, at.frame, at.node))


def _stored(suffix: str, frame: Frame, method: FunctionScope) -> Iterator[Ref]:
    """Only what the constructor sets is sure to be there when a method runs."""
    for instance in of_kind(parameters.values(method.positional[0], frame), Instance):
        for constructor in classes.constructor_frames(instance) if method.name != "__init__" else ():
            owner = getattr(constructor.scope, "self_name", None)
            index = constructor.scope.index
            first_call = min(
                index.calls_named(_leading_to(method, instance)), key=index.order.__getitem__, default=None
            )
            yield from _sources(f"{owner}{suffix}", constructor, first_call)


def _leading_to(method: FunctionScope, instance: Instance) -> list[str]:
    """Its name, and those of the methods that call it, at any depth."""
    others = [each for cls in classes.lineage(instance.cls) for each in cls.scope.methods.values()]
    found = [method.name]
    for name in found:
        found += [each.name for each in others if each.name not in found and each.calls_any({name})]
    return found
