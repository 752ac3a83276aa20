"""Functions that no run gets to, as in a copied file of utilities."""

from __future__ import annotations

from torchlint.analysis.semantic.scopes import FunctionScope
from torchlint.analysis.semantic.testing import holds_tests
from torchlint.analysis.semantic.unused import is_out_of_reach
from torchlint.analysis.values import conditions
from torchlint.analysis.values.frames import Ref
from torchlint.libraries.tensors import MODES


def may_run(ref: Ref) -> bool:
    """Not under a condition that never holds, nor in a function whose name only stands in imports and in such code."""
    if not conditions.is_live(ref):
        return False
    function = ref.frame.scope
    if not isinstance(function, FunctionScope) or function.parent is not function.module:
        return True
    name, home, project = function.name, function.module.file, ref.evaluator.project
    if function.decorator_names - MODES or name == "<lambda>" or not project.importers(home.path):
        return True
    for path in (home.path, *project.importers_naming(home.path, name)):
        file = project.file(path)
        if file is None or (file is not home and path.name == "__init__.py"):
            return True
        spellings = file.spellings([name])
        mentions = sum(file.words[each] for each in spellings) - (file is home)
        if mentions and not holds_tests(project, path):
            module = project.scope(path)
            sites = list(module.calls_named(spellings)) if module else []
            calls = (Ref(each.node, ref.evaluator.frame(each.scope)) for each in sites)
            if len(sites) < mentions or any(map(conditions.is_live, calls)):
                return True
    return not is_out_of_reach(function.module)
