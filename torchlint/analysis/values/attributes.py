"""The value of `thing.name`."""

from __future__ import annotations

from dataclasses import replace

import libcst as cst

from torchlint.analysis.semantic import hints
from torchlint.analysis.values import (
    calls,
    classes,
    configs,
    containers,
    fields,
    guesses,
    imports,
    lookups,
    names,
    options,
    summaries,
)
from torchlint.analysis.values.frames import Arguments, Frame, Ref
from torchlint.analysis.values.kinds import (
    CPU,
    GPU,
    NUMBER,
    SOME_INDEX,
    UNKNOWN,
    Class,
    Config,
    Const,
    Device,
    DType,
    Function,
    Host,
    Instance,
    Mapping,
    Mutable,
    Object,
    Picked,
    Place,
    ProjectModule,
    Setting,
    Shape,
    Super,
    Symbol,
    Tensor,
    Value,
    Values,
    View,
    placed,
    says_nothing,
    union,
    without_none,
)
from torchlint.libraries.pytorch import ACCELERATOR
from torchlint.libraries.registry import known
from torchlint.libraries.tensors import DTYPE_ALIASES, DTYPE_BYTES, METADATA
from torchlint.source.nodes import path_of

_PROPERTIES = frozenset({"property", "cached_property"})


def read(node: cst.Attribute, frame: Frame) -> Values:
    ref = Ref(node, frame)
    path = path_of(node)
    found, is_bound = names.bound_at(path, frame, node) if path else ((), False)
    if not is_bound:
        owners = without_none(frame.values(node.value))
        skipped = View(path_of(node.value) or "", frame)
        found = union([found, *(of(owner, node.attr.value, ref, skipped) for owner in owners)])
        if path and says_nothing(found):
            found = names.set_by_other_functions(path, frame) or found
        if not owners and frame.values(node.value):
            found = UNKNOWN
    return guesses.refine(names.with_views(found, path, frame) if path else found, ref)


def of(owner: Value, name: str, at: Ref, skipped: View | None = None) -> Values:
    """`owner.name`, or unknown."""
    found, is_bound = set_through_views(owner, f".{name}", skipped)
    return found if is_bound else union([found, _own(owner, name, at) or (() if found else UNKNOWN)])


def set_through_views(owner: Value, suffix: str, skipped: View | None = None) -> tuple[Values, bool]:
    found: Values = ()
    for view in reversed(owner.views) if isinstance(owner, Mutable) else ():
        if view != skipped:
            values, is_bound = names.bound_at(view.path + suffix, view.frame)
            if values and isinstance(owner, Object) and owner.name in known.settings_containers:
                values = _as_defaults(values, view, suffix)
            found = union([found, names.with_views(values, view.path + suffix, view.frame)])
            if is_bound and values:
                return found, True
    return found, False


def _as_defaults(values: Values, view: View, suffix: str) -> Values:
    """What a module puts into a table of settings is there to be overridden, by a file or the command line."""
    scope, key = view.frame.scope, suffix.strip(".[]'")
    if scope is not scope.module:
        return values
    paths = (each.rpartition(".") for each in scope.index.bindings)
    shape = Shape(key, "", frozenset(last for owner, _, last in paths if owner == view.path) | {key})
    label = f"{view.path}.{key}".partition(".")[2]
    setting = Setting(label, Ref(scope.index.bindings[view.path + suffix][-1].source, view.frame), shape=shape)
    return tuple(replace(each, setting=each.setting or setting) if isinstance(each, Const) else each for each in values)


def _own(owner: Value, name: str, at: Ref) -> Values:
    if isinstance(owner, Config):
        return configs.item(owner, name)
    if isinstance(owner, Symbol):
        return _of_symbol(owner.name, name)
    if isinstance(owner, Picked) or (isinstance(owner, ProjectModule) and name == "__dict__"):
        return lookups.member(owner, None if name == "__dict__" else at.holding((Const(name),)))
    if isinstance(owner, ProjectModule):
        return imports.member(owner.path, name, at.evaluator) or ()
    if isinstance(owner, Instance):
        return _of_instance(owner, name, at)
    if isinstance(owner, Class):
        function = classes.method(owner, name)
        return (function,) if function else fields.class_attribute(owner, name)
    if isinstance(owner, Super) and isinstance(owner.receiver, (Instance, Class)):
        function = classes.method(owner.receiver, name, owner.after)
        return (function,) if function else ()
    if isinstance(owner, Tensor):
        return _of_tensor(owner, name, at)
    if isinstance(owner, Device) and name == "type" and owner.place in (Place.CPU, Place.GPU):
        kinds = sorted(owner.backends - {ACCELERATOR.name}) or ["cuda"] if owner.is_gpu else ["cpu"]
        return tuple(map(Const, kinds)) if not owner.is_assumed else NUMBER
    if isinstance(owner, Object):
        return _of_object(owner, name, at)
    if isinstance(owner, Mapping):
        return containers.entry(owner, name)
    if isinstance(owner, Host) and name == "device":  # as a number, it would name a GPU
        return (replace(CPU, is_assumed=True, is_borrowed=True),)
    return (Host(owner.is_array and name == "T", owner.dtype),) if isinstance(owner, Host) else ()


def _of_symbol(owner: str, name: str) -> Values:
    dtype = DTYPE_ALIASES.get(name, name)
    if owner == "torch" and (dtype in DTYPE_BYTES or name.startswith("float8")):
        return (DType(dtype),)
    is_variable = hints.DEVICE.fits(name) and not owner.startswith("torch")
    return () if is_variable else (Symbol(f"{owner}.{name}"),)


def _of_tensor(tensor: Tensor, name: str, at: Ref) -> Values:
    if name == "device":
        return (replace(tensor.device, is_borrowed=True, origin=at),)
    if name == "dtype":
        return (DType(tensor.dtype),)
    if name == "is_cuda" and tensor.device.place is Place.GPU and tensor.device.backends <= {"cuda"}:
        return (Const(True),)
    if name in METADATA:
        return NUMBER
    if name in ("data", "T", "mT", "grad", "real", "imag", "module"):
        return (tensor,)
    return (Tensor(tensor.device, is_certain=False),)


def _of_instance(instance: Instance, name: str, at: Ref) -> Values:
    if name == "__class__":
        return (instance.cls,)
    function = classes.method(instance, name)
    if function is not None:
        meant = classes.implementations(instance, function)
        return union(_property(each, at) if each.scope.decorator_names & _PROPERTIES else (each,) for each in meant)
    found = classes.stored(instance, name)
    if not found and name in known.saved_arguments:
        return classes.saved_hyperparameters(instance)
    if not classes.is_network(instance):
        return found
    if not found:
        return _of_network(instance, name, at)
    if instance.device.place is Place.CPU:
        return found
    return tuple(following(value, instance.device) for value in found)


def following(part: Value, device: Device) -> Value:
    """Submodules and parameters go wherever their module is moved."""
    follows = classes.is_network(part) or (isinstance(part, Object) and part.name == "torch.nn.Parameter")
    is_behind = isinstance(part, (Object, Instance)) and part.device.place < device.place
    return placed(part, device) if follows and is_behind else part


def _property(function: Function, at: Ref) -> Values:
    frame = summaries.frame_for(function, Arguments(), at)
    return calls.returned(frame) if frame else UNKNOWN


def _of_network(network: Instance | Object, name: str, at: Ref) -> Values:
    if name == "module" or (name in ("forward", "__call__") and isinstance(network, Object)):
        return (network,)
    if name == "device" and network.device.place is not Place.UNKNOWN:
        return (replace(network.device, origin=at),) if network.device.is_gpu else ()
    if name in ("weight", "bias"):
        return (Tensor(network.device),)
    if hints.NETWORK.fits(name) or hints.NETWORK_PART.fits(name):
        return (Object(guesses.GUESSED_NETWORK, None, Arguments(), network.device, is_network=True),)
    return ()


def _of_object(owner: Object, name: str, at: Ref) -> Values:
    if owner.name == options.PARSED:
        return options.flag(owner, name)
    if owner.name in known.accelerators and name == "device":
        return (replace(GPU, index=SOME_INDEX, origin=at),)
    if (part := f"{owner.name.partition('.')[0]}.{name}") in known.components and owner.name in known.waits_inside:
        return (Object(part, None, Arguments(), owner.device, is_network=True),)
    if owner.is_network:
        return _of_network(owner, name, at)
    if owner.name == "torch.nn.Parameter":
        return _of_tensor(Tensor(owner.device), name, at)
    if owner.name in known.settings_containers:
        if passed := owner.arguments.get(name):
            return passed.values
        tables = owner.arguments.positional[0].values if owner.arguments.positional else (owner.arguments.rest,)
        return union(_own(each, name, at) for each in tables if isinstance(each, (Mapping, Config)))
    if owner.name in known.any_loader or owner.short_name == "Subset":
        passed = owner.arguments.get(name, 0 if name == "dataset" else None)
        return passed.values if passed else ()
    return (Tensor(owner.device, is_certain=False),) if owner.device.is_gpu else ()
