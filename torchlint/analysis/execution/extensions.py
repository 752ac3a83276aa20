"""Calls that mostly end in a compiled extension's kernel, which is out of sight and may wait by itself."""

from __future__ import annotations

import libcst as cst

from torchlint.analysis.execution.events import Enter, Event, Launch, Opaque, Work
from torchlint.analysis.semantic import hints
from torchlint.analysis.values import calls, classes, devices, summaries
from torchlint.analysis.values.calls import Invocation
from torchlint.analysis.values.frames import Arguments, Ref
from torchlint.analysis.values.kinds import (
    UNKNOWN,
    Class,
    Method,
    Symbol,
    Tensor,
    Unknown,
    of_kind,
)
from torchlint.libraries.registry import known
from torchlint.source.nodes import last_name


def is_a_custom_operation(method: Method) -> bool:
    owner = method.receiver
    is_applied = method.name == "apply"
    return is_applied and isinstance(owner, Class) and known.custom_operations.has_any(classes.library_bases(owner))


def of_custom_operation(invocation: Invocation, method: Method) -> list[Event]:
    """The events of an `autograd.Function`'s `apply`."""
    _, arguments, call = invocation
    assert isinstance(method.receiver, Class)
    device = devices.of_operands(arguments)
    if hints.POST_PROCESSING.fits(method.receiver.scope.name):
        return [] if device.is_host else [Opaque(call)]
    launch = Launch(call, device, Work.KERNEL).as_unseen if device.is_gpu else None
    forward = classes.method(method.receiver, "forward")
    given = Arguments((call.holding(UNKNOWN),)).then(arguments)
    frame = summaries.frame_for(forward, given, call) if forward else None
    return [Enter(call, frame, launch)] if frame else [launch] if launch else []


def as_a_kernel(call: Ref) -> Launch | None:
    """The launch of an unresolved call, if it is a plain function of tensors that are on the GPU."""
    found = calls.invocations(call) if type(call.node) is cst.Call else []
    are_functions = found and all(type(each.callee) in (Symbol, Unknown) for each in found)
    if not are_functions or hints.POST_PROCESSING.fits(last_name(call.node)):
        return None
    given = [value for ref in found[0].arguments for value in ref.values]
    tensors = tuple(each for each in of_kind(given, Tensor) if each.is_certain and each.device.is_gpu)
    if not tensors or any(map(classes.is_network, given)):
        return None
    return Launch(call, devices.of(tensors), Work.KERNEL).as_unseen
