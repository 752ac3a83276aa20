"""What an import binds: a project module's own definition, or a library's name."""

from __future__ import annotations

from pathlib import Path

from torchlint.analysis.values import names
from torchlint.analysis.values.frames import Evaluator, Frame
from torchlint.analysis.values.kinds import UNKNOWN, ProjectModule, Symbol, Values
from torchlint.knowledge.clocks import CLOCKS
from torchlint.knowledge.readers import READERS
from torchlint.source.outline import Import


def imported(statement: Import, frame: Frame) -> Values:
    path = frame.evaluator.project.resolve(frame.scope.module.file.path, statement.module)
    if path is not None:
        found = member(path, statement.name, frame.evaluator) if statement.name else (ProjectModule(path),)
        if found:
            return found
    if statement.module.startswith("."):
        sibling = _sibling(statement, frame)
        return (ProjectModule(sibling),) if sibling else UNKNOWN
    return (Symbol(".".join(filter(None, (statement.module, statement.name)))),)


def member(module: Path, name: str, evaluator: Evaluator) -> Values | None:
    """A module's global or submodule."""
    project = evaluator.project
    file = project.file(module) if module.suffix == ".py" else None
    found = None
    if file is not None and (name in file.source.text or "*" in file.source.text) and file.parses:
        found = names.global_values(name, evaluator.frame(file.scope))
    if not found and (below := project.submodule(module, name)):
        return (ProjectModule(below),)
    return found


def from_star_imports(name: str, frame: Frame) -> Values | None:
    project = frame.evaluator.project
    for origin in reversed(frame.scope.module.index.star_imports):
        path = project.resolve(frame.scope.module.file.path, origin)
        if path is not None and _may_export(path, name, frame.evaluator):
            found = member(path, name, frame.evaluator)
            if found:
                return found
    return None


def from_library_star_imports(name: str, frame: Frame) -> Values | None:
    for origin in frame.scope.module.index.star_imports:
        is_class = origin.startswith(("torch.", "torchvision.")) and name[0].isupper()
        if is_class or f"{origin}.{name}" in CLOCKS or f"{origin}.{name}" in READERS:
            return (Symbol(f"{origin}.{name}"),)
    return None


def _may_export(path: Path, name: str, evaluator: Evaluator) -> bool:
    """Whether it is worth parsing a star-imported module to look for `name`."""
    file = evaluator.project.file(path) if path.suffix == ".py" else None
    if file is None:
        return False
    return name in file.source.text or any(each.name == "*" for each in file.outline.imports)


def _sibling(statement: Import, frame: Frame) -> Path | None:
    """`from . import name` inside the package's own `__init__.py`."""
    importer = frame.scope.module.file.path
    is_own_package = statement.module == "." and importer.name == "__init__.py"
    return frame.evaluator.project.submodule(importer, statement.name) if statement.name and is_own_package else None
