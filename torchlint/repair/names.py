"""Whether a name that a fix writes is bound, to the right thing, on every path and every machine.

Whatever a fix copies from one place to another goes through `holds_at`, and a package through `imports.spelled`.
"""

from __future__ import annotations

import builtins
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import libcst as cst

from torchlint.analysis.semantic.bindings import Binding, How, unpacked_targets
from torchlint.analysis.semantic.reaching import surely_reaching
from torchlint.analysis.semantic.scopes import ClassScope, FunctionScope, ModuleScope, Scope, Site
from torchlint.source.lexing import has_word
from torchlint.source.nodes import COMPREHENSIONS, children, last_name, path_of, walk


class Resolution(NamedTuple):
    owner: Scope | None
    """None for a built-in, or a name that the file never binds."""
    bindings: frozenset[Binding]
    is_sure: bool
    may_be_parameter: bool = False


def resolve(name: str, at: Site) -> Resolution:
    scope, point = at.scope, at.node
    if _is_bound_by_comprehension(name, at):
        return Resolution(scope, frozenset(), False)
    while scope.parent is not None and not _owns(scope, name, is_innermost=scope is at.scope):
        scope, point = scope.parent, scope.node
    every = frozenset(each for each in scope.index.bindings.get(name, ()) if each.how is not How.MOVED)
    is_parameter = isinstance(scope, FunctionScope) and name in scope.parameters
    if not every and not is_parameter:
        is_unset = not scope.module.global_writers(name) and name not in scope.index.volatile
        return Resolution(None if is_unset else scope, every, is_unset and hasattr(builtins, name))
    found, is_bound = surely_reaching(scope.index, name, point)
    if scope is at.scope:
        is_sure = (is_bound or is_parameter) and name not in scope.index.volatile
        return Resolution(scope, frozenset(found) & every, is_sure, is_parameter and not is_bound)
    is_sure = is_bound or is_parameter or _is_bound_before_any_call(name, scope)
    return Resolution(scope, every, is_sure and name not in scope.index.volatile, is_parameter)


def _owns(scope: Scope, name: str, *, is_innermost: bool) -> bool:
    if isinstance(scope, ClassScope):
        return is_innermost and bool(scope.index.bindings.get(name))
    return scope.has_local(name) or name in scope.index.volatile


def _is_bound_by_comprehension(name: str, at: Site) -> bool:
    for above in at.scope.ancestors(at.node):
        clause = above.for_in if isinstance(above, COMPREHENSIONS) else None
        while clause is not None:
            if any(path_of(target) == name for target, _ in unpacked_targets(clause.target)):
                return True
            clause = clause.inner_for_in
    return False


def _is_bound_before_any_call(name: str, scope: Scope) -> bool:
    """For a name that is bound below a function which uses it."""
    index = scope.index
    defined = {each.name for each in scope.nested.values()}
    uses = (node for each in defined for node in index.names.get(each, ()))
    return all(surely_reaching(index, name, point)[1] for point in (*uses, scope.body))


def holds_at(expression: Site, at: Site, *, is_after: bool = False) -> bool:
    """Whether a copy of the expression, just before or after `at`, runs and reads what the original does."""
    paths = [expression.at(node) for node in _paths_in(expression)]
    if is_after and any(_is_rebound_within(each, at) for each in paths):
        return False
    return _is_near(expression, at) and all(_is_same(each, at) and _exists(each, at) for each in paths)


def is_bound_at(expression: Site, at: Site) -> bool:
    """The same, for an unsafe fix, which may take an attribute to be there."""
    paths = [expression.at(node) for node in _paths_in(expression)]
    return _is_near(expression, at) and all(
        _is_same(each, at) and (resolve(_prefixes(each.node)[-1], at).is_sure or _is_taken_on_trust(each, at))
        for each in paths
    )


def _is_near(expression: Site, at: Site) -> bool:
    return expression.scope.module is at.scope.module and not expression.scope.is_quoted


def _is_taken_on_trust(read: Site, at: Site) -> bool:
    """The file never binds it, so it comes from `import *` or from the rest of a pasted program."""
    return resolve(_prefixes(read.node)[-1], at).owner is None


def _is_rebound_within(read: Site, statement: Site) -> bool:
    bindings = (each for path in _prefixes(read.node) for each in _all(path, statement))
    return any(statement.node in (each.statement, *statement.scope.ancestors(each.statement)) for each in bindings)


def _paths_in(expression: Site) -> Iterator[cst.CSTNode]:
    """The longest variables, attributes and items that it reads, apart from its own comprehensions' variables."""
    targets = (node.target for node in walk(expression.node) if type(node) is cst.CompFor)
    own = {path_of(leaf) for target in targets for leaf, _ in unpacked_targets(target)} | {"True", "False", "None"}
    pending = [expression.node]
    while pending:
        node = pending.pop()
        if (path := path_of(node)) is None:
            pending += children(node)
        elif _prefixes(node)[-1] not in own and path not in own:
            yield node


def _prefixes(node: cst.CSTNode) -> list[str]:
    """`a.b.c`, `a.b` and `a`."""
    found = [path_of(node) or ""]
    while isinstance(node, (cst.Attribute, cst.Subscript)):
        node = node.value
        found.append(path_of(node) or "")
    return found


def _is_same(read: Site, at: Site) -> bool:
    *attributes, root = _prefixes(read.node)
    there, here = resolve(root, read), resolve(root, at)
    volatile = at.scope.index.volatile | (here.owner.index.volatile if here.owner else set())
    if _is_bound_by_comprehension(root, read) or volatile.intersection((*attributes, root)):
        return False
    if there.owner is not here.owner:
        return _is_own_attribute(read, at, attributes)
    if read.scope is not at.scope:
        return _is_same_across_scopes(read, at)
    return there == here and all(_bindings_of(each, read) == _bindings_of(each, at) for each in attributes)


def _exists(read: Site, at: Site) -> bool:
    *attributes, root = _prefixes(read.node)
    found = resolve(root, at)
    if _is_read_anyway(read, at) or _is_own_attribute(read, at, attributes):
        return True
    is_module = any(each.how is How.IMPORTED for each in found.bindings)
    is_set_here = bool(attributes) and surely_reaching(at.scope.index, attributes[0], at.node)[1]
    return found.is_sure and (not attributes or is_module or is_set_here or _has_run(read))


def _is_same_across_scopes(read: Site, at: Site) -> bool:
    """Nothing rebinds it after it is read, in either scope."""
    *attributes, root = _prefixes(read.node)
    there, here = resolve(root, read), resolve(root, at)
    if there.owner in (read.scope, at.scope) and there.bindings != here.bindings:
        return False
    return not any(_all(each, at) or _bindings_of(each, read) != _all(each, read) for each in attributes)


def _bindings_of(path: str, at: Site) -> frozenset[Binding]:
    return frozenset(each for each in surely_reaching(at.scope.index, path, at.node)[0] if each.how is not How.MOVED)


def _all(path: str, at: Site) -> frozenset[Binding]:
    return frozenset(each for each in at.scope.index.bindings.get(path, ()) if each.how is not How.MOVED)


def _has_run(read: Site) -> bool:
    """A global's attribute that the module reads as it is imported."""
    return isinstance(read.scope, ModuleScope) and not conditions_around(read)


def _is_own_attribute(read: Site, at: Site, attributes: list[str]) -> bool:
    """`self.name`, which the constructor always sets before it calls any method."""
    one, other = read.scope, at.scope
    if not isinstance(one, FunctionScope) or not isinstance(other, FunctionScope) or not attributes:
        return False
    root, attribute = _prefixes(read.node)[-1], attributes[-1]
    constructor = other.owner.methods.get("__init__") if other.owner and one.owner is other.owner else None
    if constructor is None or constructor is other or {one.self_name, other.self_name, constructor.self_name} != {root}:
        return False
    if one is not other and any(other.index.bindings.get(each) for each in attributes):
        return False
    calls = (each for each in constructor.index.calls if last_name(each.func) == other.name)
    points = (constructor.body, *constructor.index.returns, *calls)
    return all(surely_reaching(constructor.index, attribute, point)[1] for point in points)


def _is_read_anyway(read: Site, at: Site) -> bool:
    """The code at `at` reads the same path itself: earlier, or later with nothing between that could bind it."""
    index, path = at.scope.index, path_of(read.node)
    root = _prefixes(read.node)[-1]
    for name in index.names.get(root, ()):
        use = next((each for each in (name, *at.scope.ancestors(name)) if path_of(each) == path), None)
        if use is None or type(index.parents.get(use)) in (cst.AssignTarget, cst.For, cst.Del, cst.AsName):
            continue
        if not runs_whenever(at.at(use), at) or resolve(root, at.at(use)) != resolve(root, at):
            continue
        between = (each for each in index.calls if index.order[at.node] <= index.order[each] < index.order[use])
        finished = (each for each in between if each not in at.scope.ancestors(use))
        may_bind = at.scope.module.global_writers(root) if path == root else True
        if not may_bind or not any(path == root or _hands_over(each, root) for each in finished):
            return True
    return False


def _hands_over(call: cst.Call, root: str) -> bool:
    receiver = call.func.value if isinstance(call.func, cst.Attribute) else None
    return any(each is not None and path_of(each) == root for each in (receiver, *(arg.value for arg in call.args)))


def conditions_around(site: Site) -> set[tuple[cst.CSTNode, cst.CSTNode]]:
    """Each branch, loop or `try` around `site`, with the part that holds it, and each early way out above it."""
    found: set[tuple[cst.CSTNode, cst.CSTNode]] = set()
    index = site.scope.index
    for child, parent in pairwise((site.node, *site.scope.ancestors(site.node))):
        is_header = any(child is getattr(parent, part, None) for part in ("test", "iter", "left", "subject"))
        if isinstance(parent, _CONDITIONAL) and not is_header:
            found.add((parent, child))
        elif isinstance(parent, (cst.IndentedBlock, cst.Module)):
            found.update((each, each) for each in index.ways_out_before(child))
    return found


_CONDITIONAL = (
    cst.If, cst.IfExp, cst.BooleanOperation, cst.Try, cst.TryStar, cst.Match, cst.For, cst.While, *COMPREHENSIONS,
)  # fmt: skip


def runs_whenever(site: Site, other: Site) -> bool:
    """Whether a run that gets to `other`, in the same scope, also evaluates `site`."""
    return site.scope is other.scope and conditions_around(site) <= conditions_around(other)


def unused(wanted: str, site: Site) -> str:
    """A name that the file doesn't hold. The row keeps two fixes in one pass from choosing the same."""
    text = site.source.text
    is_free = not has_word(text, wanted) and text.count(site.text) == 1
    return wanted if is_free else f"{wanted}_{site.span.start.row}"
