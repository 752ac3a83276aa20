"""The events of a call."""

from __future__ import annotations

from collections.abc import Iterable

import libcst as cst

from torchlint.analysis.execution import extensions, managers
from torchlint.analysis.execution.detectors import may_be_a_detector
from torchlint.analysis.execution.events import Enter, Event, Fetch, Launch, Opaque, Wait, Work
from torchlint.analysis.execution.overloads import is_overloaded
from torchlint.analysis.semantic import hints
from torchlint.analysis.values import calls, classes, containers, devices
from torchlint.analysis.values.calls import Invocation
from torchlint.analysis.values.frames import Arguments, Frame, Ref
from torchlint.analysis.values.guesses import GUESSED_NETWORK
from torchlint.analysis.values.kinds import (
    GPU,
    SOME_INDEX,
    Class,
    Const,
    CutOff,
    Device,
    Dropped,
    Function,
    Host,
    Instance,
    Mapping,
    Method,
    Object,
    Place,
    Sequence,
    Super,
    Symbol,
    Tensor,
    Unknown,
    Value,
    Values,
    of_kind,
    union,
)
from torchlint.libraries import tensors as facts
from torchlint.libraries import waits
from torchlint.libraries.registry import known
from torchlint.source.nodes import last_name, method_call, path_of, words_in

_BACKENDS = {f"{each.module}.synchronize": each.name for each in known.backends}
_CONSUMERS = frozenset({"list", "tuple", "sorted", "sum", "next", "dict", "set"})


def of_call(call: Ref) -> list[Event]:
    if calls.is_one_of(call, call.evaluator.project.taught.synchronizers):
        return [Wait(call, is_explicit=True)]
    if _launches_a_kernel(call):
        return [Launch(call, GPU, Work.KERNEL)]
    invocations = calls.invocations(call)
    found = [event for invocation in invocations for event in of_invocation(invocation)]
    if any(isinstance(each.callee, Dropped) for each in invocations):
        return found
    launches = (each.at_least if isinstance(each, Enter) else each for each in found)
    if len(found) > 1 and any(isinstance(each, Launch) and each.work is Work.MODEL for each in launches):
        return [each for each in found if not isinstance(each, Opaque)]  # what stands in for a model is one too
    return found


def _launches_a_kernel(call: Ref) -> bool:
    """Whether the call is a kernel's launch, `kernel[grid](...)`."""
    func = getattr(call.node, "func", None)
    kernels = of_kind(call.at(func.value).local.values, Function) if type(func) is cst.Subscript else ()
    decorators = (value for each in kernels for value in of_kind(_decorators_of(each), Symbol))
    return known.kernel_decorators.has_any(each.name for each in decorators)


def of_invocation(invocation: Invocation) -> list[Event]:
    callee, arguments, call = invocation
    if isinstance(callee, Symbol):
        return _of_function(callee.name, arguments, call)
    if isinstance(callee, CutOff):
        return [Opaque(call)]
    if isinstance(callee, Method) and extensions.is_a_custom_operation(callee):
        return extensions.of_custom_operation(invocation, callee)
    if isinstance(callee, Method):
        return _of_method(invocation, callee)
    model = _model_launch(invocation) if calls.is_model_call(invocation) else None
    if isinstance(callee, Object) and model and callee.name in known.waits_inside:
        return [Wait(call, is_sure=False, is_known=True)]
    if isinstance(callee, Tensor) and model and hints.PIPELINE.fits(last_name(call.node)):
        return [Opaque(call)]
    if model and not isinstance(callee, (Function, Instance)) and may_be_a_detector(call):
        return [Wait(call, is_sure=False)]
    function = calls.body_of(invocation)
    if function is None:
        return [model] if model else [] if isinstance(callee, Class) else _unresolved(invocation)
    if _has_waiting_decorator(function):
        return [Wait(call, is_explicit=True, is_sure=False)]
    if function.scope.index.yields:
        return []  # a generator's body doesn't run when it is called
    frame = calls.summary_of(invocation)
    if frame is None:
        return [model] if model else [Opaque(call)]
    return [Enter(call, frame, model)]


def of_host_read(operands: Iterable[Ref], at: Ref) -> list[Event]:
    """The wait of formatting or converting these operands, if one is a GPU tensor."""
    tensors = [t for ref in operands for t in containers.tensors_in(ref.values) if not t.device.is_host]
    return [Wait(at, is_sure=any(t.is_certain and t.device.is_gpu for t in tensors))] if tensors else []


def is_loader(ref: Ref) -> bool:
    """Whether iterating over `ref` fetches batches."""
    values = ref.values
    for value in values:
        if isinstance(value, Object) and value.name in ("builtins.enumerate", "builtins.zip"):
            return any(map(is_loader, value.arguments.positional))
        if isinstance(value, Object) and value.name in known.ranges:
            lengths = (each for each in value.arguments.positional if last_name(each.node) == "len")
            return any(is_loader(each.at(arg.value)) for each in lengths for arg in getattr(each.node, "args", ()))
        if isinstance(value, Object) and (value.name in known.any_loader or "Loader" in value.short_name):
            return True
        if isinstance(value, Instance) and classes.method(value, "__iter__") is not None:
            return True
    is_in_memory = values and all(
        isinstance(value, (Const, Host)) or getattr(value, "is_exact", False) for value in values
    )
    return not is_in_memory and any(word != "iter" and hints.LOADER.fits(word) for word in words_in(ref.node))


def _decorators_of(function: Function) -> Values:
    nodes = (each.decorator for each in getattr(function.scope.node, "decorators", ()))
    return union(function.closure.values(node.func if type(node) is cst.Call else node) for node in nodes)


def _has_waiting_decorator(function: Function) -> bool:
    return any(each.scope.calls_any({"synchronize"}) for each in of_kind(_decorators_of(function), Function))


def _uses_torch(call: Ref) -> bool:
    file = call.frame.scope.module.file
    return "torch" in file.used_packages or ("torch" in file.words and not file.used_packages & known.other_frameworks)


def _model_launch(invocation: Invocation) -> Launch | None:
    callee, call = invocation.callee, invocation.call
    device = calls.model_device(invocation)
    if isinstance(callee, Object) and callee.name == GUESSED_NETWORK and not (device.is_gpu or _uses_torch(call)):
        return None
    if isinstance(callee, Object) and callee.call is not None and callee.is_network:
        is_light = callee.name in known.light_modules
    else:
        is_light = hints.LOSS.fits(last_name(call.node))
    return Launch(call, device, Work.LIGHT if is_light else Work.MODEL, _is_guessed(callee))


def _is_guessed(model: Value) -> bool:
    """Indexing a list of modules gives the list again, which stands for any of them."""
    if isinstance(model, Object):
        return model.call is None or model.name in ("torch.nn.ModuleList", "torch.nn.ModuleDict")
    return isinstance(model, (Tensor, Unknown))


def _receives_gpu_data(arguments: Arguments) -> bool:
    def is_gpu_data(values: Values) -> bool:
        is_result = any(not tensor.device.is_host for tensor in containers.tensors_in(values))
        return is_result or any(classes.is_network(value) for value in values)

    return any(is_gpu_data(ref.values) for ref in arguments)


def _unresolved(invocation: Invocation) -> list[Event]:
    _, arguments, call = invocation
    func = call.node.func if isinstance(call.node, cst.Call) else call.node
    name = last_name(func)
    if hints.WAITING.fits(name):
        return [Wait(call, is_explicit=True, is_sure=False)]
    if not _receives_gpu_data(arguments):
        return []
    device = devices.of_operands(arguments)
    if hints.LOSS.fits(name):
        return [Launch(call, device, Work.LIGHT, is_guessed=True)]
    if call.frame.is_inside_forward and not hints.POST_PROCESSING.fits(name):
        # What a `forward` calls on `self` is a layer; any other call there is some operation on tensors.
        is_layer = not isinstance(invocation.callee, Symbol)
        if is_layer and may_be_a_detector(call):
            return [Wait(call, is_sure=False)]
        return [Launch(call, device, Work.MODEL if is_layer else Work.LIGHT, is_guessed=True)]
    return [Opaque(call)]


def _of_function(name: str, arguments: Arguments, call: Ref) -> list[Event]:
    namespace, _, last = name.rpartition(".")
    if name == "torch.cpu.synchronize":
        return []
    if name in known.barriers:
        is_queued = (later := arguments.get("async_op")) is not None and later.constant is True
        return [] if is_queued or managers.runs_under_gloo(call.frame) else [Wait(call, is_explicit=True)]
    if name in known.kernels or name in known.collectives:
        device = devices.of_operands(arguments)
        if name in known.collectives:
            return (
                [Launch(call, device, Work.LIGHT)] if device.is_gpu and not managers.runs_under_gloo(call.frame) else []
            )
        return [Launch(call, device if device.is_gpu else GPU, Work.KERNEL)] if not device.is_host else []
    if name in known.synchronizers or last == "synchronize":
        return [Wait(call, is_explicit=True, index=_index_waited_for(name, arguments), backend=_BACKENDS.get(name))]
    if name in known.waiting_functions:
        return [Wait(call, is_sure=False, is_known=True)]
    if namespace == "builtins":
        return _of_builtin(last, arguments, call)
    if namespace == "logging":
        return of_host_read(arguments, call) if last in waits.LOG_METHODS else []
    if name in ("torch.autograd.grad", "torch.autograd.backward"):
        return [Launch(call, devices.of_operands(arguments), Work.TRAINING)]
    if last in facts.TYPED_CONSTRUCTORS or (namespace == "torch" and last in facts.DATA_FACTORIES):
        return _from_data(arguments, call)
    if namespace in facts.TENSOR_NAMESPACES:
        return _of_operation(last, arguments, call, devices.of(call.values)) if last[0].islower() else []
    if name.startswith("torch.distributions."):
        return of_host_read(arguments, call)  # their arguments are validated on the host
    if name in known.pass_through or name in known.harmless:
        return []
    return _unresolved(Invocation(Symbol(name), arguments, call))


def _index_waited_for(name: str, arguments: Arguments) -> int | None:
    if name != "torch.cuda.synchronize":
        return None
    if arguments.first is None:
        return 0
    indices = {
        device.index or 0 for value in arguments.first.values if (device := _device_named(arguments.first, value))
    }
    return indices.pop() if len(indices) == 1 and SOME_INDEX not in indices else None


def _device_named(ref: Ref, value: Value) -> Device | None:
    device = devices.named_by(ref.holding((value,)))
    return device if device and device.place is not Place.CPU else None


def _of_builtin(name: str, arguments: Arguments, call: Ref) -> list[Event]:
    if name in waits.READS_ITS_ARGUMENTS or name in waits.COMPARES_ITS_ARGUMENTS:
        return of_host_read(arguments, call)
    if name in _CONSUMERS and arguments.first and (produced := of_fetching(arguments.first, call)):
        return [*produced, Fetch(call)] if name == "next" and is_loader(arguments.first) else produced
    return [Fetch(call)] if name == "next" and arguments.first and is_loader(arguments.first) else []


def of_fetching(source: Ref, at: Ref) -> list[Event]:
    """The events of taking the next item: a loader's fetch, or a generator's code."""
    found: list[Event] = []
    for value in source.values:
        if isinstance(value, Object) and value.name in ("builtins.enumerate", "builtins.zip"):
            found += (event for each in value.arguments.positional for event in of_fetching(each, at))
        elif isinstance(value, Sequence) and isinstance(value.producer, Frame):
            found.append(Enter(at, value.producer))
        elif isinstance(value, Sequence) and isinstance(value.producer, Ref) and value.producer.frame is not at.frame:
            found += of_call(value.producer)  # in its own frame, it is timed where it is written
    return found


def _from_data(arguments: Arguments, call: Ref) -> list[Event]:
    source = arguments.first.values if arguments.first else ()
    made = devices.of(call.values)
    if of_kind(source, Tensor):
        return [] if devices.of(source).is_gpu == made.is_gpu else [Wait(call)]
    is_size = "Tensor" in last_name(call.node) and all(isinstance(value, Const) for value in source)
    return [Wait(call)] if made.is_gpu and not is_size else of_host_read(arguments, call)


def _of_operation(name: str, arguments: Arguments, call: Ref, device: Device) -> list[Event]:
    """The events of a tensor operation, as a function or as a method."""
    if name in facts.HOST_FUNCTIONS or name in facts.VIEWS or device.is_host:
        return []
    count = len(list(arguments))
    fill = arguments.get("fill_value", 1) if name in ("full", "full_like") else None
    if fill and (read := of_host_read([fill], call)):
        return read
    sizes_its_result = (name in ("where", "one_hot") and count == 1) or (
        name == "repeat_interleave" and _has_counts_in_a_tensor(arguments, call)
    )
    if name in waits.WAITING_OPERATIONS or sizes_its_result:
        return [Wait(call, is_sure=device.is_gpu)]
    if not device.is_gpu or name.startswith(("empty", "new_empty")) or name == "load":
        return []
    return [Launch(call, device, Work.KERNEL if name in facts.HEAVY else Work.LIGHT)]


def _has_counts_in_a_tensor(arguments: Arguments, call: Ref) -> bool:
    is_a_function = bool(calls.library_names(call)) and len(list(arguments)) > 1
    counts = arguments.get("repeats", int(is_a_function))
    return counts is not None and bool(of_kind(counts.values, Tensor)) and arguments.get("output_size") is None


def _of_method(invocation: Invocation, method: Method) -> list[Event]:
    _, arguments, call = invocation
    receiver, name = method.receiver, method.name
    if isinstance(receiver, (Const, Host, Device)):
        return of_host_read(arguments, call) if name == "format" else []
    if isinstance(receiver, (Sequence, Mapping)) and name not in devices.CONVERSIONS:
        return []
    if name == "synchronize":
        return [] if _is_idle_stream(receiver, call) else [Wait(call, is_explicit=True)]
    if name in waits.DOWNLOAD_METHODS:
        device, is_a_tensor = devices.of((receiver,)), isinstance(receiver, Tensor) or name == "cpu"
        return [] if device.is_host else [Wait(call, is_sure=device.is_gpu, is_known=is_a_tensor)]
    if name in devices.CONVERSIONS:
        return _of_conversion(receiver, devices.conversion(name, arguments), call)
    if isinstance(receiver, Object) and receiver.name in known.accelerators and name != "backward":
        return _of_accelerator(receiver, name, arguments, call)
    if isinstance(receiver, Object) and f"{receiver.name}.{name}" in known.launching_methods:
        return [Launch(call, calls.model_device(invocation), Work.MODEL)]
    if name in known.waiting_methods:
        return [Wait(call, is_sure=False, is_known=True)]
    if name in ("backward", "step"):
        return _of_training(invocation, method)
    if name in waits.LOG_METHODS or name == "format":
        return of_host_read(arguments, call)
    if isinstance(receiver, Object) and receiver.name.startswith("torch.distributions."):
        return [Wait(call, is_sure=False)] if name == "sample" else []
    if _is_model_part(method) and may_be_a_detector(call):
        return [Wait(call, is_sure=False)]
    if name == "replay" or (name == "forward" and _uses_torch(call)) or _is_model_part(method):
        is_graph = isinstance(receiver, Object) and receiver.short_name == "CUDAGraph"
        return [Launch(call, GPU if is_graph else calls.model_device(invocation), Work.MODEL, _is_guessed(receiver))]
    if name in waits.HARMLESS_METHODS or name in facts.METADATA_METHODS or name in facts.NETWORK_WEIGHTS:
        return []
    return _of_other_method(invocation, method)


def _of_accelerator(accelerator: Object, method: str, arguments: Arguments, call: Ref) -> list[Event]:
    """The events of an accelerator's method. Its barriers wait only when it has several processes."""
    if hints.WAITING.fits(method) and managers.has_several_processes(accelerator):
        return [Wait(call, is_explicit=True)]
    return [Opaque(call)] if _receives_gpu_data(arguments) and method not in known.preparing_methods else []


def _is_model_part(method: Method) -> bool:
    receiver = method.receiver
    is_model = classes.is_network(receiver) or (isinstance(receiver, Tensor) and not receiver.is_certain)
    return is_model and bool(hints.NETWORK_PART.fits(method.name) or hints.NETWORK.fits(method.name))


def _of_other_method(invocation: Invocation, method: Method) -> list[Event]:
    _, arguments, call = invocation
    receiver, name = method.receiver, method.name
    device = devices.of((receiver,))
    is_operation = name.rstrip("_") in facts.OPERATIONS or name in waits.WAITING_OPERATIONS
    if isinstance(receiver, Tensor) and name == "copy_" and arguments.first:
        return _of_copy(devices.of(arguments.first.values), device, arguments.get("non_blocking", 1), call)
    if isinstance(receiver, Tensor) and name == "new_tensor":
        return [] if device.is_host else [Wait(call, is_sure=device.is_gpu)]
    if name == "eval" and arguments.first:  # a module's takes no arguments
        return _unresolved(invocation)
    if name in facts.NETWORK_SETUP and (classes.is_network(receiver) or name not in facts.CAST_METHODS):
        return []
    if (isinstance(receiver, Tensor) and receiver.is_certain) or (
        is_operation and isinstance(receiver, (Tensor, Unknown))
    ):
        if isinstance(receiver, Unknown) and name in ("add", "update") and _receives_gpu_data(arguments):
            return [Opaque(call)]
        called_on = method_call(call.node)
        if not is_operation and called_on and is_overloaded(call.at(called_on[0])):
            return [Opaque(call)]
        return _of_operation(name, arguments, call, devices.of_operands(arguments, device))
    is_model = classes.is_network(receiver) or isinstance(receiver, Tensor)
    if is_model and not device.is_host and not call.frame.is_inside_forward and not isinstance(receiver, Super):
        return [Opaque(call)]
    return _unresolved(invocation)


def _is_idle_stream(receiver: Value, call: Ref) -> bool:
    """Whether it is a stream of the code's own, which the function never makes current."""
    if not isinstance(receiver, Object) or receiver.name != "torch.cuda.Stream":
        return False
    assert isinstance(call.node, cst.Call) and isinstance(call.node.func, cst.Attribute)
    path, index = path_of(call.node.func.value), call.frame.scope.index
    switches = (each for each in index.calls if last_name(each.func) in ("stream", "set_stream") and each.args)
    is_entered = any(type(node) is cst.WithItem and path_of(node.item) == path for node in index.order)
    is_local = receiver.call is not None and receiver.call.frame.scope.module is call.frame.scope.module
    return is_local and "." not in (path or ".") and not is_entered and not any(switches)


def _of_conversion(receiver: Value, conversion: devices.Conversion, call: Ref) -> list[Event]:
    source = devices.of((receiver,))
    if conversion.device is None:
        if not conversion.is_understood and not source.is_host:
            return [Opaque(call)]
        return [Launch(call, source, Work.LIGHT)] if source.is_gpu and isinstance(receiver, Tensor) else []
    return _of_copy(source, conversion.device, conversion.non_blocking, call)


def _of_copy(source: Device, target: Device, non_blocking: Ref | None, call: Ref) -> list[Event]:
    if (source.is_gpu and target.place is not Place.CPU) or (source.is_host and target.is_host):
        return []
    if non_blocking is not None and non_blocking.constant is not False:
        gpu_side = source if source.is_gpu else target
        return [Launch(call, gpu_side, Work.LIGHT)] if gpu_side.is_gpu else []
    if target.is_borrowed and not target.is_host and source.place is not Place.CPU:
        return []  # `a.to(b.device)` mostly finds `a` there already
    return [Wait(call, is_sure=source.is_gpu or (target.is_gpu and (source.is_host or not target.is_borrowed)))]


def _of_training(invocation: Invocation, method: Method) -> list[Event]:
    _, arguments, call = invocation
    receiver = method.receiver
    assert isinstance(call.node, cst.Call)
    owner = last_name(call.node.func.value) if isinstance(call.node.func, cst.Attribute) else ""
    made_by = receiver.name if isinstance(receiver, Object) else ""
    if method.name == "backward":
        device = devices.of_operands(arguments, devices.of((receiver,)))
        return [Launch(call, device, Work.TRAINING)] if device.is_gpu or _uses_torch(call) else []
    if ("Scaler" in made_by or hints.SCALER.fits(owner)) and arguments.first:
        optimizers = of_kind(arguments.first.values, Object)
        is_fused = any((fused := each.arguments.get("fused")) and fused.constant is True for each in optimizers)
        enabled = receiver.arguments.get("enabled") if isinstance(receiver, Object) else None
        if is_fused or (enabled is not None and enabled.values == (Const(False),)):
            return [Launch(call, devices.of(arguments.first.values), Work.TRAINING)]
        return [Wait(call)]
    if made_by in known.optimizers or (not made_by and hints.OPTIMIZER.fits(owner)):
        is_own_loop = "LBFGS" in made_by or not _uses_torch(call)
        return [Opaque(call)] if is_own_loop else [Launch(call, devices.of((receiver,)), Work.TRAINING)]
    return _unresolved(invocation)
