"""One walk over a scope's own code: its calls, its parents, and everything that binds a name or an attribute."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from itertools import takewhile

import libcst as cst

from torchlint.source.nodes import always_jumps, children, code_of, is_docstring, last_name, method_call, path_of, walk
from torchlint.source.outline import Import

_MOVES_IN_PLACE = frozenset({"cuda", "to", "cpu"})
_CHAINABLE = frozenset({"eval", "train", "half", "float", "double", "bfloat16", "requires_grad_"}) | _MOVES_IN_PLACE
_GROWS = frozenset({"append", "extend", "insert", "add", "update", "setdefault", "appendleft"})


class How(Enum):
    ASSIGNED = auto()
    ITERATED = auto()
    ENTERED = auto()
    AUGMENTED = auto()
    MOVED = auto()
    """A bare `model.cuda()`, which changes a module in place."""
    DEFINED = auto()
    IMPORTED = auto()
    OPAQUE = auto()


@dataclass(frozen=True, eq=False)
class Binding:
    how: How
    statement: cst.CSTNode
    source: cst.CSTNode
    unpacking: tuple[int | None, ...] = ()
    """The position at each level of `a, (b, c) = ...`; None for a starred target."""
    imported: Import | None = None


class Index:
    def __init__(self, body: cst.CSTNode) -> None:
        self.parents: dict[cst.CSTNode, cst.CSTNode] = {}
        self.order: dict[cst.CSTNode, int] = {}
        self.bindings: dict[str, list[Binding]] = defaultdict(list)
        self.growth: dict[str, list[cst.CSTNode]] = defaultdict(list)
        """The `append` calls and `name[key] = ...` statements that add to each container."""
        self.names: dict[str, list[cst.Name]] = defaultdict(list)
        self.calls: list[cst.Call] = []
        self.returns: list[cst.Return] = []
        self.yields: list[cst.Yield] = []
        self.definitions: list[cst.FunctionDef | cst.ClassDef | cst.Lambda] = []
        self.star_imports: list[str] = []
        self.globals: set[str] = set()
        self.nonlocals: set[str] = set()
        self.volatile: set[str] = set()
        """The names that `del`, an `except` or a `case` may unbind or rebind."""
        self.comprehension_targets: set[str] = set()
        self.settled: dict[tuple[str, cst.CSTNode | None], tuple[list[Binding], bool]] = {}
        """What reaches a point, where no branch has a say in it."""
        self.guards: dict[cst.CSTNode, list[tuple[cst.CSTNode, bool]]] = {}
        self.printed: dict[cst.CSTNode, str] = {}
        """The tests that have been compared as text."""
        self.holders: dict[str, dict[cst.CSTNode, list[cst.CSTNode]]] = {}
        self.direct: dict[str, dict[cst.CSTNode, list[Binding]]] = {}
        self._ways_out: dict[cst.CSTNode, list[cst.If]] = {}
        self._walk(body)
        self.calls.sort(key=self._finishing_order)
        owners = (path[: max(path.rfind("."), path.rfind("["))] for path in self.bindings if not path.isidentifier())
        self.altered = {*owners, *self.growth}
        """The paths whose attributes or items this scope sets."""

    @cached_property
    def statement_count(self) -> int:
        """Without docstrings and imports."""
        counted = (node for node in self.order if isinstance(node, (cst.BaseSmallStatement, cst.BaseCompoundStatement)))
        return sum(not isinstance(each, (cst.Import, cst.ImportFrom)) and not is_docstring(each) for each in counted)

    @cached_property
    def subtractions(self) -> list[cst.BinaryOperation]:
        operations = (each for each in self.order if type(each) is cst.BinaryOperation)
        return [each for each in operations if type(each.operator) is cst.Subtract]

    @cached_property
    def has_slice_with_a_start(self) -> bool:
        return any(type(node) is cst.Slice and node.lower is not None for node in self.order)

    def calls_named(self, names: Collection[str]) -> list[cst.Call]:
        return self._in_order(call for name in set(names) for call in self._calls_by_name.get(name, ()))

    def calls_within(self, node: cst.CSTNode) -> list[cst.Call]:
        return self._in_order(each for each in walk(node) if type(each) is cst.Call)

    def _in_order(self, calls: Iterable[cst.Call]) -> list[cst.Call]:
        return sorted(calls, key=self._finishing_order)

    @cached_property
    def _calls_by_name(self) -> dict[str, list[cst.Call]]:
        found = defaultdict(list)
        for call in self.calls:
            found[last_name(call.func)].append(call)
        return found

    def ways_out_before(self, child: cst.CSTNode) -> Iterator[cst.If]:
        """The `if ...: return` and the like that stand above a statement in its block."""
        block = self.parents[child]
        if block not in self._ways_out:
            branches = (each for each in children(block) if type(each) is cst.If)
            self._ways_out[block] = [each for each in branches if always_jumps(each.body)]
        return takewhile(lambda each: self.order[each] < self.order[child], self._ways_out[block])

    def _finishing_order(self, call: cst.Call) -> tuple[int, int]:
        last: cst.CSTNode = call
        while parts := children(last):
            last = parts[-1]
        return self.order[last], -self.order[call]

    def _walk(self, body: cst.CSTNode) -> None:
        pending, order, parents = [body], self.order, self.parents
        while pending:
            node = pending.pop()
            order[node] = len(order)
            if type(node) is cst.Name:
                self.names[node.value].append(node)
            elif type(node) is cst.Attribute or type(node) is cst.Arg:  # most nodes, each with one child
                parents[node.value] = node
                pending.append(node.value)
            else:
                if type(node) is cst.Call:
                    self.calls.append(node)
                elif type(node) in _RECORDED:
                    self._record(node)
                for child in reversed(children(node)):
                    parents[child] = node
                    pending.append(child)

    def _record(self, node: cst.CSTNode) -> None:
        if (type(node) is cst.Assign or type(node) is cst.AnnAssign) and self._is_for_type_checkers(node):
            return
        if type(node) is cst.Assign:
            for each in node.targets:
                self._bind(each.target, How.ASSIGNED, node, node.value)
        elif type(node) is cst.AnnAssign or type(node) is cst.NamedExpr:
            if node.value is not None:
                self._bind(node.target, How.ASSIGNED, node, node.value)
        elif type(node) is cst.AugAssign:
            self._bind(node.target, How.AUGMENTED, node, node)
        elif type(node) is cst.Expr:
            self._record_effect(node)
        elif type(node) is cst.For:
            self._bind(node.target, How.ITERATED, node, node.iter)
        elif type(node) is cst.CompFor:
            self.comprehension_targets.update(last_name(leaf) for leaf, _ in unpacked_targets(node.target))
        elif type(node) is cst.With:
            for item in node.items:
                if item.asname is not None:
                    self._bind(item.asname.name, How.ENTERED, node, item.item)
        elif type(node) is cst.ExceptHandler and node.name is not None:
            self._bind(node.name.name, How.OPAQUE, node, node)
            self.volatile.add(code_of(node.name.name))
        elif type(node) is cst.Del:
            self.volatile.update(path_of(leaf) or "" for leaf, _ in unpacked_targets(node.target))
        elif (type(node) is cst.MatchAs or type(node) is cst.MatchStar) and node.name is not None:
            self.volatile.add(node.name.value)
        elif type(node) is cst.FunctionDef or type(node) is cst.ClassDef:
            self.definitions.append(node)
            self._bind(node.name, How.DEFINED, node, node)
        elif type(node) is cst.Lambda:
            self.definitions.append(node)
        elif type(node) is cst.Return:
            self.returns.append(node)
        elif type(node) is cst.Yield:
            self.yields.append(node)
        elif type(node) is cst.Global:
            self.globals.update(item.name.value for item in node.names)
        elif type(node) is cst.Nonlocal:
            self.nonlocals.update(item.name.value for item in node.names)
        elif type(node) is cst.Import or type(node) is cst.ImportFrom:
            self._record_import(node)

    def _is_for_type_checkers(self, statement: cst.CSTNode) -> bool:
        block = self.parents.get(self.parents[statement])
        branch = self.parents.get(block) if block else None
        name = last_name(branch.test) if type(branch) is cst.If else ""
        return "TYPE_CHECKING" in (name, *(each.imported.name for each in self.bindings.get(name, ()) if each.imported))

    def _record_effect(self, statement: cst.Expr) -> None:
        receiver = statement.value
        methods: list[str] = []
        while (call := method_call(receiver)) and (not methods or call[1] in _CHAINABLE):
            receiver = call[0]
            methods.append(call[1])
        path = path_of(receiver)
        if path is None or not methods:
            return
        if methods[0] in _GROWS:
            self.growth[path].append(statement.value)
        elif _MOVES_IN_PLACE.intersection(methods) and _CHAINABLE.issuperset(methods):
            self.bindings[path].append(Binding(How.MOVED, statement, statement.value))

    def _record_import(self, node: cst.Import | cst.ImportFrom) -> None:
        origin = ""
        if isinstance(node, cst.ImportFrom):
            origin = "." * len(node.relative) + ((path_of(node.module) or "") if node.module else "")
        if isinstance(node.names, cst.ImportStar):
            self.star_imports.append(origin)
            return
        for each in node.names:
            name = path_of(each.name) or ""
            alias = code_of(each.asname.name) if each.asname else name.partition(".")[0]
            module = name if each.asname else alias
            imported = Import(origin, name, alias) if origin else Import(module, None, alias)
            self.bindings[alias].append(Binding(How.IMPORTED, node, node, imported=imported))

    def _bind(self, target: cst.CSTNode, how: How, statement: cst.CSTNode, source: cst.CSTNode) -> None:
        for leaf, unpacking in unpacked_targets(target):
            if path := path_of(leaf):
                self.bindings[path].append(Binding(how, statement, source, unpacking))
            elif type(leaf) is cst.Subscript and (owner := path_of(leaf.value)) and type(statement) is cst.Assign:
                self.growth[owner].append(statement)


def unpacked_targets(
    target: cst.CSTNode, above: tuple[int | None, ...] = ()
) -> list[tuple[cst.CSTNode, tuple[int | None, ...]]]:
    if type(target) is not cst.Tuple and type(target) is not cst.List:
        return [(target, above)]
    found = []
    offset = 0
    for position, element in enumerate(target.elements):
        is_starred = isinstance(element, cst.StarredElement)
        found += unpacked_targets(element.value, (*above, None if is_starred else position - offset))
        if is_starred:
            offset = len(target.elements)
    return found


_RECORDED = frozenset({
    cst.Assign, cst.AnnAssign, cst.NamedExpr, cst.AugAssign, cst.Expr, cst.For, cst.With, cst.ExceptHandler,
    cst.FunctionDef, cst.ClassDef, cst.Lambda, cst.Return, cst.Yield, cst.Global, cst.Nonlocal, cst.Import,
    cst.ImportFrom, cst.Del, cst.MatchAs, cst.MatchStar, cst.CompFor,
})  # fmt: skip
