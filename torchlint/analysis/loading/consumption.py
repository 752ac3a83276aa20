"""How the code around a loader uses it."""

from __future__ import annotations

import re

import libcst as cst

from torchlint.analysis.scopes import FunctionScope, ModuleScope, Site
from torchlint.source.nodes import last_name, statements

_TEST_FILE = re.compile(r"^test_|_test$|^conftest$")
_PASSES_ON = frozenset({"iter", "enumerate", "tqdm"})


def is_in_test(site: Site) -> bool:
    """A unit test, as opposed to an evaluation script called `test.py`."""
    file = site.scope.module.file
    if file.imported_packages & {"pytest", "unittest", "absl"} and re.search(r"def test|fixture", file.source.text):
        return True
    folders = file.path.relative_to(file.project.root).parts if file.path.is_relative_to(file.project.root) else ()
    is_placed_as_test = bool(_TEST_FILE.search(file.path.stem)) or "tests" in folders
    is_script = "argparse" in file.imported_packages or "__main__" in file.source.text
    return is_placed_as_test and not is_script and ("def test_" in file.source.text or "tests" in folders)


def draws_at_most_one_batch(site: Site, depth: int = 0) -> bool:
    """Whether every use of this value only takes a single batch, or none."""
    above = list(site.scope.ancestors(site.node))
    parent = above[0] if above else None
    if isinstance(parent, cst.Arg) and isinstance(above[1], cst.Call):
        name = last_name(above[1].func)
        if name in _PASSES_ON:
            return draws_at_most_one_batch(site.at(above[1]), depth)
        return name in ("len", "print", "type") or (name == "next" and not _repeats(site, above))
    if isinstance(parent, cst.Attribute):
        if parent.attr.value == "__iter__" and isinstance(above[1], cst.Call):
            return draws_at_most_one_batch(site.at(above[1]), depth)
        return parent.attr.value not in ("next", "__next__") or not _repeats(site, above)
    if isinstance(parent, cst.For) and parent.iter is site.node:
        return any(isinstance(each, cst.Break) for each in statements(parent.body)) and not _repeats(site, above[1:])
    if isinstance(parent, cst.Assign) and isinstance(target := parent.targets[0].target, cst.Name) and depth < 3:
        return _variable_draws_one(site, target, depth)
    return False


def _variable_draws_one(site: Site, target: cst.Name, depth: int) -> bool:
    scope, name = site.scope, target.value
    if name in scope.index.globals or any(name in inner.text for inner in _functions_within(site)):
        return False
    loads = [n for n in scope.index.names[name] if not isinstance(scope.index.parents[n], cst.AssignTarget)]
    if not loads:
        return not isinstance(scope, ModuleScope)  # another file may import it
    return all(draws_at_most_one_batch(site.at(node), depth + 1) for node in loads)


def _functions_within(site: Site) -> list[FunctionScope]:
    found, pending = [], list(site.scope.nested.values())
    while pending:
        scope = pending.pop()
        if isinstance(scope, FunctionScope):
            found.append(scope)
        else:
            pending += scope.nested.values()
    return found


def _repeats(site: Site, above: list[cst.CSTNode]) -> bool:
    return any(isinstance(node, (cst.For, cst.While, cst.ListComp, cst.GeneratorExp)) for node in above)
