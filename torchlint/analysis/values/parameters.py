"""What a parameter holds: the call's argument, else what the project's callers pass, else its default."""

from __future__ import annotations

from dataclasses import replace

import libcst as cst

from torchlint.analysis.semantic.scopes import FunctionScope
from torchlint.analysis.values import callers, classes
from torchlint.analysis.values.frames import Arguments, Frame, Ref
from torchlint.analysis.values.kinds import (
    CUT_OFF,
    SOMEWHERE,
    UNKNOWN,
    Class,
    Const,
    Instance,
    Mapping,
    Object,
    Sequence,
    Setting,
    Symbol,
    Tensor,
    Unknown,
    Values,
    is_unknown,
    union,
)
from torchlint.libraries.registry import known

_ADD_NO_ARGUMENTS = frozenset({
    "staticmethod", "classmethod", "property", "contextmanager", "wraps", "no_grad", "inference_mode", "autocast",
})  # fmt: skip


def values(param: cst.Param, frame: Frame) -> Values:
    def compute() -> Values:
        found = _passed(param, frame)
        return (_annotated(param, frame) or found) if is_unknown(found) else found

    return frame.evaluator.remember((param, frame), compute, on_cycle=())


def argument(name: str, frame: Frame) -> Ref | None:
    """The expression that the frame's call passed for a parameter."""
    scope = frame.scope
    if frame.arguments is None or not isinstance(scope, FunctionScope):
        return None
    order = [param.name.value for param in _filled_positionally(scope, frame)]
    return frame.arguments.get(name, order.index(name) if name in order else None)


def _filled_positionally(scope: FunctionScope, frame: Frame) -> list[cst.Param]:
    return scope.positional[frame.receiver is not None :]


def _passed(param: cst.Param, frame: Frame) -> Values:
    scope = frame.scope
    assert isinstance(scope, FunctionScope) and frame.parent is not None
    if scope.positional and param is scope.positional[0]:
        if frame.receiver is not None:
            return (frame.receiver,)
        if scope.owner and (frame.arguments is None or not frame.arguments.positional):
            cls = Class(scope.owner, frame.evaluator.frame(scope.owner.parent))
            return (cls,) if "classmethod" in scope.decorator_names else (Instance(cls, None, None, SOMEWHERE),)
    if frame.arguments is None:
        found = callers.search(frame.evaluator.frame(scope))
        passed_on = [values(param, context) for context in found.frames]
        if passed_on or not found.are_all:
            return union([*passed_on, () if found.are_all else CUT_OFF])
        return _overridable_default(param, frame)
    if param.star in ("*", "**"):
        return _collected(param, scope, frame, frame.arguments)
    if passed := argument(param.name.value, frame):
        return passed.values
    if frame.arguments.is_open:
        if scope.decorator_names:  # a decorator's wrapper passes on whatever the callers gave it
            return values(param, frame.evaluator.frame(scope))
        return union([_overridable_default(param, frame), UNKNOWN])
    default = frame.parent.values(param.default) if param.default else UNKNOWN
    return default if scope.decorator_names <= _ADD_NO_ARGUMENTS else union([default, UNKNOWN])


def _overridable_default(param: cst.Param, frame: Frame) -> Values:
    if param.default is None or frame.parent is None:
        return UNKNOWN
    setting = Setting(param.name.value, Ref(param.default, frame.parent))
    found = frame.parent.values(param.default)
    if found == (Const(None),):
        return (Const(None, setting), Unknown())
    return tuple(replace(v, setting=v.setting or setting) if isinstance(v, Const) else v for v in found)


def _collected(param: cst.Param, scope: FunctionScope, frame: Frame, arguments: Arguments) -> Values:
    if param.star == "*":
        return (Sequence(arguments.positional[len(_filled_positionally(scope, frame)) :], not arguments.is_open),)
    extra = tuple((key, ref) for key, ref in arguments.keywords if key not in scope.parameters)
    return (Mapping(extra, not arguments.is_open),)


def _annotated(param: cst.Param, frame: Frame) -> Values:
    if param.annotation is None or frame.parent is None or param.star in ("*", "**"):
        return ()
    for kind in frame.parent.values(param.annotation.annotation):
        if kind == Symbol("torch.Tensor"):
            return (Tensor(SOMEWHERE),)
        if isinstance(kind, Symbol) and kind.name in known.networks:
            return (Object(kind.name, None, Arguments(), SOMEWHERE, is_network=True),)
        if isinstance(kind, Class) and not classes.is_abstract(kind):
            return (Instance(kind, None, None, SOMEWHERE),)
    return ()
