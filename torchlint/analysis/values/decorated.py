"""Parameters that a command-line library fills in."""

from __future__ import annotations

import libcst as cst

from torchlint.analysis.semantic.scopes import FunctionScope
from torchlint.analysis.values import calls, composition, options
from torchlint.analysis.values.frames import Frame, Ref
from torchlint.analysis.values.kinds import UNKNOWN, Values
from torchlint.libraries.registry import known


def given_by_a_decorator(param: cst.Param, scope: FunctionScope, outer: Frame) -> Values | None:
    for decorator in (Ref(each.decorator, outer) for each in getattr(scope.node, "decorators", ())):
        called = calls.library_names(decorator) if type(decorator.node) is cst.Call else []
        if known.composers.has_any(called) and scope.positional[:1] == [param]:
            return composition.composed(decorator)
        if known.option_decorators.has_any(called) and options.destination(decorator.node) == param.name.value:
            return options.declared_default(decorator, param.name.value)
    return None


def declared_in_the_default(param: cst.Param, outer: Frame) -> Values | None:
    """`workers: int = Option(0)`."""
    default = Ref(param.default, outer) if type(param.default) is cst.Call else None
    if default is None or not known.option_defaults.has_any(calls.library_names(default)):
        return None
    given = calls.arguments_of(default).get("default", 0)
    flag = f"--{param.name.value.replace('_', '-')}"
    return options.as_flag(given.values if given else UNKNOWN, param.name.value, flag, default)
