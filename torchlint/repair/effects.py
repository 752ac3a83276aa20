"""Whether a fix may drop an expression, repeat it, or evaluate it at another time."""

from __future__ import annotations

from collections.abc import Iterable

import libcst as cst

from torchlint.analysis.queries import query
from torchlint.analysis.values import calls, classes
from torchlint.analysis.values.frames import Ref
from torchlint.analysis.values.kinds import Instance, of_kind
from torchlint.libraries.library import Names
from torchlint.libraries.tensors import METADATA_METHODS, NETWORK_WEIGHTS
from torchlint.source.nodes import COMPREHENSIONS, children, is_docstring, last_name, method_call, statements

_QUESTIONS = Names("""
    torch.device torch.get_default_dtype torch.*.is_available torch.*.current_device torch.*.device_count
    torch.distributed.get_rank builtins.len builtins.int builtins.str
""")
_ACTIONS = (cst.NamedExpr, cst.Await, cst.Yield, cst.StarredElement, *COMPREHENSIONS)


def are_inert(refs: Iterable[Ref]) -> bool:
    return all(map(is_inert, refs))


def written_arguments(call: Ref) -> list[Ref]:
    """A starred one keeps its star, since unpacking may use up an iterator."""
    return [call.at(each if each.star else each.value) for each in cst.ensure_type(call.node, cst.Call).args]


@query(on_cycle=False)
def is_inert(ref: Ref) -> bool:
    """It changes nothing. An object that the code doesn't show is taken to have plain attributes and items."""
    node = ref.node
    if isinstance(node, _ACTIONS) or (isinstance(node, cst.Arg) and node.star):
        return False
    if isinstance(node, cst.Call):
        if last_name(node.func) == "next" and len(node.args) == 1:  # of an iterator that nothing else holds
            return is_inert_method(ref.at(node.args[0].value), NETWORK_WEIGHTS)
        if not (called := calls.library_names(ref)) or not all(each in _QUESTIONS for each in called):
            return is_inert_method(ref, METADATA_METHODS)
    elif isinstance(node, (cst.Attribute, cst.Subscript)):
        hooks = (node.attr.value, "__getattr__") if isinstance(node, cst.Attribute) else ("__getitem__",)
        if not _only_return(ref.at(node.value), hooks):
            return False
    return are_inert(map(ref.at, children(node)))


def is_inert_method(call: Ref, methods: frozenset[str]) -> bool:
    """A call of one of these methods as torch has them, on an inert receiver and with inert arguments."""
    found = method_call(call.node)
    return found is not None and found[1] in methods and are_inert(map(call.at, children(call.node)))


def _only_return(owner: Ref, hooks: tuple[str, ...]) -> bool:
    """Whether each of these methods or properties that the project gives the object just returns something inert."""
    for instance in of_kind(owner.values, Instance):
        for function in filter(None, (classes.method(instance, each) for each in hooks)):
            frame = owner.evaluator.frame(function.scope)
            body = (each for each in statements(function.scope.body) if not is_docstring(each))
            if not all(isinstance(each, cst.Return) and is_inert(Ref(each, frame)) for each in body):
                return False
    return True
