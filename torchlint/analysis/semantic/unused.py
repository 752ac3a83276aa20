"""Classes and functions that a project holds and never uses, as in a copied file of models."""

from __future__ import annotations

import libcst as cst

from torchlint.analysis.semantic.scopes import ClassScope, ModuleScope
from torchlint.analysis.semantic.testing import holds_tests
from torchlint.libraries.registry import known
from torchlint.source.lexing import has_word
from torchlint.source.nodes import last_name, path_of


def is_never_used(cls: ClassScope) -> bool:
    """The program imports its file, but never names it, exports it or looks it up."""
    module, name = cls.module, cls.name
    file, project = module.file, module.file.project
    in_super = sum(
        last_name(call.func) == "super" and bool(call.args)
        for each in cls.naming(["super"])
        for call in each.index.calls
    )
    if file.words[name] > 1 + in_super or cls.node.decorators or cls.parent is not module:
        return False
    return is_out_of_reach(module) and not any(
        not holds_tests(project, each) for each in project.importers_naming(file.path, name)
    )


def is_out_of_reach(module: ModuleScope) -> bool:
    """The program imports the file, and only gets at what it defines by writing the name out."""
    file, project = module.file, module.file.project
    importers = [each for each in project.importers(file.path) if not holds_tests(project, each)]
    if not importers:
        return False
    if any(type(getattr(each.node, "func", None)) is cst.Name for each in module.calls_named({"globals", "eval"})):
        return False
    packages = (each for each in importers if each.name == "__init__.py")
    is_exported = file.path.name == "__init__.py" or any(file.path in project.star_closure(each) for each in packages)
    direct = (each for each in importers if file.path in project.imports_of(each))
    searching = (each for each in direct if any(word in project.code(each) for word in _LOOKUPS))
    return not is_exported and not any(map(_looks_into_an_import, filter(None, map(project.scope, searching))))


def is_never_inherited(module: ModuleScope) -> bool:
    """A part of a configuration that is only there for others to build on, and that none names."""
    path, project = module.file.path, module.file.project
    if known.base_config_folders.isdisjoint(path.parts):
        return False
    return not any(each != path and has_word(project.code(each), path.stem) for each in project.mentioning(path.stem))


_LOOKUPS = ("getattr", "vars", "__dict__")


def _looks_into_an_import(module: ModuleScope) -> bool:
    """`getattr(models, name)` may pick any class, and `getattr(options, name)` or `getattr(torch, name)` none."""
    searched: list[cst.CSTNode] = []
    for index in (each.index for each in module.naming(_LOOKUPS)):
        searched += (each.args[0].value for each in index.calls if last_name(each.func) in _LOOKUPS and each.args)
        searched += (each for each in index.order if type(each) is cst.Attribute and each.attr.value == "__dict__")
    file = module.file
    imported = {each.alias for each in file.outline.imports if file.project.resolve(file.path, each.module)}
    return any((path_of(each) or "").partition(".")[0] in imported for each in searched)
