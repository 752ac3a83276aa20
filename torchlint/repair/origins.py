"""Where a variable's value comes from in any run, and whether other code may replace it."""

from __future__ import annotations

import re
from collections.abc import Iterator

import libcst as cst

from torchlint.analysis.files import File
from torchlint.analysis.semantic.bindings import How
from torchlint.analysis.semantic.scopes import FunctionScope, Scope, Site
from torchlint.analysis.values import callers, calls, parameters
from torchlint.analysis.values.frames import Ref
from torchlint.libraries.tensors import MODES
from torchlint.repair import names
from torchlint.source.nodes import always_jumps, last_name, path_of

_SETS_ANY_ATTRIBUTE = re.compile(r"setattr(?:__)?\(|(?:__dict__|\bvars\([^()]*\))(?:\.update\(|\[| *\|?=(?!=))")
_SETS_ANY_GLOBAL = re.compile(r"\b(?:globals|locals|vars)\(\)|\bexec\(|\bsys\.modules\[|\b__main__\b(?![\"'])")


def of(ref: Ref) -> tuple[list[Ref], bool]:
    """The expressions that may have given it its value, and whether nothing else can have."""
    node, scope = ref.node, ref.frame.scope
    if isinstance(node, cst.Call):
        return _returned_by(ref)
    if isinstance(node, cst.Name):
        found = names.resolve(node.value, ref.site)
        if found.may_be_parameter and not found.bindings and found.owner is scope:
            passed = _passed_for(node.value, ref)
            return passed, bool(passed) and not is_set_elsewhere(ref)
        if found.owner is None or found.may_be_parameter:
            return [], False
        bound, is_closed = [(each, found.owner) for each in found.bindings], not is_set_elsewhere(ref)
    elif isinstance(scope, FunctionScope) and scope.owner and path_of(node) == f"{scope.self_name}.{last_name(node)}":
        path, methods = path_of(node) or "", scope.owner.methods.values()
        bound = [(each, method) for method in methods for each in method.index.bindings.get(path, ())]
        is_closed = False  # whoever holds the object may set it
    else:
        return [], False
    if any(each.how is not How.ASSIGNED or each.unpacking for each, _ in bound):
        return [], False
    sources = [Ref(each.source, ref.frame if owner is scope else ref.evaluator.frame(owner)) for each, owner in bound]
    return sources, is_closed and bool(sources)


def _returned_by(call: Ref) -> tuple[list[Ref], bool]:
    frames = calls.entered(call)
    if len(frames) != len(calls.invocations(call)) or any(each.scope.index.yields for each in frames):
        return [], False
    returned = [Ref(each.value, frame) for frame in frames for each in frame.scope.index.returns if each.value]
    return returned, bool(returned) and all(_gives_what_it_returns(each.scope) for each in frames)


def _gives_what_it_returns(function: Scope) -> bool:
    """A subclass may override a method, a decorator may change the result, and running off the end gives None."""
    is_plain = isinstance(function, FunctionScope) and not function.owner and function.decorator_names <= MODES
    return is_plain and all(each.value for each in function.index.returns) and _always_leaves(function.body)


def _always_leaves(block: cst.CSTNode | None) -> bool:
    if isinstance(block, cst.If):
        return _always_leaves(block.body) and _always_leaves(block.orelse)
    if isinstance(block, cst.Else):
        return _always_leaves(block.body)
    return isinstance(block, cst.BaseSuite) and (always_jumps(block) or _always_leaves(block.body[-1]))


def _passed_for(name: str, ref: Ref) -> list[Ref]:
    """For a script's own function, whose every use is a call in sight."""
    function, file = ref.frame.scope, ref.frame.scope.module.file
    if not isinstance(function, FunctionScope) or function.parent is not function.module:
        return []
    if not function.decorator_names <= MODES:
        return []
    frames = callers.frames_of(function, ref.evaluator)
    uses = sum(len(each.index.names.get(function.name, ())) for each in function.module.naming([function.name]))
    if uses != len(frames) or any(file.project.importers_naming(file.path, function.name)):
        return []
    passed = [parameters.argument(name, each) for each in frames]
    return [] if None in passed else [each for each in passed if each]


def is_set_elsewhere(ref: Ref) -> bool:
    """Whether the project has code that may rebind this variable, attribute or item once it is in use."""
    node, site = ref.node, ref.site
    while isinstance(node, (cst.Attribute, cst.Subscript)):
        if _is_part_set_elsewhere(site.at(node)):
            return True
        node = node.value
    return isinstance(node, cst.Name) and _is_variable_set_elsewhere(node.value, site)


def _is_variable_set_elsewhere(name: str, at: Site) -> bool:
    found, module = names.resolve(name, at), at.scope.module
    if found.owner is not module:
        inner = found.owner.naming([name]) if found.owner else ()
        return any(name in each.index.nonlocals for each in inner)
    file = module.file
    stars = (each for each in file.project.star_targets(file.path) if file.project.may_offer(each, name))
    is_set_here = module.global_writers(name) or any(stars) or _has(file, _SETS_ANY_GLOBAL)
    # A module's own statements have run by the time that an importer gets hold of it.
    return bool(is_set_here) or (at.scope is not module and _is_set_by_an_importer(file, name))


def _is_part_set_elsewhere(part: Site) -> bool:
    file, scope, path = part.scope.module.file, part.scope, path_of(part.node) or ""
    name = re.findall(r"\w+", path)[-1] if path else last_name(part.node)
    constructor = scope.owner.methods.get("__init__") if isinstance(scope, FunctionScope) and scope.owner else None
    for writer in scope.module.naming([name]):
        written = {each for each in _assigned_paths(writer) if re.search(rf"\W{name}\W*$", each)}
        if written - ({path} if writer in (scope, constructor) else set()):
            return True
    return _has(file, _SETS_ANY_ATTRIBUTE) or _is_set_by_an_importer(file, name) or _is_set_by_an_import(file, name)


def _has(file: File, pattern: re.Pattern[str]) -> bool:
    return file.remember(pattern, lambda: bool(pattern.search(file.source.code)))


def _assigned_paths(scope: Scope) -> Iterator[str]:
    return (path for path, found in scope.index.bindings.items() if any(each.how is not How.MOVED for each in found))


def _is_set_by_an_importer(file: File, name: str) -> bool:
    def search() -> bool:
        texts = map(file.project.code, file.project.importers(file.path))
        return any(_sets(name, each) or _SETS_ANY_ATTRIBUTE.search(each) for each in texts)

    return file.remember(("set by an importer", name), search)


def _is_set_by_an_import(file: File, name: str) -> bool:
    """A base class may, or a function that is handed the object."""
    others = file.project.import_closure(file.path) - {file.path}
    return file.remember(("set by an import", name), lambda: any(_sets(name, file.project.code(e)) for e in others))


def _sets(name: str, code: str) -> bool:
    """By the text, so that a project isn't parsed for one fix. A string may be meant for `setattr` or `patch`."""
    pattern = rf"""\.{name}\b[\w., \t]*(?::[^=\n]+)?=(?!=)|["'.]{name}["']"""
    return name in code and re.search(pattern, code) is not None
