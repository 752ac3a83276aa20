"""Random generators that sample code draws from, other than the global ones that PyTorch seeds in each worker."""

from __future__ import annotations

from collections.abc import Iterator

import libcst as cst

from torchlint.analysis.loading import reach
from torchlint.analysis.values import calls, conditions
from torchlint.analysis.values.frames import Frame, Ref
from torchlint.analysis.values.kinds import Object, Unknown, without_none
from torchlint.libraries.registry import known
from torchlint.source.nodes import last_name, method_call, path_of

_RESEEDS = frozenset({"seed", "manual_seed", "set_state", "setstate", "advance", "spawn", "jumped"})


def drawn_from(frames: list[Frame]) -> Iterator[Ref]:
    """Where each is made, unless the sample code makes or seeds one itself."""
    called = [ref for ref in reach.reached(frames) if type(ref.node) is cst.Call]
    if any(last_name(ref.node) in _RESEEDS | known.random_generators.endings for ref in called):
        return
    running = {*frames, *(frame for ref in called for frame in calls.entered(ref))}
    for call in called:
        method = method_call(call.node)
        source = calls.arguments_of(call).get("generator") or (method and call.at(method[0]))
        path = (path_of(source.node) if source else None) or ""
        if "." in path and any(each.scope.index.bindings.get(path) for each in running):
            continue  # the sample code puts another in its place
        # What can't be resolved, such as the argument of a setter that nothing calls, excuses nothing.
        values = [each for each in without_none(source.values) if not isinstance(each, Unknown)] if source else []
        made = [
            each.call
            for each in values
            if isinstance(each, Object) and each.name in known.random_generators and each.call
        ]
        is_usual = (
            not any(guard.fails_by_default for step in reach.way_to(call, frames) for guard in conditions.guards(step))
            if made
            else False
        )
        yield from made[:1] if is_usual and len(made) == len(values) else ()
