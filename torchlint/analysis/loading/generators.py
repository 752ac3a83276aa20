"""Random generators that sample code draws from, other than the global ones that PyTorch seeds in each worker."""

from __future__ import annotations

import re
from collections.abc import Iterator

import libcst as cst

from torchlint.analysis.files import File
from torchlint.analysis.loading import reach
from torchlint.analysis.semantic.scopes import ClassScope, Scope
from torchlint.analysis.values import calls, conditions
from torchlint.analysis.values.frames import Frame, Ref
from torchlint.analysis.values.kinds import Object, Unknown, without_none
from torchlint.libraries.registry import known
from torchlint.source.lexing import ends_of
from torchlint.source.nodes import last_name, method_call, path_of

_RESEEDS = frozenset({"seed", "manual_seed", "set_state", "setstate", "advance", "spawn", "jumped"})
_CLASSES = "|".join(sorted(known.random_generators.endings))
_HANDED_ON = re.compile(
    rf"""(?:[=(]|["']:|return)[\s\\]*(?:\w+\.)*(?:{_CLASSES})\b(?![\s\\]*[(\[.])|\b(?:{_CLASSES})(?: as |["']\))"""
)


def may_be_made_in(file: File) -> bool:
    """Outside an iterable dataset, whose generator isn't reported. A class that is handed on may be called anywhere."""
    project, classes = file.project, known.random_generators.endings
    if not project.use_triggers or not all(_is_in_a_stream(each.scope) for each in file.scope.calls_named(classes)):
        return True

    def in_the_project() -> bool:
        possible = (path for name in classes for path in project.mentioning(name) if _hands_on(project.text(path)))
        return any(_hands_on(project.code(path)) for path in possible)

    return _hands_on(file.source.code) or project.keep("hands a generator's class on", in_the_project)


def _is_in_a_stream(scope: Scope) -> bool:
    if isinstance(scope, ClassScope):
        return any(last_name(each.value) in known.stream_bases.endings for each in scope.node.bases)
    return scope.parent is not None and _is_in_a_stream(scope.parent)


def _hands_on(text: str) -> bool:
    ends = (end for name in known.random_generators.endings for end in ends_of(name, text))
    lines = (text[text.rfind("\n", 0, end) + 1 : text.find("\n", end) + 1 or None] for end in ends)
    return any(map(_HANDED_ON.search, lines))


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
