"""Tests on text for a new tensor that is moved, which spare parsing most code. Needs no libcst."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator

from torchlint.analysis.files import File
from torchlint.analysis.screening import has_conversion
from torchlint.libraries.tensors import SHAPE_FACTORIES
from torchlint.source.lexing import ends_of, has_word, logical_line_end

_OPENING = re.compile(r"[\s\\]*\(")
_PLACED = re.compile(r"[\s\\]*\((?:[^()]|\([^()]*\))*\bdevice *=")
_DEFINITION = re.compile(r"(?m)^([ \t]*)def (\w+)")
_TARGETS = re.compile(r"(?:^|[;:])\s*([\w, ()]+?) *(?::[^=\n]+)?=(?!=)")
_WORD = re.compile(r"\w+")


def helper_names(file: File) -> frozenset[str]:
    """The functions that the file defines or imports by name, and that call a factory without a device."""

    def find() -> frozenset[str]:
        code, project = file.source.code, file.project
        found = {each[2] for each in _DEFINITION.finditer(code) if _is_a_helper(code, each, file)}
        for each in file.outline.imports:
            is_called = each.name == "*" or (each.name and any(_calls(code, [each.alias])))
            home = project.resolve(file.path, each.module) if is_called else None
            wanted = b"def " if each.name == "*" else f"def {each.name}".encode()
            for path, content in project.star_closure(home).items() if home else ():
                text = project.code(path) if wanted in content and b"torch" in content else ""
                for match in _DEFINITION.finditer(text):
                    name = match[2] if each.name == "*" else each.alias
                    if each.name in ("*", match[2]) and any(_calls(code, [name])) and _is_a_helper(text, match, file):
                        found.add(name)
        return frozenset(found - {"forward"})

    return file.remember("helpers that make tensors", find)


def _is_a_helper(code: str, definition: re.Match[str], file: File) -> bool:
    body = code[definition.end() : _end_of_function(code, definition.end(), len(definition[1]) + 1)]
    return "return" in body and any(_calls(body, file.spellings(SHAPE_FACTORIES)))


def _end_of_function(code: str, at: int, indent: int) -> int:
    """At the latest, for code at this indentation."""
    found = re.compile(rf"\n[ \t]{{0,{indent - 1}}}(?:def|class) ").search(code, at) if indent else None
    return found.start() if found else len(code)


def _calls(text: str, names: Collection[str]) -> Iterator[int]:
    for name in names:
        for end in ends_of(name, text):
            is_whole = not _WORD.match(text[end - len(name) - 1 : end - len(name)])
            if is_whole and _OPENING.match(text, end) and not (name in SHAPE_FACTORIES and _PLACED.match(text, end)):
                yield end


def has_moved_factory(text: str, file: File) -> bool:
    """A conversion stands in a statement with a factory or a helper, or with a variable that comes from one."""
    if not has_conversion(text):
        return False
    pending = sorted(_calls(text, {*file.spellings(SHAPE_FACTORIES), *helper_names(file)}), reverse=True)
    variables: set[str] = set()
    start = until = 0
    while start < len(text) and (pending or variables):
        if not variables:  # go on from the definition that holds the next call
            start = max(start, text.rfind("\n", 0, max(text.rfind("def ", 0, pending[-1]), 0)) + 1)
        end = logical_line_end(text, start)
        statement, is_made = text[start:end], False
        while pending and pending[-1] < end:
            is_made = bool(pending.pop())
        if is_made or any(each in statement and has_word(statement, each) for each in variables):
            if has_conversion(statement):
                return True
            variables.update(_WORD.findall(" ".join(_TARGETS.findall(statement.partition("\n")[0]))))
            until = max(until, _end_of_function(text, end, len(statement) - len(statement.lstrip(" \t"))))
        start = end + 1
        if start > until:
            variables.clear()
    return False
