"""Who calls a function. Candidates are found by searching bytes for its name, then resolved."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

import libcst as cst

from torchlint.analysis import limits
from torchlint.analysis.queries import query
from torchlint.analysis.semantic.scopes import ClassScope, FunctionScope, ModuleScope, Scope
from torchlint.analysis.semantic.testing import holds_tests, is_test_file
from torchlint.analysis.values import calls, classes, conditions
from torchlint.analysis.values.frames import Arguments, Evaluator, Frame, Ref
from torchlint.analysis.values.kinds import SOMEWHERE, Class, Function, Instance, Symbol, of_kind
from torchlint.source.nodes import last_name, path_of

_INDIRECT = frozenset({"partial", "spawn", "Process", "Thread"})


class Callers(NamedTuple):
    frames: list[Frame]
    """The function as each of them enters it."""
    are_all: bool = True


def frames_of(function: FunctionScope, evaluator: Evaluator) -> list[Frame]:
    return search(evaluator.frame(function)).frames


@query(on_cycle=Callers([]))
def search(frame: Frame) -> Callers:
    """Tests in other files are left out: they are no evidence about the program."""
    function, evaluator = frame.scope, frame.evaluator
    assert isinstance(function, FunctionScope)
    if function.name == "<lambda>" or (function.name.startswith("__") and function.name != "__init__"):
        return Callers([])
    name = function.parent.name if function.name == "__init__" and function.owner else function.name
    outer: Scope = function.parent
    while isinstance(outer, ClassScope):
        outer = outer.parent
    others = _other_files(function, name) if isinstance(outer, ModuleScope) else []
    searched = _worth_searching(others, function, evaluator) if others and evaluator.may_look_far() else []
    places = chain([outer], filter(None, map(evaluator.project.scope, searched)))
    found: dict[Frame, None] = {}
    written = (each for place in places for each in _entries(function, name, place, evaluator))
    for entry in chain(written, _entered_by_a_base(function, evaluator)):
        if entry not in found and len(found) == limits.CALLERS:
            return Callers(list(found), are_all=False)
        found[entry] = None
    return Callers(list(found), len(searched) == len(others))


def _worth_searching(others: list[Path], function: FunctionScope, evaluator: Evaluator) -> list[Path]:
    """Callers of callers are followed upwards. Who else uses what a file imports says little about that file."""
    home, path = evaluator.home.path, function.module.file.path
    if path == home or path in evaluator.project.importers(home):
        return others[: limits.CALLER_FILES]
    return [each for each in others if each == home]


def contexts(scope: Scope, evaluator: Evaluator) -> list[Frame]:
    """One frame for each caller, so that what one caller passes isn't mixed with what another does."""
    has_parameters = isinstance(scope, FunctionScope) and len(scope.parameters) > (scope.owner is not None)
    found = frames_of(scope, evaluator) if isinstance(scope, FunctionScope) and has_parameters else []
    return found or [evaluator.frame(scope)]


def _entries(function: FunctionScope, name: str, outer: Scope, evaluator: Evaluator) -> Iterator[Frame]:
    spellings = {name, *(each.alias for each in outer.module.file.outline.imports if each.name == name)}
    for scope in outer.naming(spellings):
        if scope is function:
            continue
        frame = evaluator.frame(scope)
        named = scope.index.calls_named(spellings | _INDIRECT)
        yield from (each for call in named for each in _entered_by(Ref(call, frame), spellings, function))
        for inner in scope.nested.values() if name != function.name else ():
            if isinstance(inner, ClassScope) and inner is not function.owner:
                yield from _entered_by_subclass(inner, spellings, function, evaluator)


def _entered_by(call: Ref, spellings: set[str], function: FunctionScope) -> Iterator[Frame]:
    node = call.node
    assert isinstance(node, cst.Call)
    called = last_name(node.func)
    if called in spellings:
        if not isinstance(function.parent, ClassScope) and _is_on_a_variable(call, node):
            return
        if _has_many_namesakes(function) and not _surely_calls(call, node, function):
            return
        entered = calls.entered(call)
    elif called in _INDIRECT and any(last_name(arg.value) in spellings for arg in node.args):
        entered = _entered_later(call, node)
    else:
        return
    yield from (frame for frame in entered if frame.scope is function and conditions.is_live(call))


def _has_many_namesakes(function: FunctionScope) -> bool:
    project = function.module.file.project
    is_method = function.owner is not None and function.name != "__init__"
    return is_method and len(project.defining(function.name, limits.NAMESAKES + 1)) > limits.NAMESAKES


def _surely_calls(call: Ref, node: cst.Call, function: FunctionScope) -> bool:
    """Resolving every `x.step()` in full would lead from one search to the next, through the whole project."""
    return any(each.scope is function for each in of_kind(call.at(node.func).local.values, Function))


def _is_on_a_variable(call: Ref, node: cst.Call) -> bool:
    """`model.train()` is no call of `def train`. Resolving it would ask for the very callers that are being sought."""
    root, dot, _ = (path_of(node.func) or "").partition(".")
    scope = call.frame.scope
    is_variable = bool(dot) and (scope.has_local(root) or bool(scope.module.index.bindings.get(root)))
    return is_variable and all(each.alias.partition(".")[0] != root for each in scope.module.file.outline.imports)


def _entered_later(call: Ref, node: cst.Call) -> list[Frame]:
    """`partial(f, ...)`, `spawn(f, args=...)` and `Process(target=f, args=...)`."""
    arguments = calls.arguments_of(call)
    target = arguments.get("target") or arguments.get("fn", 0)
    if target is None or not of_kind(call.at(node.func).values, Symbol):
        return []
    if last_name(node.func) == "partial":
        passed = Arguments(arguments.positional[1:], arguments.keywords, is_open=True)
    else:
        passed = calls.spread(arguments.get("args", 1))
        if last_name(node.func) == "spawn":
            passed = Arguments((calls.process_rank(call),)).then(passed)
    found = (call.evaluator.enter(each, passed, call) for each in of_kind(target.values, Function))
    return [frame for frame in found if frame is not None]


def _entered_by_subclass(
    scope: ClassScope, spellings: set[str], constructor: FunctionScope, evaluator: Evaluator
) -> list[Frame]:
    if not any(last_name(base.value) in spellings for base in scope.node.bases) or "__init__" not in scope.methods:
        return []
    cls = Class(scope, evaluator.frame(scope.parent))
    if not any(each.scope is constructor.owner for each in classes.lineage(cls)):
        return []
    frames = classes.constructor_frames(Instance(cls, None, None, classes.initial_device(None)))
    return [frame for frame in frames if frame.scope is constructor and frame.arguments is not None]


def _entered_by_a_base(function: FunctionScope, evaluator: Evaluator) -> Iterator[Frame]:
    """A base class calls `self.method(...)`, and gets the one that its subclass defines."""
    owner = function.owner
    if owner is None or not owner.node.bases or function.name == "__init__" or not evaluator.may_look_far():
        return
    cls = Class(owner, evaluator.frame(owner.parent))
    for base in classes.lineage(cls)[1:]:
        for scope in (each for each in base.scope.methods.values() if f".{function.name}" in each.code):
            frame = evaluator.within(scope, classes.class_frame(base), Instance(cls, None, None, SOMEWHERE))
            for node in scope.index.calls_named({function.name}):
                if path_of(node.func) == f"{scope.self_name}.{function.name}" and conditions.is_live(Ref(node, frame)):
                    yield from (each for each in calls.entered(Ref(node, frame)) if each.scope is function)


def _other_files(function: FunctionScope, name: str) -> list[Path]:
    """The nearest that may call it, and one more than are searched."""
    file = function.module.file
    project, is_method = file.project, isinstance(function.parent, ClassScope) and name == function.name

    def find() -> list[Path]:
        use = re.compile(rf"\.{name}\s*\(" if is_method else rf"{name}\b(?<!\w{name})(?<!def {name})(?<!class {name})")
        # Taking the prose out of a file costs far more than searching it twice.
        possible = (each for each in project.importers_mentioning(file.path, name) if use.search(project.text(each)))
        using = (each for each in possible if use.search(project.code(each)))
        relevant = using if is_test_file(file) else (each for each in using if not holds_tests(project, each))
        return list(islice(relevant, limits.CALLER_FILES + 1))

    return file.keep(("calling files", name, is_method), find)
