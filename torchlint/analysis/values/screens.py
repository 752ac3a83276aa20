"""What a function's own syntax shows about a value. Evaluating it may read the callers, and theirs, for nothing.

A screen only skips work. Each says no when screens are off, and a test then gets the same findings.
"""

from __future__ import annotations

from collections.abc import Callable

import libcst as cst

from torchlint.analysis.semantic.bindings import How
from torchlint.analysis.semantic.reaching import reaching
from torchlint.analysis.semantic.scopes import Scope
from torchlint.analysis.values import calls, library, methods
from torchlint.analysis.values.frames import Ref
from torchlint.analysis.values.kinds import Method, Symbol
from torchlint.libraries import tensors as facts
from torchlint.libraries.registry import known
from torchlint.source.nodes import COMPREHENSIONS, literal, method_call, path_of

_COLLECTIONS = (cst.List, cst.Tuple, cst.Dict, cst.Set, *COMPREHENSIONS)
_KEEP_THE_PLACE = facts.RESHAPES | frozenset(facts.CAST_METHODS)
_GIVE_SCALARS = facts.REDUCTIONS | facts.METADATA_METHODS | {"item"}


def is_no_gpu_tensor(ref: Ref) -> bool:
    """It was downloaded, or is a collection or an array."""

    def shows_it(source: Ref) -> bool:
        node, call = source.node, method_call(source.node)
        if type(node) is not cst.Call:
            return type(node) in _COLLECTIONS
        if names := _library_names(source):
            return all(each in known.array_functions for each in names)
        if call is None:
            return False
        if call[1] in _KEEP_THE_PLACE:
            return _each_source(source.at(call[0]), shows_it)
        is_sent_back = call[1] == "to" and bool(node.args) and literal(node.args[0].value) == "cpu"
        return is_sent_back or call[1] in ("cpu", "tolist", facts.TO_ARRAY)

    return ref.evaluator.project.use_triggers and _each_source(ref, shows_it)


def is_a_library_s_own(ref: Ref) -> bool:
    """A library made it, and not by handing back what it was given. So its methods aren't the project's."""

    def shows_it(source: Ref) -> bool:
        names = _library_names(source)
        return bool(names) and not any(map(library.may_hand_back, names))

    is_altered = path_of(ref.node) in ref.frame.scope.index.altered
    return ref.evaluator.project.use_triggers and not is_altered and _each_source(ref, shows_it)


def gives_a_library_s_own(call: Ref) -> bool:
    """As `open(path)` and `accelerator.autocast()` do, whatever they are given."""
    if type(call.node) is not cst.Call or not call.evaluator.project.use_triggers:
        return False
    return all(
        (isinstance(callee, Symbol) and not library.may_hand_back(callee.name))
        or (isinstance(callee, Method) and not methods.may_hand_back(callee))
        for callee, _, _ in calls.invocations(call)
    )


def is_a_scalar(call: Ref) -> bool:
    """As `loss.item()` and `scores.max()` are, where the project has no method of that name."""
    project, (_, name) = call.evaluator.project, method_call(call.node) or (None, "")
    if not project.use_triggers or name not in _GIVE_SCALARS or cst.ensure_type(call.node, cst.Call).args:
        return False
    return f"def {name}" not in call.site.source.code and not project.defining(name, 1)


def is_a_global(ref: Ref) -> bool:
    """A name that is only imported or defined, or an attribute of one. No caller can make it mean something else."""
    root, is_bound = _root_of(ref.node), False
    scope: Scope | None = ref.frame.scope
    while scope is not None:
        bindings = scope.index.bindings.get(root, ())
        is_a_variable = root in getattr(scope, "parameters", ()) or root in scope.index.comprehension_targets
        if is_a_variable or any(each.how not in (How.IMPORTED, How.DEFINED) for each in bindings):
            return False
        is_bound, scope = is_bound or bool(bindings), scope.parent
    return is_bound


def _library_names(call: Ref) -> list[str]:
    """Only of a callee that starts with a name from outside the project, which takes no work to resolve."""
    if type(call.node) is not cst.Call:
        return []
    root, file = _root_of(call.node.func), call.frame.scope.module.file
    imports = [each for each in file.outline.imports if each.alias == root]
    is_outside = bool(imports) and not any(file.project.resolve(file.path, each.module) for each in imports)
    return calls.library_names(call) if is_outside and is_a_global(call.at(call.node.func)) else []


def _root_of(node: cst.CSTNode) -> str:
    while type(node) is cst.Attribute:
        node = node.value
    return node.value if type(node) is cst.Name else ""


def _each_source(ref: Ref, holds: Callable[[Ref], bool]) -> bool:
    """Of an expression, or of all that a variable is assigned above, whichever way the branches go."""
    if type(ref.node) is not cst.Name:
        return holds(ref)
    index = ref.frame.scope.index
    found, is_bound = reaching(index, ref.node.value, ref.node, lambda _: None)
    is_plain = all(each.how is How.ASSIGNED and not each.unpacking for each in found)
    is_above = all(index.order[each.source] < index.order[ref.node] for each in found)
    is_outside = {each.statement for each in found}.isdisjoint(ref.frame.scope.ancestors(ref.node))
    if not (is_bound and is_plain and is_above and is_outside):  # a loop could lead back here
        return False
    return all(_each_source(ref.at(each.source), holds) for each in found)
