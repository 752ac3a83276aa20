"""How the code around a loader uses it."""

from __future__ import annotations

import libcst as cst

from torchlint.analysis.queries import query
from torchlint.analysis.semantic.scopes import FunctionScope, ModuleScope
from torchlint.analysis.semantic.testing import is_imported_by_the_program
from torchlint.analysis.values import calls, conditions, names
from torchlint.analysis.values.frames import Frame, Ref
from torchlint.analysis.values.kinds import Object, of_kind
from torchlint.libraries.registry import known
from torchlint.source.nodes import last_name, literal, statements, walk, words_in

_PASSES_ON = frozenset({"iter", "enumerate", *known.progress_bars.endings})
_FEW_BATCHES = 50


@query(on_cycle=False)
def is_only_sampled(loader: Ref) -> bool:
    """Whether every use of it takes only a few batches, or shows each batch to a person. Nothing waits for it then."""
    above = list(loader.frame.scope.ancestors(loader.node))
    parent = above[0] if above else None
    if isinstance(parent, cst.Arg) and isinstance(above[1], cst.Call):
        name = last_name(above[1].func)
        if name in _PASSES_ON:
            return is_only_sampled(loader.at(above[1]))
        return name in ("len", "print", "type") or (name == "next" and not _repeats(above))
    if isinstance(parent, cst.Attribute):
        if parent.attr.value == "__iter__" and isinstance(above[1], cst.Call):
            return is_only_sampled(loader.at(above[1]))
        return parent.attr.value not in ("next", "__next__") or not _repeats(above)
    if isinstance(parent, cst.For) and parent.iter is loader.node:
        stops = any(_ends_it_soon(loader.at(each), parent) for each in statements(parent.body))
        return (stops and not _repeats(above[1:])) or _shows_each_batch(loader, parent)
    if isinstance(parent, cst.Return) and (caller := loader.frame.call) and type(caller.node) is cst.Call:
        return last_name(caller.node) == loader.frame.scope.name and is_only_sampled(caller)
    if isinstance(parent, cst.Assign) and isinstance(target := parent.targets[0].target, cst.Name):
        return len(parent.targets) == 1 and _variable_is_only_sampled(loader.at(parent), target.value)
    if isinstance(parent, cst.Assign) and isinstance(target := parent.targets[0].target, cst.Attribute):
        return len(parent.targets) == 1 and _attribute_is_only_sampled(loader.at(target))
    return False


def _ends_it_soon(statement: Ref, loop: cst.For) -> bool:
    """`break`, or `if count == 8: break` in a loop that trains nothing."""
    node = statement.node
    if type(node) is not cst.If:
        return type(node) is cst.Break
    if type(node.test) is not cst.Comparison or not any(type(each) is cst.Break for each in statements(node.body)):
        return False
    compared = node.test.comparisons[0]
    bound = statement.at(compared.comparator).constant
    is_reached = type(compared.operator) in (cst.Equal, cst.GreaterThan, cst.GreaterThanEqual)
    return is_reached and type(bound) is int and 0 < bound <= _FEW_BATCHES and "backward" not in words_in(loop.body)


def _attribute_is_only_sampled(target: Ref) -> bool:
    """Of a class that no library's code looks into."""
    scope, name = target.frame.scope, last_name(target.node)
    owner = scope.owner if isinstance(scope, FunctionScope) else None
    if owner is None or any(last_name(each.value) != "object" for each in owner.node.bases):
        return False
    file = scope.module.file
    others = filter(None, map(file.project.scope, file.project.importers_mentioning(file.path, name)))
    if not file.project.importers(file.path):
        return False  # whoever uses the class is out of sight
    for each in (each for module in (scope.module, *others) for each in module.naming([name])):
        for node in each.index.order:
            is_read = type(node) is cst.Attribute and node.attr.value == name
            is_read = is_read and type(each.index.parents[node]) is not cst.AssignTarget
            if is_read and not is_only_sampled(Ref(node, target.evaluator.frame(each))):
                return False
    return True


def _variable_is_only_sampled(assignment: Ref, name: str) -> bool:
    scope = assignment.frame.scope
    if name in scope.index.globals or scope.is_read_by_a_function_within(name):
        return False
    loads = [
        node
        for node in scope.index.names[name]
        if not isinstance(scope.index.parents[node], cst.AssignTarget)
        and any(each.statement is assignment.node for each in names.bindings_at(name, assignment.frame, node)[0])
    ]
    if isinstance(scope, ModuleScope) and not loads:
        return _is_left_over(name, assignment.frame)
    return all(is_only_sampled(assignment.at(node)) for node in loads)


def _is_left_over(name: str, module: Frame) -> bool:
    """An unused global may be all that a snippet shows, unless the script goes on to run through another loader."""
    file = module.scope.module.file
    loops = (node for node in module.scope.index.order if type(node) is cst.For)
    iterated = (Ref(node, module) for loop in loops for node in walk(loop.iter) if type(node) is cst.Name)
    runs_another = any(each.name in known.any_loader for ref in iterated for each in of_kind(ref.values, Object))
    return runs_another and not any(file.project.importers_naming(file.path, name))


def _shows_each_batch(loader: Ref, loop: cst.For) -> bool:
    """It stops at a window for each batch, only prints them in a notebook, or is a module's self-test."""
    body = statements(loop.body)
    called = [loader.at(each.value) for each in body if type(each) is cst.Expr and type(each.value) is cst.Call]
    only_prints = len(called) == len(body) and all(
        last_name(node.func) == "print" for node in walk(loop.body) if type(node) is cst.Call
    )
    if only_prints and loader.site.source.path.suffix == ".ipynb":
        return True
    if "backward" in words_in(loop.body):
        return False
    if not _is_in_a_self_test(loader):
        return any(map(_waits_for_a_person, called))
    every = (loader.at(each) for each in walk(loop.body) if type(each) is cst.Call)
    return any(map(_waits_for_a_person, every)) or not _does_work(loader.at(loop))


def _does_work(loop: Ref) -> bool:
    """Whether it runs a model or any of the project's code, or adds its batches up."""
    nodes = list(walk(cst.ensure_type(loop.node, cst.For).body))
    invoked = (each for node in nodes if type(node) is cst.Call for each in calls.invocations(loop.at(node)))
    return any(type(each) is cst.AugAssign and literal(each.value) != 1 for each in nodes) or any(
        calls.is_model_call(each) or calls.body_of(each) for each in invoked
    )


def _is_in_a_self_test(ref: Ref) -> bool:
    file = ref.frame.scope.module.file
    is_under_main = any(each.outcome and "__name__" in words_in(each.test.node) for each in conditions.guards(ref))
    return is_under_main and is_imported_by_the_program(file)


def _waits_for_a_person(call: Ref) -> bool:
    given = [literal(each.value) for each in cst.ensure_type(call.node, cst.Call).args]
    if not any(last_name(call.node) in names.endings for names in known.windows.values()):
        return False
    called = calls.library_names(call)
    return any(
        names.has_any(called) and (blocking is None or given in ([], [blocking]))
        for blocking, names in known.windows.items()
    )


def _repeats(above: list[cst.CSTNode]) -> bool:
    return any(isinstance(node, (cst.For, cst.While, cst.ListComp, cst.GeneratorExp)) for node in above)
