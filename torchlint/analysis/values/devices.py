"""Where things live, and what `.to()` and its relatives do to them."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace

import libcst as cst

from torchlint.analysis.queries import query
from torchlint.analysis.semantic import hints
from torchlint.analysis.values import conditions, containers
from torchlint.analysis.values.frames import Arguments, Frame, Ref
from torchlint.analysis.values.kinds import (
    CPU,
    CUDA,
    GPU,
    SOME_INDEX,
    SOMEWHERE,
    Const,
    CutOff,
    Device,
    DType,
    Host,
    Place,
    Symbol,
    Tensor,
    Unknown,
    Value,
    Values,
    device_of,
    of_kind,
    strongest,
    without_none,
)
from torchlint.libraries.registry import known
from torchlint.libraries.tensors import DTYPE_ALIASES, DTYPE_BYTES, TYPED_CONSTRUCTORS
from torchlint.source.nodes import last_name

CONVERSIONS = frozenset({"to", "cuda", "cpu", "type", "type_as"})
_DEVICE_TEXT = re.compile(rf"(gpu|{'|'.join(each.name for each in known.backends)})(?::(\d{{1,3}}))?")
_SETS_DEFAULT = re.compile(r"set_default_(device|tensor_type)")


def named_by(ref: Ref, *, must_be_device: bool = True) -> Device | None:
    """The device that an expression names, or None if it names none."""
    found = strongest(device for value in ref.values if (device := _as_device(value, ref)))
    if found is None and of_kind(ref.values, Unknown) and not of_kind(ref.values, CutOff):
        if hints.DEVICE_INDEX.fits(last_name(ref.node)):
            found = Device(Place.GPU, SOME_INDEX)
        elif must_be_device:
            found = Device(Place.LIKELY, SOME_INDEX)
    return found and replace(found, origin=ref)


def _as_device(value: Value, ref: Ref) -> Device | None:
    if isinstance(value, Device):
        return value
    if isinstance(value, Host) and not value.is_array:
        return Device(Place.GPU, SOME_INDEX)
    if not isinstance(value, Const) or value.value is None or isinstance(value.value, bool):
        return None
    named = parsed(str(value.value))
    if value.setting is not None and value.setting.is_flag:
        return Device(Place.GPU, None if value.value == "cuda" else SOME_INDEX, backends=named.backends)
    if isinstance(value.value, int):
        return Device(Place.GPU, value.value) if value.value >= 0 else CPU
    return named


def parsed(text: str) -> Device:
    """Only the known backends queue work. Any other device, such as `meta` or `xla`, is as good as the CPU."""
    match = _DEVICE_TEXT.fullmatch(text)
    if match is None:
        return CPU
    return Device(Place.GPU, int(match[2]) if match[2] else None, backends=frozenset({match[1].replace("gpu", "cuda")}))


def of(values: Values) -> Device:
    """Where a tensor, a module, or the tensors in a container live."""
    found = [device for value in values if (device := device_of(value))]
    found += [tensor.device for tensor in containers.tensors_in(values)]
    best = strongest(found)
    if best is None:
        return CPU if values and all(isinstance(value, (Host, Const)) for value in values) else SOMEWHERE
    is_partial = any(isinstance(value, Unknown) for value in values)
    return replace(best, is_assumed=True) if is_partial and best.place is Place.CPU else best


def of_operands(operands: Iterable[Ref], *others: Device) -> Device:
    """Where an operation runs. Its operands share a device, so one that is known speaks for the rest."""
    found = list(others)
    for operand in operands:
        if any(device.place is Place.GPU for device in found):
            break
        if tensors := containers.tensors_in(operand.values):
            found += (tensor.device for tensor in tensors)
        if any(isinstance(value, Unknown) for value in operand.values):
            found.append(SOMEWHERE)
    best = strongest(found) or SOMEWHERE
    if best.place is Place.UNKNOWN and any(device.place is Place.CPU for device in found):
        return replace(CPU, is_assumed=True)
    return replace(best, is_borrowed=False, is_replicated=False) if best.is_borrowed or best.is_replicated else best


@query(on_cycle=CPU)
def default(call: Ref) -> Device:
    """Where a tensor or module made at `call` goes when it isn't told."""
    frame = call.frame
    for above in frame.scope.ancestors(call.node):
        for item in above.items if type(above) is cst.With else ():
            if last_name(item.item) == "device" and of_kind(frame.values(item.item), Device):
                return named_by(Ref(item.item, frame)) or CPU
    return _module_default(frame) or (default(frame.call) if frame.call else CPU)


def _module_default(frame: Frame) -> Device | None:
    module = frame.scope.module

    def find() -> Device | None:
        if not _SETS_DEFAULT.search(module.file.source.code):
            return None
        refs = (Ref(c, frame.evaluator.frame(s)) for s in module.search(_SETS_DEFAULT) for c in s.index.calls)
        settings = (ref for ref in refs if _SETS_DEFAULT.match(last_name(ref.node)) and conditions.is_live(ref))
        chosen = (
            ref.at(ref.node.args[0].value) for ref in settings if isinstance(ref.node, cst.Call) and ref.node.args
        )
        return strongest(device for ref in chosen if (device := _tensor_type(ref)[0] or named_by(ref)))

    return frame.evaluator.remember(("default device", module), find, on_cycle=None)


def dtype_named_by(ref: Ref | None) -> str | None:
    names = {_dtype_name(value) for value in ref.values} if ref else set()
    return names.pop() if len(names) == 1 else None


def _dtype_name(value: Value) -> str | None:
    if isinstance(value, DType):
        return value.name
    text = getattr(value, "value", None)
    if isinstance(value, Symbol) and value.name.rpartition(".")[0] in known.dtype_modules:
        text = value.name.rpartition(".")[2]
    name = DTYPE_ALIASES.get(text, text) if isinstance(text, str) else None
    return name if name in DTYPE_BYTES else None


def _tensor_type(ref: Ref) -> tuple[Device | None, str | None]:
    """The device and dtype of a type such as `torch.cuda.FloatTensor`."""
    found = []
    for value in ref.values:
        text = value.name if isinstance(value, Symbol) else str(getattr(value, "value", ""))
        if text.startswith("torch.") and (dtype := TYPED_CONSTRUCTORS.get(text.rpartition(".")[2])):
            found.append((GPU if ".cuda." in text else CPU, dtype))
    return max(found, key=lambda pair: pair[0].place, default=(None, None))


@dataclass(frozen=True)
class Conversion:
    """What one call such as `.to(...)` or `.cuda()` asks for."""

    device: Device | None = None
    device_argument: Ref | None = None
    dtype: DType | None = None
    dtype_argument: Ref | None = None
    non_blocking: Ref | None = None
    is_understood: bool = True
    """False if an argument could be a device or a dtype."""

    @property
    def is_blocking(self) -> bool:
        return self.non_blocking is None or self.non_blocking.constant is False


def conversion(method: str, arguments: Arguments) -> Conversion:
    first = arguments.positional[0] if arguments.positional else None
    non_blocking = arguments.get("non_blocking", 1 if method == "cuda" else None)
    if method == "cpu":
        return Conversion(CPU)
    if method == "cuda":
        index = arguments.get("device", 0) or arguments.get("device_id")
        chosen = named_by(index) if index else None
        device = (
            replace(chosen, place=Place.GPU, backends=CUDA.backends)
            if chosen and chosen.place is not Place.CPU
            else CUDA
        )
        return Conversion(device, index, non_blocking=non_blocking)
    if method == "type" and first is not None:
        place, name = _tensor_type(first)
        return Conversion(place, None, DType(name or dtype_named_by(first)), first, non_blocking)
    if first is not None and (method == "type_as" or _is_tensor(first)):
        like = replace(of(first.values), is_borrowed=True)
        return Conversion(like, None, DType(None), None, non_blocking, is_understood=False)
    return _conversion_by_to(arguments, non_blocking)


def _is_tensor(ref: Ref) -> bool:
    return any(tensor.is_certain for tensor in of_kind(ref.values, Tensor))


def _conversion_by_to(arguments: Arguments, non_blocking: Ref | None) -> Conversion:
    device_argument, dtype_argument = arguments.get("device"), arguments.get("dtype")
    is_understood = not arguments.is_open
    for position, ref in enumerate(arguments.positional):
        if isinstance(ref.constant, bool) or position == 2 or (position and dtype_argument):
            is_understood &= non_blocking is None  # or this is `copy`
            non_blocking = non_blocking or ref
        elif of_kind(ref.values, DType) or position == 1:
            dtype_argument = ref
        elif dtype_argument or len(arguments.positional) > 1 or named_by(ref, must_be_device=False):
            device_argument = ref
        elif without_none(ref.values):
            is_understood = False
    device = named_by(device_argument) if device_argument else None
    dtype = DType(dtype_named_by(dtype_argument)) if dtype_argument else None
    return Conversion(device, device_argument, dtype, dtype_argument, non_blocking, is_understood)
