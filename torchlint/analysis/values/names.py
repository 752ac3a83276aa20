"""What a name is bound to: locals, parameters, enclosing scopes, globals and imports."""

from __future__ import annotations

import builtins
import re
from dataclasses import replace

import libcst as cst

from torchlint.analysis.semantic.bindings import Binding, How, unpacked_targets
from torchlint.analysis.semantic.reaching import reaching
from torchlint.analysis.semantic.scopes import ClassScope, FunctionScope, ModuleScope
from torchlint.analysis.values import calls, conditions, containers, guesses, imports, parameters
from torchlint.analysis.values.frames import Frame, Ref
from torchlint.analysis.values.kinds import (
    UNKNOWN,
    Class,
    Const,
    Function,
    Mutable,
    Symbol,
    Tensor,
    Values,
    View,
    of_kind,
    union,
)
from torchlint.libraries.registry import known
from torchlint.source.nodes import COMPREHENSIONS, method_call


def lookup(node: cst.Name, frame: Frame) -> Values:
    name = node.value
    found = _in_comprehension(node, frame) if name in frame.scope.index.comprehension_targets else None
    if found is None:
        # An annotation isn't indexed, and is read as of the scope's end.
        found = _in_scope(name, frame, node if node in frame.scope.index.order else None)
    return guesses.refine(with_views(found, name, frame), Ref(node, frame))


def bound_at(path: str, frame: Frame, at: cst.CSTNode | None = None) -> tuple[Values, bool]:
    """What the frame's own code has bound `path` to at a point (or when it ends), and whether it always has."""
    if not frame.scope.index.bindings.get(path):
        return (), False
    found, is_bound = bindings_at(path, frame, at)
    return _bound_value(found[0], frame) if len(found) == 1 else union(
        [_bound_value(each, frame) for each in found]
    ), is_bound


def bindings_at(path: str, frame: Frame, at: cst.CSTNode | None = None) -> tuple[list[Binding], bool]:
    index = frame.scope.index
    if not index.bindings.get(path):
        return [], False
    if (settled := index.settled.get((path, at))) is not None:
        return settled
    tests = []

    def truth(test: cst.BaseExpression) -> bool | None:
        tests.append(test)
        return conditions.truth(test, frame)

    points = [at] if at is not None else [frame.scope.body, *index.returns]
    results = [reaching(index, path, point, truth) for point in points]
    found = list(dict.fromkeys(binding for each, _ in results for binding in each)), results[0][1]
    if not tests:
        index.settled[path, at] = found
    return found


def definitions(ref: Ref) -> list[Ref]:
    """The expressions that the name in `ref` was assigned, in its own scope or an enclosing one."""
    frame: Frame | None = ref.frame
    while frame is not None and type(ref.node) is cst.Name:
        found, _ = bindings_at(ref.node.value, frame, ref.node if frame is ref.frame else None)
        if found or frame.scope.has_local(ref.node.value):
            written = (_written_value(each) for each in found if each.how is How.ASSIGNED)
            return [Ref(each, frame) for each in written if each is not None]
        frame = frame.parent
    return []


def _written_value(binding: Binding) -> cst.CSTNode | None:
    """In `a, b = [], 0`, each name has an expression of its own."""
    node = binding.source
    for position in binding.unpacking:
        parts = node.elements if type(node) is cst.Tuple else ()
        if position is None or not 0 <= position < len(parts) or any(type(e) is cst.StarredElement for e in parts):
            return None
        node = parts[position].value
    return node


def global_values(name: str, frame: Frame) -> Values | None:
    """What a module holds under `name` once it has run, or None if it has no such name."""

    def compute() -> Values | None:
        module = frame.scope.module
        writers = module.global_writers(name)
        owners = [frame, *(frame.evaluator.frame(scope) for scope in writers)]
        if not any(owner.scope.index.bindings.get(name) for owner in owners):
            return _star_imported(name, frame)
        found: Values = ()
        for owner in owners:
            found = union([found, bound_at(name, owner)[0]])
            # A function that moves a global in place reads it first, and should see what is known so far.
            # A constant would decide branches, though the remaining functions may change it.
            frame.evaluator.assume(key, union(UNKNOWN if isinstance(each, Const) else (each,) for each in found))
        return with_views(found, name, frame) or UNKNOWN

    key = ("global", name, frame)
    return frame.evaluator.remember(key, compute, on_cycle=())


def set_by_other_functions(path: str, frame: Frame) -> Values:
    """An item or attribute of a global, such as a server's model, which its start-up hook sets."""
    root, module = re.split(r"[.[]", path)[0], frame.scope.module
    if frame.scope.has_local(root) or not module.index.bindings.get(root):
        return ()
    others = (
        each
        for each in module.search(re.compile(rf"{root}[.[][^\n]*="))
        if each is not frame.scope and each is not module
    )
    setters = (each for each in others if each.index.bindings.get(path) and not each.has_local(root))
    found = union(bound_at(path, frame.evaluator.frame(each))[0] for each in setters)
    return union(UNKNOWN if isinstance(each, Const) else (each,) for each in found)


def with_views(values: Values, path: str, frame: Frame) -> Values:
    """Let later readers of these values see the attributes and items that this frame sets through `path`."""
    scope = frame.scope
    if path not in scope.index.altered or (isinstance(scope, FunctionScope) and path == scope.self_name):
        return values
    view = View(path, frame)
    return tuple(
        replace(value, views=(*value.views, view)) if isinstance(value, Mutable) and view not in value.views else value
        for value in values
    )


def _in_comprehension(node: cst.Name, frame: Frame) -> Values | None:
    chain = [node, *frame.scope.ancestors(node)]
    for above in chain:
        if type(above) not in COMPREHENSIONS:
            continue
        clause: cst.CompFor | None = above.for_in  # type: ignore[attr-defined]
        found = None
        while clause is not None and clause.iter not in chain:
            for target, unpacking in unpacked_targets(clause.target):
                if type(target) is cst.Name and target.value == node.value:
                    found = containers.unpack(containers.iterate(Ref(clause.iter, frame)), unpacking)
            clause = clause.inner_for_in
        if found is not None:
            return found
    return None


def _in_scope(name: str, frame: Frame, at: cst.CSTNode | None) -> Values:
    scope = frame.scope
    if isinstance(scope, ModuleScope) and at is None:
        found = global_values(name, frame)
        return _unbound(name, frame) if found is None else found
    found, is_bound = bound_at(name, frame, at)
    if at is None:
        found = with_views(found, name, frame)
    if is_bound:
        return _unless_rebound(found, name, frame)
    if isinstance(scope, FunctionScope) and name in scope.parameters:
        return union([found, parameters.values(scope.parameters[name], frame)])
    if frame.scope.has_local(name) or (found and isinstance(scope, ModuleScope)):
        return found or UNKNOWN
    outer = frame.parent
    while outer is not None and isinstance(outer.scope, ClassScope):
        outer = outer.parent
    if outer is None:
        return _star_imported(name, frame) or _unbound(name, frame)
    return union([found, _in_scope(name, outer, None)])


def _unless_rebound(found: Values, name: str, frame: Frame) -> Values:
    """A constant isn't one if another function may assign it."""
    if not of_kind(found, Const) or not frame.scope.index.definitions:
        return found
    if isinstance(frame.scope, ModuleScope):
        writers = frame.scope.global_writers(name)
        return union([found, *(bound_at(name, frame.evaluator.frame(scope))[0] for scope in writers)])
    is_shared = "nonlocal" in frame.scope.code and any(name in s.index.nonlocals for s in frame.scope.nested.values())
    return union([found, UNKNOWN]) if is_shared else found


def _star_imported(name: str, frame: Frame) -> Values | None:
    module = frame.scope.module
    is_possible = module.index.star_imports and not hasattr(builtins, name)
    return imports.from_star_imports(name, module.file.path, frame.evaluator) if is_possible else None


def _unbound(name: str, frame: Frame) -> Values:
    if name in known.conventional_names:
        return (Symbol(known.conventional_names[name]),)
    if hasattr(builtins, name) and not name.startswith("__"):
        return (Symbol(f"builtins.{name}"),)
    return imports.from_library_star_imports(name, frame) or UNKNOWN


def _bound_value(binding: Binding, frame: Frame) -> Values:
    source = Ref(binding.source, frame)
    if binding.how in (How.ASSIGNED, How.AUGMENTED):
        return containers.unpack(source.values, binding.unpacking)
    if binding.how is How.ITERATED:
        return containers.unpack(containers.iterate(source), binding.unpacking)
    if binding.how is How.ENTERED:
        return containers.unpack(calls.entered_value(source), binding.unpacking)
    if binding.how is How.MOVED:
        return _moved_in_place(source)
    if binding.imported is not None:
        return imports.imported(binding.imported, frame.scope.module.file.path, frame.evaluator)
    scope = frame.scope.nested.get(binding.source)
    if isinstance(scope, FunctionScope):
        return (Function(scope, frame),)
    return (Class(scope, frame),) if isinstance(scope, ClassScope) else UNKNOWN


def _moved_in_place(move: Ref) -> Values:
    """A bare `.cuda()` moves a module, and leaves a tensor where it was."""
    receiver = move.node
    while call := method_call(receiver):
        receiver = call[0]
    before = move.at(receiver).values
    # Nothing is known yet where a loop leads back here, and that must not be taken for a module.
    is_tensor = all(isinstance(value, Tensor) and value.is_certain for value in before)
    return before if is_tensor else move.values
