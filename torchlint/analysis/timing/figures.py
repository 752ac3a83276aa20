"""Whether the difference of two clock readings is reported or kept, rather than dropped or used as a time-out."""

from __future__ import annotations

import libcst as cst

from torchlint.analysis.semantic import hints
from torchlint.analysis.semantic.scopes import FunctionScope
from torchlint.analysis.values import conditions
from torchlint.analysis.values.frames import Ref
from torchlint.source.nodes import last_name, method_call, path_of, walk

_CARRIES_VALUE = (cst.BinaryOperation, cst.UnaryOperation, cst.Attribute, cst.NamedExpr, cst.IfExp)
_NUMERIC_CALLS = frozenset({"round", "int", "float", "abs", "max", "min", "total_seconds", "timedelta"})


def uses(figure: Ref, seen: set[Ref] | None = None) -> list[Ref]:
    """The places where a figure is printed, stored or handed on."""
    seen = set() if seen is None else seen
    if figure in seen or not conditions.is_live(figure):
        return []
    seen.add(figure)
    if isinstance(figure.node, cst.AugAssign):
        return _stored(figure, figure.node.target, seen)
    child = figure.node
    for parent in figure.frame.scope.ancestors(figure.node):
        if isinstance(parent, (cst.Comparison, cst.BooleanOperation, cst.If, cst.While)):
            return []
        if isinstance(parent, cst.Expr):
            site = figure.site  # a notebook shows the value of a cell's last expression
            is_in_notebook = site.source.path.suffix == ".ipynb" and not site.scope.is_quoted
            return [figure] if is_in_notebook and site.source.ends_cell(site.span.end.row) else []
        if isinstance(parent, cst.Assign):
            return [use for each in parent.targets for use in _stored(figure, each.target, seen)]
        if isinstance(parent, (cst.AugAssign, cst.AnnAssign)):
            return _stored(figure, parent.target, seen)
        if isinstance(parent, cst.Return) and figure.frame.call is not None:
            return uses(figure.frame.call, seen) if isinstance(figure.frame.call.node, cst.Call) else [figure]
        if isinstance(parent, cst.Arg) and parent.keyword and hints.TIME_LIMIT.fits(parent.keyword.value):
            return []
        if isinstance(parent, cst.Call) and last_name(parent.func) not in _NUMERIC_CALLS:
            is_pacing = child is not parent.func and hints.TIME_LIMIT.fits(
                figure.frame.scope.module.imported_name(parent.func)
            )
            return [] if is_pacing or _is_only_added_to(figure.at(parent)) else [figure]
        if not isinstance(parent, (*_CARRIES_VALUE, cst.Arg, cst.Call)):
            break
        child = parent
    return [figure]


def is_a_rate(figure: Ref) -> bool:
    """Whether the figure divides, or is divided by, something other than a unit."""
    carriers: set[Ref] = set()
    uses(figure, carriers)
    above = (node for each in carriers for node in each.frame.scope.ancestors(each.node))
    divisions = (each for each in above if type(each) is cst.BinaryOperation and type(each.operator) is cst.Divide)
    return any(not isinstance(each.right, cst.BaseNumber) for each in divisions)


def _is_only_added_to(call: Ref) -> bool:
    """`times.append(...)`, where `times` is a function's own list that nothing reads."""
    receiver, method = method_call(call.node) or (call.node, "")
    scope, name = call.frame.scope, path_of(receiver) or ""
    if method != "append" or not scope.has_local(name) or scope.is_read_by_a_function_within(name):
        return False
    bindings, growth = scope.index.bindings.get(name, []), scope.index.growth.get(name, [])
    is_own = bindings and all(type(each.source) is cst.List for each in bindings)
    return bool(is_own) and len(scope.index.names[name]) == len(bindings) + len(growth)


def _stored(figure: Ref, target: cst.CSTNode, seen: set[Ref]) -> list[Ref]:
    scope = figure.frame.scope
    if not isinstance(target, cst.Name) or target.value in scope.index.globals | scope.index.nonlocals:
        return [figure]
    name = target.value
    if scope.is_read_by_a_function_within(name) or any(last_name(each.func) == "locals" for each in scope.index.calls):
        return [figure]
    assigned = {
        node
        for binding in scope.index.bindings[name]
        for each in getattr(binding.statement, "targets", None) or [getattr(binding.statement, "target", target)]
        for node in walk(each)
    }
    loads = [node for node in scope.index.names[name] if node not in assigned]
    if not loads and not isinstance(scope, FunctionScope):
        return [figure] if scope.module.file.is_fragment else []
    return [use for node in loads for use in uses(figure.at(node), seen)]
