"""The last resort for an unresolved value: how it is used, and then what it is called."""

from __future__ import annotations

import libcst as cst

from torchlint.analysis.semantic import hints
from torchlint.analysis.values.frames import Arguments, Ref
from torchlint.analysis.values.kinds import (
    CPU,
    SOME_INDEX,
    SOMEWHERE,
    Config,
    Const,
    CutOff,
    Device,
    DType,
    Object,
    Place,
    Tensor,
    Unknown,
    Value,
    Values,
    of_kind,
    without_none,
)
from torchlint.source.nodes import last_name, literal, method_call, path_of, sole_index

GUESSED_NETWORK = "a network"
NETWORK_METHODS = frozenset({"eval", "parameters", "load_state_dict", "state_dict", "named_parameters"})


def refine(values: Values, ref: Ref) -> Values:
    if len(values) == 1 and not isinstance(values[0], Unknown):
        return values
    unknown = [value for value in values if isinstance(value, Unknown)]
    if not unknown or len(unknown) < len(without_none(values)) or of_kind(values, CutOff):
        return values
    if any(each.root and each.root.entries for each in of_kind(values, Config)):
        return values
    guess = _guess(ref, unknown[0])
    return values if guess is None else (guess,)


def _guess(ref: Ref, unknown: Unknown) -> Value | None:
    node = ref.node
    name = last_name(node)
    if type(node) is cst.Subscript:
        key = literal(index) if (index := sole_index(node)) else None
        name = key if isinstance(key, str) else ""
    owner = last_name(node.value) if type(node) is cst.Attribute or type(node) is cst.Subscript else None
    if hints.DEVICE.fits(name):
        return _device(name, owner, ref)
    if hints.DTYPE.fits(name):
        return DType(None)
    if hints.WANTS_CUDA.fits(name) and not hints.DEVICE_INDEX.fits(name):
        return Const(True)
    if hints.REFUSES_CUDA.fits(name) and owner is not None and hints.OPTIONS.fits(owner):
        return Const(False)
    if hints.NETWORK.fits(name) or _is_used_as_network(ref):
        return Object(GUESSED_NETWORK, None, Arguments(), SOMEWHERE, is_network=True, views=unknown.views)
    return Tensor(SOMEWHERE) if _is_used_as_loss(ref) else None


def _device(name: str, owner: str | None, ref: Ref) -> Device:
    if hints.CPU.fits(name):
        return CPU
    if owner is not None and hints.OPTIONS.fits(owner):
        return Device(Place.GPU, SOME_INDEX, origin=ref)
    if owner is None or owner == "self" or name != "device" or hints.NETWORK.fits(owner):
        return Device(Place.LIKELY, SOME_INDEX, origin=ref)
    return Device(Place.UNKNOWN, SOME_INDEX, is_borrowed=True, origin=ref)


def _is_used_as_loss(ref: Ref) -> bool:
    """An accelerator's or an engine's `backward` is given the loss."""
    calls = (each for each in ref.frame.scope.index.calls_named({"backward"}) if all(arg.keyword for arg in each.args))
    return type(ref.node) is cst.Name and any(path_of(each.func) == f"{ref.node.value}.backward" for each in calls)


def _is_used_as_network(ref: Ref) -> bool:
    scope = ref.frame.scope

    def find() -> frozenset[str | None]:
        called = (each for each in scope.index.calls if not (each.args and last_name(each.func) == "eval"))
        calls = filter(None, map(method_call, called))
        return frozenset(path_of(receiver) for receiver, method in calls if method in NETWORK_METHODS) - {None}

    return path_of(ref.node) in ref.evaluator.remember(("networks", scope), find, on_cycle=frozenset())
