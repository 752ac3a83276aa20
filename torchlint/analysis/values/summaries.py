"""A function is analysed once for each distinct kind of arguments, whoever calls it."""

from __future__ import annotations

from collections.abc import Hashable

from torchlint.analysis.values import devices
from torchlint.analysis.values.frames import Arguments, Frame, Ref
from torchlint.analysis.values.kinds import Device, Function, Value, device_of


def frame_for(function: Function, arguments: Arguments, call: Ref) -> Frame | None:
    """For asking what a call returns, launches or waits for. What needs the call itself uses `Evaluator.enter`."""
    positional = tuple(each.holding(each.values) for each in arguments.positional)
    keywords = tuple((name, each.holding(each.values)) for name, each in arguments.keywords)
    given = Arguments(positional, keywords, arguments.is_open, arguments.rest)
    if not all(each.values for each in given):  # a cycle hides one for now
        return call.evaluator.enter(function, arguments, call)
    kinds = tuple(tuple(map(_kind, each.values)) for each in given)
    shape = tuple(name for name, _ in keywords), arguments.is_open, arguments.rest
    context = devices.default(call), call.frame.is_inside_forward, call.frame.is_constructing
    return call.evaluator.shared((function, _kind(function.receiver), kinds, shape, context), function, given, call)


def _kind(value: Value | None) -> Hashable:
    """Two devices that are chosen at run time are equal, but a fix must name the right one."""
    device = value if isinstance(value, Device) else device_of(value) if value else None
    return value, device.origin.node if device and device.origin else None
