"""What an expression that names a device may hold on any machine, and how to ask it whether it means CUDA.

The value analysis answers for a GPU machine run the ordinary way. A fix must also hold on every other one.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from enum import Enum, auto

import libcst as cst

from torchlint.analysis.semantic import hints
from torchlint.analysis.values import calls, conditions
from torchlint.analysis.values.frames import Ref
from torchlint.analysis.values.kinds import Const, Host, Object, Tensor
from torchlint.libraries.registry import known
from torchlint.repair import origins
from torchlint.source.nodes import NOT_LITERAL, last_name, literal, method_call


class Kind(Enum):
    CURRENT_GPU = auto()
    """`cuda`, with no number."""
    FOUND_GPU = auto()
    """The same, chosen because CUDA is available."""
    NUMBERED_GPU = auto()
    OTHER = auto()
    """The CPU, or another accelerator."""
    NUMBER = auto()
    UNKNOWN = auto()


_CURRENT = (Kind.CURRENT_GPU, Kind.FOUND_GPU)


class Holding:
    """Every alternative of an expression, and whether each is a `torch.device` or a string."""

    def __init__(self, ref: Ref) -> None:
        self.ref = ref
        found = set(_alternatives(ref, ()))
        self.backends = {kind for kind, _ in found if isinstance(kind, str)}
        """Those other than CUDA that it may name."""
        self.kinds = {kind if isinstance(kind, Kind) else Kind.OTHER for kind, _ in found}
        self.is_object = all(is_object for _, is_object in found)
        self.is_text = not any(is_object for _, is_object in found) and not self.kinds & {Kind.NUMBER, Kind.UNKNOWN}

    @property
    def is_always_cuda(self) -> bool:
        return self.kinds <= {*_CURRENT, Kind.NUMBERED_GPU, Kind.NUMBER}

    @property
    def is_never_numbered(self) -> bool:
        return self.kinds <= {*_CURRENT, Kind.OTHER}

    @property
    def is_cuda_only_where_there_is_one(self) -> bool:
        return self.kinds <= {Kind.FOUND_GPU, Kind.OTHER}

    @property
    def may_be_number(self) -> bool:
        values = self.ref.values
        is_seen = any(isinstance(each, Host) or type(getattr(each, "value", None)) is int for each in values)
        name = last_name(self.ref.node)
        is_named_so = hints.DEVICE_INDEX.fits(name) and not hints.DEVICE.fits(name)
        is_spelled_out = bool(self.kinds - {Kind.UNKNOWN, Kind.OTHER}) and Kind.NUMBER not in self.kinds
        return not (self.is_object or self.is_text or is_spelled_out) and (is_seen or is_named_so)

    @property
    def is_given_to_cuda(self) -> bool:
        """`.cuda()` takes what `synchronize` does."""
        above = list(self.ref.frame.scope.ancestors(self.ref.node))
        return len(above) > 1 and isinstance(above[1], cst.Call) and last_name(above[1]) == "cuda"

    @property
    def may_be_none(self) -> bool:
        return any(isinstance(each, Const) and each.value is None for each in self.ref.values)

    @property
    def may_be_text(self) -> bool:
        is_seen = any(isinstance(getattr(each, "value", None), str) for each in self.ref.values)
        return is_seen or bool(self.kinds - {Kind.NUMBER, Kind.UNKNOWN})


def _alternatives(ref: Ref, within: tuple[Ref, ...]) -> Iterator[tuple[Kind | str, bool]]:
    node = ref.node
    ref.evaluator.spend(1)
    if ref.known is not None:
        yield Kind.UNKNOWN, False
    elif (kind := _kind_of_literal(node)) is not None:
        yield Kind.FOUND_GPU if kind is Kind.CURRENT_GPU and _follows_a_test_for_cuda(ref) else kind, False
    elif isinstance(node, cst.IfExp):
        yield from (each for side in (node.body, node.orelse) for each in _alternatives(ref.at(side), within))
    elif isinstance(node, cst.Call) and calls.library_names(ref) == ["torch.device"] and node.args:
        kinds = [kind for kind, _ in _alternatives(ref.at(node.args[0].value), within)]
        is_numbered = len(node.args) > 1
        yield from ((Kind.NUMBERED_GPU if is_numbered and each in _CURRENT else each, True) for each in kinds)
    elif isinstance(node, cst.Attribute) and node.attr.value == "device" and _has_a_device(ref.at(node.value)):
        yield Kind.UNKNOWN, True
    else:
        sources, is_closed = origins.of(ref) if ref not in within else ([], False)
        yield from (each for source in sources for each in _alternatives(source, (*within, ref)))
        if not is_closed:
            yield Kind.UNKNOWN, False


def _follows_a_test_for_cuda(ref: Ref) -> bool:
    def demands_it(test: cst.CSTNode) -> bool:
        if isinstance(test, cst.BooleanOperation):
            return isinstance(test.operator, cst.And) and (demands_it(test.left) or demands_it(test.right))
        return isinstance(test, cst.Call) and calls.library_names(ref.at(test)) == ["torch.cuda.is_available"]

    return any(each.outcome and demands_it(each.test.node) for each in conditions.guards(ref))


def _kind_of_literal(node: cst.CSTNode) -> Kind | str | None:
    if isinstance(node, cst.FormattedString):
        start: object = getattr(node.parts[0], "value", None) if node.parts else None
    elif isinstance(node, cst.BinaryOperation):
        start = literal(node.left)
    elif (call := method_call(node)) and call[1] == "format":
        start = literal(call[0])
    else:
        start = literal(node)
        if start is NOT_LITERAL or start is None:
            return None
        if type(start) is int or start == "cuda":
            return Kind.CURRENT_GPU if start == "cuda" else Kind.NUMBER
        if start == "cpu" or any(start == each.name for each in known.backends):
            return Kind.OTHER if start == "cpu" else str(start)
    return Kind.NUMBERED_GPU if isinstance(start, str) and re.match(r"cuda:", start) else None


def _has_a_device(owner: Ref) -> bool:
    """A tensor's or a library's `.device` is a `torch.device`. An options object's is whatever it was given."""
    return bool(owner.values) and all(
        isinstance(each, Tensor) or (isinstance(each, Object) and each.name in known.accelerators)
        for each in owner.values
    )
