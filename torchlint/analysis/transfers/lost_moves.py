"""A tensor's `.to()` as a statement. Only a module is moved in place."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import libcst as cst

from torchlint.analysis.execution.dead_code import may_run
from torchlint.analysis.screening import has_bare_move
from torchlint.analysis.semantic.bindings import How
from torchlint.analysis.semantic.scopes import ModuleScope
from torchlint.analysis.semantic.testing import is_test_file
from torchlint.analysis.transfers.links import Link, is_conversion, link_at
from torchlint.analysis.values import calls, conditions, devices, names
from torchlint.analysis.values.frames import Evaluator, Ref
from torchlint.analysis.values.guesses import NETWORK_METHODS
from torchlint.analysis.values.kinds import Object, Place, Symbol, Tensor, without_none
from torchlint.libraries.tensors import METADATA, METADATA_METHODS
from torchlint.source.nodes import last_name, method_call, path_of

_OPERATIONS = (cst.BinaryOperation, cst.UnaryOperation, cst.AugAssign, cst.Subscript, cst.Index)
_PACKING = frozenset({"append", "dict", "len", "print"})
_ONLY_ON_MODULES = NETWORK_METHODS | {"train"}
_NOT_COMPUTING = METADATA | METADATA_METHODS | {"to", "cuda"}


class LostMove(NamedTuple):
    link: Link

    @property
    def is_shown_in_a_notebook(self) -> bool:
        site = self.link.call.site
        return site.source.ends_cell(site.span.end.row)

    @property
    def is_computed_with(self) -> bool:
        """Later in the same body. A tensor that is only stored or packed may be moved by whatever unpacks it."""
        receiver, index = self.link.receiver, self.link.call.frame.scope.index
        path, after = path_of(receiver.node) or "", index.order[self.link.call.node]
        later = (node for node, order in index.order.items() if order > after and type(node) is type(receiver.node))
        return any(path_of(node) == path and _is_an_operand(receiver.at(node)) for node in later)


def _is_an_operand(read: Ref) -> bool:
    parents = read.frame.scope.index.parents
    above = parents.get(read.node)
    if type(above) is cst.Attribute:
        return above.value is read.node and above.attr.value not in _NOT_COMPUTING
    if type(above) is cst.Element:  # as in `torch.cat([a, b])`
        argument = parents.get(parents[above])
        return type(argument) is cst.Arg and any(
            each.startswith("torch.") for each in calls.library_names(read.at(parents[argument]))
        )
    if type(above) is cst.Arg:
        return above.value is read.node and last_name(parents[above]) not in _PACKING
    return isinstance(above, _OPERATIONS)


def find_lost_moves(module: ModuleScope, evaluator: Evaluator) -> Iterator[LostMove]:
    for scope in module.search(has_bare_move) if not is_test_file(module.file) else ():
        for node in scope.index.calls:
            call = Ref(node, evaluator.frame(scope))
            if not is_conversion(node) or type(scope.index.parents.get(node)) is not cst.Expr:
                continue
            with evaluator.question(call):
                receiver = call.at(cst.ensure_type(node.func, cst.Attribute).value)
                link = link_at(call) if path_of(receiver.node) and _is_a_tensor(receiver) else None
                if link and _changes_something(link) and may_run(call):
                    yield LostMove(link)


def _is_a_tensor(ref: Ref) -> bool:
    if _is_tested_to_be_one(ref):
        return True
    if _is_used_as_a_module(ref):
        return False
    values = without_none(ref.values)
    if not values or not all(isinstance(each, Tensor) for each in values):
        return False
    return all(isinstance(each, Tensor) and each.is_certain for each in values) or _is_part_of_a_batch(ref)


def _is_used_as_a_module(ref: Ref) -> bool:
    """In the same block, in a way that would fail on a tensor. That spares following what built the model."""
    index, path = ref.frame.scope.index, path_of(ref.node) or ""
    rebound = [index.order[each.source] for each in index.bindings.get(path, ()) if each.how is not How.MOVED]

    def block_of(node: cst.CSTNode) -> cst.CSTNode | None:
        return next((each for each in ref.frame.scope.ancestors(node) if isinstance(each, cst.BaseSuite)), None)

    def is_the_same(use: cst.CSTNode) -> bool:
        first, last = sorted((index.order[use], index.order[ref.node]))
        return block_of(use) is block_of(ref.node) and not any(first < each < last for each in rebound)

    uses = (_module_in(call, index.parents.get(call)) for call in index.calls)
    return any(each is not None and path_of(each) == path and is_the_same(each) for each in uses)


def _module_in(call: cst.Call, above: cst.CSTNode | None) -> cst.CSTNode | None:
    """What is called, asserted to be a module, or given a method that no tensor has."""
    if path_of(call.func) == "isinstance":
        is_asserted = type(above) is cst.Assert and len(call.args) == 2 and last_name(call.args[1].value) == "Module"
        return call.args[0].value if is_asserted else None
    method = method_call(call)
    return method[0] if method and method[1] in _ONLY_ON_MODULES else call.func


def _is_tested_to_be_one(ref: Ref) -> bool:
    """Under `torch.is_tensor(x)` or `isinstance(x, torch.Tensor)`, with no assignment since."""
    path = path_of(ref.node) or ""
    for test in (each for guard in conditions.guards(ref) for each in _that_hold(guard.test, guard.outcome)):
        given = [test.at(arg.value) for arg in test.node.args] if isinstance(test.node, cst.Call) else []
        if not given or path_of(given[0].node) != path:
            continue
        called = calls.library_names(test)
        is_asked = called == ["torch.is_tensor"] or (
            called == ["builtins.isinstance"] and given[-1].values == (Symbol("torch.Tensor"),)
        )
        if is_asked and names.bindings_at(path, ref.frame, given[0].node) == names.bindings_at(
            path, ref.frame, ref.node
        ):
            return True
    return False


def _that_hold(test: Ref, outcome: bool) -> Iterator[Ref]:
    node = test.node
    if type(node) is cst.UnaryOperation and isinstance(node.operator, cst.Not):
        yield from _that_hold(test.at(node.expression), not outcome)
    elif type(node) is cst.BooleanOperation and isinstance(node.operator, cst.And) is outcome:
        for side in (node.left, node.right):
            yield from _that_hold(test.at(side), outcome)
    elif outcome:
        yield test


def _is_part_of_a_batch(ref: Ref) -> bool:
    """Of `for images, labels in loader`, where the default collate function makes each a tensor."""
    bindings, _ = names.bindings_at(path_of(ref.node) or "", ref.frame, ref.node)
    sources = [each for each in bindings if each.how is not How.MOVED]
    if not sources or not all(each.how is How.ITERATED and each.unpacking for each in sources):
        return False
    loaders = [value for each in sources for value in _drawn_from(ref.at(each.source))]
    return bool(loaders) and all(
        each.name.startswith("torch.") and "Loader" in each.name and not each.arguments.get("collate_fn")
        for each in loaders
    )


def _drawn_from(ref: Ref) -> Iterator[Object]:
    for value in ref.values:
        if isinstance(value, Object):
            first = value.arguments.first
            yield from _drawn_from(first) if value.name == "builtins.enumerate" and first else [value]


def _changes_something(link: Link) -> bool:
    target, source = link.asks.device, devices.of(link.receiver.values)
    if link.asks.dtype is not None or target is None:
        return link.asks.dtype is not None
    return target.is_gpu != source.is_gpu or target.place is source.place is Place.UNKNOWN
