"""What the functions and classes of libraries return."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from itertools import product, takewhile
from math import prod

import libcst as cst

from torchlint.analysis import limits
from torchlint.analysis.values import attributes, calls, classes, composition, configs, containers, devices, lookups
from torchlint.analysis.values.frames import Arguments, Ref
from torchlint.analysis.values.kinds import (
    ANY_KEY,
    CORES,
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
    DType,
    Host,
    Instance,
    Mapping,
    Object,
    Partial,
    Place,
    Sequence,
    Setting,
    Symbol,
    Tensor,
    Unknown,
    Value,
    Values,
    of_kind,
    placed,
    strongest,
    union,
)
from torchlint.libraries import tensors as facts
from torchlint.libraries.library import Names, role_of
from torchlint.libraries.pytorch import ACCELERATOR
from torchlint.libraries.registry import known


def result(name: str, arguments: Arguments, call: Ref) -> Values:
    namespace, _, last = name.rpartition(".")
    first = arguments.first
    if handler := _HANDLERS.get(name):
        return handler(arguments, call)
    if role := role_of(name, _ROLES):
        return role(arguments, call)
    if name in ("builtins.list", "builtins.tuple", "builtins.sorted") and first:
        return tuple(replace(each, producer=None) if isinstance(each, Sequence) else each for each in first.values)
    if name in known.pass_through:
        return first.values if first else (Sequence(()),)
    if name in known.gpu_wrappers and first:
        return union(
            (_as_network(value, replace(_wrapper_device(first), is_replicated=name in known.replicating_wrappers)),)
            for value in first.values
        )
    if name.startswith("torch.") and last == "is_available":
        is_usual = namespace.endswith(("cuda", "accelerator", "cudnn", "distributed"))
        is_another = not is_usual and any(namespace.endswith(each.name) for each in known.backends)
        return NUMBER if is_another and _decides_alone(call) else (Const(is_usual),)
    if namespace in ("torch", "torch.cuda") and last in facts.TYPED_CONSTRUCTORS:
        return (Tensor(GPU if namespace == "torch.cuda" else devices.default(call), facts.TYPED_CONSTRUCTORS[last]),)
    if namespace in facts.TENSOR_NAMESPACES and last[0].islower() and name not in _NOT_TENSORS:
        return NUMBER if last in facts.HOST_FUNCTIONS else (_tensor_result(last, arguments, call),)
    if name in known.clocks or name in known.host_functions:
        return NUMBER
    if name in known.array_functions and last[0].islower():
        return (Host(is_array=True, dtype=_array_dtype(name, arguments)),)
    if name in known.networks:
        return (
            Object(_network_name(name, arguments), call, arguments, _new_network_device(name, arguments, call), True),
        )
    if name in known.optimizers and first:
        return (Object(name, call, arguments, devices.of(first.values)),)
    is_plain_function = last[0].islower() and name not in known.any_reader and name not in _ITERATORS
    if is_plain_function and (derived := derived_from(arguments)) != UNKNOWN:
        return derived
    return (Object(name, call, arguments, SOMEWHERE),)


def may_hand_back(name: str) -> bool:
    """Whether the result may be, or hold, something of the project's."""
    is_special = name in _HANDLERS or role_of(name, _ROLES) is not None
    return is_special or any(
        name in each for each in (known.pass_through, known.gpu_wrappers, known.settings_containers)
    )


def _decides_alone(test: Ref) -> bool:
    """CUDA is taken to be there. Another backend counts where the code takes it whenever it finds it, with no flag."""
    joined = list(takewhile(lambda each: type(each) is cst.BooleanOperation, test.frame.scope.ancestors(test.node)))
    return not joined or _has_only_calls(joined[-1])


def _has_only_calls(test: cst.CSTNode) -> bool:
    if type(test) is cst.BooleanOperation:
        return _has_only_calls(test.left) and _has_only_calls(test.right)
    return type(test) is cst.Call


def derived_from(arguments: Arguments, callee: Value | None = None) -> Values:
    """An unresolved call that is given GPU data most likely returns some."""
    held = [tensor.device for ref in arguments for tensor in containers.tensors_in(ref.values)]
    device = strongest([*held, *([callee.device] if isinstance(callee, Tensor) else [])])
    if device is not None and device.is_gpu:
        return (Tensor(replace(device, is_borrowed=False), is_certain=False),)
    chosen = arguments.get("device") if isinstance(callee, Unknown) else None
    if chosen and (device := devices.named_by(chosen)) and device.is_gpu:
        return (Tensor(replace(device, place=Place.LIKELY), is_certain=False),)
    if isinstance(callee, Object) and callee.name in known.host_transforms and not held:
        return (Tensor(replace(CPU, is_assumed=True), is_certain=False),)
    return UNKNOWN


def _as_network(value: Value, device: Device) -> Value:
    if isinstance(value, (Instance, Object)):
        return placed(value, device)
    return Object("torch.nn.Module", None, Arguments(), device, is_network=True)


def _wrapper_device(module: Ref) -> Device:
    own = devices.of(module.values)
    return replace(own, place=GPU.place) if own.is_gpu else GPU


def _network_name(name: str, arguments: Arguments) -> str:
    """What comes from the hub is known by its repository."""
    return f"{name}.{arguments.first.constant}" if name == "torch.hub.load" and arguments.first else name


def _new_network_device(name: str, arguments: Arguments, call: Ref) -> Device:
    if (spread := arguments.get("device_map")) and spread.constant is not None:
        return CPU if spread.constant == "cpu" else GPU
    if spread and not all(isinstance(value, Const) for value in spread.values):
        return GPU
    if chosen := arguments.get("device") or arguments.get("map_location"):
        return devices.named_by(chosen) or CPU
    if name.endswith((".Sequential", ".ModuleList")):
        held = [
            devices.of((part,)) for ref in arguments.positional[:2] for part in ref.values if classes.is_network(part)
        ]
        if (inner := strongest(held)) and inner.is_gpu:
            return inner
    return SOMEWHERE if name == "torch.jit.load" or (arguments.is_open and "from_" in name) else devices.default(call)


def _tensor_result(name: str, arguments: Arguments, call: Ref) -> Tensor:
    chosen, dtype_argument = arguments.get("device"), arguments.get("dtype")
    device = devices.named_by(chosen) if chosen else None
    dtype = devices.dtype_named_by(dtype_argument)
    first = arguments.first
    if name in facts.SHAPE_FACTORIES:
        if dtype_argument is None:
            dtype = "int64" if name in facts.INTEGER_FACTORIES else "float32" if name in facts.FLOAT_FACTORIES else None
        rank = 1 if name in ("arange", "linspace", "randperm") else _rank_of_shape(name, arguments)
        return Tensor(device or (SOMEWHERE if arguments.is_open and not first else devices.default(call)), dtype, rank)
    if name == "from_numpy" or name in facts.DATA_FACTORIES:
        source = first.values if first else ()
        if device is None and of_kind(source, Tensor):
            device = devices.of(source)
        place = device or (CPU if name == "from_numpy" else devices.default(call))
        return Tensor(place, dtype if dtype_argument else dtype_held(source))
    if name in facts.MASK_MAKERS:
        dtype = "bool"
    elif first and dtype_argument is None and (name in facts.KEEPS_DTYPE or name.endswith("_like")):
        dtype = dtype_held(tuple(containers.tensors_in(first.values)))
    rank = 0 if name in facts.REDUCTIONS and len(list(arguments)) == 1 else None
    return Tensor(device or devices.of_operands(arguments), dtype, rank)


def dtype_held(values: Values) -> str | None:
    found = {value.dtype if isinstance(value, (Tensor, Host)) else None for value in values}
    return found.pop() if len(found) == 1 else None


def _rank_of_shape(name: str, arguments: Arguments) -> int | None:
    shapes = [value for ref in arguments.positional for value in of_kind(ref.values, Sequence)]
    if shapes:
        return len(shapes[0].items) if shapes[0].is_exact else None
    are_sizes = all(isinstance(ref.constant, int) for ref in arguments.positional) and not arguments.is_open
    return len(arguments.positional) if are_sizes and name in facts.FLOAT_FACTORIES - {"eye"} else None


def _array_dtype(name: str, arguments: Arguments) -> str | None:
    if dtype := arguments.get("dtype"):
        return devices.dtype_named_by(dtype)
    first = arguments.first
    if name in known.byte_readers:
        return "uint8" if len(list(arguments)) == 1 else None
    if first is not None and name in known.keeps_dtype and (len(arguments.positional) == 1 or "array" not in name):
        return dtype_held(containers.elements(first.values))
    return None


def _device(arguments: Arguments, call: Ref) -> Values:
    kind, index = arguments.get("type", 0) or arguments.get("device"), arguments.get("index", 1)
    if kind is None:
        return UNKNOWN
    found = [devices.named_by(kind.holding((value,))) for value in kind.values]
    number = None if index is None else index.constant if isinstance(index.constant, int) else SOME_INDEX
    return union((replace(each, index=each.index if index is None else number),) for each in found if each) or UNKNOWN


def _loaded(arguments: Arguments, call: Ref) -> Values:
    location = arguments.get("map_location", 1)
    device = devices.named_by(location, must_be_device=False) if location else None
    return (Tensor(device, is_certain=False),) if device else UNKNOWN


def _parameter(arguments: Arguments, call: Ref) -> Values:
    return (Object("torch.nn.Parameter", call, arguments, devices.of_operands(arguments)),)


def _partial(arguments: Arguments, call: Ref) -> Values:
    rest = replace(arguments, positional=arguments.positional[1:])
    return (Partial(arguments.positional[0], rest),) if arguments.positional else UNKNOWN


def deferred(arguments: Arguments, call: Ref) -> Values:
    """`LazyCall(f)(...)` describes a call that is made later, and stands for its result."""
    return (Partial(arguments.first, Arguments()),) if arguments.first else UNKNOWN


def _from_the_command_line(arguments: Arguments, call: Ref) -> Values:
    made = of_kind(arguments.first.values, Class) if arguments.first else []
    return tuple(Instance(each, None, None, SOMEWHERE) for each in made) or UNKNOWN


def _same_if_constant(*kinds: type) -> Callable[[Arguments, Ref], Values]:
    def convert(arguments: Arguments, call: Ref) -> Values:
        values = arguments.first.values if arguments.first else NUMBER
        return union(
            (value,) if isinstance(getattr(value, "value", value), (*kinds, Config)) else NUMBER for value in values
        )

    return convert


def _extreme(pick: Callable[[list[int]], int]) -> Callable[[Arguments, Ref], Values]:
    def among(numbers: tuple[tuple[int, Const], ...]) -> Const:
        best = pick([number for number, _ in numbers])
        winner_first = sorted(numbers, key=lambda each: each[0] != best)
        return Const(best, next((each.setting for _, each in winner_first if each.setting), None))

    def choose(arguments: Arguments, call: Ref) -> Values:
        refs = arguments.positional
        sides = [[(v.value, v) for v in of_kind(ref.values, Const) if isinstance(v.value, int)] for ref in refs]
        are_numbers = all(len(side) == len(ref.values) for side, ref in zip(sides, refs, strict=True))
        if len(refs) > 1 and are_numbers and 0 < prod(map(len, sides)) <= limits.ALTERNATIVES:
            return union((among(each),) for each in product(*sides))
        held = [tensor for ref in refs for tensor in containers.tensors_in(ref.values)]
        return (replace(held[0], rank=0),) if held else UNKNOWN

    return choose


def _cores(arguments: Arguments, call: Ref) -> Values:
    """Like a default, the figure says what is usual and decides no branch."""
    return (Const(_USUAL_CORES, Setting(CORES, call)),)


def _summed(arguments: Arguments, call: Ref) -> Values:
    held = containers.tensors_in(arguments.first.values) if arguments.first else []
    return (Tensor(devices.of(tuple(held)), is_certain=held[0].is_certain),) if held else UNKNOWN


def _getattr(arguments: Arguments, call: Ref) -> Values:
    if len(arguments.positional) < 2:
        return UNKNOWN
    owner, name, *default = arguments.positional
    if not isinstance(name.constant, str):
        collections = (each.name for each in of_kind(owner.values, Symbol) if each.name in known.network_collections)
        chosen = tuple(Symbol(f"{each}.chosen") for each in collections)
        return (
            chosen
            or lookups.own_attributes(owner, name)
            or union(lookups.member(each, name) for each in owner.values)
            or UNKNOWN
        )
    found = union(attributes.of(value, name.constant, call) for value in owner.values)
    return union([found, default[0].values]) if default and of_kind(found, Unknown) else found


def _first_argument(arguments: Arguments, call: Ref) -> Values:
    return arguments.first.values if arguments.first else UNKNOWN


def _type(arguments: Arguments, call: Ref) -> Values:
    held = arguments.positional[0].values if len(arguments.positional) == 1 else UNKNOWN
    return union((each.cls,) if isinstance(each, Instance) else UNKNOWN for each in held)


def _isinstance(arguments: Arguments, call: Ref) -> Values:
    if len(arguments.positional) == 2 and arguments.positional[1].values == (Symbol("torch.Tensor"),):
        values = arguments.positional[0].values
        if values and all(isinstance(value, Tensor) and value.is_certain for value in values):
            return (Const(True),)
        if values and all(isinstance(value, (Sequence, Mapping, Host)) for value in values):
            return (Const(False),)
    return NUMBER


def _default_dictionary(arguments: Arguments, call: Ref) -> Values:
    factories = arguments.first.values if arguments.first else ()
    made = union(map(calls.result_of, calls.invoking(factories, Arguments(), call)))
    return (Mapping(((ANY_KEY, call.holding(made or UNKNOWN)),), is_exact=False),)


def _constant(*values: Value) -> Callable[[Arguments, Ref], Values]:
    return lambda arguments, call: values


_USUAL_CORES = 16
_NOT_TENSORS = frozenset({"torch.no_grad", "torch.enable_grad", "torch.inference_mode", "torch.autocast"})
_ITERATORS = frozenset({"builtins.enumerate", "builtins.zip", "builtins.range"})
_ROLES: dict[Callable[[Arguments, Ref], Values], Names] = {
    lambda arguments, call: configs.loaded(arguments, call): known.config_loaders,
    lambda arguments, call: configs.merged(arguments, call): known.config_mergers,
    lambda arguments, call: composition.instantiated(arguments, call): known.instantiators,
    _from_the_command_line: known.record_parsers,
    deferred: known.lazy_calls,
    _cores: known.core_counts,
    lambda arguments, call: lookups.by_name(arguments, call): known.name_lookups,
    lambda arguments, call: lookups.REGISTERED: known.registries,
}
_HANDLERS: dict[str, Callable[[Arguments, Ref], Values]] = {
    "torch.device": _device,
    "torch.load": _loaded,
    "torch.nn.Parameter": _parameter,
    "torch.cuda.current_device": _constant(GPU),
    "torch.accelerator.current_accelerator": _constant(replace(GPU, backends=frozenset({ACCELERATOR.name}))),
    "torch.cuda.device_count": _constant(Host()),
    "torch.distributed.get_rank": _constant(Host()),
    "torch.get_default_dtype": _constant(DType(None)),
    "torch.autograd.grad": lambda arguments, call: (Tensor(devices.of_operands(arguments), is_certain=False),),
    "functools.partial": _partial,
    "collections.OrderedDict": lambda arguments, call: (containers.dictionary(arguments),),
    "collections.defaultdict": _default_dictionary,
    "builtins.dict": lambda arguments, call: (containers.dictionary(arguments),),
    "builtins.super": lambda arguments, call: calls.super_of(call),
    "builtins.next": lambda arguments, call: containers.iterate(arguments.first) if arguments.first else UNKNOWN,
    "builtins.eval": lambda arguments, call: lookups.evaluated(arguments, call),
    "builtins.type": _type,
    "builtins.vars": _first_argument,
    "builtins.getattr": _getattr,
    "builtins.isinstance": _isinstance,
    "builtins.int": _same_if_constant(int),
    "builtins.bool": _same_if_constant(bool),
    "builtins.str": _same_if_constant(str, Device),
    "builtins.max": _extreme(max),
    "builtins.min": _extreme(min),
    "builtins.sum": _summed,
    **dict.fromkeys(("builtins.len", "builtins.float", "builtins.round", "builtins.hasattr"), _constant(Host())),
}
