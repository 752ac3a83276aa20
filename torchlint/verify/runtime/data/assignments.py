"""The line of the project that gives an attribute its value, or that changes it."""

from __future__ import annotations

import ast
import dis
import inspect
import linecache
import re
import sys
from collections.abc import Iterator, Sequence
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any

from ..collect.holdings import Holdings, Link
from ..records import Line
from ..sites import Sites, outwards
from ..source_loops import tree_of

_UNKNOWN = object()
_FILLING = ("append", "extend", "add", "setdefault", "pop", "popleft")
_SEEDING = {"numpy": r"\.random\.seed\(", "random": r"(?<!\.)\brandom\.seed\(", "torch": r"manual_seed\("}


def stored_in(code: CodeType, sites: Sites) -> set[str]:
    """What it assigns to, and in the project also what it fills, such as a cache."""
    names = {each.argval for each in dis.get_instructions(code) if each.opname in ("STORE_ATTR", "STORE_GLOBAL")}
    path, rows = sites.path_of(code.co_filename), {row for _, row in dis.findlinestarts(code)}
    for node in ast.walk(tree_of(path)) if path else ():
        is_item = isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store)
        if isinstance(node, (ast.Subscript, ast.Attribute)) and node.lineno in rows:
            names |= {_name(node.value)} if is_item or _name(node) in _FILLING else set()
    return names


def made_at(links: Sequence[Link], holdings: Holdings) -> Line | None:
    """Of the attributes that lead to a value, the last one that the project sets."""
    lines = (line for link in reversed(links) for line in _assignments(link, holdings))
    return next(lines, None)


def _assignments(link: Link, holdings: Holdings, *, in_constructor: bool = True) -> Iterator[Line]:
    """In the owner's own classes or module. `self.generator = None` only keeps the place."""
    owner = link.owner
    is_module = type(owner) is ModuleType
    for home in [owner] if is_module else (owner if isinstance(owner, type) else type(owner)).__mro__:
        if (path := holdings.file_of(home)) is None:
            continue
        tree = tree_of(path)
        classes = (each for each in ast.walk(tree) if isinstance(each, ast.ClassDef) and each.name == home.__name__)
        for scope in [tree] if is_module else classes:
            parts = (each for each in scope.body if in_constructor or _is_a_later_method(each))
            statements: Iterator[Any] = (node for each in parts for node in ast.walk(each) if _assigns(node, link.name))
            yield from (Line(path, row) for row in sorted(each.value.lineno for each in statements))


def _is_a_later_method(node: ast.AST) -> bool:
    return isinstance(node, ast.FunctionDef) and node.name != "__init__"


def _assigns(node: Any, name: str) -> bool:
    if not isinstance(node, (ast.Assign, ast.AnnAssign, ast.AugAssign)) or node.value is None:
        return False
    values = (
        value for target in _targets(node) for each, value in _unpacked(target, node.value) if _name(each) == name
    )
    return any(not isinstance(each, ast.Constant) or each.value is not None for each in values)


def _unpacked(target: ast.expr, value: ast.expr) -> Iterator[tuple[ast.expr, ast.expr]]:
    targets = getattr(target, "elts", [target])
    is_paired = isinstance(target, ast.Tuple)
    return zip(targets, value.elts if is_paired and isinstance(value, ast.Tuple) else [value] * len(targets))


def seeded_at(initializer: Any, library: str, sites: Sites) -> Line | None:
    """The line of a `worker_init_fn` that seeds a library's global generator."""
    code = getattr(getattr(initializer, "func", initializer), "__code__", None)
    if code is None or (path := sites.path_of(code.co_filename)) is None:
        return None
    rows = [row for _, row in dis.findlinestarts(code) if row and row > code.co_firstlineno] or [code.co_firstlineno]
    return Line(
        path, next((each for each in rows if re.search(_SEEDING[library], linecache.getline(path, each))), rows[0])
    )


def _targets(node: ast.AST) -> list[ast.expr]:
    if isinstance(node, (ast.AnnAssign, ast.AugAssign)):
        return [node.target]
    return node.targets if isinstance(node, ast.Assign) else []


def _name(node: ast.AST) -> str | None:
    return node.attr if isinstance(node, ast.Attribute) else node.id if isinstance(node, ast.Name) else None


def changed_at(links: Sequence[Link], holdings: Holdings, sites: Sites) -> Line | None:
    """In a function that is running, as an epoch's loop is; else in the owner's own method."""
    names, owners = {each.name for each in links[-1:]}, [each.owner for each in links]
    for owner in reversed(owners):  # a wrapper may hand the call on
        names |= set(_methods_using(owner, names))
    for frame in outwards(sys._getframe()):
        line = sites.line_of(frame)
        if line and (rows := list(_rows_that_change(frame, line.path, names, owners))):
            here = line.row
            return Line(line.path, min(rows, key=lambda row: abs(row - here)))
    return next(_assignments(links[-1], holdings, in_constructor=False), None)


def _methods_using(owner: Any, names: set[str]) -> Iterator[str]:
    members = ((name, each) for kind in type(owner).__mro__ for name, each in vars(kind).items())
    for name, member in members:
        if type(member) is FunctionType and not name.startswith("__") and names & set(member.__code__.co_names):
            yield name


def _rows_that_change(frame: FrameType, path: str, names: set[str], owners: list[Any]) -> Iterator[int]:
    """Assignments, and calls that are made only for their effect."""
    rows = {row for _, row in dis.findlinestarts(frame.f_code)}
    for node in ast.walk(tree_of(path)):
        targets = _targets(node)
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
            targets = [node.value.func, *(node.value.args[:1] if _name(node.value.func) == "shuffle" else ())]
        parts = (part for each in targets for part in ast.walk(each) if _name(part) in names)
        if (
            isinstance(node, ast.stmt)
            and node.lineno in rows
            and any(_may_belong(part, frame, owners) for part in parts)
        ):
            yield node.lineno


def _may_belong(node: ast.AST, frame: FrameType, owners: list[Any]) -> bool:
    if not isinstance(node, ast.Attribute):
        return any(type(each) is ModuleType and vars(each) is frame.f_globals for each in owners)
    receiver = _resolved(node.value, frame)
    return receiver is _UNKNOWN or any(receiver is each for each in owners)


def _resolved(node: ast.AST, frame: FrameType) -> Any:
    if isinstance(node, ast.Name):
        return frame.f_locals.get(node.id, frame.f_globals.get(node.id, _UNKNOWN))
    if not isinstance(node, ast.Attribute) or (outer := _resolved(node.value, frame)) is _UNKNOWN:
        return _UNKNOWN
    found = inspect.getattr_static(outer, node.attr, _UNKNOWN)
    return _UNKNOWN if inspect.isdatadescriptor(found) else found
