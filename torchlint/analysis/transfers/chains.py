"""Successive `.to()` and `.cuda()` calls on one tensor, and the single call that does the same."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from itertools import pairwise

import libcst as cst

from torchlint.analysis.screening import has_chained_conversion, mentions_bytes
from torchlint.analysis.semantic import hints
from torchlint.analysis.semantic.scopes import ModuleScope, Scope, Site
from torchlint.analysis.transfers.links import Link, factory_name, is_conversion, link_at, widens_bytes
from torchlint.analysis.values import conditions, devices, library
from torchlint.analysis.values.classes import is_network
from torchlint.analysis.values.frames import Evaluator, Ref
from torchlint.analysis.values.kinds import SOME_INDEX, Object, Place, Tensor, Unknown, of_kind, without_none
from torchlint.libraries.tensors import DTYPE_BYTES, RANDOM_FACTORIES
from torchlint.source.nodes import code_of, last_name, method_call, path_of, statements, walk, words_in

_MODULE_METHODS = frozenset(
    {"eval", "train", "parameters", "forward", "load_state_dict", "state_dict", "encode", "decode"}
)


class Shape(Enum):
    REPEATED = auto()
    CAST_THEN_UPLOAD = auto()
    UPLOAD_THEN_CAST = auto()
    DOWNLOAD_THEN_CAST = auto()
    FRESH = auto()


@dataclass(frozen=True)
class Chain:
    site: Site
    """The whole chain, or the second statement."""
    shape: Shape
    first: Link
    second: Link

    @property
    def spans_statements(self) -> bool:
        return self.second.receiver.node is not self.first.node

    @property
    def move(self) -> Link:
        return self.first if self.first.asks.device else self.second

    @property
    def cast(self) -> Link:
        return self.first if self.first.asks.dtype else self.second

    @property
    def starts_on_host(self) -> bool:
        return devices.of(self.first.receiver.values).is_host

    @property
    def starts_on_gpu(self) -> bool:
        sources = self.first.receiver.values
        return bool(sources) and all(isinstance(each, Tensor) and each.device.place is Place.GPU for each in sources)

    @property
    def factory(self) -> str | None:
        return factory_name(self.first.receiver)


def find_chains(module: ModuleScope, evaluator: Evaluator) -> Iterator[Chain]:
    for scope in module.search(has_chained_conversion):
        if {"jit", "kernel"} & getattr(scope, "decorator_names", frozenset()):
            continue  # Triton and its relatives have a `.to` of their own
        for site, nodes in _runs(scope):
            with evaluator.question(site):
                links = [link_at(Ref(node, evaluator.frame(scope))) for node in nodes]
                for first, second in pairwise(links):
                    shape = _shape(first, second) if first and second else None
                    if (
                        shape
                        and first
                        and second
                        and _is_tensor(site, first, second)
                        and conditions.is_live(first.call)
                    ):
                        yield Chain(site, shape, first, second)
                        break


def _links_ending_at(node: cst.CSTNode) -> list[cst.CSTNode]:
    found = []
    while is_conversion(node) and (call := method_call(node)):
        found.append(node)
        node = call[0]
    return found[::-1]


def _runs(scope: Scope) -> Iterator[tuple[Site, list[cst.CSTNode]]]:
    parents = scope.index.parents
    for call in scope.index.calls:
        is_outermost = not (type(parents.get(call)) is cst.Attribute and is_conversion(parents.get(parents[call])))
        if is_outermost and len(links := _links_ending_at(call)) > 1:
            yield Site(call, scope), links
    for block in (node for node in scope.index.order if type(node) in (cst.Module, cst.IndentedBlock)):
        for earlier, later in _successive_conversions(statements(block)):
            links = _links_ending_at(later.value)
            if len(links) == 1 and len(earlier.targets) == len(later.targets) == 1 and (call_ := method_call(links[0])):
                paths = {path_of(node) for node in (earlier.targets[0].target, later.targets[0].target, call_[0])}
                if len(paths) == 1 and None not in paths:
                    yield Site(later, scope), [earlier.value, links[0]]


def _successive_conversions(block: Sequence[cst.CSTNode]) -> Iterator[tuple[cst.Assign, cst.Assign]]:
    """Each assigned conversion, and the next statement that uses what it assigns, with only plain ones between."""
    for at, earlier in enumerate(block):
        if type(earlier) is not cst.Assign or not is_conversion(earlier.value):
            continue
        target = earlier.targets[0].target
        read = {last_name(node) for arg in getattr(earlier.value, "args", ()) for node in walk(arg)} - {""}
        for later in block[at + 1 :]:
            is_adjacent = later is block[at + 1]
            if (
                last_name(target) in words_in(later)
                or not isinstance(later, (cst.Expr, cst.Assign))
                or type(target) is not cst.Name
            ):
                if type(later) is cst.Assign and (is_adjacent or _is_the_same_move(earlier.value, later.value)):
                    yield earlier, later
                break
            if any(read.intersection(words_in(each)) for each in getattr(later, "targets", ())):
                break


def _is_the_same_move(first: cst.BaseExpression, second: cst.BaseExpression) -> bool:
    written = [(last_name(each), [code_of(arg.value) for arg in getattr(each, "args", ())]) for each in (first, second)]
    return written[0] == written[1]


def _shape(first: Link, second: Link) -> Shape | None:
    before, after = first.asks, second.asks
    if (not after.device or _same_device(first, second)) and (not after.dtype or _same_dtype(first, second)):
        return Shape.REPEATED
    if (before.device and after.device) or (before.dtype and after.dtype):
        return None
    device, dtype = before.device or after.device, before.dtype or after.dtype
    assert device is not None and dtype is not None
    if device.place is Place.CPU:
        # One blocking call casts on the host, so only a cast that was there already can join it.
        return Shape.DOWNLOAD_THEN_CAST if before.device and before.is_blocking else None
    if (
        before.dtype
        and dtype.name in ("float16", "bfloat16")
        and device.place is not Place.GPU
        and not _names_a_tensor_s_device(second)
    ):
        return None  # it may be a download, before which this is the fast form
    factory = factory_name(first.receiver)
    if factory and not (factory in RANDOM_FACTORIES and "float" not in (dtype.name or "float")):
        return Shape.FRESH
    if before.dtype:
        # Merging would keep the widening on the host, which is a mistake of its own.
        return None if after.is_blocking and _is_widened_on_host(first, dtype.name) else Shape.CAST_THEN_UPLOAD
    source = DTYPE_BYTES.get(library.dtype_held(first.receiver.values) or "")
    widens = source is not None and source < DTYPE_BYTES.get(dtype.name or "", 4)
    return None if widens else Shape.UPLOAD_THEN_CAST


def _names_a_tensor_s_device(move: Link) -> bool:
    given = move.asks.device_argument
    return given is not None and type(given.node) is cst.Attribute and given.node.attr.value == "device"


def _is_widened_on_host(cast: Link, dtype: str | None) -> bool:
    return mentions_bytes(cast.call.site.source.code) and widens_bytes(cast.receiver, dtype)


def _same_device(first: Link, second: Link) -> bool:
    before, after = first.asks.device, second.asks.device
    if before is None or after is None:
        return False
    is_known = before.place is after.place is Place.GPU and before.index == after.index != SOME_INDEX
    return is_known or first.device_text == second.device_text


def _same_dtype(first: Link, second: Link) -> bool:
    before, after = first.asks.dtype, second.asks.dtype
    return before is not None and (first.dtype_text == second.dtype_text or (before == after and bool(before.name)))


def _is_tensor(site: Site, first: Link, second: Link) -> bool:
    values = without_none(first.receiver.values)
    tensors = of_kind(values, Tensor)
    if any(tensor.is_certain for tensor in tensors):
        return True
    returned = [each for each in of_kind(values, Object) if each.short_name.islower() and not each.is_network]
    if any(map(is_network, values)) or not (tensors or returned or of_kind(values, Unknown)):
        return False
    moves_and_casts = (first.asks.device or second.asks.device) and (first.asks.dtype or second.asks.dtype)
    is_moved_again = isinstance(site.node, cst.Assign) and _is_the_same_move(first.node, second.node)
    return bool(tensors or moves_and_casts or is_moved_again) and not _looks_like_module(site, first.receiver.node)


def _looks_like_module(site: Site, receiver: cst.CSTNode) -> bool:
    while is_conversion(receiver) and (call := method_call(receiver)):
        receiver = call[0]
    name = last_name(receiver)
    if isinstance(receiver, cst.Call):
        if name.lstrip("_")[:1].isupper() or name.startswith("from_") or name in _MODULE_METHODS - {"encode", "decode"}:
            return True
        if hints.BUILDS_NETWORK.fits(name):
            return True
    elif hints.NETWORK.fits(name) or hints.MODULE.fits(name):
        return True
    index = site.scope.index
    above = site.node if isinstance(site.node, cst.Assign) else index.parents.get(site.node)
    if isinstance(above, cst.Expr) or (isinstance(above, cst.Attribute) and above.attr.value in _MODULE_METHODS):
        return True  # only a module is converted in place
    target = above.targets[0].target if isinstance(above, cst.Assign) else None
    if target is not None and (hints.NETWORK.fits(last_name(target)) or hints.MODULE.fits(last_name(target))):
        return True
    paths = {path_of(receiver), path_of(target) if target else None} - {None}
    used = ((method_call(call), call) for call in index.calls)
    return any(path_of(c.func) in paths or (m and m[1] in _MODULE_METHODS and path_of(m[0]) in paths) for m, c in used)
