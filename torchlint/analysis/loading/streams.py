"""Whether an iterable dataset gives each worker other samples."""

from __future__ import annotations

from collections.abc import Iterator

import libcst as cst

from torchlint.analysis.loading import reach
from torchlint.analysis.semantic import hints
from torchlint.analysis.values import calls, classes, containers
from torchlint.analysis.values.frames import Frame, Ref
from torchlint.analysis.values.kinds import Instance, Method, Object, Symbol, Unknown, of_kind
from torchlint.libraries.library import Names
from torchlint.libraries.registry import known
from torchlint.source.nodes import last_name, method_call, words_in


def asks_for_its_worker(stream: Instance, frames: list[Frame]) -> bool:
    reached = list(reach.reached(frames))
    scopes = {*(each.scope for each in classes.lineage(stream.cls)), *(ref.frame.scope for ref in reached)}
    if any(each.calls_any(each.module.file.spellings(["get_worker_info"])) for each in scopes):
        return True
    unresolved = (ref for ref in reached if type(ref.node) is cst.Call and not calls.entered(ref))
    return any(hints.SHARDING.fits(last_name(ref.node)) for ref in unresolved)


def is_an_unsplit_pipeline(stream: Object) -> bool:
    """It starts from a fixed list, and each later stage is known not to split that."""
    if stream.name not in known.pipelines or stream.arguments.is_open or not stream.arguments.positional:
        return False
    if stream.call is None or _is_reached_into(stream.call):
        return False
    source, *stages = stream.arguments.positional
    later = [*stages, *containers.added_to(stream)]
    return _is_among(source, known.fixed_sources) and all(_is_among(each, known.plain_stages) for each in later)


def _is_reached_into(made: Ref) -> bool:
    """As by `stream.pipeline.insert(1, stage)`."""
    receivers = (method[0] for each in made.frame.scope.index.calls if (method := method_call(each)))
    owners = (value for each in receivers if type(each) is cst.Attribute for value in made.at(each.value).values)
    return any(isinstance(each, Object) and each.call and each.call.node is made.node for each in owners)


def _is_among(stage: Ref, names: Names) -> bool:
    return bool(stage.values) and all(
        isinstance(each, (Object, Symbol)) and each.name in names for each in stage.values
    )


def differs_between_workers(frames: list[Frame]) -> bool:
    """It does if it draws its samples at random or from outside, or if its source shards itself."""
    reached = list(reach.reached(frames))
    sources = (each for frame in dict.fromkeys([*frames, *(ref.frame for ref in reached)]) for each in _sources(frame))
    return any(_draws(ref) for ref in reached if type(ref.node) is cst.Call) or any(map(_may_shard_itself, sources))


def _draws(call: Ref) -> bool:
    spelled = words_in(cst.ensure_type(call.node, cst.Call).func)
    for callee, arguments, _ in calls.invocations(call):
        if isinstance(callee, Symbol):
            is_seeded_afresh = callee.name in known.random_generators and not (
                arguments.first and arguments.first.constant is not None
            )
            if callee.name in known.random_draws or is_seeded_afresh:
                return True
        elif isinstance(callee, Method) and isinstance(callee.receiver, Object):
            if callee.receiver.name in known.live_sources:
                return True
        elif isinstance(getattr(callee, "receiver", callee), Unknown) and any(map(hints.RANDOMNESS.fits, spelled)):
            return True
    return False


def _sources(frame: Frame) -> Iterator[Ref]:
    for node in frame.scope.index.order:
        if type(node) is cst.For or type(node) is cst.CompFor:
            yield Ref(node.iter, frame)
        elif type(node) is cst.From:
            yield Ref(node.item, frame)
        elif type(node) is cst.Call and last_name(node.func) in ("iter", "map", "filter", "enumerate", "zip"):
            yield from (Ref(each.value, frame) for each in node.args)


def _may_shard_itself(source: Ref) -> bool:
    if known.shards_itself.has_any(each.name for each in of_kind(source.values, Object)):
        return True
    uses_one = not known.shards_itself.packages.isdisjoint(source.frame.scope.module.file.used_packages)
    return bool(of_kind(source.values, Unknown)) and (uses_one or hints.STREAM.fits(last_name(source.node)))
