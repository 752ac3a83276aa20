"""How many elements a factory's tensor is likely to have. What the code doesn't show is guessed from its role."""

from __future__ import annotations

import math

import libcst as cst

from torchlint.analysis.queries import query
from torchlint.analysis.semantic import hints
from torchlint.analysis.semantic.scopes import FunctionScope
from torchlint.analysis.transfers.links import factory_name
from torchlint.analysis.values import names
from torchlint.analysis.values.frames import Ref
from torchlint.analysis.values.kinds import Const, Sequence, of_kind
from torchlint.libraries.registry import known
from torchlint.libraries.tensors import RANDOM_FACTORIES
from torchlint.source.nodes import keyword_argument, last_name, literal, method_call, sole_index, walk

LARGE = 65_536
_COST_OF_A_RANDOM_ELEMENT = 8
"""Drawing a number takes the CPU several times as long as filling and copying one."""

_FEW, _BATCH, _ANY_LENGTH, _POPULATION, _ANY_SHAPE = 4, 32, 64, 10_000, 16_384
"""The guesses are low, since a wrong finding costs more than a missed one."""

_HIGHEST_POWER = 32
_LENGTH_ARGUMENTS = {
    "randperm": ("n", 0),
    "hann_window": ("window_length", 0),
    "linspace": ("steps", 2),
    "logspace": ("steps", 2),
}


def is_large(factory: Ref, moved: Ref) -> bool:
    """`moved` is the factory's tensor as it is uploaded, which may repeat it."""
    name = factory_name(factory) or ""
    weight = _COST_OF_A_RANDOM_ELEMENT if name in RANDOM_FACTORIES else 1
    return _elements(name, factory) * max(weight, _copies(moved)) >= LARGE


def _elements(name: str, factory: Ref) -> float:
    call = cst.ensure_type(factory.node, cst.Call)
    positional = [arg for arg in call.args if arg.keyword is None]

    def length(keyword: str, position: int, default: float) -> float:
        arg = keyword_argument(call, keyword) or next(iter(positional[position:]), None)
        return _length(factory.at(arg.value)) if arg else default

    if name in _LENGTH_ARGUMENTS:
        return length(*_LENGTH_ARGUMENTS[name], _ANY_LENGTH)
    if name == "arange":
        has_start = len(positional) > 1
        start = min(_numbers(factory.at(positional[0].value)), default=0) if has_start else 0
        return (length("end", int(has_start), _ANY_LENGTH) - start) / length("step", 2, 1)
    if name == "eye":
        rows = length("n", 0, _ANY_LENGTH)
        return rows * length("m", 1, rows)
    size = keyword_argument(call, "size")
    shape = (
        [size] if size else positional[:1] if name == "full" else positional[-1:] if name == "randint" else positional
    )
    return math.prod(_volume(factory.at(arg.value), is_shape=bool(arg.star) or arg is size) for arg in shape)


def _copies(moved: Ref) -> float:
    """Only counts that the code shows: grids are repeated over so many small dimensions that guesses would run away."""
    counts: list[float] = []
    node = moved.node
    while call := method_call(node):
        if call[1] == "repeat":
            counts += (max(_numbers(moved.at(arg.value)), default=1) for arg in cst.ensure_type(node, cst.Call).args)
        node = call[0]
    return math.prod(counts)


@query(on_cycle=1)
def _volume(ref: Ref, *, is_shape: bool) -> float:
    """The product of a shape, or the length of one dimension: factories take either."""
    node = ref.node
    if ref.known is not None:
        return _ANY_SHAPE if is_shape else _length(ref)
    if literal(node) == 0:
        return 0
    if isinstance(node, (cst.Tuple, cst.List)):
        parts = ((ref.at(each.value), type(each) is cst.StarredElement) for each in node.elements)
        return math.prod(_volume(part, is_shape=is_starred) for part, is_starred in parts)
    if type(node) is cst.Call and last_name(node) in ("tuple", "list", "Size") and len(node.args) == 1:
        return _volume(ref.at(node.args[0].value), is_shape=True)
    if type(node) is cst.BinaryOperation and type(node.operator) is cst.Add and _joins_shapes(node):
        return math.prod(_volume(ref.at(side), is_shape=True) for side in (node.left, node.right))
    if _is_sliced(node):
        return _ANY_LENGTH**2
    if _is_a_shape(node):
        return _ANY_SHAPE
    if written := names.definitions(ref):
        return max(_volume(each, is_shape=is_shape) for each in written)
    if given := [each.items for each in of_kind(ref.values, Sequence) if each.is_exact]:
        return max(math.prod(_length(item) for item in items) for items in given)
    is_named_so = type(node) in (cst.Name, cst.Attribute) and any(map(hints.SHAPE.fits, _lasting_words(ref)[:1]))
    return _ANY_SHAPE if is_shape or is_named_so else _length(ref)


@query(on_cycle=1)
def _length(ref: Ref) -> float:
    node, values = ref.node, ref.values
    numbers = _numbers(ref.holding(values))
    if numbers and len(numbers) == len(values):
        return max(numbers)
    if ref.known is not None:
        return max([*numbers, _ANY_LENGTH])
    if type(node) is cst.BinaryOperation:
        sides = [ref.at(node.left), ref.at(node.right)]
        computed = _computed(sides[0], node.operator, sides[1])
        # Guesses that are multiplied together run away.
        return computed if any(map(_numbers, sides)) else min(computed, max(_ANY_SHAPE, *map(_length, sides)))
    if type(node) is cst.Call and last_name(node.func) in ("int", "round", "ceil", "floor") and node.args:
        return _length(ref.at(node.args[0].value))
    if written := names.definitions(ref):
        return max(_length(each) for each in written)
    return max([*numbers, _guessed(ref)])


def _computed(left: Ref, operator: cst.BaseBinaryOp, right: Ref) -> float:
    first = _length(left)
    if type(operator) is cst.Multiply:
        return first * _length(right)
    if type(operator) is cst.Add:
        return first + _length(right)
    if type(operator) is cst.Power:
        return math.pow(min(first, LARGE), min(max(_numbers(right), default=2), _HIGHEST_POWER))
    if type(operator) in (cst.Divide, cst.FloorDivide):
        return first / min(_numbers(right), default=1)
    return first


def _guessed(ref: Ref) -> float:
    words = _lasting_words(ref)
    is_graph_code = not known.graph_packages.isdisjoint(ref.frame.scope.module.file.used_packages)
    if any(map(hints.POPULATION.fits, words)) or (is_graph_code and _counts_rows(ref.node)):
        return _POPULATION
    if _counts_rows(ref.node):
        return _BATCH
    return _FEW if any(map(hints.HANDFUL.fits, words[:1])) else _ANY_LENGTH


def _numbers(ref: Ref) -> list[float]:
    """A default of 0 or -1 stands for a size that is set later."""
    constants = (each.value for each in of_kind(ref.values, Const))
    return [float(each) for each in constants if isinstance(each, (int, float)) and 0 < each < 2**63]


def _lasting_words(ref: Ref) -> list[str]:
    """Keys, attributes and parameters, the outermost first. What a variable is called must not change a finding."""
    scope = ref.frame.scope
    parameters = scope.parameters if isinstance(scope, FunctionScope) else {}
    nodes = list(walk(ref.node))
    keys = [each.raw_value for each in nodes if type(each) is cst.SimpleString]
    named = (
        each for each in nodes if type(each) is cst.Attribute or (type(each) is cst.Name and each.value in parameters)
    )
    return [*keys, *map(last_name, named)]


def _counts_rows(node: cst.CSTNode) -> bool:
    """`x.size(0)` or `x.shape[0]`, which is the batch, or in a graph network all the nodes or edges."""
    if type(node) is cst.Call:
        return last_name(node) == "size" and [literal(arg.value) for arg in node.args] == [0]
    index = sole_index(node) if type(node) is cst.Subscript and _is_a_shape(node.value) else None
    return index is not None and literal(index) == 0


def _is_a_shape(node: cst.CSTNode) -> bool:
    if type(node) is cst.Call:
        return last_name(node) == "size" and not node.args
    return type(node) is cst.Attribute and node.attr.value == "shape"


def _is_sliced(node: cst.CSTNode) -> bool:
    return type(node) is cst.Subscript and type(node.slice[0].slice) is cst.Slice


def _joins_shapes(node: cst.BinaryOperation) -> bool:
    sides = (node.left, node.right)
    return any(isinstance(each, (cst.Tuple, cst.List)) or _is_a_shape(each) or _is_sliced(each) for each in sides)
