"""Calls that put data on the GPU."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import libcst as cst

from torchlint.analysis.loading.reach import reached
from torchlint.analysis.values import calls, classes, devices
from torchlint.analysis.values.calls import Invocation
from torchlint.analysis.values.frames import Frame, Ref
from torchlint.analysis.values.kinds import GPU, Device, Method, Object, Place, Symbol
from torchlint.libraries.registry import known
from torchlint.libraries.tensors import TYPED_CONSTRUCTORS
from torchlint.source.nodes import keyword_argument, last_name


class Move(NamedTuple):
    ref: Ref
    device: Device


def moves_in(frames: list[Frame]) -> Iterator[Move]:
    return (move for ref in reached(frames) if (move := move_at(ref)))


def move_at(ref: Ref) -> Move | None:
    node = ref.node
    if type(node) is not cst.Call:
        return None
    name = last_name(node.func)
    has_device = keyword_argument(node, "device") or keyword_argument(node, "map_location")
    if not (
        name in devices.CONVERSIONS | known.moving_methods
        or "Tensor" in name
        or has_device
        or any(arg.star for arg in node.args)
    ):
        return None
    for invocation in calls.invocations(ref):
        device = _destination(invocation)
        if device is None or not device.is_gpu:
            continue
        if device.place is Place.GPU or not device.is_borrowed:
            return Move(ref, device)
    return None


def _destination(invocation: Invocation) -> Device | None:
    callee, arguments, _ = invocation
    if isinstance(callee, Method) and callee.name in devices.CONVERSIONS:
        return None if classes.is_network(callee.receiver) else devices.conversion(callee.name, arguments).device
    if isinstance(callee, Method) and callee.name in known.moving_methods:
        return GPU if isinstance(callee.receiver, Object) and callee.receiver.name in known.accelerators else None
    if isinstance(callee, Symbol) and callee.name.removeprefix("torch.cuda.") in TYPED_CONSTRUCTORS:
        return GPU
    is_factory = isinstance(callee, Symbol) and callee.name.startswith("torch.") and not callee.name.endswith(".device")
    chosen = arguments.get("device") or arguments.get("map_location")
    if chosen is not None and (is_factory or (isinstance(callee, Method) and callee.name.startswith("new_"))):
        return devices.named_by(chosen, must_be_device=arguments.get("device") is not None)
    return None
