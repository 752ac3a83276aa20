"""What an import binds: a project module's own definition, or a library's name."""

from __future__ import annotations

import re
from pathlib import Path

from torchlint.analysis.values import names
from torchlint.analysis.values.frames import Evaluator, Frame
from torchlint.analysis.values.kinds import UNKNOWN, ProjectModule, Symbol, Values
from torchlint.libraries.registry import known
from torchlint.source.outline import Import


def imported(statement: Import, importer: Path, evaluator: Evaluator) -> Values:
    project = evaluator.project
    path = project.resolve(importer, statement.module)
    if path is not None:
        found = member(path, statement.name, evaluator) if statement.name else (ProjectModule(path),)
        if found:
            return found
    if not statement.module.startswith("."):
        return (Symbol(".".join(filter(None, (statement.module, statement.name)))),)
    is_own_package = statement.module == "." and importer.name == "__init__.py"
    sibling = project.submodule(importer, statement.name) if statement.name and is_own_package else None
    return (ProjectModule(sibling),) if sibling else UNKNOWN


def member(module: Path, name: str, evaluator: Evaluator) -> Values | None:
    """A module's global or submodule."""
    found = evaluator.remember(("member", module, name), lambda: _global(module, name, evaluator), on_cycle=None)
    if not found and (below := evaluator.project.submodule(module, name)):
        return (ProjectModule(below),)
    return found


def _global(module: Path, name: str, evaluator: Evaluator) -> Values | None:
    """Packages mostly just pass names on, which their outline shows without libcst."""
    file = evaluator.project.file(module) if evaluator.project.may_offer(module, name) else None
    if file is None:
        return None
    if name not in file.source.code:
        return from_star_imports(name, module, evaluator)
    bound = [each for each in file.outline.imports if each.alias == name and each.name is not None]
    is_defined = any(each.name == name for each in file.outline.definitions)
    if len(bound) == 1 and not is_defined and not re.search(rf"{name}[\w.]* *=", file.source.code):
        return imported(bound[0], module, evaluator)
    return names.global_values(name, evaluator.frame(file.scope)) if file.parses else None


def from_star_imports(name: str, importer: Path, evaluator: Evaluator) -> Values | None:
    return next(
        filter(None, (member(path, name, evaluator) for path in evaluator.project.star_targets(importer))), None
    )


def from_library_star_imports(name: str, frame: Frame) -> Values | None:
    for origin in frame.scope.module.index.star_imports:
        is_class = f"{origin}.{name}" in known.plain_datasets and "." in origin and name[0].isupper()
        if is_class or f"{origin}.{name}" in known.clocks or f"{origin}.{name}" in known.any_reader:
            return (Symbol(f"{origin}.{name}"),)
    return None
