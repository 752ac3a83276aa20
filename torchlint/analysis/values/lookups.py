"""Things that the program looks up by name as it runs: by `eval`, `getattr` or an import, or in a registry."""

from __future__ import annotations

import re
from dataclasses import replace

import libcst as cst

from torchlint.analysis.values import attributes, classes
from torchlint.analysis.values.frames import Arguments, Ref
from torchlint.analysis.values.kinds import UNKNOWN, Instance, Picked, ProjectModule, Value, Values, of_kind, union
from torchlint.source.nodes import literal, method_call

REGISTERED: Values = (Picked(),)
_LOOKS_INSIDE = frozenset({"get", "items", "values"})


def by_name(arguments: Arguments, call: Ref) -> Values:
    return (Picked(keys=arguments.positional[:1]),)


def evaluated(arguments: Arguments, call: Ref) -> Values:
    """The text may name a class, or hold a call of one."""
    return (Picked(keys=arguments.positional[:1], is_evaluated=True),)


def member(owner: Value, key: Ref | None = None) -> Values:
    """An attribute or item of a module, by a key that may not be known."""
    keys = (key,) if key else ()
    if isinstance(owner, ProjectModule):
        return (Picked(owner.path, keys),)
    return (Picked(owner.module, owner.keys + keys),) if isinstance(owner, Picked) and not owner.call else UNKNOWN


def own_attributes(owner: Ref, name: Ref) -> Values:
    """What `getattr(self, f"stage{index}")` can give: those of the object's attributes that fit the text."""
    template, instances = _template(name.node), of_kind(owner.values, Instance)
    if template is None or not instances:
        return ()
    found = []
    for instance in instances:
        methods = (each for cls in classes.lineage(instance.cls) for each in cls.scope.methods.values())
        paths = (path for each in methods if each.name == "__init__" for path in each.index.bindings)
        fitting = (path.partition(".")[2] for path in paths if re.fullmatch(rf"self\.{template}", path))
        found += [attributes.of(instance, each, owner) for each in fitting] or [UNKNOWN]
    return union(found)


def _template(node: cst.CSTNode) -> str | None:
    """A pattern for text that is put together from literals, if there are any."""
    formatted = method_call(node)
    if type(node) is cst.FormattedString:
        parts = [each.value if type(each) is cst.FormattedStringText else "" for each in node.parts]
    elif formatted and formatted[1] == "format" and isinstance(text := literal(formatted[0]), str):
        parts = re.split(r"\{[^}]*\}", text)
    elif type(node) is cst.BinaryOperation and isinstance(text := literal(node.left), str):
        parts = re.split(r"%\d*[ds]", text) if type(node.operator) is cst.Modulo else [text, ""]
    else:
        return None
    return r"\w*".join(map(re.escape, parts)) if any(parts) else None


def called(callee: Value, call: Ref) -> Values:
    return (replace(callee, call=call, views=()),) if isinstance(callee, Picked) and not callee.call else UNKNOWN


def method_result(receiver: Value, name: str, arguments: Arguments, call: Ref) -> Values:
    if not isinstance(receiver, Picked):
        return UNKNOWN
    return member(receiver, arguments.first) if name in _LOOKS_INSIDE else called(receiver, call)
