"""Things that the program looks up by name as it runs: by `eval`, `getattr` or an import, or in a registry."""

from __future__ import annotations

from dataclasses import replace

from torchlint.analysis.values.frames import Arguments, Ref
from torchlint.analysis.values.kinds import UNKNOWN, Picked, ProjectModule, Value, Values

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


def called(callee: Value, call: Ref) -> Values:
    return (replace(callee, call=call, views=()),) if isinstance(callee, Picked) and not callee.call else UNKNOWN


def method_result(receiver: Value, name: str, arguments: Arguments, call: Ref) -> Values:
    if not isinstance(receiver, Picked):
        return UNKNOWN
    return member(receiver, arguments.first) if name in _LOOKS_INSIDE else called(receiver, call)
