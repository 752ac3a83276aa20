"""Models that `torch.load` brings back whole, whose class the code never names."""

from __future__ import annotations

from collections.abc import Iterator

import libcst as cst

from torchlint.analysis.files import Project
from torchlint.analysis.values import calls
from torchlint.analysis.values.frames import Ref
from torchlint.libraries.registry import known
from torchlint.source.nodes import last_name, path_of


def may_be_a_saved_detector(call: Ref) -> bool:
    """Whether a loaded model may be a detector of the project, whose `forward` suppresses boxes and so waits."""
    path = path_of(call.node.func) if type(call.node) is cst.Call else None
    sources = (each.source for each in call.frame.scope.index.bindings.get(path or "", ()))
    parts = (part for source in sources if type(source) is cst.Call for part in _chain(source))
    loads = (call.at(each) for each in parts if last_name(each.func) == "load")
    is_saved = any("torch.load" in calls.library_names(each) for each in loads)
    return is_saved and _has_a_detector(call.evaluator.project)


def _chain(call: cst.Call) -> Iterator[cst.Call]:
    """Each call of `torch.load(path).cuda().eval()`."""
    yield call
    if type(call.func) is cst.Attribute and type(call.func.value) is cst.Call:
        yield from _chain(call.func.value)


def _has_a_detector(project: Project) -> bool:
    for path in dict.fromkeys(each for word in sorted(known.suppressions) for each in project.mentioning(word)):
        module = project.scope(path)
        if module and any(
            each.scope.name == "forward" for each in module.calls_named(module.file.spellings(known.suppressions))
        ):
            return True
    return False
