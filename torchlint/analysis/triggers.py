"""Cheap tests on a file's text. A file that passes none of a rule's triggers is never parsed for it."""

from __future__ import annotations

import re
from collections.abc import Callable
from pathlib import Path

from torchlint.analysis.project import File
from torchlint.analysis.timing.names import may_read_clock

Trigger = Callable[[File], bool]

MOVES = re.compile(r"\.[\s\\]*(?:to|cuda|type|type_as)\b|device|map_location|cuda")
_CONVERSION = re.compile(r"\.[\s\\]*(?:to|cuda)[\s\\]*\(")
_NEXT_LINK = re.compile(r"(?:[\s\\)]|#[^\n]*\n)*\.[\s\\]*(?:to|cuda)[\s\\]*\(")
_REASSIGNMENT = re.compile(r"(?:[\s\\);]|#[^\n]*\n)*([^=\n#]+?)[\s\\]*=[\s\\(]*\1[\s\\]*\.[\s\\]*(?:to|cuda)[\s\\]*\(")
_BRACKET = re.compile(r"""[()]|"[^"\n]*"|'[^'\n]*'|#[^\n]*""")
_LONGEST_ARGUMENTS = 2000


def mentions(pattern: str) -> Trigger:
    compiled = re.compile(pattern)
    return lambda file: bool(compiled.search(file.source.text))


def has_chained_conversion(text: str) -> bool:
    for opening in _CONVERSION.finditer(text):
        depth = 1
        for token in _BRACKET.finditer(text, opening.end(), opening.end() + _LONGEST_ARGUMENTS):
            depth += {"(": 1, ")": -1}.get(token[0], 0)
            if depth == 0:
                if _NEXT_LINK.match(text, token.end()):
                    return True
                again = _REASSIGNMENT.match(text, token.end(), token.end() + _LONGEST_ARGUMENTS)
                if again and text.rfind(again[1], max(0, opening.start() - _LONGEST_ARGUMENTS), opening.start()) >= 0:
                    return True
                break
    return False


def clocks(file: File) -> bool:
    return may_read_clock(file)


def loaders(file: File) -> bool:
    return "Loader" in file.source.text


def collation(file: File) -> bool:
    """The file binds a collate function, or moves data and may be imported along with one that does."""
    if "collate" in file.source.text:
        return True
    if not MOVES.search(file.source.text):
        return False
    return bool(collate_binders(file))


def collate_binders(file: File) -> list[Path]:
    """The other files that name a `collate_fn`, and that are imported together with this one."""
    project = file.project
    binders = [path for path in project.mentioning("collate") if path != file.path]
    joiners = [path for path in project.mentioning("ollat") if file.path in project.import_closure(path)]
    joiners += [file.path] * ("oader" in file.source.text)  # it may hand a function to one that makes the loader
    return [path for path in binders if any(path in project.import_closure(joiner) for joiner in joiners)]


def chains(file: File) -> bool:
    return has_chained_conversion(file.source.text)
