"""How large a tensor is shown to be, by literals, defaults and settings. Nothing is guessed from names."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import NamedTuple

import libcst as cst

from torchlint.analysis.queries import query
from torchlint.analysis.values import calls, names, parameters
from torchlint.analysis.values.frames import Ref
from torchlint.analysis.values.kinds import Const, Sequence, of_kind
from torchlint.libraries.registry import known
from torchlint.libraries.tensors import CAST_METHODS, DATA_FACTORIES, SHAPE_FACTORIES, TYPED_CONSTRUCTORS
from torchlint.source.nodes import keyword_argument, last_name, literal, method_call, path_of, sole_index

_LARGE = 250_000
_LARGE_PART = 10_000
"""For the known sizes, where others are unknown."""
_DIMENSIONS_OF_PICTURES = 4
_SHORTEST_SIDE = 16
_SHARE_OF_A_THUMBNAIL = 1 / 16
_HIGHEST_POWER = 32
_LENGTH_ARGUMENTS = {
    "randperm": ("n", 0),
    "hann_window": ("window_length", 0),
    "linspace": ("steps", 2),
    "logspace": ("steps", 2),
}


class Length(NamedTuple):
    shown: float = 1
    is_known: bool = False
    """If not, it is `shown` times some number."""
    is_one_dimension: bool = True
    """If not, it stands for any number of them, as `*x.shape[:-3]` does."""
    share: float = 1
    """What part of that unknown number is left, as an eighth is in `height // 8`."""

    @property
    def may_be_long(self) -> bool:
        return self.is_one_dimension and (not self.is_known or self.shown >= _SHORTEST_SIDE)


_ANY_SHAPE = (Length(is_one_dimension=False),)


class Size(NamedTuple):
    lengths: tuple[Length, ...]
    """They multiply to the number of elements."""
    rank: int
    """The least number of dimensions, without those that a view adds, or of length one after the first."""

    @classmethod
    def of(cls, shape: Iterable[Length]) -> Size:
        lengths = tuple(shape)
        ones = lengths[1:].count(Length(1, is_known=True))
        return cls(lengths, sum(each.is_one_dimension for each in lengths) - ones)

    @property
    def shown(self) -> float:
        return math.prod(each.shown for each in self.lengths)

    @property
    def is_large(self) -> bool:
        return self.is_large_by_numbers or self._is_like_pictures

    @property
    def is_large_by_numbers(self) -> bool:
        return self.shown >= (_LARGE if all(each.is_known for each in self.lengths) else _LARGE_PART)

    @property
    def _is_like_pictures(self) -> bool:
        if self.rank < _DIMENSIONS_OF_PICTURES or not self.shown or all(each.is_known for each in self.lengths):
            return False
        # Four dimensions don't make `(n, 1, 1, 1)` or `(n, k, 3, 3)` large.
        long = [each.may_be_long for each in self.lengths]
        share = math.prod(each.share for each in self.lengths)
        is_shrunk = share <= _SHARE_OF_A_THUMBNAIL and share * self.shown < 1
        return (sum(long) > 2 or all(long[-2:])) and not is_shrunk


def made_by(name: str, factory: Ref) -> tuple[Length, ...]:
    """The shape that `torch.<name>(...)` makes."""
    call = cst.ensure_type(factory.node, cst.Call)
    positional = [arg for arg in call.args if arg.keyword is None]

    def given(keyword: str, position: int, default: Length) -> Length:
        arg = keyword_argument(call, keyword) or next(iter(positional[position:]), None)
        return default if arg is None else Length() if arg.star else length_of(factory.at(arg.value))

    if name in _LENGTH_ARGUMENTS:
        return (given(*_LENGTH_ARGUMENTS[name], Length()),)
    if name == "arange":
        return (range_length(factory),)
    if name == "eye":
        rows = given("n", 0, Length())
        return rows, given("m", 1, rows)
    if size := keyword_argument(call, "size"):
        return shape_of(factory.at(size.value))
    if name in ("full", "randint") and positional:
        return shape_of(factory.at(positional[0 if name == "full" else -1].value))
    return shape_given_to(factory)


def range_length(call: Ref) -> Length:
    """Of `range(...)` or `arange(...)`."""
    node = cst.ensure_type(call.node, cst.Call)
    positional = [arg for arg in node.args if arg.keyword is None]
    order = ("end",) if len(positional) == 1 and not keyword_argument(node, "end") else ("start", "end", "step")
    given = dict(zip(order, positional, strict=False)) | {arg.keyword.value: arg for arg in node.args if arg.keyword}
    if "end" not in given or any(arg.star for arg in node.args):
        return Length()
    start, step = (call.at(given[name].value).constant if name in given else usual for name, usual in _RANGE_DEFAULTS)
    end = length_of(call.at(given["end"].value))
    if not isinstance(start, (int, float)) or not isinstance(step, (int, float)) or step <= 0:
        return Length()
    shown = (end.shown - start) / step
    return Length(max(math.ceil(shown), 0), is_known=True) if end.is_known else Length(max(shown, 1), share=end.share)


_RANGE_DEFAULTS = (("start", 0), ("step", 1))


def shape_given_to(call: Ref) -> tuple[Length, ...]:
    """By a call that takes either one shape or its lengths, as `zeros` and `repeat` do."""
    given = [arg for arg in cst.ensure_type(call.node, cst.Call).args if arg.keyword is None]
    if len(given) == 1:
        return shape_of(call.at(given[0].value))
    return _joined((call.at(arg.value), bool(arg.star)) for arg in given)


def _joined(parts: Iterable[tuple[Ref, bool]]) -> tuple[Length, ...]:
    return tuple(each for ref, is_starred in parts for each in (shape_of(ref) if is_starred else [length_of(ref)]))


@query(on_cycle=_ANY_SHAPE)
def shape_of(ref: Ref) -> tuple[Length, ...]:
    """The lengths in an expression that is used as a shape. A number is a shape of one dimension."""
    node = ref.node
    if isinstance(node, (cst.Tuple, cst.List)):
        return _joined((ref.at(each.value), type(each) is cst.StarredElement) for each in node.elements)
    if type(node) is cst.Call and last_name(node) in ("tuple", "list", "Size") and len(node.args) == 1:
        return shape_of(ref.at(node.args[0].value))
    if type(node) is cst.BinaryOperation and type(node.operator) is cst.Add and _joins_shapes(node):
        return shape_of(ref.at(node.left)) + shape_of(ref.at(node.right))
    if type(node) is cst.Subscript and type(part := node.slice[0].slice) is cst.Slice:
        return _sliced(shape_of(ref.at(node.value)), part)
    if (tensor := measured_tensor(node)) is not None:
        return _unpacked_shape(ref.at(tensor))
    if len(written := names.definitions(ref)) == 1:
        return shape_of(written[0])
    if listed := [each.items for each in of_kind(ref.values, Sequence) if each.is_exact]:
        return max((tuple(map(length_of, items)) for items in listed), key=lambda each: Size.of(each).shown)
    length = length_of(ref)
    return (length._replace(is_one_dimension=length.is_known),)


def _sliced(shape: tuple[Length, ...], part: cst.Slice) -> tuple[Length, ...]:
    lower, upper = (None if each is None else signed_literal(each) for each in (part.lower, part.upper))
    if part.step or not isinstance(lower, (int, type(None))) or not isinstance(upper, (int, type(None))):
        return _ANY_SHAPE
    if all(each.is_one_dimension for each in shape):
        return shape[lower:upper]
    is_from_one_end = (lower or 0) < 0 if (upper or -1) < 0 else (lower or 0) >= 0
    return (Length(),) * min((upper or 0) - (lower or 0), _HIGHEST_POWER) if is_from_one_end else _ANY_SHAPE


def _unpacked_shape(tensor: Ref) -> tuple[Length, ...]:
    """`n, c, h, w = x.shape` shows how many dimensions `x` has."""
    path, frame = path_of(tensor.node), tensor.frame
    for statement in frame.scope.index.order if path else ():
        if type(statement) is not cst.Assign or not isinstance(target := statement.targets[0].target, cst.Tuple):
            continue
        other = measured_tensor(statement.value)
        if other is None or path_of(other) != path or any(type(each) is cst.StarredElement for each in target.elements):
            continue
        if names.bindings_at(path or "", frame, other) == names.bindings_at(path or "", frame, tensor.node):
            return (Length(),) * len(target.elements)
    return _ANY_SHAPE


@query(on_cycle=Length())
def length_of(ref: Ref) -> Length:
    """The greatest, where callers or settings differ."""
    node, values = ref.node, ref.values
    if literal(node) == 0:
        return Length(0, is_known=True)
    # A default of 0 or -1 stands for a size that is set later.
    constants = (each.value for each in of_kind(values, Const))
    numbers = [float(each) for each in constants if isinstance(each, (int, float)) and 0 < each < 2**63]
    if numbers:
        return Length(max(numbers), is_known=len(numbers) == len(values))
    if type(node) is cst.BinaryOperation:
        return _computed(length_of(ref.at(node.left)), node.operator, length_of(ref.at(node.right)))
    if type(node) is cst.Call and last_name(node.func) in ("int", "round", "ceil", "floor") and node.args:
        return length_of(ref.at(node.args[0].value))
    if counted := _counted(ref):
        return rounds_of(counted)
    written = names.definitions(ref) or _passed_as(ref)
    return length_of(written[0]) if len(written) == 1 and _is_only_assigned(ref) else Length()


def _passed_as(ref: Ref) -> list[Ref]:
    passed = parameters.argument(ref.node.value, ref.frame) if type(ref.node) is cst.Name else None
    return [passed] if passed else []


def _counted(ref: Ref) -> Ref | None:
    """`x` in `len(x)`, `x.size(0)` or `x.shape[0]`."""
    node, tensor = ref.node, None
    if type(node) is cst.Subscript and (index := sole_index(node)) and literal(index) == 0:
        tensor = measured_tensor(node.value)
    elif type(node) is cst.Call and len(node.args) == 1:
        given, method = node.args[0].value, method_call(node)
        is_first = method is not None and method[1] == "size" and literal(given) == 0
        tensor = method[0] if method and is_first else given if path_of(node.func) == "len" else None
    return ref.at(tensor) if tensor else None


@query(on_cycle=Length())
def rounds_of(ref: Ref) -> Length:
    """How many items a loop over a range, a list or a tensor gets."""
    node = ref.node
    if isinstance(node, (cst.Tuple, cst.List)):
        is_open = any(type(each) is cst.StarredElement for each in node.elements)
        return Length() if is_open else Length(len(node.elements), is_known=True)
    if type(node) is cst.ListComp and not node.for_in.ifs and not node.for_in.inner_for_in:
        return rounds_of(ref.at(node.for_in.iter))
    if type(node) is cst.Subscript and type(part := node.slice[0].slice) is cst.Slice and not part.step:
        if part.upper is None:
            return Length() if part.lower else rounds_of(ref.at(node.value))
        return Length() if part.lower else length_of(ref.at(part.upper))
    if type(node) is cst.Call:
        return _rounds_of_result(ref, node)
    if type(node) is not cst.Name or node.value in ref.frame.scope.index.growth or not _is_only_assigned(ref):
        return Length()
    return next(map(rounds_of, names.definitions(ref)), Length())


def _rounds_of_result(call: Ref, node: cst.Call) -> Length:
    name, method = last_name(node), method_call(node)
    if name in known.ranges.endings:
        return range_length(call)
    if name in SHAPE_FACTORIES:
        first = next(iter(made_by(name, call)), Length())
        return first if first.is_one_dimension and f"torch.{name}" in calls.library_names(call) else Length()
    if name in _KEEP_THE_COUNT and node.args:
        return rounds_of(call.at(node.args[0].value))
    return rounds_of(call.at(method[0])) if method and name in _METHODS_THAT_KEEP_IT else Length()


_KEEP_THE_COUNT = frozenset({"enumerate", "stack", *DATA_FACTORIES, *TYPED_CONSTRUCTORS})
_METHODS_THAT_KEEP_IT = frozenset({"to", "cuda", "detach", "clone", *CAST_METHODS})


def _is_only_assigned(name: Ref) -> bool:
    """A counter's first value says nothing of its later ones."""
    return len(names.bindings_at(last_name(name.node), name.frame, name.node)[0]) <= 1


def _computed(left: Length, operator: cst.BaseBinaryOp, right: Length) -> Length:
    is_known = left.is_known and right.is_known
    if type(operator) is cst.Multiply:
        return Length(min(left.shown * right.shown, 2.0**63), is_known, share=left.share * right.share)
    if type(operator) is cst.Add:
        return Length(left.shown + right.shown, True) if is_known else Length(max(left.shown, right.shown))
    if type(operator) is cst.Subtract and is_known:
        return Length(max(left.shown - right.shown, 0), True)
    if type(operator) is cst.Power and right.is_known:
        return Length(math.pow(min(left.shown, _LARGE), min(right.shown, _HIGHEST_POWER)), is_known)
    if type(operator) in (cst.Divide, cst.FloorDivide) and right.is_known and right.shown:
        quotient = left.shown / right.shown
        return Length(max(quotient, 1), is_known, share=1 if is_known else left.share * min(quotient, 1))
    return Length()


def signed_literal(node: cst.CSTNode) -> object:
    is_negative = type(node) is cst.UnaryOperation and isinstance(node.operator, cst.Minus)
    value = literal(cst.ensure_type(node, cst.UnaryOperation).expression if is_negative else node)
    return -value if is_negative and isinstance(value, int) else value


def measured_tensor(node: cst.CSTNode) -> cst.BaseExpression | None:
    """`x` in `x.shape` or `x.size()`."""
    if type(node) is cst.Attribute:
        return node.value if node.attr.value == "shape" else None
    call = method_call(node)
    return call[0] if call and call[1] == "size" and not cst.ensure_type(node, cst.Call).args else None


def _joins_shapes(node: cst.BinaryOperation) -> bool:
    return any(
        isinstance(each, (cst.Tuple, cst.List))
        or measured_tensor(each) is not None
        or (type(each) is cst.Subscript and type(each.slice[0].slice) is cst.Slice)
        for each in (node.left, node.right)
    )
