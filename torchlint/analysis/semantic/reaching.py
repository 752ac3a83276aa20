"""Which bindings of a name can be in force at a point, following the structure of the code."""

from __future__ import annotations

from collections.abc import Callable
from itertools import pairwise

import libcst as cst

from torchlint.analysis.semantic.bindings import Binding, How, Index
from torchlint.source.nodes import COMPREHENSIONS, always_jumps, last_name

Truth = Callable[[cst.BaseExpression], bool | None]

_BLOCKS = (cst.IndentedBlock, cst.SimpleStatementSuite, cst.SimpleStatementLine, cst.Module)


def reaching(index: Index, path: str, at: cst.CSTNode, truth: Truth) -> tuple[list[Binding], bool]:
    """The bindings that reach `at` (or the end, if `at` is the body), and whether every route passes through one."""
    if not index.bindings.get(path):
        return [], False
    search = _Search(index, path, truth)
    is_bound = search.before(at) if at in index.parents else search.through(at)
    return list(dict.fromkeys(search.found)), is_bound


def surely_reaching(index: Index, path: str, at: cst.CSTNode) -> tuple[list[Binding], bool]:
    """The same on any machine: every branch may be taken, and every statement may raise."""
    if not index.bindings.get(path):
        return [], False
    search = _StrictSearch(index, path, lambda test: None)
    is_bound = search.before(at) if at in index.parents else search.through(at)
    return list(dict.fromkeys(search.found)), is_bound


class _Search:
    def __init__(self, index: Index, path: str, truth: Truth) -> None:
        self.index = index
        self.truth = truth
        self.found: list[Binding] = []
        self.direct = index.direct.setdefault(path, {})
        if path not in index.holders:
            for binding in index.bindings[path]:
                self.direct.setdefault(binding.statement, []).append(binding)
            index.holders[path] = self._holders()
        self.holders = index.holders[path]

    def _holders(self) -> dict[cst.CSTNode, list[cst.CSTNode]]:
        """For each node above a binding, its children that lead to one, in order."""
        holders: dict[cst.CSTNode, list[cst.CSTNode]] = {}
        for node in self.direct:
            is_known = node in holders
            holders.setdefault(node, [])
            while not is_known and (parent := self.index.parents.get(node)) is not None:
                is_known = parent in holders
                holders.setdefault(parent, []).append(node)
                node = parent
        return holders

    def before(self, at: cst.CSTNode) -> bool:
        chain = [at]
        while (above := self.index.parents.get(chain[-1])) is not None:
            chain.append(above)
        loops = []
        is_bound = False
        for child, parent in pairwise(chain):
            if parent not in self.holders:
                continue
            in_body = child is getattr(parent, "body", None)
            if self._may_be_cut_short(parent, child):
                self._gather(parent)
            elif parent in self.direct and in_body:
                self.found += self.direct[parent]
                is_bound = True
            elif type(parent) in _BLOCKS or not isinstance(child, (cst.BaseSuite, cst.Else, cst.If, cst.MatchCase)):
                order, limit = self.index.order, self.index.order[child]
                is_bound = any(self.through(node) for node in reversed(self.holders[parent]) if order[node] < limit)
            elif type(parent) in (cst.If, cst.While):
                is_bound = self.through(parent.test)  # type: ignore[attr-defined]
            elif type(parent) is cst.Try and not in_body:
                is_bound = self.through(parent.body)
            if is_bound:
                break
            if type(parent) is cst.While or (type(parent) is cst.For and in_body):
                loops.append(parent.body)
        for body in loops:
            self.through(body)
        return is_bound

    def _may_be_cut_short(self, parent: cst.CSTNode, child: cst.CSTNode) -> bool:
        return False

    def _gather(self, node: cst.CSTNode) -> None:
        """Any binding within `node` may be in force."""
        self.found += self.direct.get(node, ())
        for child in self.holders.get(node, ()):
            self._gather(child)

    def through(self, node: cst.CSTNode | None) -> bool:
        """Collect what is in force just after `node`, and say whether it always binds."""
        if node is None or node not in self.holders:
            return False
        if type(node) is cst.If:
            return self._through_branches(node)
        if type(node) is cst.Try:
            if node.finalbody is not None and self.through(node.finalbody):
                return True
            is_bound = self.through(node.orelse) or self.through(node.body)
            for handler in node.handlers:
                if not always_jumps(handler.body):
                    self.through(handler)
            return is_bound
        if type(node) is cst.Match:
            for case in node.cases:
                self.through(case)
            return False
        is_bound = any(self.through(child) for child in reversed(self.holders[node]))
        if not is_bound and node in self.direct:
            self.found += self.direct[node]
            is_bound = True
        return is_bound and type(node) not in (cst.For, cst.While)

    def _through_branches(self, node: cst.If) -> bool:
        is_bound = True
        branch: cst.If | cst.Else | None = node
        while isinstance(branch, cst.If):
            if self.through(branch.test):
                return is_bound
            taken = self.truth(branch.test)
            if taken is not False and not always_jumps(branch.body):
                is_bound &= self.through(branch.body)
            if taken:
                return is_bound
            branch = branch.orelse
        return is_bound & ((branch is not None and always_jumps(branch.body)) or self.through(branch))


class _StrictSearch(_Search):
    def _may_be_cut_short(self, parent: cst.CSTNode, child: cst.CSTNode) -> bool:
        return isinstance(parent, (cst.Try, cst.TryStar)) and child is not parent.body and child is not parent.orelse

    def through(self, node: cst.CSTNode | None) -> bool:
        if node is None or node not in self.holders:
            return False
        if all(each.how is How.MOVED for each in self.direct.get(node, ())) and not self.holders[node]:
            return False
        if isinstance(node, (cst.Try, cst.TryStar)):
            self._gather(node)
            falling = (each.body for each in node.handlers if not always_jumps(each.body))
            is_bound = self.through(node.body) or self.through(node.orelse)
            return self.through(node.finalbody) or (is_bound and all(map(self.through, falling)))
        is_suppressed = isinstance(node, cst.With) and any(last_name(each.item) == "suppress" for each in node.items)
        if is_suppressed or isinstance(node, (cst.For, cst.While, cst.BooleanOperation, cst.IfExp, *COMPREHENSIONS)):
            self._gather(node)
            return False
        return super().through(node)
