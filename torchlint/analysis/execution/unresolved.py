"""Calls of code that is out of sight, which may do anything and take any time."""

from __future__ import annotations

import sys
from collections.abc import Iterator

import libcst as cst

from torchlint.analysis.execution import queue
from torchlint.analysis.execution.events import Enter
from torchlint.analysis.execution.timeline import Step
from torchlint.analysis.values import calls, classes
from torchlint.analysis.values.frames import Ref
from torchlint.analysis.values.kinds import Method, Object, Symbol, Unknown, Value
from torchlint.libraries.registry import known
from torchlint.libraries.tensors import METADATA_METHODS
from torchlint.libraries.waits import HARMLESS_METHODS, LOG_METHODS
from torchlint.source.nodes import last_name


def unresolved_calls(steps: list[Step]) -> Iterator[Ref]:
    entered = (each.frame for each in queue.all_events(steps, into_models=False) if isinstance(each, Enter))
    inner = (Ref(node, frame) for frame in entered for node in frame.scope.index.calls)
    for ref in (*(step.ref for step in steps if step.use is None), *inner):
        if is_unresolved(ref):
            yield ref


def is_unresolved(call: Ref) -> bool:
    if type(call.node) is not cst.Call or last_name(call.node) in HARMLESS_METHODS | LOG_METHODS | METADATA_METHODS:
        return False
    found = calls.invocations(call)
    return not found or any(_is_out_of_sight(each.callee) for each in found)


def _is_out_of_sight(callee: Value) -> bool:
    owner = callee.receiver if isinstance(callee, Method) else callee
    if not isinstance(owner, (Symbol, Object)) or classes.is_network(owner):
        return isinstance(owner, Unknown)
    package = owner.name.partition(".")[0]
    if package in sys.stdlib_module_names:
        return owner.name in ("builtins.exec", "builtins.eval")
    if isinstance(callee, Object):  # what a library made, and can be called, may be a model
        return owner.name not in known.host_transforms
    return package not in known.packages and owner.name not in known.harmless
