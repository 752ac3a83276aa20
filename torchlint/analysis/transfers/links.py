"""One `.to()` or `.cuda()` call, and what it is called on."""

from __future__ import annotations

from dataclasses import dataclass

import libcst as cst

from torchlint.analysis.values import calls, devices, library
from torchlint.analysis.values.devices import Conversion
from torchlint.analysis.values.frames import Ref
from torchlint.libraries.tensors import DTYPE_BYTES, SHAPE_FACTORIES
from torchlint.source.nodes import code_of, keyword_argument, last_name, method_call

_PLAIN_KEYWORDS = frozenset({"device", "dtype", "non_blocking"})


@dataclass(frozen=True)
class Link:
    call: Ref
    asks: Conversion

    @property
    def node(self) -> cst.Call:
        return cst.ensure_type(self.call.node, cst.Call)

    @property
    def receiver(self) -> Ref:
        return self.call.at(cst.ensure_type(self.node.func, cst.Attribute).value)

    @property
    def device_text(self) -> str:
        return code_of(self.asks.device_argument.node) if self.asks.device_argument else '"cuda"'

    @property
    def dtype_text(self) -> str:
        return code_of(self.asks.dtype_argument.node) if self.asks.dtype_argument else ""


def link_at(call: Ref) -> Link | None:
    node = cst.ensure_type(call.node, cst.Call)
    if any(arg.star or (arg.keyword and arg.keyword.value not in _PLAIN_KEYWORDS) for arg in node.args):
        return None
    arguments = calls.arguments_of(call)
    asks = devices.conversion(last_name(node.func), arguments)
    is_plain = asks.is_understood and len(node.args) <= 3 and (asks.device or asks.dtype)
    return Link(call, asks) if is_plain and bool(asks.device) >= bool(asks.device_argument) else None


def factory_name(ref: Ref) -> str | None:
    """`zeros` for `torch.zeros(...)`, if the call could be given a device and a dtype."""
    node = ref.node
    if not isinstance(node, cst.Call) or any(arg.star == "**" for arg in node.args):
        return None
    if any(keyword_argument(node, name) for name in ("generator", "out", "requires_grad", "pin_memory", "device")):
        return None
    names = {name.removeprefix("torch.") for name in calls.library_names(ref)}
    return names.pop() if len(names) == 1 and names <= SHAPE_FACTORIES else None


def is_conversion(node: cst.CSTNode | None) -> bool:
    call = method_call(node) if node else None
    return call is not None and call[1] in ("to", "cuda")


def widens_bytes(source: Ref, dtype: str | None) -> bool:
    """Whether `source` is known to be uint8 on the host, and `dtype` to be wider."""
    values = source.values
    return library.dtype_held(values) == "uint8" and devices.of(values).is_host and DTYPE_BYTES.get(dtype or "", 0) > 1
