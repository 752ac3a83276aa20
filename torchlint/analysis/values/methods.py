"""What the methods of tensors, modules and other library objects return."""

from __future__ import annotations

from dataclasses import replace

from torchlint.analysis.semantic import hints
from torchlint.analysis.values import (
    classes,
    configs,
    containers,
    devices,
    fields,
    library,
    lookups,
    operators,
    options,
    parameters,
)
from torchlint.analysis.values.frames import Arguments, Ref
from torchlint.analysis.values.kinds import (
    CPU,
    GPU,
    NUMBER,
    SOME_INDEX,
    SOMEWHERE,
    UNKNOWN,
    Class,
    Config,
    Const,
    Device,
    Dropped,
    Host,
    Instance,
    Mapping,
    Method,
    Object,
    Place,
    Sequence,
    Super,
    Tensor,
    Unknown,
    Value,
    Values,
    device_of,
    of_kind,
    placed,
    union,
)
from torchlint.libraries import tensors as facts
from torchlint.libraries.registry import known

_KEEPS_OBJECT = frozenset({
    "clone", "copy", "shuffle", "select", "filter", "train_test_split", "add_argument_group",
})  # fmt: skip
_ARRAY_KEEPS_DTYPE = frozenset({"transpose", "reshape", "copy", "squeeze", "swapaxes", "flatten"})


def result(method: Method, arguments: Arguments, call: Ref) -> Values:
    receiver, name = method.receiver, method.name
    if isinstance(receiver, Super):
        receiver = receiver.receiver
    if isinstance(receiver, (Sequence, Mapping)) and name not in devices.CONVERSIONS:
        return containers.method_result(receiver, name, arguments, call)
    if isinstance(receiver, (Const, Host, Device)):
        return _of_host_value(receiver, name, arguments, call)
    if name in devices.CONVERSIONS and (name != "type" or arguments.first):
        return (_converted(receiver, devices.conversion(name, arguments)),)
    if name in ("parse_args", "parse_known_args"):
        parsed = Object(options.PARSED, call, Arguments((call.holding((receiver,)),)), SOMEWHERE)
        return (parsed,) if name == "parse_args" else (Sequence((call.holding((parsed,)), call.holding(UNKNOWN))),)
    if name in known.preparing_methods and _is_accelerator(receiver) and arguments.positional:
        prepared = [ref.holding(union((placed(value, GPU),) for value in ref.values)) for ref in arguments.positional]
        return prepared[0].values if len(prepared) == 1 else (Sequence(tuple(prepared)),)
    if name in known.record_parsing_methods and isinstance(receiver, Object) and receiver.arguments.first:
        given = receiver.arguments.first
        records = [each for held in of_kind(given.values, Sequence) for each in held.items] or [given]
        made = (parameters.instance_of(each.values) or UNKNOWN for each in records)
        return (Sequence(tuple(map(call.holding, made))),)
    if name in known.validating_methods and isinstance(receiver, Class) and arguments.first:
        return (fields.from_table(receiver, arguments.first),)
    if name in known.moving_methods and _is_accelerator(receiver) and arguments.first:
        return union((placed(value, replace(GPU, index=SOME_INDEX)),) for value in arguments.first.values)
    if isinstance(receiver, Class) and name in ("from_pretrained", "load_from_checkpoint"):
        return (Instance(receiver, None, None, GPU if arguments.get("device_map") else SOMEWHERE),)
    if name in ("item", "tolist") or name in facts.METADATA_METHODS:
        return NUMBER
    if name == facts.TO_ARRAY:
        return (Host(is_array=True, dtype=library.dtype_held((receiver,))),)
    if isinstance(receiver, Dropped) and name in facts.NETWORK_SETUP:
        return (receiver,)
    if classes.is_network(receiver) or (isinstance(receiver, Tensor) and not receiver.is_certain):
        if name in facts.NETWORK_SETUP and not (name in facts.CAST_METHODS and isinstance(receiver, Tensor)):
            return (receiver,)
        if name in facts.NETWORK_WEIGHTS:
            return (Tensor(devices.of((receiver,)), is_certain=False),)
    if isinstance(receiver, Object) and receiver.name == "torch.nn.Parameter":
        receiver = Tensor(receiver.device)
    if isinstance(receiver, Tensor):
        return (_of_tensor(receiver, name, arguments),)
    return _of_other(receiver, name, arguments, call)


def may_hand_back(method: Method) -> bool:
    """Whether the result may be an instance of the project's."""
    is_special = method.name in known.preparing_methods | known.moving_methods | {"get"}
    return is_special or not isinstance(method.receiver, (Object, Unknown, Tensor))


def _is_accelerator(receiver: Value) -> bool:
    return isinstance(receiver, Object) and receiver.name in known.accelerators


def _converted(receiver: Value, conversion: devices.Conversion) -> Value:
    own = device_of(receiver) or SOMEWHERE
    device = conversion.device or (own if conversion.is_understood or own.is_gpu else SOMEWHERE)
    if device.place is Place.UNKNOWN and own.is_gpu:
        device = own
    moved = placed(receiver, replace(device, is_borrowed=False))
    return replace(moved, dtype=conversion.dtype.name) if isinstance(moved, Tensor) and conversion.dtype else moved


def _of_host_value(receiver: Const | Host | Device, name: str, arguments: Arguments, call: Ref) -> Values:
    if isinstance(receiver, Host):
        kept = receiver.dtype if name in _ARRAY_KEEPS_DTYPE else None
        dtype = devices.dtype_named_by(arguments.first) if name == "astype" else kept
        return (Host(receiver.is_array and name not in ("tolist", "item"), dtype),)
    text = receiver.value if isinstance(receiver, Const) else None
    if isinstance(receiver, Const) and isinstance(text, str):
        argument = arguments.first.constant if arguments.first else None
        if name == "format":
            return operators.device_text(text, call) or NUMBER
        if name == "lower":
            return (replace(receiver, value=text.lower()),)
        if name == "startswith" and isinstance(argument, str):
            return (replace(receiver, value=text.startswith(argument)),)
    return NUMBER


def _of_tensor(tensor: Tensor, name: str, arguments: Arguments) -> Tensor:
    if name in facts.CAST_METHODS:
        return replace(tensor, dtype=facts.CAST_METHODS[name], is_certain=tensor.is_certain or name in ("long", "bool"))
    is_operation = name.rstrip("_") in facts.OPERATIONS and name not in ("values", "items", "get", "pop")
    is_certain = tensor.is_certain or is_operation
    if name in facts.KEEPS_DTYPE or name.endswith("_"):
        return Tensor(tensor.device, tensor.dtype, 0 if tensor.rank == 0 else None, is_certain)
    chosen = arguments.get("device") if name.startswith("new") else None
    device = (devices.named_by(chosen) if chosen else None) or devices.of_operands(arguments, tensor.device)
    dtype = "bool" if name in facts.MASK_MAKERS or name in ("any", "all") else None
    return Tensor(device, dtype, 0 if name in facts.REDUCTIONS and arguments.first is None else None, is_certain)


def _of_other(receiver: Value, name: str, arguments: Arguments, call: Ref) -> Values:
    if isinstance(receiver, Object):
        if receiver.name in known.tables and name in known.table_conversions:
            converted = f"{receiver.name.partition('.')[0]}.{name}"
            return (Object(converted, call, Arguments((call.holding((receiver,)),)).then(arguments), CPU),)
        if receiver.name in known.pipelines and name in known.stage_adders:
            return (replace(receiver, arguments=receiver.arguments.then(arguments)),)
        if receiver.name in known.chainable or name in _KEEPS_OBJECT:
            return (receiver,)
        if receiver.name in known.array_generators:
            return (Host(is_array=True, dtype=devices.dtype_named_by(arguments.get("dtype"))),)
    if name == "get" and arguments.first and isinstance(key := arguments.first.constant, str):
        fallback = arguments.get("default", 1)
        if isinstance(receiver, Config) and fallback:
            found = configs.item(receiver, key) or fallback.values
            return tuple(replace(each, default=fallback.values) if isinstance(each, Config) else each for each in found)
        found = containers.item(receiver, key, call)
        return (Device(Place.LIKELY),) if found == UNKNOWN and hints.DEVICE.fits(key) else found
    if name in ("clone", "copy") and isinstance(receiver, Instance):
        return (receiver,)
    own = device_of(receiver)
    if own is not None and own.is_gpu:
        return (Tensor(own, is_certain=False),)
    derived = library.derived_from(arguments)
    if derived == UNKNOWN and name in facts.ONLY_ON_TENSORS and isinstance(receiver, Unknown):
        return (Tensor(CPU if name == "pin_memory" else SOMEWHERE),)
    if derived == UNKNOWN and classes.is_network(receiver) and name == "forward":
        return (Tensor(devices.of_operands(arguments, own or SOMEWHERE), is_certain=False),)
    if derived == UNKNOWN and name in facts.CAST_METHODS and arguments.first is None:
        return (Tensor(SOMEWHERE, facts.CAST_METHODS[name], is_certain=False),)
    return lookups.method_result(receiver, name, arguments, call) if derived == UNKNOWN else derived
