"""Models out of sight that may be one of the project's detectors, which suppress boxes and so end in a wait."""

from __future__ import annotations

from collections.abc import Iterator

import libcst as cst

from torchlint.analysis.files import Project
from torchlint.analysis.semantic import hints
from torchlint.analysis.values import calls
from torchlint.analysis.values.frames import Ref
from torchlint.libraries.registry import known
from torchlint.source.nodes import last_name, path_of


def may_be_a_detector(call: Ref) -> bool:
    is_a_head = call.frame.is_inside_forward and hints.HEAD.fits(last_name(call.node))
    return (is_a_head or _is_loaded_whole(call)) and _has_a_detector(call.evaluator.project)


def _is_loaded_whole(call: Ref) -> bool:
    path = path_of(call.node.func) if type(call.node) is cst.Call else None
    sources = (each.source for each in call.frame.scope.index.bindings.get(path or "", ()))
    parts = (part for source in sources if type(source) is cst.Call for part in _chain(source))
    loads = (call.at(each) for each in parts if last_name(each.func) == "load")
    return any("torch.load" in calls.library_names(each) for each in loads)


def _chain(call: cst.Call) -> Iterator[cst.Call]:
    """Each call of `torch.load(path).cuda().eval()`."""
    yield call
    if type(call.func) is cst.Attribute and type(call.func.value) is cst.Call:
        yield from _chain(call.func.value)


def _has_a_detector(project: Project) -> bool:
    for path in dict.fromkeys(each for word in sorted(known.suppressions) for each in project.mentioning(word)):
        module = project.scope(path)
        if module and any(
            each.scope.name in ("forward", "__call__")
            for each in module.calls_named(module.file.spellings(known.suppressions))
        ):
            return True
    return False
