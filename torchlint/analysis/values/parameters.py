"""What a parameter holds: the call's argument, else what the project's callers pass, else its default."""

from __future__ import annotations

from dataclasses import replace

import libcst as cst

from torchlint.analysis.semantic.scopes import FunctionScope
from torchlint.analysis.values import callers, classes, decorated, trainers
from torchlint.analysis.values.frames import Arguments, Frame, Ref
from torchlint.analysis.values.kinds import (
    CUT_OFF,
    SOMEWHERE,
    UNKNOWN,
    Class,
    Config,
    Const,
    Instance,
    Mapping,
    Object,
    Sequence,
    Setting,
    Shape,
    Symbol,
    Tensor,
    Unknown,
    Values,
    is_unknown,
    of_kind,
    union,
)
from torchlint.libraries.registry import known

_ADD_NO_ARGUMENTS = frozenset({
    "staticmethod", "classmethod", "property", "contextmanager", "wraps", "no_grad", "inference_mode", "autocast",
})  # fmt: skip


def values(param: cst.Param, frame: Frame) -> Values:
    def compute() -> Values:
        found = _passed(param, frame)
        if not is_unknown(found) or any(each.root for each in of_kind(found, Config)):
            return found
        return _annotated(param, frame) or found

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
            if "classmethod" in scope.decorator_names:
                return (cls,)
            is_a_step = scope.name in known.step_methods - {"forward"} and known.hook_owners.has_any(
                classes.library_bases(cls)
            )
            return (
                Instance(
                    cls, None, None, trainers.device(frame.evaluator.frame(scope.module)) if is_a_step else SOMEWHERE
                ),
            )
    if scope.decorator_names and (given := decorated.given_by_a_decorator(param, scope, frame.parent)):
        return given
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
        return unless_spread(_overridable_default(param, frame), param.name.value, frame.arguments)
    default = frame.parent.values(param.default) if param.default else UNKNOWN
    return default if scope.decorator_names <= _ADD_NO_ARGUMENTS else union([default, UNKNOWN])


def unless_spread(default: Values, name: str, arguments: Arguments) -> Values:
    """A default, where a `**` that can't be resolved may give the value."""
    if arguments.rest is None:
        return union([default, UNKNOWN])
    return (replace(arguments.rest, keys=(*arguments.rest.keys, name), default=default),)


def _overridable_default(param: cst.Param, frame: Frame) -> Values:
    if param.default is None or frame.parent is None:
        return UNKNOWN
    if declared := decorated.declared_in_the_default(param, frame.parent):
        return declared
    scope = frame.scope
    assert isinstance(scope, FunctionScope)
    owner = scope.parent.name if scope.name == "__init__" else scope.name
    is_a_command = not known.command_decorators.isdisjoint(scope.decorator_names)
    shape = Shape(param.name.value, owner, frozenset(scope.parameters))
    setting = Setting(param.name.value, Ref(param.default, frame.parent), is_a_command, shape)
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
    return instance_of(frame.parent.values(param.annotation.annotation))


def instance_of(annotation: Values) -> Values:
    for kind in annotation:
        if kind == Symbol("torch.Tensor"):
            return (Tensor(SOMEWHERE),)
        if isinstance(kind, Symbol) and kind.name in known.networks:
            return (Object(kind.name, None, Arguments(), SOMEWHERE, is_network=True),)
        if isinstance(kind, Class) and not classes.is_abstract(kind):
            return (Instance(kind, None, None, SOMEWHERE),)
    return ()
