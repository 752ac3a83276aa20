"""Who calls a function. Candidates are found by searching bytes for its name, then resolved."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import islice

import libcst as cst

from torchlint.analysis.semantic.scopes import ClassScope, FunctionScope, ModuleScope, Scope
from torchlint.analysis.values import calls, classes, conditions
from torchlint.analysis.values.frames import Arguments, Evaluator, Frame, Ref
from torchlint.analysis.values.kinds import Class, Function, Instance, Symbol, of_kind
from torchlint.source.nodes import last_name, path_of

MAX_CALLERS = 8
MAX_FILES = 8
"""The nearest files are enough to learn what a function is given, and keep a common name cheap."""

_LINES_FOR_ONE_EVALUATION, _EVALUATIONS_FOR_A_FILE = 4, 40
_OWN_MENTIONS = re.compile(r"\bclass\s+\w+|\bsuper\s*\(\s*\w+")
_LOOKUP = re.compile(rb"(?:\bgetattr|\bvars)\s*\(\s*(\w+)|\b(\w+)(?:\.\w+)*\.__dict__")
_INDIRECT = frozenset({"partial", "spawn", "Process", "Thread"})


def frames_of(function: FunctionScope, evaluator: Evaluator) -> list[Frame]:
    """The function as each of its callers enters it."""

    def find() -> list[Frame]:
        evaluator.searches -= 1
        try:
            found = list(islice(dict.fromkeys(_entries(function, evaluator)), MAX_CALLERS))
        except BaseException:
            evaluator.searches += 1  # a side question gave up, which mustn't cost the main one a search
            raise
        return found

    if function.name == "<lambda>" or (function.name.startswith("__") and function.name != "__init__"):
        return []
    return evaluator.remember(("callers", function), find, on_cycle=[])


def are_out_of_reach(function: FunctionScope, evaluator: Evaluator) -> bool:
    return evaluator.searches <= 0 and ("callers", function) not in evaluator.memo


def is_never_used(cls: ClassScope) -> bool:
    """The project imports its file, but never names it, exports it or looks it up."""
    file, name = cls.module.file, cls.name
    text, project = file.source.text, file.project
    is_named = re.search(rf"\b{re.escape(name)}\b|(?<![.\w])(globals|eval) *\(", _OWN_MENTIONS.sub("", text))
    if is_named or cls.node.decorators or cls.parent is not cls.module:
        return False
    importers = project.importers(file.path)
    if not importers or any(project.importers_mentioning(file.path, name)):
        return False
    packages = (each for each in importers if each.name == "__init__.py")
    is_exported = file.path.name == "__init__.py" or any(file.path in project.star_closure(each) for each in packages)
    direct = (each for each in importers if file.path in project.imports_of(each))
    return not is_exported and not any(_looks_into_an_import(project.contents[each]) for each in direct)


def _looks_into_an_import(text: bytes) -> bool:
    """`getattr(models, name)` may pick any class, and `getattr(options, name)` none."""
    searched = {each[1] or each[2] for each in _LOOKUP.finditer(text)}
    return any(re.search(rb"\bimport\b(?:[^\n(]*|\s*\([^)]*)\b%b\b" % name, text) for name in searched)


def contexts(scope: Scope, evaluator: Evaluator) -> list[Frame]:
    """One frame for each caller, so that what one caller passes isn't mixed with what another does."""
    has_parameters = isinstance(scope, FunctionScope) and len(scope.parameters) > (scope.owner is not None)
    found = frames_of(scope, evaluator) if isinstance(scope, FunctionScope) and has_parameters else []
    return found or [evaluator.frame(scope)]


def _entries(function: FunctionScope, evaluator: Evaluator) -> Iterator[Frame]:
    is_constructor = function.name == "__init__" and function.owner is not None
    name = function.parent.name if is_constructor else function.name
    count = 0
    for outer in _places_to_look(function, name, evaluator):
        spellings = {name, *(each.alias for each in outer.module.file.outline.imports if each.name == name)}
        for scope in outer.naming(spellings):
            if scope is function:
                continue
            if scope.module is not function.module:
                evaluator.spend(scope.text.count("\n") // _LINES_FOR_ONE_EVALUATION)
            frame = evaluator.frame(scope)
            found = [e for call in scope.index.calls for e in _entered_by(Ref(call, frame), spellings, function)]
            if is_constructor and isinstance(scope, ClassScope) and scope is not function.owner:
                found += _entered_by_subclass(scope, spellings, function, evaluator)
            yield from found
            count += len(found)
            if count >= MAX_CALLERS:
                return


def _entered_by(call: Ref, spellings: set[str], function: FunctionScope) -> Iterator[Frame]:
    node = call.node
    assert isinstance(node, cst.Call)
    called = last_name(node.func)
    if called in spellings:
        if not isinstance(function.parent, ClassScope) and _is_on_a_variable(call, node):
            return
        entered = calls.entered(call)
    elif called in _INDIRECT and any(last_name(arg.value) in spellings for arg in node.args):
        entered = _entered_later(call, node)
    else:
        return
    yield from (frame for frame in entered if frame.scope is function and conditions.is_live(call))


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
    found = (call.frame.evaluator.enter(each, passed, call) for each in of_kind(target.values, Function))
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


def _places_to_look(function: FunctionScope, name: str, evaluator: Evaluator) -> Iterator[Scope]:
    outer: Scope = function.parent
    while isinstance(outer, ClassScope):
        outer = outer.parent
    yield outer
    if not isinstance(outer, ModuleScope):
        return
    project, home = evaluator.project, outer.file.path
    is_method = isinstance(function.parent, ClassScope) and name == function.name
    escaped = re.escape(name).encode()
    use = re.compile(rb"%b\s*\(" % escaped if is_method else rb"%b\b" % escaped)

    def is_use(match: re.Match[bytes]) -> bool:
        before = match.string[max(0, match.start() - 6) : match.start()]
        return before.endswith(b".") if is_method else not re.search(rb"(\w|def |class )$", before)

    mentioning = project.importers_mentioning(home, name)
    for path in islice(
        (each for each in mentioning if any(map(is_use, use.finditer(project.contents[each])))), MAX_FILES
    ):
        evaluator.spend(_EVALUATIONS_FOR_A_FILE)
        if scope := project.scope(path):
            yield scope
