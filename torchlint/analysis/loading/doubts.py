"""What keeps sample code from being shown to be cheap."""

from __future__ import annotations

import sys

import libcst as cst

from torchlint.analysis.loading import reach
from torchlint.analysis.values import calls, classes
from torchlint.analysis.values.frames import Frame, Ref
from torchlint.analysis.values.kinds import Function, Instance, Method, Object, Super, Symbol, Unknown, Value
from torchlint.libraries import tensors
from torchlint.libraries.registry import known
from torchlint.source.nodes import brief, method_call

HIDDEN_CODE = "is code that is not in sight"
_CHEAP = known.harmless | known.array_functions | known.host_functions | known.plain_datasets | known.chainable
_USUAL_METHODS = frozenset({
    *dir(str), *dir(list), *dir(dict), *tensors.OPERATIONS, *tensors.CAST_METHODS, *tensors.KEEPS_DTYPE,
    *tensors.METADATA_METHODS, "astype", "item", "tolist", tensors.TO_ARRAY,
}) - {"__getitem__", "__iter__"}  # fmt: skip
"""Those of strings, containers and arrays, which is what an unknown part of a sample is."""


def out_of_sight(frames: list[Frame]) -> str | None:
    """Names a call, or something held that is indexed, which may be costly for all that is known."""
    for ref in reach.reached(frames):
        if type(ref.node) is cst.Call:
            if any(_is_hidden_callee(each.callee) for each in calls.invocations(ref)) or _asks_a_held_unknown(ref):
                return f"`{brief(ref.node)}` {HIDDEN_CODE}"
        elif (held := reach.subject(ref)) and _is_of_an_instance(held) and any(map(is_foreign, held.values)):
            return f"`{brief(held.node)}` can't be resolved"
    return None


def is_foreign(value: Value) -> bool:
    if isinstance(value, (Symbol, Object)):
        if value.name in known.slow_calls:
            return True
        is_standard = value.name.partition(".")[0] in sys.stdlib_module_names
        return not (is_standard or value.name in _CHEAP or value.name in known.any_reader)
    return isinstance(value, Unknown)


def _is_of_an_instance(held: Ref) -> bool:
    node = held.node
    return type(node) is cst.Attribute and any(isinstance(each, Instance) for each in held.at(node.value).values)


def _asks_a_held_unknown(call: Ref) -> bool:
    """`self.store.get(key)` may as well ask a server, and `self.tokenizer.encode(text)` is no string's method."""
    method = method_call(call.node)
    held = call.at(method[0]) if method and method[1] in ("get", "encode") else None
    return held is not None and _is_of_an_instance(held) and any(map(is_foreign, held.values))


def _is_hidden_callee(callee: Value) -> bool:
    if isinstance(callee, Function):
        return classes.is_left_open(callee.scope)
    if not isinstance(callee, Method):
        return any(map(is_foreign, reach.stages((callee,))))
    if isinstance(callee.receiver, Super):
        return False  # the dataset's base is judged by itself
    return (is_foreign(callee.receiver) or isinstance(callee.receiver, Instance)) and callee.name not in _USUAL_METHODS
