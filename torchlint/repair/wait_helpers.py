"""Writing a long wait once, as a function at the top of the file."""

from __future__ import annotations

import ast
import re
from dataclasses import dataclass, field
from itertools import count

from torchlint.analysis.semantic.scopes import Site
from torchlint.repair import imports, layout, names
from torchlint.repair.waits import HELPER_NAME, Wait
from torchlint.source.edits import Edit
from torchlint.source.lexing import has_word

_DOCSTRING = '"""Wait for the GPU\'s queued work, so that a clock can be read."""'


@dataclass
class WaitHelpers:
    """Those of one fix.

    All of a file's fixes define theirs at one place. So the same helper is added once, and one that differs
    waits for the next round, when it gets another name.
    """

    above: Site | None = None
    """The file's first timer. Without it, only the helpers that the file has are used."""
    _added: dict[str, str] = field(default_factory=dict)

    def shortened(self, wait: Wait, at: Site) -> Wait:
        """A call to a helper, if the wait is long and one can be had."""
        if wait.otherwise is None or wait.imports:
            return wait
        unit = layout.indent_unit(at)
        body, passed = _with_parameters(wait, unit)
        if not all(names.resolve(each, at).owner in (None, at.scope.module) for each in _names_in(body) - {*passed}):
            return wait  # such as a `torch` that only this function imports
        rest = f"({', '.join(passed)}):\n" + "".join(f"{unit}{line}\n" for line in (_DOCSTRING, *body))
        for number in count(1):
            name = HELPER_NAME if number == 1 else f"{HELPER_NAME}_{number}"
            code = f"def {name}{rest}"
            if has_word(at.source.text, name):
                if _is_defined_as(name, code, at):
                    break
            elif self.above is None or imports.definition_above(self.above, code) is None:
                return wait
            elif self._added.setdefault(name, code) == code:
                break
        return Wait(f"{name}({', '.join(passed.values())})", is_safe=wait.is_safe, stands_for=wait.call)

    @property
    def edits(self) -> list[Edit]:
        code = "\n\n".join(self._added.values())
        edit = imports.definition_above(self.above, code) if self.above and code else None
        return [edit] if edit else []


def _with_parameters(wait: Wait, unit: str) -> tuple[list[str], dict[str, str]]:
    """The lines with a parameter in place of each of the code's own variables, and what to pass for each."""
    parameters: dict[str, str] = {}
    part: Wait | None = wait
    while part is not None:
        parameters |= {text: name for name, text in part.reads}
        part = part.otherwise
    lines = wait.lines(unit)
    if not parameters:
        return lines, {}
    pattern = re.compile(rf'(?<![\w."])(?:{"|".join(map(re.escape, sorted(parameters, key=len, reverse=True)))})(?!\w)')
    used = dict.fromkeys(pattern.findall("\n".join(lines)))
    return [pattern.sub(lambda match: parameters[match[0]], each) for each in lines], {parameters[e]: e for e in used}


def _names_in(lines: list[str]) -> set[str]:
    return {each.id for each in ast.walk(ast.parse("\n".join(lines))) if isinstance(each, ast.Name)}


def _is_defined_as(name: str, code: str, at: Site) -> bool:
    """A formatter may have been over it since."""
    found, module = names.resolve(name, at), at.scope.module
    if found.owner is not module or not found.is_sure or module.global_writers(name):
        return False
    defined = [each for each in module.file.outline.definitions if each.name == name and not each.decorators]
    if len(defined) != 1 or len(module.index.bindings[name]) != 1:
        return False
    try:
        return ast.dump(ast.parse(at.source.rows(defined[0].first, defined[0].last))) == ast.dump(ast.parse(code))
    except SyntaxError:
        return False
