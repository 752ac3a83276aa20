"""The project's classes: their bases, their constructors, and what their methods store on `self`."""

from __future__ import annotations

import re
from dataclasses import replace
from itertools import islice

import libcst as cst

from torchlint.analysis import limits
from torchlint.analysis.semantic.bindings import How
from torchlint.analysis.semantic.scopes import ClassScope, FunctionScope
from torchlint.analysis.semantic.testing import holds_tests
from torchlint.analysis.values import calls, devices, fields, names, parameters
from torchlint.analysis.values.frames import Arguments, Frame, Ref
from torchlint.analysis.values.kinds import (
    SOMEWHERE,
    UNKNOWN,
    Class,
    Device,
    Function,
    Instance,
    Mapping,
    Object,
    Symbol,
    Value,
    Values,
    of_kind,
    union,
)
from torchlint.libraries.registry import known
from torchlint.source.nodes import last_name, literal, path_of, words_in


def bases(cls: Class) -> Values:
    def meant(node: cst.BaseExpression) -> Values:
        """`Base[T]` is `Base`, and `TABLE[key]` is one of its items."""
        owners = cls.closure.values(node.value) if type(node) is cst.Subscript else ()
        return owners if owners and not of_kind(owners, Mapping) else cls.closure.values(node)

    return union(meant(base.value) for base in cls.scope.node.bases)


def lineage(cls: Class) -> list[Class]:
    """The class and its bases in the project, in lookup order."""

    def compute() -> list[Class]:
        inherited = [each for base in of_kind(bases(cls), Class) for each in lineage(base)]
        return [cls, *reversed(dict.fromkeys(each for each in reversed(inherited) if each.scope is not cls.scope))]

    return cls.closure.evaluator.remember(("lineage", cls), compute, on_cycle=[cls])


def library_bases(cls: Class) -> list[str]:
    return [base.name for each in lineage(cls) for base in of_kind(bases(each), Symbol)]


def is_network(value: Value) -> bool:
    if isinstance(value, Instance):
        return known.networks.has_any(library_bases(value.cls)) or (
            method(value, "forward") is not None and not only_makes_data(value)
        )
    return isinstance(value, Object) and value.is_network


def only_makes_data(instance: Instance) -> bool:
    """A class with no base whose `forward` is given nothing and calls nothing on `self`, such as a maker of anchors."""
    scope = instance.cls.scope
    forward = scope.methods.get("forward")
    if forward is None or len(forward.parameters) > 1 or any(last_name(e.value) != "object" for e in scope.node.bases):
        return False
    return not any((path_of(call.func) or "").startswith(f"{forward.self_name}.") for call in forward.index.calls)


def is_abstract(cls: Class) -> bool:
    is_protocol = any(name.endswith((".ABC", ".Protocol")) for name in library_bases(cls))
    return is_protocol and any("abstractmethod" in each.decorator_names for each in cls.scope.methods.values())


def initial_device(call: Ref | None) -> Device:
    return devices.default(call) if call else SOMEWHERE


def class_frame(cls: Class) -> Frame:
    return cls.closure.evaluator.within(cls.scope, cls.closure)


def method(receiver: Instance | Class, name: str, after: ClassScope | None = None) -> Function | None:
    cls = receiver.cls if isinstance(receiver, Instance) else receiver
    order = lineage(cls)
    if after is not None:
        scopes = [each.scope for each in order]
        order = order[scopes.index(after) + 1 :] if after in scopes else []
    for owner in order:
        if scope := owner.scope.methods.get(name):
            if "classmethod" in scope.decorator_names:
                return Function(scope, class_frame(owner), cls)
            is_bound = isinstance(receiver, Instance) and scope.owner is not None
            return Function(scope, class_frame(owner), receiver if is_bound else None)
    return None


def is_left_open(scope: FunctionScope) -> bool:
    """Whether a method is only there to be overridden."""
    if "abstractmethod" in scope.decorator_names:
        return True
    index = scope.index if "NotImplemented" in scope.code else None
    return index is not None and index.statement_count == 1 and any(type(each) is cst.Raise for each in index.order)


def implementations(instance: Instance, function: Function) -> list[Function]:
    """Where an instance's construction isn't known, a method that it leaves to its subclasses is one of theirs."""
    scope, evaluator = function.scope, function.closure.evaluator
    if instance.arguments is not None or not is_left_open(scope) or not evaluator.may_look_far():
        return [function]
    found = (method(replace(instance, cls=each), scope.name) for each in _subclasses(instance.cls))
    own = [each for each in found if each and each.scope is not scope]
    return own[: limits.IMPLEMENTATIONS] or [function]


def _subclasses(cls: Class) -> list[Class]:
    """The direct ones, in its own file and the nearest others."""
    evaluator, name, file = cls.closure.evaluator, cls.scope.name, cls.scope.module.file

    def compute() -> list[Class]:
        project, deriving = evaluator.project, re.compile(rf"class \w+\([^)]*\b{name}\b")
        users = (each for each in project.importers_naming(file.path, name) if deriving.search(project.code(each)))
        paths = islice((each for each in users if not holds_tests(project, each)), limits.CALLER_FILES)
        found = (
            Class(scope, evaluator.frame(module))
            for module in (file.scope, *filter(None, map(project.scope, paths)))
            for scope in module.nested.values()
            if isinstance(scope, ClassScope) and any(name in words_in(base.value) for base in scope.node.bases)
        )
        return [each for each in found if cls in bases(each)]

    return evaluator.remember(("subclasses", cls), compute, on_cycle=[])


def _as_made(instance: Instance) -> Instance:
    is_plain = not instance.views and instance.device is SOMEWHERE
    return instance if is_plain else Instance(instance.cls, instance.call, instance.arguments, SOMEWHERE)


def constructor_frames(instance: Instance) -> list[Frame]:
    """Each `__init__` that runs for the instance, the most derived first."""
    instance = _as_made(instance)
    evaluator = instance.cls.closure.evaluator
    frames: list[Frame] = []
    for owner in lineage(instance.cls):
        scope = owner.scope.methods.get("__init__")
        if scope is None:
            continue
        function = Function(scope, class_frame(owner), instance)
        if not frames:
            frame = evaluator.enter(function, instance.arguments, instance.call)
        else:
            entered = (each for f in frames for call in base_constructor_calls(f) for each in calls.entered(call))
            frame = next((each for each in entered if each.scope is scope), None)
            if frame is None:
                continue
        frames.append(frame or evaluator.within(scope, function.closure, instance))
    return frames


def base_constructor_calls(frame: Frame) -> list[Ref]:
    return [Ref(call, frame) for call in frame.scope.index.calls if last_name(call.func) == "__init__"]


def library_base_arguments(instance: Instance) -> Arguments | None:
    """What the instance's base class from a library is constructed with."""
    frames = constructor_frames(instance)
    if not frames:
        return instance.arguments
    for call in base_constructor_calls(frames[-1]):
        arguments = calls.arguments_of(call)
        is_unbound = last_name(call.node.func.value) != "super"  # type: ignore[attr-defined]
        return replace(arguments, positional=arguments.positional[is_unbound:])
    return None


def stored(instance: Instance, name: str) -> Values:
    """What the class's own code keeps in `self.name`; empty if it never sets it."""
    instance = _as_made(instance)
    evaluator = instance.cls.closure.evaluator
    key = ("stored", instance, name)

    def compute() -> Values:
        writers = [(owner, scope) for owner in lineage(instance.cls) for scope in owner.scope.writers_of(name)]
        found = fields.class_attribute(instance.cls, name, instance.arguments)
        constructors = constructor_frames(instance) if any(scope.name == "__init__" for _, scope in writers) else []
        others = [evaluator.within(s, class_frame(o), instance) for o, s in writers if s.name != "__init__"]
        for frame in (*reversed(constructors), *others):
            # A method that wraps or moves the attribute reads it first, and should see what is known so far.
            evaluator.assume(key, found)
            path = f"{_self_name(frame)}.{name}"
            values, is_bound = names.bound_at(path, frame)
            replaces = is_bound and frame.scope.name == "__init__" and bool(values)
            found = names.with_views(
                union([() if replaces else found, values, _outside_writes(path, frame)]), path, frame
            )
        return found

    return evaluator.remember(key, compute, on_cycle=())


def _self_name(frame: Frame) -> str | None:
    return frame.scope.self_name if isinstance(frame.scope, FunctionScope) else None


def _outside_writes(path: str, frame: Frame) -> Values:
    """`self.mode = False` is usually a switch for other code to set."""
    bindings = frame.scope.index.bindings.get(path, ())
    is_switch = any(b.how is How.ASSIGNED and literal(b.source) in (None, True, False) for b in bindings)
    return UNKNOWN if is_switch and all(type(each.source) is cst.Name for each in bindings) else ()


def saved_hyperparameters(instance: Instance) -> Values:
    """The constructor's arguments, where it asks for them to be kept."""
    for frame in constructor_frames(instance):
        if isinstance(frame.scope, FunctionScope) and frame.scope.calls_any(known.saves_arguments):
            params = [each for each in frame.scope.parameters.values() if not each.star]
            held = ((each.name.value, Ref(each.name, frame, parameters.values(each, frame))) for each in params[1:])
            return (Mapping(tuple(held), is_exact=False),)
    return ()
