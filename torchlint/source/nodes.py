"""Small, fast helpers over libcst nodes. libcst's own visitors cost more than its parser."""

from __future__ import annotations

import dataclasses
import warnings
from collections.abc import Iterator, Sequence

import libcst as cst

_LAYOUT_FIELDS = frozenset({
    "asynchronous", "colon", "comma", "comment", "dot", "equal", "first_colon", "footer", "header", "indent",
    "leading_lines", "lines_after_decorators", "lbrace", "lbracket", "lpar", "newline", "operator", "rbrace",
    "rbracket", "rpar", "second_colon", "semicolon", "star", "trailing_whitespace", "type_parameters",
    "annotation", "returns", "attr", "keyword",
})  # fmt: skip
_EVALUATION_ORDER: dict[type, tuple[str, ...]] = {
    cst.Assign: ("value", "targets"),
    cst.AnnAssign: ("value", "target"),
    cst.NamedExpr: ("value", "target"),
    cst.For: ("iter", "target", "body", "orelse"),
    cst.IfExp: ("test", "body", "orelse"),
    cst.CompFor: ("iter", "target", "ifs", "inner_for_in"),
    cst.ListComp: ("for_in", "elt"),
    cst.SetComp: ("for_in", "elt"),
    cst.GeneratorExp: ("for_in", "elt"),
    cst.DictComp: ("for_in", "key", "value"),
    cst.FunctionDef: ("decorators", "params"),
    cst.ClassDef: ("decorators", "bases", "keywords"),
    cst.Lambda: ("params",),
    cst.Param: ("default",),
    cst.ExceptHandler: ("type", "name", "body"),
    cst.Name: (),
    cst.SimpleString: (),
    cst.Integer: (),
    cst.Float: (),
    cst.Import: (),
    cst.ImportFrom: (),
}
_NO_NODES = frozenset({type(None), str, bool, int, cst.MaybeSentinel})
COMPREHENSIONS = (cst.ListComp, cst.SetComp, cst.GeneratorExp, cst.DictComp)
NOT_LITERAL = object()


def children(node: cst.CSTNode) -> list[cst.CSTNode]:
    """The parts that are evaluated with `node`, in order. The body of a definition is not among them."""
    kind = type(node)
    fields = _EVALUATION_ORDER.get(kind)
    if fields is None:
        names = (field.name for field in dataclasses.fields(node))
        fields = _EVALUATION_ORDER[kind] = tuple(n for n in names if n not in _LAYOUT_FIELDS and "whitespace" not in n)
    found: list[cst.CSTNode] = []
    for name in fields:
        part = getattr(node, name)
        if type(part) is tuple or type(part) is list:
            found += part
        elif type(part) not in _NO_NODES:  # isinstance() on libcst's abstract classes is slow
            found.append(part)
    return found


def walk(root: cst.CSTNode) -> Iterator[cst.CSTNode]:
    pending = [root]
    while pending:
        node = pending.pop()
        yield node
        pending.extend(() if is_docstring(node) else reversed(children(node)))


def statements(block: cst.CSTNode) -> Sequence[cst.CSTNode]:
    """A block's statements, with `a; b` lines taken apart."""
    found: list[cst.CSTNode] = []
    for line in getattr(block, "body", ()):
        found.extend(line.body if type(line) is cst.SimpleStatementLine else [line])
    return found


def always_jumps(block: cst.CSTNode) -> bool:
    """Whether the statement after this block is never reached from it."""
    body = statements(block)
    last = body[-1] if body else None
    if type(last) is cst.Expr and type(last.value) is cst.Call:
        return last_name(last.value) in ("exit", "quit")
    return type(last) in (cst.Return, cst.Raise, cst.Continue)


def literal(node: cst.CSTNode) -> object:
    """The value of a number, string, bool or None, or else NOT_LITERAL."""
    if type(node) is cst.Name:
        return {"True": True, "False": False, "None": None}.get(node.value, NOT_LITERAL)
    if type(node) is cst.SimpleString and "\\" not in node.value and not node.prefix:
        return node.raw_value
    if type(node) is cst.Integer and len(node.value) < 20 and node.value.isdecimal():
        return int(node.value)
    if type(node) is cst.Integer or type(node) is cst.Float or type(node) is cst.SimpleString:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            try:
                return node.evaluated_value
            except (SyntaxError, ValueError):
                return NOT_LITERAL
    return NOT_LITERAL


def is_docstring(statement: cst.CSTNode) -> bool:
    return type(statement) is cst.Expr and type(statement.value) in (cst.SimpleString, cst.ConcatenatedString)


def sole_index(node: cst.Subscript) -> cst.BaseExpression | None:
    only = node.slice[0].slice
    return only.value if len(node.slice) == 1 and type(only) is cst.Index else None


def path_of(node: cst.CSTNode) -> str | None:
    """`a`, `a.b` or `a['b']` as text: the places that an assignment can be tracked to."""
    suffix = ""
    while type(node) is not cst.Name:
        if type(node) is cst.Attribute:
            suffix, node = f".{node.attr.value}{suffix}", node.value
        elif type(node) is cst.Subscript and (index := sole_index(node)) and (key := literal(index)) is not NOT_LITERAL:
            suffix, node = f"[{key!r}]{suffix}", node.value
        else:
            return None
    return node.value + suffix


def last_name(node: cst.CSTNode) -> str:
    """`c` for `c`, `a.b.c`, `c[0]` and `c()`."""
    while True:
        if type(node) is cst.Name:
            return node.value
        if type(node) is cst.Attribute:
            return node.attr.value
        if type(node) is cst.Subscript:
            node = node.value
        elif type(node) is cst.Call:
            node = node.func
        else:
            return ""


def words_in(root: cst.CSTNode) -> list[str]:
    """The names, attribute names and strings in an expression."""
    found = []
    for node in walk(root):
        if type(node) is cst.Name or type(node) is cst.Attribute:
            found.append(last_name(node))
        elif type(node) is cst.SimpleString:
            found.append(node.raw_value)
        elif type(node) is cst.FormattedStringText:
            found.append(node.value)
    return found


def keyword_argument(call: cst.Call, name: str) -> cst.Arg | None:
    return next((arg for arg in call.args if arg.keyword is not None and arg.keyword.value == name), None)


def method_call(node: cst.CSTNode) -> tuple[cst.BaseExpression, str] | None:
    """The receiver and the method's name, if `node` is `receiver.method(...)`."""
    if type(node) is cst.Call and type(node.func) is cst.Attribute:
        return node.func.value, node.func.attr.value
    return None


_EMPTY_MODULE = cst.Module(body=[])


def code_of(node: cst.CSTNode) -> str:
    return _EMPTY_MODULE.code_for_node(node)


def brief(node: cst.CSTNode, width: int = 48) -> str:
    """An expression on one short line, for a message."""
    text = " ".join(code_of(node).split())
    if len(text) > width and type(node) is cst.Call:
        callee = " ".join(code_of(node.func).split())
        text = f"{callee}(...)" if len(callee) < width else f"...{last_name(node)}(...)"
    return text if len(text) <= width + 5 else f"{text[:width]}..."
